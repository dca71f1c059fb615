//! Remembers what each piece of some work has looked up, and says which pieces must be done again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use moorline_sandbox::with_lookups;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::service::{Lookups, Reads};

pub struct Tracker<K> {
    lookups: Lookups,
    reads: Mutex<BTreeMap<K, Arc<Reads>>>,
    outdated: Arc<(Mutex<BTreeSet<K>>, Notify)>,
}

impl<K: Ord + Clone + Send + Sync + 'static> Tracker<K> {
    pub fn new(lookups: Lookups) -> Self {
        Self { lookups, reads: Mutex::default(), outdated: Arc::default() }
    }

    /// One with the same sources, which has read nothing.
    pub fn blank(&self) -> Self {
        Self::new(self.lookups.clone())
    }

    /// Answers the lookups of the plugins that `work` calls, and adds them to those of `key`.
    pub async fn run<T>(&self, key: &K, work: impl Future<Output = T>) -> T {
        let reads = self.reads_of(key);
        let output = with_lookups(reads.clone(), work).await;
        let mut all = self.reads.lock();
        let is_current = all.get(key).is_some_and(|held| Arc::ptr_eq(held, &reads));
        // Other work under the same key may have yet to make its lookups.
        if is_current && reads.is_empty() && Arc::strong_count(&reads) == 2 {
            all.remove(key);
        }
        output
    }

    fn reads_of(&self, key: &K) -> Arc<Reads> {
        let mut all = self.reads.lock();
        if let Some(reads) = all.get(key) {
            return reads.clone();
        }
        let outdated = self.outdated.clone();
        let own = key.clone();
        let on_change = Arc::new(move || {
            outdated.0.lock().insert(own.clone());
            outdated.1.notify_one();
        });
        let reads = Arc::new(Reads::new(self.lookups.clone(), Some(on_change)));
        all.insert(key.clone(), reads.clone());
        reads
    }

    /// To be called before all the work of a key is done again.
    pub fn forget(&self, key: &K) {
        self.reads.lock().remove(key);
    }

    pub fn forget_all(&self) {
        self.reads.lock().clear();
        self.outdated.0.lock().clear();
    }

    /// The keys of which some lookup has another answer by now. Cancel-safe.
    pub async fn outdated(&self) -> BTreeSet<K> {
        loop {
            let keys = std::mem::take(&mut *self.outdated.0.lock());
            if !keys.is_empty() {
                return keys;
            }
            self.outdated.1.notified().await;
        }
    }
}
