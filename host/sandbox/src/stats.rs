//! The counts of what one plugin has done.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use crate::error::CallError;

/// What a filter or a predicate has answered, or a sink has taken.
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
}

/// In the order of [`Counted`].
const VERDICTS: [&str; 9] =
    ["unchanged", "changed", "dropped", "proceed", "hold", "allow", "refuse", "delivered", "gap"];

/// What a plugin has done. It outlives the plugin's instances and versions.
#[derive(Debug, Default)]
pub struct Stats {
    pub(super) calls: AtomicU64,
    pub(super) failures: AtomicU64,
    pub(super) traps: AtomicU64,
    pub(super) nanoseconds: AtomicU64,
    pub(super) peak_memory: AtomicUsize,
    verdicts: [AtomicU64; VERDICTS.len()],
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

    pub(super) fn count(&self, verdict: Counted) {
        self.verdicts[verdict as usize].fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn failed(&self, error: CallError) -> CallError {
        self.failures.fetch_add(1, Ordering::Relaxed);
        *self.last_error.lock() = Some(error.to_string());
        error
    }
}
