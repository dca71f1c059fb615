//! Stores a folder hub's records of all types, many changes to a commit. A record that changes twice meanwhile is written once.
//!
//! A commit has every change up to some moment, so a crash looks like one that came a little earlier.

use super::journal::{DAMAGED, key_of, migrate};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use moorline_core::id::Name;
use moorline_core::sealing::Sealer;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::database::Database;

pub struct Writer {
    folder: PathBuf,
    sealer: Sealer,
    /// Locked before `pending`.
    database: Mutex<Database>,
    pending: Mutex<Pending>,
    /// Those who wait for it find their changes stored by the one before them.
    turn: tokio::sync::Mutex<()>,
}

pub trait ToJson: Send + Sync {
    fn to_json(&self) -> String;
}

/// Which changes to wait for.
#[derive(Clone, Copy)]
pub enum Flush {
    /// All but those of a status, which can be worked out again.
    Decisions,
    All,
}

/// By plural, and then by name.
type Changes = HashMap<Arc<str>, HashMap<Name, Option<Arc<dyn ToJson>>>>;

/// The numbers count changes.
#[derive(Default)]
struct Pending {
    changes: Changes,
    latest: u64,
    latest_decision: u64,
    stored: u64,
}

impl Writer {
    pub fn open(folder: &Path, sealer: Sealer) -> Result<Self> {
        let database = Database::open(&folder.join("records.db"))?.into();
        Ok(Self {
            folder: folder.into(),
            sealer,
            database,
            pending: Mutex::default(),
            turn: Default::default(),
        })
    }

    /// It blocks.
    pub fn read<T: DeserializeOwned>(&self, plural: &str, mut each: impl FnMut(T)) -> Result<()> {
        self.commit()?;
        let database = &mut *self.database.lock();
        migrate(&self.folder.join(plural), plural, &self.sealer, database)?;
        database.read(plural, |sealed| self.sealer.open(sealed).map(&mut each).context(DAMAGED))
    }

    pub fn note(
        &self,
        plural: &Arc<str>,
        name: Name,
        record: Option<Arc<dyn ToJson>>,
        is_decision: bool,
    ) {
        let pending = &mut *self.pending.lock();
        pending.changes.entry(plural.clone()).or_default().insert(name, record);
        pending.latest += 1;
        if is_decision {
            pending.latest_decision = pending.latest;
        }
    }

    /// Returns once the changes that have been noted so far are on disk.
    pub async fn flush(self: &Arc<Self>, which: Flush) -> Result<()> {
        let wanted = match (which, &*self.pending.lock()) {
            (Flush::Decisions, pending) => pending.latest_decision,
            (Flush::All, pending) => pending.latest,
        };
        let is_stored = || self.pending.lock().stored >= wanted;
        if is_stored() {
            return Ok(());
        }
        let _turn = self.turn.lock().await;
        if is_stored() {
            return Ok(());
        }
        let writer = self.clone();
        tokio::task::spawn_blocking(move || writer.commit()).await?
    }

    /// It blocks. After a failure, the changes wait for the next commit.
    pub fn commit(&self) -> Result<()> {
        let mut database = self.database.lock();
        let (changes, latest) = {
            let mut pending = self.pending.lock();
            (std::mem::take(&mut pending.changes), pending.latest)
        };
        let outcome = database.commit(|batch| {
            for (plural, records) in &changes {
                // In the order of the index, whose pages are then written once.
                let mut records: Vec<_> = records.iter().collect();
                records.sort_unstable_by_key(|((namespace, name), _)| (name, namespace));
                for (name, record) in records {
                    let sealed = record.as_ref().map(|record| self.sealer.seal(&record.to_json()));
                    batch.set(plural, &key_of(name), sealed.as_deref())?;
                }
            }
            Ok(())
        });
        let mut pending = self.pending.lock();
        if outcome.is_ok() {
            pending.stored = latest;
        } else {
            for (plural, later) in std::mem::replace(&mut pending.changes, changes) {
                pending.changes.entry(plural).or_default().extend(later);
            }
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use ring::hmac;

    use super::*;

    impl ToJson for u8 {
        fn to_json(&self) -> String {
            self.to_string()
        }
    }

    #[tokio::test]
    async fn a_decision_is_on_disk_after_a_flush_and_a_status_may_come_later() {
        let folder = tempfile::tempdir().unwrap();
        let open = || {
            let sealer = Sealer::new(&hmac::Key::new(hmac::HMAC_SHA256, b"key"));
            Arc::new(Writer::open(folder.path(), sealer).unwrap())
        };
        let writer = open();
        for (value, is_decision, which, want) in [
            (Some(1), true, Flush::Decisions, vec![1]),
            (Some(2), false, Flush::Decisions, vec![1]),
            (Some(3), false, Flush::All, vec![3]),
            (None, true, Flush::Decisions, vec![]),
        ] {
            let record = value.map(|value: u8| Arc::new(value) as Arc<dyn ToJson>);
            writer.note(&"works".into(), Name::default(), record, is_decision);
            writer.flush(which).await.unwrap();
            let mut stored = Vec::<u8>::new();
            open().read("works", |value| stored.push(value)).unwrap();
            assert_eq!(stored, want);
        }
    }
}
