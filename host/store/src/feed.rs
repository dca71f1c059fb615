//! Delivers storage's changes to watchers.
//!
//! For each watched type one task reads the changes from storage, never from the host's own commits, and unpacks them
//! once for all watchers. A watcher that is behind what is kept in memory reads storage itself until it has caught up.
//!
//! # Guarantees
//!
//! - A subscription gets every change after its revision, once and in order, or else an error.
//! - Once it has started, it waits while storage is unavailable, however far behind it is.
//! - A slow watcher holds nobody up, and costs a bounded amount of memory.

#[cfg(test)]
mod tests;
mod topic;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use moorline_core::resource::ResourceType;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

pub use self::topic::{Keep, Topic};
use crate::storage::{Changes, Storage, StorageError};

/// How often a quiet type's watchers are moved up to the head, and a failed read is tried again.
const TICK: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Feed {
    storage: Storage,
    pumps: Arc<Mutex<HashMap<ResourceType, Weak<TopicFeeder>>>>,
    bytes: Arc<AtomicUsize>,
    /// The positions of those who read storage themselves.
    readers: Arc<Mutex<Vec<Weak<AtomicU64>>>>,
}

/// Fills a topic for as long as anyone is subscribed.
struct TopicFeeder {
    storage: Storage,
    resource: ResourceType,
    topic: Arc<Topic>,
    _task: AbortOnDropHandle<()>,
}

pub struct Subscription {
    topic: Arc<Topic>,
    advanced: watch::Receiver<()>,
    position: Arc<AtomicU64>,
    /// None for a topic with no storage behind it.
    pump: Option<Arc<TopicFeeder>>,
    started: bool,
}

impl Feed {
    pub fn new(storage: Storage) -> Self {
        Self { storage, pumps: Arc::default(), bytes: Arc::default(), readers: Arc::default() }
    }

    /// The changes of one type after a revision. The first [`Subscription::next`] says whether storage has them.
    pub fn subscribe(&self, resource: &ResourceType, after: u64) -> Subscription {
        let mut pumps = self.pumps.lock();
        let pump = pumps.get(resource).and_then(Weak::upgrade).unwrap_or_else(|| {
            let storage = self.storage.clone();
            let resource = resource.clone();
            let topic = Arc::new(Topic::new(storage.head(), Keep::Unread, self.bytes.clone()));
            let task = tokio::spawn(pump(storage.clone(), resource.clone(), topic.clone()));
            let pump = Arc::new(TopicFeeder {
                storage,
                resource,
                topic,
                _task: AbortOnDropHandle::new(task),
            });
            pumps.retain(|_, pump| pump.strong_count() > 0);
            pumps.insert(pump.resource.clone(), Arc::downgrade(&pump));
            pump
        });
        Subscription { pump: Some(pump.clone()), ..Subscription::to(pump.topic.clone(), after) }
    }

    pub fn watchers(&self) -> usize {
        self.pumps.lock().values().map(Weak::strong_count).sum()
    }

    /// Has [`Self::delivered`] also wait for whoever keeps this position up to date.
    pub fn add_reader(&self, after: u64) -> Arc<AtomicU64> {
        let position = Arc::new(AtomicU64::new(after));
        let mut readers = self.readers.lock();
        readers.retain(|reader| reader.strong_count() > 0);
        readers.push(Arc::downgrade(&position));
        position
    }

    /// Completes once no watcher of this type, and no other reader, is behind `revision`.
    pub async fn delivered(&self, resource: &ResourceType, revision: u64) {
        let behind = || {
            let pump = self.pumps.lock().get(resource).and_then(Weak::upgrade);
            let readers = self.readers.lock();
            let others =
                readers.iter().filter_map(Weak::upgrade).map(|it| it.load(Ordering::SeqCst));
            let watcher = pump.and_then(|pump| pump.topic.slowest_reader());
            others.chain(watcher).any(|position| position < revision)
        };
        while behind() {
            tokio::time::sleep(TICK / 20).await;
        }
    }
}

async fn pump(storage: Storage, resource: ResourceType, topic: Arc<Topic>) {
    let mut commits = storage.commits(&resource);
    loop {
        while topic.through() < storage.head() {
            match storage.changes(&resource, topic.through()).await {
                Ok((changes, more)) => {
                    topic.append(changes);
                    if !more {
                        break;
                    }
                }
                // Each watcher then finds out for itself whether storage can still serve it.
                Err(StorageError::Expired | StorageError::TooNew) => topic.skip_to(storage.head()),
                Err(_) => break,
            }
        }
        topic.trim();
        tokio::time::timeout(TICK, commits.changed()).await.ok();
    }
}

impl Subscription {
    /// Follows a topic that is its own whole history.
    pub fn to(topic: Arc<Topic>, after: u64) -> Self {
        let (position, advanced) = topic.add_reader(after);
        Self { topic, advanced, position, pump: None, started: false }
    }

    /// Every change up to this revision has been returned, so it is fit for a bookmark.
    pub fn position(&self) -> u64 {
        self.position.load(Ordering::SeqCst)
    }

    /// The next changes. The first call answers at once, perhaps with none; later ones wait for some. Cancel-safe.
    pub async fn next(&mut self) -> Result<Changes, StorageError> {
        loop {
            self.advanced.mark_unchanged();
            let after = self.position();
            // Only storage knows whether a client's revision is part of its history.
            let remembered =
                if self.started || self.pump.is_none() { self.topic.read(after) } else { None };
            let changes = match (remembered, &self.pump) {
                (Some(_), None) if after > self.topic.through() => {
                    return Err(StorageError::TooNew);
                }
                (Some(changes), _) => changes,
                (None, Some(pump)) => match pump.storage.changes(&pump.resource, after).await {
                    Err(StorageError::Unavailable(_)) if self.started => {
                        tokio::time::sleep(TICK).await;
                        continue;
                    }
                    answer => answer?.0,
                },
                (None, None) => return Err(StorageError::Expired),
            };
            self.position.fetch_max(changes.through, Ordering::SeqCst);
            if !std::mem::replace(&mut self.started, true) || !changes.changes.is_empty() {
                return Ok(changes);
            }
            if changes.through <= after {
                self.advanced.changed().await.ok();
            }
        }
    }
}
