//! Moves the write-ahead log into the database, on a thread of its own.
//!
//! Left to SQLite, that is done by whichever commit finds the log long, and its change is then seen some 20 ms late.
//! Cutting the file costs as much again, so it is written over while commits keep coming, and cut once they pause.

use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::{Database, WRITER};
use crate::bindings::imports::sql::Error;

/// The `journal_size_limit` of [`WRITER`], so the file is longer than this only until the log starts over.
pub(super) const LONG_LOG_BYTES: u64 = 32 << 20;
/// Not worth cutting.
pub(super) const SHORT_LOG_BYTES: u64 = 8 << 20;
const PAUSE: Duration = Duration::from_secs(1);

impl Database {
    /// Returns at once.
    pub(super) fn note_commit(self: &Arc<Self>) {
        if self.log_bytes() <= SHORT_LOG_BYTES {
            return;
        }
        let commits = self.commits.get_or_init(|| {
            let database = Arc::downgrade(self);
            let (sender, commits) = mpsc::sync_channel(1);
            let thread = std::thread::Builder::new().name("sqlite-log".into());
            if let Err(error) = thread.spawn(move || tend_log(&database, &commits)) {
                tracing::warn!(%error, "commits will have to empty the database's log themselves");
            }
            sender
        });
        // One waiting note stands for any number of commits.
        commits.try_send(()).ok();
    }

    pub(super) fn log_bytes(&self) -> u64 {
        std::fs::metadata(self.path.with_extension("db-wal")).map_or(0, |file| file.len())
    }

    /// The log starts over only once all of it has been moved, so writers wait for what they added meanwhile.
    fn empty_log(&self, cut: bool) -> Result<(), Error> {
        let _emptying = self.emptying.blocking_lock();
        let connection = self.connect(WRITER)?;
        let empty = || {
            connection.control("PRAGMA wal_checkpoint(PASSIVE)")?;
            // Writers would wait for readers with it.
            connection.sqlite.busy_timeout(Duration::ZERO)?;
            let _turn = self.writer.blocking_lock();
            connection.control(if cut {
                "PRAGMA wal_checkpoint(TRUNCATE)"
            } else {
                "PRAGMA wal_checkpoint(PASSIVE)"
            })
        };
        empty().map_err(|error| self.explain(error))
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

/// Ends with the database.
fn tend_log(database: &Weak<Database>, commits: &Receiver<()>) {
    let mut time_limit = Duration::MAX;
    loop {
        let has_paused = commits.recv_timeout(time_limit) == Err(RecvTimeoutError::Timeout);
        let Some(database) = database.upgrade() else { return };
        let is_due = has_paused || database.log_bytes() > LONG_LOG_BYTES;
        let outcome = if is_due { database.empty_log(has_paused) } else { Ok(()) };
        time_limit = match outcome {
            // Also if a reader was in the way.
            Ok(()) if database.log_bytes() > SHORT_LOG_BYTES => PAUSE,
            Ok(()) => Duration::MAX,
            Err(error) => {
                tracing::debug!(?error, "the log stays until the next commit");
                Duration::MAX
            }
        };
    }
}
