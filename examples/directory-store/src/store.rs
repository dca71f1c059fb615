//! What the file holds, and how it changes.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::{fs, io};

use moorline_sdk::storage::{Action, Batch, Change, Error, Key, ResourceType, Result, Row};
use serde::{Deserialize, Serialize};

/// The host shows the granted directory as `/data`.
const FILE: &str = "/data/store";
const NEXT_FILE: &str = "/data/store.next";
const FORMAT: &[u8] = b"directory store 1\n";

/// Group, version and plural.
pub type TypeName = [String; 3];
/// Member, namespace and name, so the order of arrays is key order.
pub type KeyName = [String; 3];

#[derive(Default, Deserialize, Serialize)]
pub struct Store {
    pub epoch: String,
    pub head: u64,
    pub oldest: u64,
    pub checkpoints: BTreeMap<(String, TypeName), String>,
    fences: BTreeMap<String, u64>,
    tables: BTreeMap<TypeName, Table>,
}

#[derive(Default, Deserialize, Serialize)]
pub struct Table {
    oldest: u64,
    pub stamps: BTreeMap<KeyName, String>,
    /// What each revision made of each key. A deletion is `None`.
    pub history: BTreeMap<KeyName, BTreeMap<u64, Option<Version>>>,
}

#[derive(Deserialize, Serialize)]
pub struct Version {
    digest: Vec<u8>,
    body: Vec<u8>,
}

impl Store {
    pub fn load_or_new() -> Result<Self> {
        if !fs::exists("/data").unwrap_or(false) {
            return Err(Error::Failed("it has no directory; grant it a writable one".into()));
        }
        if fs::exists(FILE)? {
            return Self::load();
        }
        Ok(Self { epoch: format!("{:x}", RandomState::new().hash_one(0)), ..Self::default() })
    }

    pub fn load() -> Result<Self> {
        let bytes = fs::read(FILE)?;
        let store = bytes.strip_prefix(FORMAT).and_then(|rest| postcard::from_bytes(rest).ok());
        store.ok_or_else(|| {
            Error::Failed("the file `store` is damaged or of another format; move it away".into())
        })
    }

    /// Renaming makes the write all or nothing, also for instances that are reading.
    pub fn save(&self) -> Result<()> {
        let mut file = fs::File::create(NEXT_FILE)?;
        file.write_all(&postcard::to_extend(self, FORMAT.to_vec()).map_err(io::Error::other)?)?;
        file.sync_data()?;
        Ok(fs::rename(NEXT_FILE, FILE)?)
    }

    pub fn table(&mut self, of: ResourceType) -> &mut Table {
        self.tables.entry([of.group, of.version, of.plural]).or_default()
    }

    /// The table of a type, if it can be read at this revision.
    pub fn table_at(&mut self, of: ResourceType, revision: u64) -> Result<&Table> {
        let head = self.head;
        let oldest = self.oldest;
        match self.table(of) {
            _ if revision > head => Err(Error::TooNew),
            table if revision < oldest.max(table.oldest) => Err(Error::Expired),
            table => Ok(table),
        }
    }

    pub fn commit(&mut self, batch: Batch) -> Result<()> {
        let highest = self.fences.entry(batch.member.clone()).or_default();
        if batch.fence < *highest {
            return Err(Error::Fenced);
        }
        *highest = batch.fence;
        let ResourceType { group, version, plural } = batch.resource_type;
        let of = [group, version, plural];
        let table = self.tables.entry(of.clone()).or_default();
        for write in batch.writes {
            let key = [batch.member.clone(), write.namespace, write.name];
            match write.stamp {
                Some(stamp) => table.stamps.insert(key.clone(), stamp),
                None => table.stamps.remove(&key),
            };
            let stored = table.version_at(&key, u64::MAX).map(|(_, version)| &version.digest);
            let version = match write.action {
                Action::Put(new) if stored != Some(&new.digest) => {
                    Some(Version { digest: new.digest, body: new.body })
                }
                Action::Delete if stored.is_some() => None,
                _ => continue,
            };
            self.head += 1;
            table.history.entry(key).or_default().insert(self.head, version);
        }
        match batch.checkpoint {
            Some(text) => self.checkpoints.insert((batch.member, of), text),
            None => self.checkpoints.remove(&(batch.member, of)),
        };
        Ok(())
    }
}

impl Table {
    pub fn row_at(&self, key: &KeyName, revision: u64) -> Option<Row> {
        let (revision, version) = self.version_at(key, revision)?;
        Some(Row { key: key_of(key), revision, body: version.body.clone() })
    }

    pub fn changes(&self, after: u64) -> impl Iterator<Item = Change> {
        let all = self
            .history
            .iter()
            .flat_map(|(key, versions)| versions.keys().map(move |&revision| (revision, key)));
        let log: BTreeMap<_, _> = all.filter(|(revision, _)| *revision > after).collect();
        log.into_iter().map(|(revision, key)| {
            let body_at = |revision| self.row_at(key, revision).map(|row| row.body);
            Change {
                key: key_of(key),
                revision,
                previous: body_at(revision - 1),
                current: body_at(revision),
            }
        })
    }

    pub fn compact(&mut self, through: u64) {
        self.oldest = self.oldest.max(through);
        self.history.retain(|_, versions| {
            let last = versions.range(..=through).next_back().map(|(&revision, _)| revision);
            versions.retain(|&revision, version| {
                revision > through || (Some(revision) == last && version.is_some())
            });
            !versions.is_empty()
        });
    }

    fn version_at(&self, key: &KeyName, revision: u64) -> Option<(u64, &Version)> {
        let (&written, version) = self.history.get(key)?.range(..=revision).next_back()?;
        Some((written, version.as_ref()?))
    }
}

fn key_of(name: &KeyName) -> Key {
    let [member, namespace, name] = name.clone();
    Key { member, namespace, name }
}

#[cfg(test)]
mod tests {
    use moorline_sdk::storage::{Object, Write};

    use super::*;

    #[test]
    fn a_deleted_object_can_be_read_until_it_is_compacted() -> Result<()> {
        let pods =
            || ResourceType { group: String::new(), version: "v1".into(), plural: "pods".into() };
        let put =
            Action::Put(Object { digest: vec![1], body: vec![2], created: 0, terms: Vec::new() });
        let write =
            |action| Write { namespace: "shop".into(), name: "web".into(), action, stamp: None };
        let writes = vec![write(put), write(Action::Delete)];
        let mut store = Store::default();
        store.commit(Batch {
            member: "prod".into(),
            resource_type: pods(),
            fence: 1,
            writes,
            checkpoint: None,
        })?;

        let key = ["prod", "shop", "web"].map(String::from);
        assert_eq!(store.table_at(pods(), 1)?.row_at(&key, 1).map(|row| row.body), Some(vec![2]));
        store.table(pods()).compact(2);
        assert_eq!(store.table_at(pods(), 1).err(), Some(Error::Expired));
        assert!(store.table(pods()).history.is_empty());
        Ok(())
    }
}
