//! Gathers the writes of one type of one member, and commits one batch while the next is being filled.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use moorline_store::history::{Batch, History, Observed};
use moorline_store::storage::{Action, Stamped, Storage, StorageError, Write};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::checkpoint::Checkpoint;
use crate::context::Services;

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
    /// While a list replaces them: the marks of the filters that the stored objects have been through.
    replaced_filters: Option<Vec<String>>,
    writes: Vec<Observed>,
    bytes: usize,
    first_write: Option<Instant>,
    is_dirty: bool,
    in_flight: Option<JoinHandle<Result<u64, StorageError>>>,
    last_start: Instant,
}

impl Writer {
    pub fn new(
        services: &Services,
        member: &str,
        saved: SavedCheckpoint,
        checkpoint: Checkpoint,
    ) -> Self {
        let member = member.to_owned();
        let writes = Vec::new();
        Self {
            storage: services.storage.clone(),
            history: services.history.clone(),
            member,
            saved,
            checkpoint,
            replaced_filters: None,
            writes,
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

    /// For a list, which must call [`Self::end_replacing`] before it writes an object a second time.
    pub async fn begin_replacing(&mut self) {
        let stored = self.saved.lock().await.as_ref().and_then(|it| it.filtered.clone());
        self.replaced_filters =
            stored.filter(|it| Some(it) != self.checkpoint.filtered.as_ref()).map(|it| it.by);
    }

    pub async fn end_replacing(&mut self) -> Result<(), StorageError> {
        if self.replaced_filters.is_some() {
            self.flush().await?;
        }
        self.replaced_filters = None;
        Ok(())
    }

    pub fn push(&mut self, write: impl Into<Observed>) {
        let mut write = write.into();
        if !self.checkpoint.listed {
            // A first list makes no history.
            write.source = Default::default();
        }
        self.bytes += write.source.len() / SOURCE_DISCOUNT;
        if let Action::Put(object) = &write.write.action {
            self.bytes += object.body.len()
                + object.terms.iter().map(|term| term.name.len() + term.value.len()).sum::<usize>();
        }
        self.writes.push(write);
        self.first_write.get_or_insert_with(Instant::now);
        self.is_dirty = true;
    }

    /// Starts a commit if enough has gathered, which may mean waiting for the one before.
    pub async fn make_room(&mut self) -> Result<(), StorageError> {
        let is_overdue = self.is_dirty
            && self.in_flight.as_ref().is_none_or(JoinHandle::is_finished)
            && self.last_start.elapsed() > MAX_WAIT;
        if is_overdue || self.writes.len() >= MAX_WRITES || self.bytes >= MAX_BYTES {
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
            for Stamped { namespace, name, .. } in page.stamps.into_iter().filter(&absent) {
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
        let replaced_filters = self.replaced_filters.clone();
        let writes = take(&mut self.writes);
        (self.bytes, self.is_dirty, self.last_start) = (0, false, Instant::now());
        let first_write = self.first_write.take();
        self.in_flight = Some(tokio::spawn(async move {
            // A list ends with a batch that is already called listed.
            let was_listed = checkpoint.listed && saved.as_ref().is_some_and(|it| it.listed);
            let common_filters = checkpoint.filtered.as_ref().map(|it| &it.by);
            let batch = Batch {
                member: &member,
                info: &checkpoint.info,
                changes: writes,
                filters: replaced_filters.as_ref().or(common_filters).map_or(&[], |it| it),
                has_other_filters: replaced_filters.is_some(),
                is_first_list: !was_listed || checkpoint.filtered.is_none(),
                checkpoint: keep_checkpoint.then(|| checkpoint.to_text()),
                interim: &|| checkpoint.without_version().to_text(),
            };
            let head = history.commit(batch).await;
            if let Some(since) = first_write.filter(|_| head.is_ok()) {
                crate::metrics::batch_committed(since.elapsed());
            }
            match (&head, &mut *saved) {
                (Ok(_), saved) => *saved = keep_checkpoint.then_some(checkpoint),
                // A call that was cut off may have committed, so the filters that wrote the objects are in doubt.
                (Err(_), Some(saved)) if saved.filters != checkpoint.filters => {
                    (saved.version, saved.erase) = (None, true);
                    saved.filtered = checkpoint.filtered;
                }
                (Err(_), Some(saved)) if checkpoint.version.is_none() => saved.version = None,
                (Err(_), _) => {}
            }
            head
        }));
    }
}
