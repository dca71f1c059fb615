//! The host's one door to the storage plugin.
//!
//! It turns typed queries into the backend's steps, and finishes whatever the backend leaves undone, so that every
//! backend gives the same answers. It knows no SQL and no HTTP.
//!
//! # Guarantees
//!
//! - No revision is handed out twice, even if the backend is emptied, restored or replaced.
//! - Every row is checked against the query's scopes here, whatever the backend claims.
//! - A search holds a bounded number of bytes, however many objects it covers.

mod activity;
mod append;
mod change_log;
mod compaction;
mod counting;
mod past;
mod query;
mod request;
mod revision_reservation;
mod scan;
mod search;
mod sharing;
mod sort;

use std::collections::HashMap;
use std::iter::once;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use tokio::sync::Semaphore;

use bytes::Bytes;
use moorline_core::object::{self, Stored, body};
use moorline_core::resource::ResourceType;
use moorline_query::Key;
use moorline_sandbox::Backend;
use moorline_sandbox::wit::history::Recording;
use moorline_sandbox::wit::store::{self, Budget};
pub use moorline_sandbox::wit::store::{Action, StampPage, Stamped, Write};
use moorline_sdk::json::Json;
use parking_lot::{Mutex, RwLock};
use sha2::{Digest, Sha256};
use tokio::sync::{Notify, watch};

pub use self::activity::Activity;
pub use self::change_log::{ChangeLog, LogError, LoggedChange};
pub use self::compaction::Holds;
pub use self::counting::{CountError, Counts, Group};
pub(crate) use self::past::{from_past_key, past_scopes, sole_name, unpack_version};
pub use self::query::{Past, Query};
use self::revision_reservation::RevisionReservation;
pub use self::search::Results;
pub use self::sharing::{Note, SharedStoreState};
pub use self::sort::SortMemory;

const NOTES: Budget = Budget { items: 1024, bytes: 1 << 20 };

/// Small, since bodies grow about tenfold when they are unpacked.
const CHANGES: Budget = Budget { items: 256, bytes: 128 << 10 };
/// Some grow ten thousandfold, so a step also ends once it has unpacked this much.
const MAX_UNPACKED: usize = 2 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StorageError {
    #[error("the revision is no longer in storage's history")]
    Expired,
    #[error("the revision is newer than any in storage")]
    TooNew,
    #[error("history no longer goes back to that time")]
    BeforeHistory,
    #[error("history is being put through a new filter; if that lasts, see the host's log")]
    Unfiltered,
    /// With the whole message.
    #[error("{0}")]
    Full(String),
    #[error("{0}")]
    Unavailable(String),
}

/// An object as clients see it.
#[derive(Clone, Debug)]
pub struct Found {
    pub key: Key,
    pub revision: u64,
    /// One line of JSON.
    pub json: Bytes,
}

/// What one revision did to one object. Both versions are as clients see them, and carry the revision of the change.
#[derive(Debug)]
pub struct Change {
    pub key: Key,
    pub revision: u64,
    /// None if the change created the object.
    pub previous: Option<Bytes>,
    /// None if the change deleted the object.
    pub current: Option<Bytes>,
}

impl Change {
    pub fn json_bytes(&self) -> usize {
        self.previous.iter().chain(&self.current).map(Bytes::len).sum()
    }
}

/// Every change of one type after some revision and up to `through`.
#[derive(Debug)]
pub struct Changes {
    pub changes: Vec<Arc<Change>>,
    pub through: u64,
}

/// What opening a store found, compared with the one that this data folder last used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Continuity {
    /// There was none before.
    New,
    Kept,
    Lost,
}

pub(crate) enum Commit {
    Plain(store::Batch),
    /// Shared, so that the caller can try its writes again.
    Recorded(Arc<(store::Batch, Recording)>),
}

#[derive(Clone)]
pub struct Storage(Arc<StorageInner>);

struct StorageInner {
    backend: RwLock<Backend>,
    /// Also the writers' lock: a backend is swapped only between commits.
    reservation: tokio::sync::Mutex<RevisionReservation>,
    head: AtomicU64,
    epoch: Mutex<String>,
    sort_turns: Arc<Semaphore>,
    /// For the members that have not been claimed.
    fence: AtomicU64,
    indexed: Vec<moorline_query::Path>,
    listeners: Mutex<HashMap<ResourceType, watch::Sender<()>>>,
    activity: watch::Sender<Activity>,
    /// The last revision of each type that has history to give up.
    uncompacted: Mutex<HashMap<ResourceType, u64>>,
    full: Notify,
    swapped: Notify,
    sharing: sharing::Sharing,
}

/// [`Storage::put`], for a backend that indexes these fields.
pub fn put(stored: Stored, indexed: &[moorline_query::Path]) -> Action {
    let terms = moorline_query::terms(&stored.json, indexed);
    // A backend keeps a version whose digest is the same, and with it the terms from before a change of the index.
    let chosen = terms.iter().filter(|(name, _)| name.starts_with("field:") || name == "image");
    let digest = chosen.fold(None, |digest: Option<Sha256>, (name, value)| {
        let digest = digest.unwrap_or_else(|| Sha256::new_with_prefix(&stored.digest));
        Some(digest.chain_update(name).chain_update([0]).chain_update(value))
    });
    Action::Put(store::Object {
        created: Json::new(&stored.json).get("metadata").map_or(0, moorline_query::created_at),
        terms: terms.into_iter().map(|(name, value)| store::Term { name, value }).collect(),
        body: body::pack(&stored.json),
        digest: digest.map_or(stored.digest, |digest| digest.finalize()[..16].to_vec()),
    })
}

impl Storage {
    /// Opens the backend above every revision that the file at `reservation` has seen.
    pub async fn open(
        backend: Backend,
        reservation: &Path,
        indexed: Vec<moorline_query::Path>,
    ) -> anyhow::Result<(Self, Continuity)> {
        let storage = Self(Arc::new(StorageInner {
            backend: RwLock::new(backend.clone()),
            reservation: RevisionReservation::load(reservation)?.into(),
            head: AtomicU64::new(0),
            epoch: Mutex::default(),
            sort_turns: Semaphore::new(sort::TURNS).into(),
            fence: AtomicU64::new(0),
            indexed,
            listeners: Mutex::default(),
            activity: watch::Sender::default(),
            uncompacted: Mutex::default(),
            full: Notify::new(),
            swapped: Notify::new(),
            sharing: Default::default(),
        }));
        let continuity = storage.reopen(backend).await?;
        Ok((storage, continuity))
    }

    /// Starts over on `backend`, whatever data it has. Nothing may be writing.
    pub async fn reopen(&self, backend: Backend) -> anyhow::Result<Continuity> {
        let mut reservation = self.0.reservation.lock().await;
        let opened = backend
            .open(reservation.floor_above(self.head()))
            .await
            .map_err(|error| explain(&backend, error))?;
        let continuity = reservation.record(&opened)?;
        self.advance(&backend, opened.head);
        self.0.fence.store(opened.head, Ordering::SeqCst);
        *self.0.epoch.lock() = opened.epoch;
        *self.0.backend.write() = backend;
        self.0.activity.send_replace(Activity::starting_at(opened.head));
        self.0.listeners.lock().values().for_each(|listener| listener.send_replace(()));
        Ok(continuity)
    }

    /// Carries on with another version of the plugin, if it opens the same data.
    pub async fn swap(&self, backend: Backend) -> Result<(), String> {
        let reservation = self.0.reservation.lock().await;
        let opened = backend.open(0).await.map_err(|error| {
            format!("it cannot open the existing data: {}", explain(&backend, error))
        })?;
        if !reservation.is_of(&opened) || opened.head < self.head() {
            return Err("it does not hold the existing data; restart Moorline to use it, and have it filled from the members".into());
        }
        if backend.is_shareable() != self.is_shared() {
            return Err("only one of the two versions lets several hosts share the store; restart Moorline to use it".into());
        }
        backend.expect(self.head());
        *self.0.backend.write() = backend;
        self.0.swapped.notify_waiters();
        Ok(())
    }

    /// Completes once the backend has lost data that this host has seen, and returns that backend.
    pub async fn lost(&self) -> Backend {
        loop {
            let swapped = self.0.swapped.notified();
            let backend = self.backend();
            tokio::select! {
                () = backend.lost() => return backend.clone(),
                () = swapped => {}
            }
        }
    }

    pub(crate) fn backend(&self) -> Backend {
        self.0.backend.read().clone()
    }

    /// The newest revision that this host has seen committed.
    pub fn head(&self) -> u64 {
        self.0.head.load(Ordering::SeqCst)
    }

    /// Names the store's history.
    pub fn epoch(&self) -> String {
        self.0.epoch.lock().clone()
    }

    fn advance(&self, backend: &Backend, head: u64) {
        backend.expect(head);
        self.0.head.fetch_max(head, Ordering::SeqCst);
    }

    fn signal(&self, resource: &ResourceType) {
        if let Some(listener) = self.0.listeners.lock().get(resource) {
            listener.send_replace(());
        }
    }

    pub fn indexed_fields(&self) -> &[moorline_query::Path] {
        &self.0.indexed
    }

    /// The write that stores `stored`, with the terms by which it can be found.
    pub fn put(&self, stored: Stored) -> Action {
        put(stored, &self.0.indexed)
    }

    /// Applies the writes and saves the checkpoint, or with none removes it, all or nothing. Returns the head.
    ///
    /// Do not cancel it: the commit would go through unannounced.
    pub async fn commit(
        &self,
        member: &str,
        resource: &ResourceType,
        writes: Vec<Write>,
        checkpoint: Option<String>,
    ) -> Result<u64, StorageError> {
        self.send(Commit::Plain(self.batch(member, resource, writes, checkpoint))).await
    }

    pub(crate) fn batch(
        &self,
        member: &str,
        resource: &ResourceType,
        writes: Vec<Write>,
        checkpoint: Option<String>,
    ) -> store::Batch {
        let fence =
            self.claimed_fence(member).unwrap_or_else(|| self.0.fence.load(Ordering::SeqCst));
        store::Batch {
            member: member.to_owned(),
            resource_type: resource.into(),
            fence,
            writes,
            checkpoint,
        }
    }

    pub(crate) async fn send(&self, commit: Commit) -> Result<u64, StorageError> {
        let batch = match &commit {
            Commit::Plain(batch) => batch,
            Commit::Recorded(commit) => &commit.0,
        };
        let (member, fence) = (batch.member.clone(), batch.fence);
        let resource = &ResourceType::from(batch.resource_type.clone());
        let mut reservation = self.0.reservation.lock().await;
        let backend = self.backend();
        let before = self.head();
        reservation
            .reserve(before + batch.writes.len() as u64)
            .map_err(|error| StorageError::Unavailable(format!("{error:#}")))?;
        let committed = match commit {
            Commit::Plain(batch) => backend.commit(batch).await,
            Commit::Recorded(commit) => backend.commit_recorded(commit).await,
        };
        let head = committed.map_err(|error| self.write_failed(&backend, &member, fence, error))?;
        if head > before {
            self.advance(&backend, head);
            self.0.uncompacted.lock().insert(resource.clone(), head);
            self.signal(resource);
            // The head of a shared store includes other hosts' commits, of which only its news tell.
            if !backend.is_shareable() {
                self.0.activity.send_if_modified(|it| it.advance(head, once(resource.clone())));
            }
        }
        Ok(head)
    }

    /// Signals each commit that changes any type.
    pub fn activity(&self) -> watch::Receiver<Activity> {
        self.0.activity.subscribe()
    }

    /// Signals each commit that changes this type.
    pub fn commits(&self, resource: &ResourceType) -> watch::Receiver<()> {
        let mut listeners = self.0.listeners.lock();
        listeners.retain(|_, listener| !listener.is_closed());
        listeners.entry(resource.clone()).or_default().subscribe()
    }

    /// Every checkpoint's member, type and text.
    pub async fn checkpoints(&self) -> Result<Vec<(String, ResourceType, String)>, StorageError> {
        let backend = self.backend();
        let mut all = Vec::new();
        let mut cursor = None;
        loop {
            let page = backend
                .checkpoints(cursor, NOTES)
                .await
                .map_err(|error| explain(&backend, error))?;
            all.extend(
                page.checkpoints
                    .into_iter()
                    .map(|found| (found.member, found.resource_type.into(), found.text)),
            );
            cursor = page.cursor;
            if cursor.is_none() {
                return Ok(all);
            }
        }
    }

    /// One step through the stamps of one type of one member.
    pub async fn stamps(
        &self,
        member: &str,
        resource: &ResourceType,
        cursor: Option<Vec<u8>>,
    ) -> Result<StampPage, StorageError> {
        let backend = self.backend();
        backend
            .stamps(member.to_owned(), resource.into(), cursor, NOTES)
            .await
            .map_err(|error| explain(&backend, error))
    }

    pub async fn get(
        &self,
        resource: &ResourceType,
        key: &Key,
    ) -> Result<Option<Found>, StorageError> {
        let backend = self.backend();
        let row = backend
            .get(resource.into(), request::to_key(key))
            .await
            .map_err(|error| explain(&backend, error))?;
        let row = row.map(scan::Packed::from).filter(|row| row.key == *key);
        row.map(scan::Packed::unpack).transpose()
    }

    /// One step through the changes of one type, and whether more remain.
    pub async fn changes(
        &self,
        resource: &ResourceType,
        after: u64,
    ) -> Result<(Changes, bool), StorageError> {
        let backend = self.backend();
        let page = backend
            .changes(resource.into(), after, CHANGES)
            .await
            .map_err(|error| explain(&backend, error))?;
        let mut changes = Vec::new();
        let mut unpacked = 0;
        for store::Change { key, revision, previous, current } in page.changes {
            let unpack = |body: Option<Vec<u8>>| body.map(|it| served(&it, revision)).transpose();
            let previous = unpack(previous)?;
            let current = unpack(current)?;
            let change = Change { key: request::from_key(key), revision, previous, current };
            unpacked += change.json_bytes();
            changes.push(Arc::new(change));
            if unpacked >= MAX_UNPACKED {
                return Ok((Changes { changes, through: revision }, true));
            }
        }
        Ok((Changes { changes, through: page.through }, page.more))
    }
}

fn served(body: &[u8], revision: u64) -> Result<Bytes, StorageError> {
    object::served(body, revision)
        .map(Bytes::from)
        .map_err(|error| StorageError::Unavailable(error.to_string()))
}

pub(crate) fn explain(backend: &Backend, error: store::Error) -> StorageError {
    let cause = match error {
        store::Error::Expired => return StorageError::Expired,
        store::Error::TooNew => return StorageError::TooNew,
        store::Error::Fenced => "another host has taken over writing this member".into(),
        store::Error::Full => {
            let name = backend.name();
            return StorageError::Full(format!(
                "storage plugin `{name}`: it is full; give it more room, or sync less"
            ));
        }
        store::Error::Unavailable(cause) | store::Error::Failed(cause) => cause,
    };
    StorageError::Unavailable(format!("storage plugin `{}`: {cause}", backend.name()))
}
