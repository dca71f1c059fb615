//! SQLite databases behind the `sql` capability. It knows no schema: the statements are the plugin's.
//!
//! Each database has one writing connection and a few reading ones, in WAL mode, so readers never wait for the writer.
//! Everything here blocks, and is called only where that is allowed.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use moorline_core::data_dir;
use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{ErrorCode, ToSql};
use tokio::sync::OwnedMutexGuard;

use crate::bindings::imports::sql::{Access, Error, Rows, Value};

mod log;

const MAX_IDLE_READERS: usize = 4;

/// Only another process can keep a database busy.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// Temporary tables stay in memory, under a limit for the whole process, so that nothing is written outside the folder.
const EVERY_CONNECTION: &str =
    "PRAGMA temp_store = MEMORY; PRAGMA hard_heap_limit = 536870912; PRAGMA trusted_schema = OFF;";
const READER: &str = "PRAGMA query_only = ON; PRAGMA cache_size = -2048;";

/// A power cut may lose the last commits, but each with its checkpoint, so the mirror fetches them again.
/// A commit empties the log itself only if [`log`] has fallen far behind.
const WRITER: &str = "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;
    PRAGMA cache_size = -8192; PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 33554432;";

#[derive(Clone)]
pub struct Databases {
    folder: Arc<PathBuf>,
    known: Arc<Mutex<HashMap<String, Arc<Database>>>>,
}

impl Databases {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder: Arc::new(folder), known: Arc::default() }
    }

    /// `label` has been granted, so it is a plain name.
    pub fn get(&self, label: &str) -> Arc<Database> {
        let mut known = self.known.lock();
        let database = known.entry(label.to_owned()).or_insert_with(|| {
            let path = self.folder.join(format!("{label}.db"));
            Arc::new(Database {
                path,
                readers: Mutex::default(),
                writer: Arc::default(),
                emptying: tokio::sync::Mutex::default(),
                commits: OnceLock::new(),
            })
        });
        database.clone()
    }
}

pub struct Database {
    path: PathBuf,
    readers: Mutex<Vec<Connection>>,
    writer: Arc<tokio::sync::Mutex<Option<Connection>>>,
    /// Held by whoever empties the log, and taken before `writer`.
    emptying: tokio::sync::Mutex<()>,
    /// To the thread that empties the log, which starts when there first is a need.
    commits: OnceLock<SyncSender<()>>,
}

struct Connection {
    sqlite: rusqlite::Connection,
    /// Set while the host's own statements run.
    trusted: Arc<AtomicBool>,
}

/// Rolled back when dropped.
pub struct Transaction {
    database: Arc<Database>,
    connection: Option<Connection>,
    /// Where the writing connection goes back to.
    turn: Option<OwnedMutexGuard<Option<Connection>>>,
    deadline: Instant,
}

impl Database {
    pub async fn begin(
        self: Arc<Self>,
        access: Access,
        deadline: Instant,
    ) -> Result<Transaction, Error> {
        let (idle, turn, setup, begin) = match access {
            Access::Read => (self.readers.lock().pop(), None, READER, "BEGIN"),
            Access::Write => {
                let mut turn = self.writer.clone().lock_owned().await;
                (turn.take(), Some(turn), WRITER, "BEGIN IMMEDIATE")
            }
        };
        let mut connection = idle.map_or_else(|| self.connect(setup), Ok)?;
        let timed =
            connection.sqlite.progress_handler(10_000, Some(move || Instant::now() > deadline));
        let transaction =
            Transaction { database: self, connection: Some(connection), turn, deadline };
        let database = &transaction.database;
        let connection = transaction.connection();
        timed.and_then(|()| connection.control(begin)).map_err(|error| database.explain(error))?;
        Ok(transaction)
    }

    fn connect(&self, setup: &str) -> Result<Connection, Error> {
        if let Some(folder) = self.path.parent() {
            data_dir::create_private(folder).map_err(|error| {
                Error::Failed(format!("cannot create {}: {error}", folder.display()))
            })?;
        }
        let open = || {
            let mut sqlite = rusqlite::Connection::open(&self.path)?;
            sqlite.busy_timeout(BUSY_TIMEOUT)?;
            sqlite.execute_batch(EVERY_CONNECTION)?;
            sqlite.execute_batch(setup)?;
            sqlite.set_prepared_statement_cache_capacity(128);
            // Or a statement is planned anew each time that a parameter changes.
            sqlite.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
            sqlite.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
            sqlite.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
            sqlite.set_limit(Limit::SQLITE_LIMIT_LENGTH, 64 << 20)?;
            let trusted = Arc::new(AtomicBool::new(false));
            let is_trusted = trusted.clone();
            sqlite.authorizer(Some(move |context: AuthContext<'_>| match context.action {
                _ if is_trusted.load(Ordering::Relaxed) => Authorization::Allow,
                AuthAction::Attach { .. }
                | AuthAction::Detach { .. }
                | AuthAction::Pragma { .. }
                | AuthAction::Transaction { .. }
                | AuthAction::CreateVtable { .. }
                | AuthAction::Unknown { .. } => Authorization::Deny,
                // It gives and takes native pointers.
                AuthAction::Function { function_name }
                    if function_name.eq_ignore_ascii_case("fts3_tokenizer") =>
                {
                    Authorization::Deny
                }
                _ => Authorization::Allow,
            }))?;
            Ok(Connection { sqlite, trusted })
        };
        open().map_err(|error| self.explain(error))
    }

    fn explain(&self, error: rusqlite::Error) -> Error {
        let path = self.path.display();
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                Error::Retryable(format!("{path} is locked by another process"))
            }
            Some(ErrorCode::OperationInterrupted) => out_of_time(),
            Some(ErrorCode::DiskFull) => Error::Full,
            Some(ErrorCode::TooBig) => Error::TooLarge,
            Some(ErrorCode::AuthorizationForStatementDenied) => Error::Denied(
                "a plugin's SQL may not attach files, set pragmas, create virtual tables or control transactions".into(),
            ),
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => Error::Failed(format!(
                "{path} is damaged ({error}); restore it from a backup, or move it away to have it rebuilt"
            )),
            Some(ErrorCode::CannotOpen | ErrorCode::SystemIoFailure) => {
                Error::Retryable(format!("{path}: {error}"))
            }
            _ => Error::Failed(error.to_string()),
        }
    }
}

fn out_of_time() -> Error {
    Error::Retryable("the statement ran past the plugin's time limit".into())
}

impl Connection {
    /// Not cached, or a guest could run the statement by sending the same text.
    fn control(&self, statement: &str) -> rusqlite::Result<()> {
        self.trusted.store(true, Ordering::Relaxed);
        let outcome = self.sqlite.execute_batch(statement);
        self.trusted.store(false, Ordering::Relaxed);
        outcome
    }
}

impl Transaction {
    fn connection(&self) -> &Connection {
        self.connection.as_ref().expect("it is taken only on drop")
    }

    /// Runs `statement` once for each set of parameters, and collects at most `largest` bytes of rows.
    pub fn run<'a>(
        &mut self,
        statement: &str,
        runs: impl Iterator<Item = &'a [Value]>,
        largest: usize,
    ) -> Result<Rows, Error> {
        let sqlite = &self.connection().sqlite;
        // After some errors SQLite rolls back by itself, and would then commit each later statement on its own.
        if sqlite.is_autocommit() {
            return Err(Error::Failed("an earlier error rolled the transaction back".into()));
        }
        let explain = |error| self.database.explain(error);
        let mut prepared = sqlite.prepare_cached(statement).map_err(explain)?;
        let width = prepared.column_count();
        let mut cells = Vec::new();
        let mut size = 0;
        for (done, parameters) in runs.enumerate() {
            if done % 256 == 255 && Instant::now() > self.deadline {
                return Err(out_of_time());
            }
            let mut rows =
                prepared.query(rusqlite::params_from_iter(parameters)).map_err(explain)?;
            while let Some(row) = rows.next().map_err(explain)? {
                for column in 0..width {
                    let cell = row.get_ref(column).map_err(explain)?;
                    size += size_of::<Value>() + cell.as_bytes().map_or(0, <[u8]>::len);
                    if size > largest {
                        return Err(Error::TooLarge);
                    }
                    cells.push(Value::from(cell));
                }
            }
        }
        Ok(Rows { width: width as u32, cells })
    }

    pub fn commit(self) -> Result<(), Error> {
        self.connection().control("COMMIT").map_err(|error| self.database.explain(error))?;
        if self.turn.is_some() {
            self.database.note_commit();
        }
        Ok(())
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else { return };
        // Closing a connection that will not roll back has the same effect.
        if !connection.sqlite.is_autocommit() && connection.control("ROLLBACK").is_err() {
            return;
        }
        if let Some(turn) = &mut self.turn {
            **turn = Some(connection);
        } else if let mut readers = self.database.readers.lock()
            && readers.len() < MAX_IDLE_READERS
        {
            readers.push(connection);
        }
    }
}

impl From<ValueRef<'_>> for Value {
    fn from(cell: ValueRef<'_>) -> Self {
        match cell {
            ValueRef::Null => Self::Null,
            ValueRef::Integer(number) => Self::Integer(number),
            ValueRef::Real(number) => Self::Real(number),
            ValueRef::Text(text) => Self::Text(String::from_utf8_lossy(text).into_owned()),
            ValueRef::Blob(bytes) => Self::Blob(bytes.to_vec()),
        }
    }
}

impl ToSql for Value {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        let cell = match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Real(number) => ValueRef::Real(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
        };
        cell.to_sql(parameter)
    }
}

#[cfg(test)]
mod tests;
