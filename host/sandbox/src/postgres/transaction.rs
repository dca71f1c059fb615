//! A plugin's transaction. Statements that return nothing are held back, and share a round trip with the next.

use std::mem::take;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{FutureExt, StreamExt, TryStreamExt};
use tokio::sync::OwnedSemaphorePermit;
use tokio_postgres::{Client, Statement};

use super::Postgres;
use super::connection::{Connection, explain};
use super::values::{Parameter, size_of_cell};
use crate::bindings::imports::sql::{Error, Rows, Value};

const MAX_PREPARED: usize = 256;
const MAX_PARAMETERS: usize = u16::MAX as usize;
const MAX_IN_FLIGHT: usize = 64;
const MAX_HELD_BYTES: usize = 4 << 20;

/// Anything else could end the transaction, or reach the server's files.
const ALLOWED: [&str; 12] = [
    "SELECT", "WITH", "VALUES", "INSERT", "UPDATE", "DELETE", "MERGE", "CREATE", "ALTER", "DROP",
    "TRUNCATE", "LOCK",
];

type Run = (Statement, Vec<Parameter>);

/// Rolled back when dropped.
pub struct Transaction {
    pool: Postgres,
    /// It is taken out for each exchange. So one that fails or is cancelled takes the connection with it.
    connection: Option<Connection>,
    held: Vec<Run>,
    held_bytes: usize,
    announces: bool,
    _permit: OwnedSemaphorePermit,
}

impl Transaction {
    pub(super) fn new(
        pool: Postgres,
        connection: Connection,
        permit: OwnedSemaphorePermit,
    ) -> Self {
        Self {
            pool,
            connection: Some(connection),
            held: Vec::new(),
            held_bytes: 0,
            announces: false,
            _permit: permit,
        }
    }

    /// Runs `statement` once for each set of parameters, and collects at most `largest` bytes of rows.
    pub async fn run(
        &mut self,
        statement: &str,
        runs: Vec<Vec<Value>>,
        largest: usize,
    ) -> Result<Rows, Error> {
        let runs = runs.into_iter().map(|cells| cells.into_iter().map(Parameter::One).collect());
        self.execute(statement, runs.collect(), largest).await
    }

    /// Runs `statement` once, with an array for each column of rows that are `width` cells wide.
    pub async fn run_by_columns(
        &mut self,
        statement: &str,
        width: usize,
        cells: Vec<Value>,
        largest: usize,
    ) -> Result<Rows, Error> {
        if width > MAX_PARAMETERS {
            return Err(Error::Failed(format!(
                "a statement takes at most {MAX_PARAMETERS} parameters"
            )));
        }
        let mut columns = vec![Vec::new(); width];
        for (place, cell) in (0..width).cycle().zip(cells) {
            columns[place].push(cell);
        }
        self.execute(statement, vec![columns.into_iter().map(Parameter::Many).collect()], largest)
            .await
    }

    pub fn announce(&mut self) {
        self.announces = true;
    }

    pub async fn commit(mut self) -> Result<(), Error> {
        let connection = self.connection.take().ok_or_else(failed_earlier)?;
        // Only once these have succeeded: one that was refused before it was sent would not stop the commit.
        exchange(&connection.client, take(&mut self.held), 0).await?;
        let announce =
            if self.announces { format!("NOTIFY {};", connection.schema) } else { String::new() };
        connection.client.batch_execute(&format!("{announce} COMMIT")).await.map_err(explain)?;
        self.pool.take_back(connection);
        Ok(())
    }

    async fn execute(
        &mut self,
        text: &str,
        runs: Vec<Vec<Parameter>>,
        largest: usize,
    ) -> Result<Rows, Error> {
        check_allowed(text)?;
        let mut connection = self.connection.take().ok_or_else(failed_earlier)?;
        let statement = self.prepare(&mut connection, text).await?;
        let width = statement.columns().len() as u32;
        self.held_bytes += runs.iter().flatten().map(Parameter::size).sum::<usize>();
        self.held.extend(runs.into_iter().map(|parameters| (statement.clone(), parameters)));
        let is_due =
            width > 0 || self.held.len() >= MAX_IN_FLIGHT || self.held_bytes > MAX_HELD_BYTES;
        let cells = if is_due { self.send(&connection, largest).await? } else { Vec::new() };
        self.connection = Some(connection);
        Ok(Rows { width, cells })
    }

    async fn prepare(
        &mut self,
        connection: &mut Connection,
        text: &str,
    ) -> Result<Statement, Error> {
        if let Some(statement) = connection.statements.get(text) {
            return Ok(statement.clone());
        }
        // It may name a table that a held statement creates.
        self.send(connection, 0).await?;
        let statement = connection.client.prepare(text).await.map_err(explain)?;
        if connection.statements.len() == MAX_PREPARED {
            connection.statements.clear();
        }
        connection.statements.insert(text.to_owned(), statement.clone());
        Ok(statement)
    }

    async fn send(&mut self, connection: &Connection, largest: usize) -> Result<Vec<Value>, Error> {
        self.held_bytes = 0;
        exchange(&connection.client, take(&mut self.held), largest).await
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else { return };
        // The first poll sends it. Its answer is not needed: the next `BEGIN` queues behind it.
        if connection
            .client
            .batch_execute("ROLLBACK")
            .now_or_never()
            .is_none_or(|sent| sent.is_ok())
        {
            self.pool.take_back(connection);
        }
    }
}

/// Sends the runs in order without waiting for each, and returns the cells of all.
async fn exchange(client: &Client, runs: Vec<Run>, largest: usize) -> Result<Vec<Value>, Error> {
    let size = AtomicUsize::new(0);
    let runs: Vec<_> = runs.into_iter().map(|run| cells_of(client, run, &size, largest)).collect();
    futures::stream::iter(runs).buffered(MAX_IN_FLIGHT).try_concat().await
}

async fn cells_of(
    client: &Client,
    (statement, parameters): Run,
    size: &AtomicUsize,
    largest: usize,
) -> Result<Vec<Value>, Error> {
    let mut rows = std::pin::pin!(client.query_raw(&statement, parameters).await.map_err(explain)?);
    let mut cells = Vec::new();
    while let Some(row) = rows.try_next().await.map_err(explain)? {
        for column in 0..row.len() {
            let cell = row.try_get(column).map_err(explain)?;
            let bytes = size_of_cell(&cell);
            if size.fetch_add(bytes, Ordering::Relaxed) + bytes > largest {
                return Err(Error::TooLarge);
            }
            cells.push(cell);
        }
    }
    Ok(cells)
}

fn check_allowed(statement: &str) -> Result<(), Error> {
    let verb = statement.trim_start().split(|letter: char| !letter.is_ascii_alphabetic()).next();
    if ALLOWED.iter().any(|allowed| verb.is_some_and(|verb| verb.eq_ignore_ascii_case(allowed))) {
        return Ok(());
    }
    Err(Error::Denied(format!(
        "a plugin's statement must start with one of {}",
        ALLOWED.join(", ")
    )))
}

fn failed_earlier() -> Error {
    Error::Failed("an earlier error rolled the transaction back".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_cannot_end_its_transaction_or_copy_files() {
        for statement in [
            "COMMIT",
            " end",
            "/* SELECT */ COMMIT",
            "COPY t TO '/tmp/t'",
            "SET ROLE x",
            "DO $$ $$",
            "",
        ] {
            assert!(check_allowed(statement).is_err(), "{statement}");
        }
        assert_eq!(check_allowed("\n select(1)"), Ok(()));
    }
}
