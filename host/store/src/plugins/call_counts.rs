//! Whether one version of a plugin has ever worked.

use std::sync::atomic::{AtomicU8, Ordering};

/// An export that a plugin is called by.
#[derive(Clone, Copy)]
pub enum Export {
    MaySync = 1,
    MayPlace = 2,
    /// A filter's `apply`, a sink's `deliver`, or the last question that a predicate is asked.
    Last = 4,
}

/// Each has a bit for each export. They count apart, since a predicate often leaves two of its three at their defaults.
#[derive(Default)]
pub struct CallCounts {
    answered: AtomicU8,
    failed: AtomicU8,
}

impl CallCounts {
    pub fn note(&self, export: Export, has_answered: bool) {
        let bits = if has_answered { &self.answered } else { &self.failed };
        if bits.load(Ordering::Relaxed) & export as u8 == 0 {
            bits.fetch_or(export as u8, Ordering::Relaxed);
        }
    }

    /// False if some export has only ever failed; none while too little has been asked of it.
    pub fn works(&self) -> Option<bool> {
        let answered = self.answered.load(Ordering::Relaxed);
        if self.failed.load(Ordering::Relaxed) & !answered != 0 {
            return Some(false);
        }
        (answered & Export::Last as u8 != 0).then_some(true)
    }
}
