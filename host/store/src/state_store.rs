//! Small documents that outlive a restart, and among several hosts a change of leader.

use std::path::PathBuf;

use anyhow::{Context, Result};
use moorline_core::data_dir;
use serde::de::DeserializeOwned;

use crate::storage::{Note, Storage};

#[derive(Clone)]
pub enum StateStore {
    /// Each document is a file in this folder.
    Folder(PathBuf),
    /// Each is a note in the database that the hosts share.
    Shared(Storage),
}

impl StateStore {
    pub async fn load<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let storage = match self {
            Self::Folder(folder) => return data_dir::load(&folder.join(file_name(name))),
            Self::Shared(storage) => storage,
        };
        let name = note_name(name);
        let mut after = 0;
        loop {
            let page = storage.notes(after).await?;
            if page.notes.is_empty() {
                return Ok(None);
            }
            if let Some(note) = page.notes.into_iter().find(|note| note.name == name) {
                let place = format!("the database's note `{name}`");
                return note.text.map(|text| data_dir::decode(text.as_bytes(), place)).transpose();
            }
            after = page.through;
        }
    }

    /// `text` comes from [`data_dir::encode`].
    pub async fn save(&self, name: &str, text: String) -> Result<()> {
        match self {
            Self::Folder(folder) => {
                let path = folder.join(file_name(name));
                let write = move || {
                    data_dir::replace(&path, text.as_bytes())
                        .with_context(|| format!("cannot write {}", path.display()))
                };
                tokio::task::spawn_blocking(write).await?
            }
            Self::Shared(storage) => {
                let note = Note { name: note_name(name), fence: 0, text: Some(text) };
                Ok(storage.leave_notes(vec![note]).await?)
            }
        }
    }
}

fn file_name(name: &str) -> String {
    format!("{name}.json")
}

fn note_name(name: &str) -> String {
    format!("state/{name}")
}
