//! Keeps a folder's objects in the data folder, so that UIDs and last good objects outlive a restart.
//!
//! Of a Secret only its identity and a keyed hash are kept. Other objects may hold credentials too, so each is sealed
//! with a key that is not in this file.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use moorline_core::data_dir;
use moorline_core::id::Id;
use moorline_core::sealing::Sealer;
use serde::{Deserialize, Serialize};

use super::entry::Entry;
use super::object_table::ObjectTable;

#[derive(Serialize, Deserialize)]
struct Saved {
    root: PathBuf,
    objects: Vec<SavedObject>,
}

#[derive(Serialize, Deserialize)]
struct SavedObject {
    #[serde(flatten)]
    id: Id,
    #[serde(flatten)]
    entry: Entry,
    sealed: Option<String>,
}

/// The file, and what was last saved in it. Status makes no difference: controllers work that out again.
pub struct Record {
    path: PathBuf,
    sealer: Sealer,
    saved: Option<u64>,
}

/// A copy of the object table, which can be saved while that changes.
pub struct Unsaved {
    outline: u64,
    content: Saved,
}

impl Record {
    pub fn open(path: &Path, sealer: Sealer) -> Result<(Self, Option<ObjectTable>)> {
        let restore = |SavedObject { id, entry, sealed }| {
            (
                id,
                Entry {
                    object: sealed.and_then(|sealed| sealer.open(sealed)).map(Arc::new),
                    ..entry
                },
            )
        };
        let object_table = data_dir::load(path)?.map(|Saved { root, objects }| {
            ObjectTable::restored(root, objects.into_iter().map(restore).collect())
        });
        Ok((
            Self { path: path.into(), sealer, saved: object_table.as_ref().map(outline) },
            object_table,
        ))
    }

    pub fn unsaved(&self, object_table: &ObjectTable) -> Option<Unsaved> {
        let outline = Some(outline(object_table)).filter(|now| Some(*now) != self.saved)?;
        let copy = |(id, entry): (&Id, &Entry)| SavedObject {
            id: id.clone(),
            entry: entry.clone(),
            sealed: None,
        };
        let objects = object_table.entries.iter().map(copy).collect();
        Some(Unsaved { outline, content: Saved { root: object_table.root.clone(), objects } })
    }

    pub fn save(&mut self, Unsaved { outline, mut content }: Unsaved) -> Result<()> {
        for SavedObject { id, entry, sealed } in &mut content.objects {
            let kept = entry.object.take().filter(|_| !id.is_secret());
            *sealed = kept.map(|object| self.sealer.seal(&object.to_string()));
        }
        data_dir::save(&self.path, &content)?;
        self.saved = Some(outline);
        Ok(())
    }
}

/// A hash of all but the objects themselves, for which their digests stand.
fn outline(object_table: &ObjectTable) -> u64 {
    let mut hasher = DefaultHasher::new();
    object_table.root.hash(&mut hasher);
    for (id, Entry { uid, generation, created, digests, file, object: _ }) in &object_table.entries
    {
        (id, uid, generation, created, digests, file).hash(&mut hasher);
    }
    hasher.finish()
}
