//! A cache that several tasks use while it follows a server.

use std::time::Duration;

use moorline_core::backoff::Backoff;
use moorline_core::id::Name;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Cache, Item, StaleReason};
use crate::error::RequestError;
use crate::listwatch::{Change, Source};

const MAX_OBJECTS: usize = 1_000_000;

/// Gets an entry's name, and the entry before and after. The cache is locked meanwhile.
pub type OnChange<T> = Box<dyn Fn(&Name, Option<&T>, Option<&T>) + Send + Sync>;

pub struct SharedCache<T> {
    cache: Mutex<Cache<T>>,
    stale_reason: watch::Sender<Option<StaleReason>>,
    on_change: OnChange<T>,
}

impl<T: Clone + PartialEq> SharedCache<T> {
    pub fn new(on_change: OnChange<T>) -> Self {
        let stale_reason = watch::Sender::new(Some(StaleReason::Unread));
        Self { cache: Mutex::default(), stale_reason, on_change }
    }

    pub fn get(&self, name: &Name) -> Option<T> {
        self.cache.lock().get(name).cloned()
    }

    pub fn all(&self) -> Vec<T> {
        self.cache.lock().values().cloned().collect()
    }

    pub fn lists(&self) -> u64 {
        self.cache.lock().lists()
    }

    pub fn stale_reason(&self) -> watch::Receiver<Option<StaleReason>> {
        self.stale_reason.subscribe()
    }

    pub fn set_stale_reason(&self, stale_reason: Option<StaleReason>) {
        self.stale_reason.send_if_modified(|held| std::mem::replace(held, stale_reason) != *held);
    }

    pub fn note_answer(&self, json: &[u8], entry: T) {
        let item = Item::new(json, entry);
        self.cache.lock().note_answer(item, &self.on_change);
    }

    pub fn set(&self, name: Name, entry: Option<T>) {
        self.cache.lock().set(name, entry, &self.on_change);
    }

    /// Never returns.
    pub async fn follow(&self, source: &Source, parse: impl Fn(&[u8]) -> Result<T, String>) {
        let backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));
        let parse = |json: &[u8]| Ok(Item::new(json, parse(json)?));
        let on = |change| {
            let is_list = matches!(change, Change::Listed(..));
            self.cache.lock().apply(change, &self.on_change);
            if is_list {
                self.set_stale_reason(None);
            }
        };
        let failed = |error: RequestError, _| {
            self.set_stale_reason(Some(StaleReason::ReadFailed(error.to_string())))
        };
        source.follow(MAX_OBJECTS, backoff, parse, on, failed).await;
    }
}
