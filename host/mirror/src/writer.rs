//! Gathers the writes of one type of one member, and commits one batch while the next is being filled.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use moorline_store::history::{Batch, History, Observed, RedactedHashes};
use moorline_store::storage::{Action, Stamped, Storage, StorageError, Write};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::checkpoint::Checkpoint;
use crate::context::Services;
use crate::filtered::FilterSet;
use crate::filtering::Outcome;

const MAX_WRITES: usize = 500;
const MAX_BYTES: usize = 1 << 20;
/// An object as the member sent it is only held, and not passed to storage, so its bytes count for less.
const SOURCE_DISCOUNT: usize = 4;

/// Events that come within this of the last commit share the next one. A lone event does not wait.
const GATHERING: Duration = Duration::from_millis(10);

/// A slow list shows what it has at least this often.
const MAX_WAIT: Duration = Duration::from_millis(500);

/// The checkpoint that storage holds. It is locked for the length of a commit, so that whoever takes over from a
/// cancelled writer starts from what that one really wrote.
pub type SavedCheckpoint = Arc<tokio::sync::Mutex<Option<Checkpoint>>>;

pub struct Writer {
    storage: Storage,
    history: History,
    member: String,
    saved: SavedCheckpoint,
    checkpoint: Checkpoint,
    /// Those that new versions have been through.
    filters: Arc<FilterSet>,
    /// Those that stored objects may have been through.
    stored_filters: Vec<Arc<FilterSet>>,
    /// By the hash of its key, each stored object that has been through other filters than new versions.
    outdated: HashMap<u64, Arc<FilterSet>>,
    hasher: RandomState,
    /// It must be thrown away if a commit fails.
    pub redacted: RedactedHashes,
    groups: Vec<Group>,
    writes: usize,
    bytes: usize,
    first_write: Option<Instant>,
    is_dirty: bool,
    in_flight: Option<JoinHandle<Result<u64, StorageError>>>,
    last_start: Instant,
}

/// Consecutive writes that end versions from the same filters. History takes each group in a commit of its own.
struct Group {
    filters: Arc<FilterSet>,
    changes: Vec<Observed>,
}

impl Writer {
    /// `marks` are those of the filters that new versions go through.
    pub fn new(
        services: &Services,
        member: &str,
        saved: SavedCheckpoint,
        checkpoint: Checkpoint,
        marks: Vec<String>,
    ) -> Self {
        let filtered = checkpoint.filtered.clone().unwrap_or_default();
        Self {
            storage: services.storage.clone(),
            history: services.history.clone(),
            member: member.into(),
            saved,
            checkpoint,
            filters: FilterSet::new(marks).into(),
            stored_filters: filtered.filter_sets().map(Arc::new).collect(),
            outdated: HashMap::new(),
            hasher: RandomState::new(),
            redacted: RedactedHashes::default(),
            groups: Vec::new(),
            writes: 0,
            bytes: 0,
            first_write: None,
            is_dirty: false,
            in_flight: None,
            last_start: Instant::now(),
        }
    }

    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// The checkpoint of the next batch. It must never be ahead of the writes that have been pushed.
    pub fn checkpoint_mut(&mut self) -> &mut Checkpoint {
        self.is_dirty = true;
        &mut self.checkpoint
    }

    /// The filters that the object with this stored stamp has been through.
    pub fn filters_of(&self, stamp: &str) -> Arc<FilterSet> {
        let named = self.stored_filters.iter().find(|set| set.is_named_by(stamp));
        named.or(self.stored_filters.last()).expect("the last has the common filters").clone()
    }

    /// To be called before a list.
    pub async fn find_outdated(&mut self) -> Result<(), StorageError> {
        let mut cursor = None;
        while self.stored_filters.iter().any(|set| *set != self.filters) {
            let page = self.storage.stamps(&self.member, &self.checkpoint.info.id, cursor).await?;
            for Stamped { namespace, name, stamp } in page.stamps {
                let filters = self.filters_of(&stamp);
                if filters != self.filters {
                    self.outdated.insert(self.hasher.hash_one((namespace, name)), filters);
                }
            }
            cursor = page.cursor;
            if cursor.is_none() {
                break;
            }
        }
        Ok(())
    }

    pub fn push(&mut self, outcome: impl Into<Outcome>) {
        let outcome = outcome.into();
        let Write { namespace, name, action, .. } = &outcome.write;
        let key = self.hasher.hash_one((namespace, name));
        let stored = self.outdated.get(&key).unwrap_or(&self.filters).clone();
        if matches!(action, Action::Keep) {
            return self.push_with(outcome, &stored, &stored);
        }
        if self.outdated.remove(&key).is_some() && self.outdated.is_empty() {
            self.outdated.shrink_to_fit();
        }
        self.push_with(outcome, &stored, &self.filters.clone());
    }

    /// With the filters that the stored object has been through, before and after the write.
    pub fn push_with(&mut self, outcome: Outcome, before: &Arc<FilterSet>, after: &FilterSet) {
        let Outcome { mut write, mut source, redacted } = outcome;
        if !self.checkpoint.listed {
            // A first list makes no history.
            source = Default::default();
        }
        self.bytes += source.len() / SOURCE_DISCOUNT;
        if let Action::Put(object) = &write.action {
            self.bytes += object.body.len()
                + object.terms.iter().map(|term| term.name.len() + term.value.len()).sum::<usize>();
        }
        write.stamp = write.stamp.map(|stamp| after.tag(&stamp));
        let change = Observed { redacted: self.redacted.note(&write, redacted), write, source };
        match self.groups.last_mut().filter(|group| group.filters == *before) {
            Some(group) => group.changes.push(change),
            None => self.groups.push(Group { filters: before.clone(), changes: vec![change] }),
        }
        self.writes += 1;
        self.first_write.get_or_insert_with(Instant::now);
        self.is_dirty = true;
    }

    /// Starts a commit if enough has gathered, which may mean waiting for the one before.
    pub async fn make_room(&mut self) -> Result<(), StorageError> {
        let is_overdue = self.is_dirty
            && self.in_flight.as_ref().is_none_or(JoinHandle::is_finished)
            && self.last_start.elapsed() > MAX_WAIT;
        if is_overdue || self.writes >= MAX_WRITES || self.bytes >= MAX_BYTES {
            self.settle().await?;
            self.start(true).await;
        }
        Ok(())
    }

    /// Commits whatever gathers, and returns only if that fails. Cancel-safe.
    pub async fn drive(&mut self) -> StorageError {
        loop {
            if let Err(error) = self.settle().await {
                return error;
            }
            if !self.is_dirty {
                return std::future::pending().await;
            }
            if self.last_start.elapsed() < GATHERING {
                tokio::time::sleep_until(self.last_start + GATHERING).await;
            }
            self.start(true).await;
        }
    }

    pub async fn flush(&mut self) -> Result<(), StorageError> {
        self.settle().await?;
        if self.is_dirty {
            self.start(true).await;
        }
        self.settle().await
    }

    /// Commits the last writes, and removes the checkpoint.
    pub async fn close(mut self) -> Result<(), StorageError> {
        self.settle().await?;
        self.start(false).await;
        self.settle().await
    }

    /// Deletes each stored object that is `absent` from the member.
    pub async fn sweep(&mut self, absent: impl Fn(&Stamped) -> bool) -> Result<(), StorageError> {
        let mut cursor = None;
        loop {
            let page = self.storage.stamps(&self.member, &self.checkpoint.info.id, cursor).await?;
            for Stamped { namespace, name, stamp } in page.stamps.into_iter().filter(&absent) {
                self.outdated
                    .insert(self.hasher.hash_one((&namespace, &name)), self.filters_of(&stamp));
                self.push(Write { namespace, name, action: Action::Delete, stamp: None });
                self.make_room().await?;
            }
            cursor = page.cursor;
            if cursor.is_none() {
                return Ok(());
            }
        }
    }

    async fn settle(&mut self) -> Result<(), StorageError> {
        let Some(commit) = &mut self.in_flight else { return Ok(()) };
        let outcome = commit.await;
        self.in_flight = None;
        outcome.map_err(|panic| StorageError::Unavailable(panic.to_string()))?.map(drop)
    }

    /// The commit is a task of its own, so that it ends, and is recorded, even if the writer is dropped.
    async fn start(&mut self, keep_checkpoint: bool) {
        let mut saved = self.saved.clone().lock_owned().await;
        let history = self.history.clone();
        let member = self.member.clone();
        let checkpoint = self.checkpoint.clone();
        let filters = self.filters.clone();
        let mut groups = take(&mut self.groups);
        if groups.is_empty() {
            groups.push(Group { filters: filters.clone(), changes: Vec::new() });
        }
        (self.writes, self.bytes, self.is_dirty, self.last_start) = (0, 0, false, Instant::now());
        let first_write = self.first_write.take();
        self.in_flight = Some(tokio::spawn(async move {
            // A list ends with a batch that is already called listed.
            let was_listed = checkpoint.listed && saved.as_ref().is_some_and(|it| it.listed);
            let interim = || checkpoint.without_version().to_text();
            let mut head = Ok(0);
            let mut groups = groups.into_iter().peekable();
            while let Some(group) = groups.next().filter(|_| head.is_ok()) {
                let batch = Batch {
                    member: &member,
                    info: &checkpoint.info,
                    changes: group.changes,
                    filters: &group.filters.marks,
                    has_other_filters: group.filters != filters,
                    is_first_list: !was_listed || checkpoint.filtered.is_none(),
                    checkpoint: match groups.peek() {
                        Some(_) => Some(interim()),
                        None => keep_checkpoint.then(|| checkpoint.to_text()),
                    },
                    interim: &interim,
                };
                head = history.commit(batch).await;
            }
            if let Some(since) = first_write.filter(|_| head.is_ok()) {
                crate::metrics::batch_committed(since.elapsed());
            }
            match (&head, &mut *saved) {
                (Ok(_), saved) => *saved = keep_checkpoint.then_some(checkpoint),
                // A call that was cut off may have committed, so the filters that wrote the objects are in doubt.
                (Err(_), Some(saved)) if saved.filters != checkpoint.filters => {
                    (saved.version, saved.erase) = (None, true);
                    let both = saved.filtered.as_ref().zip(checkpoint.filtered);
                    saved.filtered = both.map(|(saved, new)| saved.including(new.sets()));
                }
                (Err(_), Some(saved)) if checkpoint.version.is_none() => saved.version = None,
                (Err(_), _) => {}
            }
            head
        }));
    }
}
