//! Keeps a folder's objects in the data folder, so that UIDs and last good objects outlive a restart.
//!
//! Of a Secret only its identity and a keyed hash are kept. Other objects may hold credentials too, so each is sealed
//! with a key that is not in this file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::ledger::{Entry, Ledger};
use super::manifest::Id;
use crate::data_dir;
use crate::vault::Vault;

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
    vault: Vault,
    saved: Option<Outline>,
}

type Outline = (PathBuf, Vec<(Id, Entry)>);

impl Record {
    pub fn open(path: &Path, vault: Vault) -> Result<(Self, Option<Ledger>)> {
        let restore = |SavedObject { id, entry, sealed }| {
            (
                id,
                Entry {
                    object: sealed.and_then(|sealed| vault.open(sealed)).map(Arc::new),
                    ..entry
                },
            )
        };
        let ledger = data_dir::load(path)?.map(|Saved { root, objects }| {
            Ledger::restored(root, objects.into_iter().map(restore).collect())
        });
        Ok((Self { path: path.into(), vault, saved: ledger.as_ref().map(outline) }, ledger))
    }

    pub fn save(&mut self, ledger: &Ledger) -> Result<()> {
        let outline = outline(ledger);
        if self.saved.as_ref() != Some(&outline) {
            let objects = ledger.entries.iter().map(|(id, entry)| {
                let kept = entry.object.as_ref().filter(|_| !id.is_secret());
                let sealed = kept.map(|object| self.vault.seal(&object.to_string()));
                SavedObject { id: id.clone(), entry: entry.clone(), sealed }
            });
            data_dir::save(
                &self.path,
                &Saved { root: ledger.root.clone(), objects: objects.collect() },
            )?;
            self.saved = Some(outline);
        }
        Ok(())
    }
}

fn outline(ledger: &Ledger) -> Outline {
    let entries = ledger
        .entries
        .iter()
        .map(|(id, entry)| (id.clone(), Entry { object: None, ..entry.clone() }));
    (ledger.root.clone(), entries.collect())
}
