//! Keeps a folder's objects in the data folder, so that UIDs and last good objects outlive a restart.
//!
//! Of a Secret only its identity and a keyed hash are kept. Other objects may hold credentials too, so each is sealed
//! with a key that is not in this file.

use std::collections::HashMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use moorline_core::data_dir::{self, DataDir};
use moorline_core::id::Id;
use moorline_core::sealing::Sealer;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::entry::Entry;
use super::object_table::ObjectTable;
use crate::database::{Batch, Database, FORMAT};

const OBJECTS: &str = "objects";
/// Its one value is the folder that the objects came from.
const ROOT: &str = "root";

#[derive(Serialize, Deserialize)]
struct SavedObject {
    #[serde(flatten)]
    id: Id,
    #[serde(flatten)]
    entry: Entry,
    sealed: Option<String>,
}

/// The database, and what was last saved in it. Status makes no difference: controllers work that out again.
pub struct Record {
    database: Database,
    sealer: Sealer,
    root: Option<PathBuf>,
    outlines: HashMap<Id, u64>,
}

/// A copy of what has changed in the object table, which can be saved while that changes again.
pub struct Unsaved {
    root: PathBuf,
    entries: Vec<(Id, Option<Entry>)>,
}

impl Record {
    pub fn open(data_dir: &DataDir, sealer: Sealer) -> Result<(Self, Option<ObjectTable>)> {
        let mut database = Database::open(&data_dir.hub().join("objects.db"))?;
        migrate(&data_dir.hub_stamp(), &mut database)?;
        let mut root = None;
        database.read(ROOT, |json| Ok(serde_json::from_str(json).map(|it| root = Some(it))?))?;
        let mut entries = Vec::new();
        database.read(OBJECTS, |json| {
            let SavedObject { id, entry, sealed } = serde_json::from_str(json)?;
            let object = sealed.and_then(|sealed| sealer.open(sealed)).map(Arc::new);
            entries.push((id, Entry { object, ..entry }));
            Ok(())
        })?;
        let outlines = entries.iter().map(|(id, entry)| (id.clone(), outline(entry))).collect();
        let object_table =
            root.clone().map(|root| ObjectTable::restored(root, entries.into_iter().collect()));
        Ok((Self { database, sealer, root, outlines }, object_table))
    }

    pub fn unsaved(&self, ObjectTable { root, entries, .. }: &ObjectTable) -> Option<Unsaved> {
        let changed = entries.iter().filter(|(id, it)| self.outlines.get(id) != Some(&outline(it)));
        let changed = changed.map(|(id, entry)| (id.clone(), Some(entry.clone())));
        let gone = self.outlines.keys().filter(|id| !entries.contains_key(id));
        let entries: Vec<_> = changed.chain(gone.map(|id| (id.clone(), None))).collect();
        (!entries.is_empty() || self.root.as_ref() != Some(root))
            .then(|| Unsaved { root: root.clone(), entries })
    }

    pub fn save(&mut self, Unsaved { root, entries }: Unsaved) -> Result<()> {
        self.database.commit(|batch| {
            for (id, entry) in &entries {
                let saved = entry.clone().map(|entry| {
                    let kept = entry.object.as_ref().filter(|_| !id.is_secret());
                    let sealed = kept.map(|object| self.sealer.seal(&object.to_string()));
                    SavedObject { id: id.clone(), entry, sealed }
                });
                set_object(batch, id, saved.as_ref())?;
            }
            set_root(batch, &root)
        })?;
        self.root = Some(root);
        for (id, entry) in entries {
            match entry {
                Some(entry) => self.outlines.insert(id, outline(&entry)),
                None => self.outlines.remove(&id),
            };
        }
        Ok(())
    }
}

/// Moves in what format 1 kept in one JSON file. That is left with only the present stamp, so that a release that reads the
/// file refuses the folder.
fn migrate(path: &Path, database: &mut Database) -> Result<()> {
    #[derive(Deserialize)]
    struct Saved {
        root: PathBuf,
        objects: Vec<SavedObject>,
    }
    let stamp = json!({"format": FORMAT}).to_string();
    if fs::read(path).is_ok_and(|bytes| bytes == stamp.as_bytes()) {
        return Ok(());
    }
    if let Some(Saved { root, objects }) = data_dir::load(path)? {
        database.commit(|batch| {
            batch.clear(OBJECTS)?;
            objects.iter().try_for_each(|saved| set_object(batch, &saved.id, Some(saved)))?;
            set_root(batch, &root)
        })?;
    }
    data_dir::replace(path, stamp.as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))
}

fn set_object(batch: &Batch, id: &Id, saved: Option<&SavedObject>) -> Result<()> {
    let json = saved.map(serde_json::to_string).transpose()?;
    batch.set(OBJECTS, &format!("{}/{id}", id.group), json.as_deref())
}

fn set_root(batch: &Batch, root: &Path) -> Result<()> {
    batch.set(ROOT, "", Some(&serde_json::to_string(root)?))
}

/// A hash of all but the object itself, for which its digests stand.
fn outline(Entry { uid, generation, created, digests, file, object: _ }: &Entry) -> u64 {
    let mut hasher = DefaultHasher::new();
    (uid, generation, created, digests, file).hash(&mut hasher);
    hasher.finish()
}
