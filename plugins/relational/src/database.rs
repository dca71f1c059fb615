//! One transaction on the mirror's database, with the lookups that most calls start with.

use moorline_sdk::sql::{self, Access, Rows, Transaction, Value};
use moorline_sdk::storage::{Error, Key, ResourceType, Result, Scope};

use crate::{Dialect, Each, plan};

pub struct Database<'a> {
    transaction: Transaction,
    pub(crate) dialect: &'a dyn Dialect,
}

/// One type at one revision that can be read.
#[derive(Clone, Copy)]
pub struct Snapshot {
    /// Zero, which no row has, for a type that was never written.
    pub type_id: i64,
    pub revision: u64,
    pub head: u64,
}

impl<'a> Database<'a> {
    /// A transaction that the dialect has not entered, for when there may be no tables.
    pub fn bare(dialect: &'a dyn Dialect, writes: bool) -> Result<Self> {
        let access = if writes { Access::Write } else { Access::Read };
        Ok(Self { transaction: sql::begin(dialect.label(), access)?, dialect })
    }

    pub fn read(dialect: &'a dyn Dialect) -> Result<Self> {
        let database = Self::bare(dialect, false)?;
        dialect.enter(&database, false).map(|()| database)
    }

    pub fn write<T>(dialect: &'a dyn Dialect, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let database = Self::bare(dialect, true)?;
        dialect.enter(&database, true)?;
        let done = work(&database)?;
        database.commit().map(|()| done)
    }

    pub fn commit(self) -> Result<()> {
        Ok(Transaction::commit(self.transaction)?)
    }

    /// Has the commit wake the other hosts.
    pub fn announce(&self) {
        self.transaction.announce();
    }

    pub fn execute(&self, statement: &str, parameters: &[Value]) -> Result<()> {
        self.dialect.query(&self.transaction, statement, parameters).map(drop)
    }

    pub(crate) fn execute_each<const N: usize>(
        &self,
        statement: Each,
        each: impl IntoIterator<Item = [Value; N]>,
    ) -> Result<()> {
        self.rows_for_each::<N, 0>(statement, each).map(drop)
    }

    pub fn rows<const WIDTH: usize>(
        &self,
        statement: &str,
        parameters: &[Value],
    ) -> Result<Vec<[Value; WIDTH]>> {
        Ok(self.dialect.query(&self.transaction, statement, parameters)?.split()?.collect())
    }

    pub(crate) fn rows_for_each<const N: usize, const WIDTH: usize>(
        &self,
        statement: Each,
        each: impl IntoIterator<Item = [Value; N]>,
    ) -> Result<Vec<[Value; WIDTH]>> {
        let parameters = Rows::of(each);
        if parameters.cells.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.dialect.each(&self.transaction, statement, &parameters)?.split()?.collect())
    }

    /// The one row of a statement that always has one.
    pub fn row<const WIDTH: usize>(
        &self,
        statement: &str,
        parameters: &[Value],
    ) -> Result<[Value; WIDTH]> {
        self.rows(statement, parameters)?.pop().ok_or_else(damaged)
    }

    pub fn number(&self, statement: &str, parameters: &[Value]) -> Result<u64> {
        let [number] = self.row(statement, parameters)?;
        unsigned(number)
    }

    /// The bodies that these revisions wrote, in the same order.
    pub(crate) fn bodies(&self, revisions: &[u64]) -> Result<Vec<Vec<u8>>> {
        let each = revisions.iter().map(|&revision| [integer(revision)]);
        let bodies = self.rows_for_each(Each::Body, each)?;
        if bodies.len() != revisions.len() {
            return Err(damaged());
        }
        bodies.into_iter().map(|[body]| Ok(body.blob()?)).collect()
    }

    /// All members in order, unless the scopes cover everything and so need no list.
    pub(crate) fn members_for(&self, scopes: &[Scope]) -> Result<Vec<String>> {
        if plan::covers_everything(scopes) {
            return Ok(Vec::new());
        }
        let members = self.rows("SELECT name FROM members ORDER BY name", &[])?;
        members.into_iter().map(|[name]| text(name)).collect()
    }

    /// Checks that a type can be read at a revision, or at the head.
    pub(crate) fn snapshot(&self, of: &ResourceType, revision: Option<u64>) -> Result<Snapshot> {
        let [group, version, plural] = type_cells(of);
        let [head, oldest, own_oldest, type_id, skipped] = self.row(
            "SELECT s.head, s.oldest, coalesce(t.oldest, 0), coalesce(t.id, 0),
                    EXISTS (SELECT 1 FROM gaps WHERE new_head > ?4 AND old_head < ?4)
             FROM moorline_store s LEFT JOIN types t ON (t.api_group, t.version, t.plural) = (?1, ?2, ?3)",
            &[group, version, plural, revision.map(integer).into()],
        )?;
        let head = unsigned(head)?;
        let revision = revision.unwrap_or(head);
        if revision > head {
            return Err(Error::TooNew);
        }
        if revision < unsigned(oldest)?.max(unsigned(own_oldest)?) || skipped.integer()? != 0 {
            return Err(Error::Expired);
        }
        Ok(Snapshot { type_id: type_id.integer()?, revision, head })
    }

    /// The head of a type that is about to be written, which gets an id if it has none.
    pub(crate) fn register(&self, of: &ResourceType) -> Result<Snapshot> {
        let snapshot = self.snapshot(of, None)?;
        if snapshot.type_id != 0 {
            return Ok(snapshot);
        }
        self.execute(
            "INSERT INTO types (api_group, version, plural) VALUES (?1, ?2, ?3)",
            &type_cells(of),
        )?;
        self.snapshot(of, None)
    }
}

/// SQL's integers are signed. No stored revision or count comes near the largest, so saturating keeps the order.
pub fn integer(number: u64) -> Value {
    Value::Integer(number.try_into().unwrap_or(i64::MAX))
}

pub fn unsigned(cell: Value) -> Result<u64> {
    cell.integer()?.try_into().map_err(|_| damaged())
}

/// A database may keep text as bytes.
pub fn text(cell: Value) -> Result<String> {
    match cell {
        Value::Blob(bytes) => String::from_utf8(bytes).map_err(|_| damaged()),
        other => Ok(other.text()?),
    }
}

pub fn key_of(member: Value, namespace: Value, name: Value) -> Result<Key> {
    Ok(Key { member: text(member)?, namespace: text(namespace)?, name: text(name)? })
}

pub fn damaged() -> Error {
    Error::Failed(
        "the database is damaged; restore it, or empty it to mirror everything afresh".into(),
    )
}

fn type_cells(of: &ResourceType) -> [Value; 3] {
    [&of.group, &of.version, &of.plural].map(|text| text.as_str().into())
}
