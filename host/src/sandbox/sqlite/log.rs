//! Moves the write-ahead log into the database.
//!
//! Left to SQLite, that is done by whichever commit finds the log long, and its change is then seen some 20 ms late.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Database, Error, WRITER};

pub(super) const LONG_LOG_BYTES: u64 = 16 << 20;

impl Database {
    /// Returns at once.
    pub(super) fn empty_long_log(self: &Arc<Self>) {
        if self.log_bytes() < LONG_LOG_BYTES {
            return;
        }
        let Ok(emptying) = self.emptying.clone().try_lock_owned() else { return };
        let database = self.clone();
        let empty = move || {
            let _emptying = emptying;
            if let Err(error) = database.empty_log() {
                tracing::debug!(?error, "the log stays until the next commit");
            }
        };
        if let Err(error) = std::thread::Builder::new().name("sqlite-log".into()).spawn(empty) {
            tracing::debug!(%error, "the log stays until the next commit");
        }
    }

    /// The file is cut back whenever the log starts over.
    pub(super) fn log_bytes(&self) -> u64 {
        std::fs::metadata(self.path.with_extension("db-wal")).map_or(0, |file| file.len())
    }

    /// The log starts over only once all of it has been moved, so writers wait for what they added meanwhile.
    fn empty_log(&self) -> Result<(), Error> {
        let connection = self.connect(WRITER)?;
        let checkpoint = || {
            let moved = connection.control("PRAGMA wal_checkpoint(PASSIVE)");
            moved.map_err(|error| self.explain(error))
        };
        checkpoint()?;
        let _turn = self.writer.blocking_lock();
        checkpoint()
    }

    /// Deleted rows are overwritten in the database, but their old pages stay in the log until it is cut.
    pub async fn scrub(&self) -> Result<(), Error> {
        let _emptying = self.emptying.lock().await;
        let _turn = self.writer.lock().await;
        let connection = self.connect(WRITER)?;
        connection.trusted.store(true, Ordering::Relaxed);
        let blocked =
            connection.sqlite.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
        if blocked.map_err(|error| self.explain(error))? {
            Err(Error::Retryable("readers kept the log in use".into()))
        } else {
            Ok(())
        }
    }
}
