//! SQL databases that run in the host. A plugin that calls this module needs the `sql` grant.
//!
//! These functions are the host's, so they panic in native tests.

pub use crate::bindings::imports::moorline::plugin::sql::{
    Access, Dialect, Error, Rows, Transaction, Value, begin, dialect_of, scrub,
};

impl Rows {
    /// Lays rows end to end, as the parameters of [`Transaction::batch`].
    pub fn of<const WIDTH: usize>(rows: impl IntoIterator<Item = [Value; WIDTH]>) -> Self {
        Self { width: WIDTH as u32, cells: rows.into_iter().flatten().collect() }
    }

    /// Takes a result apart into its rows. It is an error if they have another width.
    pub fn split<const WIDTH: usize>(self) -> Result<impl Iterator<Item = [Value; WIDTH]>, Error> {
        if !self.cells.is_empty() && self.width as usize != WIDTH {
            return Err(Error::Failed(format!(
                "expected rows of {WIDTH} cells, but they have {}",
                self.width
            )));
        }
        let mut cells = self.cells.into_iter();
        let rows = cells.len().checked_div(WIDTH).unwrap_or(0);
        Ok((0..rows).map(move |_| std::array::from_fn(|_| cells.next().unwrap_or(Value::Null))))
    }
}

impl Value {
    /// The whole number in this cell.
    pub fn integer(self) -> Result<i64, Error> {
        match self {
            Self::Integer(number) => Ok(number),
            other => Err(other.is_not("an integer")),
        }
    }

    /// The text in this cell.
    pub fn text(self) -> Result<String, Error> {
        match self {
            Self::Text(text) => Ok(text),
            other => Err(other.is_not("text")),
        }
    }

    /// The bytes in this cell.
    pub fn blob(self) -> Result<Vec<u8>, Error> {
        match self {
            Self::Blob(bytes) => Ok(bytes),
            other => Err(other.is_not("a blob")),
        }
    }

    /// The cell, unless it is NULL.
    pub fn non_null(self) -> Option<Self> {
        (self != Self::Null).then_some(self)
    }

    fn is_not(&self, expected: &str) -> Error {
        let found = match self {
            Self::Null => "NULL",
            Self::Integer(_) => "an integer",
            Self::Real(_) => "a real",
            Self::Text(_) => "text",
            Self::Blob(_) => "a blob",
        };
        Error::Failed(format!("expected {expected} in a cell, but found {found}"))
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<Vec<u8>> for Value {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Blob(bytes)
    }
}

impl<T: Into<Self>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
