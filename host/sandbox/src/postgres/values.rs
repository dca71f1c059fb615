//! A plugin's values as PostgreSQL's. The type that a statement asks for decides how a parameter is sent.

use bytes::BytesMut;
use tokio_postgres::types::{FromSql, IsNull, Kind, ToSql, Type, to_sql_checked};

use crate::bindings::imports::sql::Value;

type Failure = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug)]
pub enum Parameter {
    One(Value),
    Many(Vec<Value>),
}

impl Parameter {
    pub fn size(&self) -> usize {
        match self {
            Self::One(cell) => size_of_cell(cell),
            Self::Many(cells) => cells.iter().map(size_of_cell).sum(),
        }
    }
}

pub fn size_of_cell(cell: &Value) -> usize {
    size_of::<Value>()
        + match cell {
            Value::Text(text) => text.len(),
            Value::Blob(bytes) => bytes.len(),
            _ => 0,
        }
}

impl ToSql for Parameter {
    fn to_sql(&self, wanted: &Type, out: &mut BytesMut) -> Result<IsNull, Failure> {
        match (self, wanted.kind()) {
            (Self::One(cell), _) => cell.to_sql(wanted, out),
            (Self::Many(cells), Kind::Array(_)) => cells.to_sql(wanted, out),
            (Self::Many(_), _) => Err(format!("the statement takes {wanted}, not an array").into()),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl ToSql for Value {
    fn to_sql(&self, wanted: &Type, out: &mut BytesMut) -> Result<IsNull, Failure> {
        match (self, wanted) {
            (Self::Null, _) => Ok(IsNull::Yes),
            (Self::Integer(number), &Type::BOOL) => (*number != 0).to_sql(wanted, out),
            (Self::Integer(number), &Type::INT2) => i16::try_from(*number)?.to_sql(wanted, out),
            (Self::Integer(number), &Type::INT4) => i32::try_from(*number)?.to_sql(wanted, out),
            (Self::Integer(number), _) => number.to_sql_checked(wanted, out),
            (Self::Real(number), _) => number.to_sql_checked(wanted, out),
            (Self::Text(text), &Type::BYTEA) => text.as_bytes().to_sql(wanted, out),
            (Self::Text(text), _) => text.to_sql_checked(wanted, out),
            (Self::Blob(bytes), _) => bytes.to_sql_checked(wanted, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Value {
    fn from_sql(found: &Type, raw: &[u8]) -> Result<Self, Failure> {
        Ok(match *found {
            Type::BOOL => Self::Integer(bool::from_sql(found, raw)?.into()),
            Type::INT2 => Self::Integer(i16::from_sql(found, raw)?.into()),
            Type::INT4 => Self::Integer(i32::from_sql(found, raw)?.into()),
            Type::INT8 => Self::Integer(i64::from_sql(found, raw)?),
            Type::FLOAT4 => Self::Real(f32::from_sql(found, raw)?.into()),
            Type::FLOAT8 => Self::Real(f64::from_sql(found, raw)?),
            Type::BYTEA => Self::Blob(raw.to_vec()),
            _ if <String as FromSql>::accepts(found) => Self::Text(String::from_sql(found, raw)?),
            _ => {
                return Err(
                    format!("a cell of type {found} cannot be read; cast it to text").into()
                );
            }
        })
    }

    fn from_sql_null(_: &Type) -> Result<Self, Failure> {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
