//! What the hosts remember of each member's agent: in the data folder, and in notes if their database can be shared.
//!
//! Records from a backup may lack a revocation, so their agents wait for the operator. `moorline restore` marks those of a
//! folder. A restored database is made good from a host's own copy, or else found out by the [`Watermark`].

mod watermark;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use moorline_core::data_dir;
use moorline_store::storage::{Note, Storage};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use self::watermark::Watermark;

const NOTE_PREFIX: &str = "agent/";

/// It holds only digests, so nothing in it lets anyone in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    /// Rises with each invitation, readmission and removal.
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
    /// It may have been revoked since a backup, so it lets nobody in until the operator says that it has not.
    pub is_restored: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct File {
    members: BTreeMap<String, Record>,
}

pub struct Registry {
    path: PathBuf,
    /// None unless it can be shared.
    storage: Option<Storage>,
    /// None unless several hosts may share it.
    watermark: Option<Watermark>,
    records: Mutex<BTreeMap<String, Record>>,
    /// Held for the length of a change.
    progress: tokio::sync::Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The store's, as of the last reading of the notes.
    generation: Option<u64>,
    through: u64,
    /// What the watermark is known to have reached. None until it has been compared with the notes.
    marked: Option<u64>,
}

/// For a folder that has been restored from a backup. Returns how many agents now wait for the operator.
pub fn mark_restored(path: &Path) -> Result<usize> {
    let Some(File { mut members }) = data_dir::load(path)? else { return Ok(0) };
    members.values_mut().for_each(|it| *it = it.restored());
    let count = members.values().filter(|it| it.is_restored).count();
    data_dir::save(path, &File { members }).map(|()| count)
}

impl Record {
    /// One that follows `earlier`, and has none of its rights.
    pub fn after(earlier: Option<&Self>) -> Self {
        let now = Timestamp::now().as_microsecond().unsigned_abs();
        Self { generation: earlier.map_or(now, |it| now.max(it.generation + 1)), ..Self::default() }
    }

    /// Storage drops a note that is older by this, so a host that is behind cannot undo a revocation.
    fn fence(&self) -> u64 {
        4 * self.generation + 2 * u64::from(self.key.is_some()) + u64::from(self.is_restored)
    }

    fn restored(&self) -> Self {
        Self { is_restored: self.invitation.is_some(), ..self.clone() }
    }

    /// The same rights, on the operator's word that they still hold.
    pub fn readmitted(&self) -> Self {
        Self { generation: Self::after(Some(self)).generation, is_restored: false, ..self.clone() }
    }

    fn note(&self, member: &str) -> Note {
        let text = Some(data_dir::encode(self));
        Note { name: format!("{NOTE_PREFIX}{member}"), fence: self.fence(), text }
    }
}

impl Registry {
    pub fn open(path: PathBuf, storage: Storage, watermark: Option<Watermark>) -> Result<Self> {
        let File { members } = data_dir::load(&path)?.unwrap_or_default();
        let storage = storage.is_shared().then_some(storage);
        let watermark = watermark.filter(|_| storage.is_some());
        Ok(Self { path, storage, watermark, records: members.into(), progress: Default::default() })
    }

    /// The members whose agents wait for the operator.
    pub fn restored(&self) -> Vec<String> {
        let records = self.records.lock();
        records.iter().filter(|(_, it)| it.is_restored).map(|(name, _)| name.clone()).collect()
    }

    /// As of the last [`Self::refresh`].
    pub fn get(&self, member: &str) -> Option<Record> {
        self.records.lock().get(member).cloned()
    }

    /// Reads what other hosts have written, and brings the watermark up to it.
    pub async fn refresh(&self) -> Result<()> {
        let progress = &mut *self.progress.lock().await;
        self.catch_up(progress).await?;
        self.raise_watermark(progress).await
    }

    /// Stores the record that `change` gives, if any. Returns the one that is in force, which another host may have written.
    pub async fn update<E>(
        &self,
        member: &str,
        change: impl FnOnce(Option<&Record>) -> Result<Option<Record>, E>,
    ) -> Result<Result<Option<Record>, E>> {
        let progress = &mut *self.progress.lock().await;
        self.catch_up(progress).await?;
        let earlier = self.get(member);
        let mut record = match change(earlier.as_ref()) {
            Ok(Some(record)) => record,
            unchanged => return Ok(unchanged.map(|_| earlier)),
        };
        if earlier.is_none_or(|it| it.generation != record.generation) {
            // Whatever the hosts' clocks say, so that its loss shows in the highest generation.
            record.generation = record.generation.max(self.latest() + 1);
        }
        if let Some(storage) = &self.storage {
            storage.leave_notes(vec![record.note(member)]).await?;
            self.read_notes(progress).await?;
            let members = self.records.lock().clone();
            self.save(members).await?;
            // The record is in force either way, and `refresh` tries again.
            self.raise_watermark(progress).await.ok();
        } else {
            let mut members = self.records.lock().clone();
            members.insert(member.into(), record.clone());
            self.save(members).await?;
            self.records.lock().insert(member.into(), record);
        }
        Ok(Ok(self.get(member)))
    }

    async fn save(&self, members: BTreeMap<String, Record>) -> Result<()> {
        let path = self.path.clone();
        tokio::task::spawn_blocking(move || data_dir::save(&path, &File { members })).await?
    }

    fn latest(&self) -> u64 {
        self.records.lock().values().map(|it| it.generation).max().unwrap_or_default()
    }

    async fn catch_up(&self, progress: &mut Progress) -> Result<()> {
        let unchecked = self.watermark.as_ref().filter(|_| progress.marked.is_none());
        let Some((watermark, storage)) = unchecked.zip(self.storage.as_ref()) else {
            return self.read_notes(progress).await;
        };
        // In this order, since a host stores a note before it raises the watermark.
        let marked = watermark.read().await?;
        self.read_notes(progress).await?;
        if self.latest() < marked {
            let notes = Vec::from_iter(
                self.records.lock().iter().map(|(name, it)| it.restored().note(name)),
            );
            storage.leave_notes(notes).await?;
            self.read_notes(progress).await?;
        }
        progress.marked = Some(marked);
        Ok(())
    }

    async fn raise_watermark(&self, progress: &mut Progress) -> Result<()> {
        let latest = self.latest();
        if let Some(watermark) = self.watermark.as_ref().filter(|_| progress.marked < Some(latest))
        {
            watermark.raise(latest).await?;
            progress.marked = Some(latest);
        }
        Ok(())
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
            (progress.generation, progress.through) = (generation, 0);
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
