//! The counts of what one plugin has done.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use crate::error::CallError;

const MAX_COUNTERS: usize = 64;

/// What a plugin has answered, or a sink has taken.
#[derive(Clone, Copy)]
pub enum Counted {
    Unchanged,
    Changed,
    Dropped,
    Proceed,
    Hold,
    Allow,
    Refuse,
    Delivered,
    Gap,
    Clean,
    Flagged,
}

/// In the order of [`Counted`].
const VERDICTS: [&str; 11] = [
    "unchanged",
    "changed",
    "dropped",
    "proceed",
    "hold",
    "allow",
    "refuse",
    "delivered",
    "gap",
    "clean",
    "flagged",
];

/// What a plugin has done. It outlives the plugin's instances and versions.
#[derive(Debug, Default)]
pub struct Stats {
    pub(super) calls: AtomicU64,
    pub(super) failures: AtomicU64,
    pub(super) traps: AtomicU64,
    pub(super) nanoseconds: AtomicU64,
    pub(super) peak_memory: AtomicUsize,
    verdicts: [AtomicU64; VERDICTS.len()],
    counters: Mutex<BTreeMap<String, u64>>,
    pub(super) last_error: Mutex<Option<String>>,
}

impl Stats {
    pub fn calls(&self) -> u64 {
        self.calls.load(Ordering::Relaxed)
    }

    pub fn failures(&self) -> u64 {
        self.failures.load(Ordering::Relaxed)
    }

    /// The failures that cost an instance.
    pub fn traps(&self) -> u64 {
        self.traps.load(Ordering::Relaxed)
    }

    pub fn time_in_calls(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.load(Ordering::Relaxed))
    }

    /// The most memory that one instance has had, in bytes.
    pub fn peak_memory(&self) -> usize {
        self.peak_memory.load(Ordering::Relaxed)
    }

    pub fn last_error(&self) -> Option<String> {
        self.last_error.lock().clone()
    }

    /// Those that it has given at least once.
    pub fn verdicts(&self) -> BTreeMap<String, u64> {
        let counts = self.verdicts.iter().map(|count| count.load(Ordering::Relaxed));
        VERDICTS.map(String::from).into_iter().zip(counts).filter(|(_, count)| *count > 0).collect()
    }

    /// The plugin's own.
    pub fn counters(&self) -> BTreeMap<String, u64> {
        self.counters.lock().clone()
    }

    /// Returns whether there may be such a counter.
    pub(super) fn add_to_counter(&self, name: String, amount: u64) -> bool {
        let mut counters = self.counters.lock();
        let has_room = counters.len() < MAX_COUNTERS || counters.contains_key(&name);
        if !has_room || !is_label(&name) {
            return false;
        }
        let count = counters.entry(name).or_default();
        *count = count.saturating_add(amount);
        true
    }

    pub(super) fn count(&self, verdict: Counted) {
        self.verdicts[verdict as usize].fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn failed(&self, error: CallError) -> CallError {
        self.failures.fetch_add(1, Ordering::Relaxed);
        *self.last_error.lock() = Some(error.to_string());
        error
    }
}

/// Whether a name that a plugin has chosen is fit to be the value of a metric's label.
pub(super) fn is_label(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    (1..=63).contains(&name.len()) && name.bytes().all(is_plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_has_only_so_many_counters_with_plain_names() {
        let stats = Stats::default();
        assert!(!stats.add_to_counter("a\"b".into(), 1));
        let kept = (0..100).filter(|number| stats.add_to_counter(number.to_string(), u64::MAX));
        assert_eq!(kept.count(), MAX_COUNTERS);
        assert!(stats.add_to_counter("0".into(), 1));
        assert_eq!(stats.counters()["0"], u64::MAX);
    }
}
