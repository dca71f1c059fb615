//! A SQLite file of named values, in which a folder hub keeps what must outlive a restart.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use moorline_core::data_dir;
use rusqlite::{Connection, OpenFlags, params};

/// Format 1 was JSON files and journals.
pub const FORMAT: u32 = 2;
/// Only a backup or a plan holds it up, and only for a checkpoint.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

const SETTINGS: &str =
    "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    PRAGMA journal_size_limit = 16777216";
const SCHEMA: &str = "CREATE TABLE entries (
    collection TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (collection, key))";

pub(crate) struct Database {
    path: PathBuf,
    connection: Connection,
}

/// The writes of one commit.
pub(crate) struct Batch<'a>(&'a Connection);

impl Database {
    /// It blocks, as do all its methods.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            data_dir::create_private(path.parent().context("it is in no folder")?)?;
            let connection = Connection::open(path)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            let format: u32 = connection
                .pragma_query_value(None, "user_version", |row| row.get(0))
                .context("it is damaged; restore it from a backup, or remove its folder")?;
            ensure!(
                format <= FORMAT,
                "it has format {format}, and this version of Moorline reads format {FORMAT}; upgrade Moorline"
            );
            connection.execute_batch(SETTINGS)?;
            if format == 0 {
                connection.execute_batch(&format!(
                    "BEGIN; {SCHEMA}; PRAGMA user_version = {FORMAT}; COMMIT"
                ))?;
            }
            Ok(connection)
        };
        let connection = open().with_context(|| format!("cannot use {}", path.display()))?;
        Ok(Self { path: path.into(), connection })
    }

    /// Gives `each` the values of a collection.
    pub fn read(&self, collection: &str, mut each: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let mut read = || {
            let mut statement =
                self.connection.prepare("SELECT value FROM entries WHERE collection = ?1")?;
            let mut rows = statement.query([collection])?;
            while let Some(row) = rows.next()? {
                each(row.get_ref(0)?.as_str()?)?;
            }
            anyhow::Ok(())
        };
        read().with_context(|| format!("cannot use {}", self.path.display()))
    }

    /// Stores all of the batch or none of it. Once it returns, that outlives a loss of power.
    pub fn commit(&mut self, fill: impl FnOnce(&Batch) -> Result<()>) -> Result<()> {
        let commit = || {
            let transaction = self.connection.transaction()?;
            fill(&Batch(&transaction))?;
            anyhow::Ok(transaction.commit()?)
        };
        commit().with_context(|| format!("cannot write {}", self.path.display()))
    }
}

impl Batch<'_> {
    /// With no value, it deletes.
    pub fn set(&self, collection: &str, key: &str, value: Option<&str>) -> Result<()> {
        let statement = |text| self.0.prepare_cached(text);
        match value {
            Some(value) => statement(
                "INSERT INTO entries VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET value = ?3",
            )?
            .execute(params![collection, key, value]),
            None => statement("DELETE FROM entries WHERE collection = ?1 AND key = ?2")?
                .execute([collection, key]),
        }?;
        Ok(())
    }

    pub fn clear(&self, collection: &str) -> Result<()> {
        self.0.execute("DELETE FROM entries WHERE collection = ?1", [collection])?;
        Ok(())
    }
}

/// Copies one of the data folder's files, even if it is a database that a host is writing. It leaves the folder as it is.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    // Without its log it is closed, and opening it would make one.
    if !from.with_extension("db-wal").exists() || from.extension() != Some("db".as_ref()) {
        return fs::copy(from, to).map(drop);
    }
    let snapshot = || {
        let connection = Connection::open_with_flags(from, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.execute("VACUUM INTO ?1", [to.to_string_lossy()])
    };
    snapshot().map(drop).map_err(io::Error::other)
}

/// Whether it is a file that SQLite keeps beside a database, and that a copy does without.
pub fn is_companion(name: &str) -> bool {
    name.ends_with(".db-wal") || name.ends_with(".db-shm")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(path: &Path) -> Result<String> {
        let mut all = String::new();
        Database::open(path)?.read("things", |value| {
            all.push_str(value);
            Ok(())
        })?;
        Ok(all)
    }

    #[test]
    fn a_copy_of_an_open_database_has_each_commit_and_no_failed_one() {
        let folder = tempfile::tempdir().unwrap();
        let [path, copied] = ["a.db", "b.db"].map(|name| folder.path().join(name));
        let mut database = Database::open(&path).unwrap();
        database.commit(|batch| batch.set("things", "a", Some("kept"))).unwrap();
        let failing =
            |batch: &Batch| batch.set("things", "a", None).and(Err(anyhow::anyhow!("full")));
        assert!(database.commit(failing).is_err());
        copy(&path, &copied).unwrap();
        assert_eq!(values(&copied).unwrap(), "kept");
    }

    #[test]
    fn a_newer_or_damaged_database_is_refused_untouched() {
        let folder = tempfile::tempdir().unwrap();
        let [newer, damaged] = ["a.db", "b.db"].map(|name| folder.path().join(name));
        Connection::open(&newer).unwrap().pragma_update(None, "user_version", FORMAT + 1).unwrap();
        fs::write(&damaged, "x".repeat(5000)).unwrap();
        for (path, words) in [(newer, "upgrade Moorline"), (damaged, "it is damaged")] {
            let before = fs::read(&path).unwrap();
            assert!(format!("{:#}", values(&path).unwrap_err()).contains(words));
            assert_eq!(fs::read(&path).unwrap(), before);
        }
    }
}
