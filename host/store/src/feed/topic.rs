//! The recent changes of one type, in memory.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::storage::{Change, Changes};

const MAX_BYTES: usize = 4 << 20;
const MAX_BYTES_IN_ALL: usize = 32 << 20;
/// Enough for a client to watch from a list that it has just read, or to reconnect.
const RECENT_BYTES: usize = 256 << 10;
const MAX_CHANGES_AT_ONCE: usize = 256;

/// Which changes a topic keeps, as far as they fit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    /// Those that some reader has yet to get.
    Unread,
    /// Also the latest few, for a topic with no storage behind it.
    Recent,
}

pub struct Topic {
    ring: Mutex<Ring>,
    advanced: watch::Sender<()>,
}

/// Holds every change after `from` and up to `through`.
struct Ring {
    from: u64,
    through: u64,
    changes: VecDeque<Arc<Change>>,
    keep: Keep,
    readers: Vec<Weak<AtomicU64>>,
    bytes: usize,
    bytes_in_all: Arc<AtomicUsize>,
}

impl Topic {
    /// Topics that share `bytes_in_all` share one limit.
    pub fn new(head: u64, keep: Keep, bytes_in_all: Arc<AtomicUsize>) -> Self {
        let ring = Ring {
            from: head,
            through: head,
            changes: VecDeque::new(),
            keep,
            readers: Vec::new(),
            bytes: 0,
            bytes_in_all,
        };
        Self { ring: Mutex::new(ring), advanced: watch::Sender::default() }
    }

    pub fn through(&self) -> u64 {
        self.ring.lock().through
    }

    /// `changes` must start where the topic ends.
    pub fn append(&self, Changes { changes, through }: Changes) {
        let mut ring = self.ring.lock();
        let bytes = changes.iter().map(|change| size(change)).sum::<usize>();
        ring.bytes += bytes;
        ring.bytes_in_all.fetch_add(bytes, Ordering::Relaxed);
        ring.changes.extend(changes);
        ring.through = through;
        ring.trim();
        self.advanced.send_replace(());
    }

    /// Forgets everything, and carries on from `revision`.
    pub(crate) fn skip_to(&self, revision: u64) {
        let mut ring = self.ring.lock();
        while ring.evict() {}
        (ring.from, ring.through) = (revision, revision);
        self.advanced.send_replace(());
    }

    pub(super) fn trim(&self) {
        self.ring.lock().trim();
    }

    pub(super) fn add_reader(&self, after: u64) -> (Arc<AtomicU64>, watch::Receiver<()>) {
        let position = Arc::new(AtomicU64::new(after));
        let mut ring = self.ring.lock();
        ring.readers.retain(|reader| reader.strong_count() > 0);
        ring.readers.push(Arc::downgrade(&position));
        (position, self.advanced.subscribe())
    }

    pub(crate) fn slowest_reader(&self) -> Option<u64> {
        self.ring.lock().slowest_reader()
    }

    /// The next changes after a revision, unless some of them are no longer here.
    pub(super) fn read(&self, after: u64) -> Option<Changes> {
        let ring = self.ring.lock();
        if after < ring.from {
            return None;
        }
        let start = ring.changes.partition_point(|change| change.revision <= after);
        let changes: Vec<_> =
            ring.changes.range(start..).take(MAX_CHANGES_AT_ONCE).cloned().collect();
        let is_cut_short = start + changes.len() < ring.changes.len();
        let through = changes
            .last()
            .filter(|_| is_cut_short)
            .map_or(ring.through.max(after), |last| last.revision);
        Some(Changes { changes, through })
    }
}

impl Ring {
    fn slowest_reader(&self) -> Option<u64> {
        self.readers
            .iter()
            .filter_map(Weak::upgrade)
            .map(|position| position.load(Ordering::SeqCst))
            .min()
    }

    fn trim(&mut self) {
        let read = self.slowest_reader().unwrap_or(u64::MAX);
        let spare = if self.keep == Keep::Recent { RECENT_BYTES } else { 0 };
        while let Some(oldest) = self.changes.front()
            && ((oldest.revision <= read && self.bytes > spare)
                || self.bytes > MAX_BYTES
                || self.bytes_in_all.load(Ordering::Relaxed) > MAX_BYTES_IN_ALL)
        {
            self.evict();
        }
    }

    fn evict(&mut self) -> bool {
        let Some(oldest) = self.changes.pop_front() else { return false };
        self.from = oldest.revision;
        self.bytes -= size(&oldest);
        self.bytes_in_all.fetch_sub(size(&oldest), Ordering::Relaxed);
        true
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        self.bytes_in_all.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

fn size(change: &Change) -> usize {
    size_of::<Change>() + change.json_bytes()
}

#[cfg(test)]
mod tests {
    use moorline_query::Key;

    use super::*;

    fn append(topic: &Topic, revisions: std::ops::RangeInclusive<u64>, bytes: usize) {
        let key = Key { member: "m".into(), namespace: String::new(), name: "a".into() };
        let change = |revision| {
            Arc::new(Change {
                key: key.clone(),
                revision,
                previous: None,
                current: Some(vec![0; bytes].into()),
            })
        };
        topic.append(Changes {
            through: *revisions.end(),
            changes: revisions.map(change).collect(),
        });
    }

    #[test]
    fn a_reader_gets_every_change_once_or_is_told_that_some_are_gone() {
        let topic = Topic::new(10, Keep::Recent, Arc::default());
        let _slow_reader = topic.add_reader(10);
        append(&topic, 11..=700, 1);
        let mut after = 10;
        let mut seen = Vec::new();
        while after < 700 {
            let changes = topic.read(after).unwrap();
            seen.extend(changes.changes.iter().map(|change| change.revision));
            after = changes.through;
        }
        assert_eq!(seen, (11..=700).collect::<Vec<_>>());
        assert!(topic.read(9).is_none());
        append(&topic, 701..=705, MAX_BYTES / 2);
        assert!(topic.read(703).is_none());
        assert_eq!(topic.read(704).unwrap().changes.len(), 1);
    }

    #[test]
    fn with_no_reader_only_the_latest_changes_stay() {
        let topic = Topic::new(0, Keep::Recent, Arc::default());
        append(&topic, 1..=10, RECENT_BYTES / 4);
        assert!(topic.read(6).is_none() && topic.read(7).is_some());
    }

    #[test]
    fn memory_is_given_back_once_all_readers_have_passed() {
        let in_all = Arc::new(AtomicUsize::new(0));
        let topic = Topic::new(0, Keep::Unread, in_all.clone());
        let (position, _) = topic.add_reader(0);
        append(&topic, 1..=4, 1000);
        assert!(in_all.load(Ordering::Relaxed) > 4000);
        position.store(4, Ordering::SeqCst);
        topic.trim();
        assert_eq!(in_all.load(Ordering::Relaxed), 0);
    }
}
