//! What the hosts remember of each member's agent: in the data folder, or in notes in a database that they share.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;
use moorline_core::data_dir;
use moorline_store::storage::{Note, Storage};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

const NOTE_PREFIX: &str = "agent/";

/// It holds only digests, so nothing in it lets anyone in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    /// Rises with each invitation and each removal.
    pub generation: u64,
    /// The digest of the last invitation. None once the member has been removed.
    pub invitation: Option<String>,
    pub expires: Timestamp,
    /// The digest of the key that has used the invitation.
    pub key: Option<String>,
    /// The UID of the member's `kube-system`.
    pub cluster: Option<String>,
    /// Whether an agent has joined with an earlier invitation.
    pub had_agent: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct File {
    members: BTreeMap<String, Record>,
}

pub struct Registry {
    path: PathBuf,
    /// None unless it can be shared.
    storage: Option<Storage>,
    records: Mutex<BTreeMap<String, Record>>,
    /// Held for the length of a change.
    progress: tokio::sync::Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The store's, as of the last reading of the notes.
    generation: Option<u64>,
    through: u64,
}

impl Record {
    /// One that follows `earlier`, and has none of its rights.
    pub fn after(earlier: Option<&Self>) -> Self {
        let now = Timestamp::now().as_microsecond().unsigned_abs();
        Self { generation: earlier.map_or(now, |it| now.max(it.generation + 1)), ..Self::default() }
    }

    /// Storage drops a note that is older by this, so a host that is behind cannot undo a revocation.
    fn fence(&self) -> u64 {
        2 * self.generation + u64::from(self.key.is_some())
    }

    fn note(&self, member: &str) -> Note {
        let text = Some(data_dir::encode(self));
        Note { name: format!("{NOTE_PREFIX}{member}"), fence: self.fence(), text }
    }
}

impl Registry {
    pub fn open(path: PathBuf, storage: Storage) -> Result<Self> {
        let File { members } = data_dir::load(&path)?.unwrap_or_default();
        let storage = storage.is_shared().then_some(storage);
        Ok(Self { path, storage, records: members.into(), progress: Default::default() })
    }

    /// As of the last [`Self::refresh`].
    pub fn get(&self, member: &str) -> Option<Record> {
        self.records.lock().get(member).cloned()
    }

    /// Reads what other hosts have written.
    pub async fn refresh(&self) -> Result<()> {
        self.read_notes(&mut *self.progress.lock().await).await
    }

    /// Stores the record that `change` gives, if any. Returns the one that is in force, which another host may have written.
    pub async fn update<E>(
        &self,
        member: &str,
        change: impl FnOnce(Option<&Record>) -> Result<Option<Record>, E>,
    ) -> Result<Result<Option<Record>, E>> {
        let progress = &mut *self.progress.lock().await;
        self.read_notes(progress).await?;
        let record = match change(self.get(member).as_ref()) {
            Ok(Some(record)) => record,
            unchanged => return Ok(unchanged.map(|_| self.get(member))),
        };
        if let Some(storage) = &self.storage {
            storage.leave_notes(vec![record.note(member)]).await?;
            self.read_notes(progress).await?;
        } else {
            let mut file = File { members: self.records.lock().clone() };
            file.members.insert(member.into(), record.clone());
            let path = self.path.clone();
            tokio::task::spawn_blocking(move || data_dir::save(&path, &file)).await??;
            self.records.lock().insert(member.into(), record);
        }
        Ok(Ok(self.get(member)))
    }

    async fn read_notes(&self, progress: &mut Progress) -> Result<()> {
        let Some(storage) = &self.storage else { return Ok(()) };
        let generation = Some(storage.shared_state().borrow().generation);
        // A database that is new, or has lost its latest notes, must not lock the agents out or let a revoked one in.
        if progress.generation != generation {
            let held = Vec::from_iter(self.records.lock().iter().map(|(name, it)| it.note(name)));
            if !held.is_empty() {
                storage.leave_notes(held).await?;
            }
            *progress = Progress { generation, through: 0 };
        }
        loop {
            let page = storage.notes(progress.through).await?;
            if page.notes.is_empty() {
                return Ok(());
            }
            for Note { name, text, .. } in page.notes {
                let Some((member, text)) = name.strip_prefix(NOTE_PREFIX).zip(text) else {
                    continue;
                };
                let record = data_dir::decode(text.as_bytes(), format!("the note `{name}`"));
                let record = record.context("cannot read the database")?;
                self.records.lock().insert(member.into(), record);
            }
            progress.through = page.through;
        }
    }
}
