//! The objects to look at, each once, with a backoff of its own.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use moorline_core::backoff::Backoff;
use tokio::time::Instant;

#[derive(Default)]
pub struct Queue {
    entries: HashMap<String, Entry>,
    /// Those that are due at some time and not being worked on.
    waiting: BTreeSet<(Instant, String)>,
}

#[derive(Default)]
struct Entry {
    due: Option<Instant>,
    is_taken: bool,
    backoff: Option<Backoff>,
}

impl Queue {
    /// The earlier time wins.
    pub fn add(&mut self, uid: String, at: Instant) {
        let entry = self.entries.entry(uid.clone()).or_default();
        let at = entry.due.map_or(at, |due| due.min(at));
        if let Some(due) = entry.due.replace(at) {
            self.waiting.remove(&(due, uid.clone()));
        }
        if !entry.is_taken {
            self.waiting.insert((at, uid));
        }
    }

    /// Makes all that wait due by then.
    pub fn hurry(&mut self, at: Instant) {
        for (_, uid) in self.waiting.split_off(&(at, String::new())) {
            self.add(uid, at);
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.waiting.first().map(|(at, _)| *at)
    }

    /// It is not given out again before [`Self::settle`] or [`Self::retry`].
    pub fn take_due(&mut self, now: Instant) -> Option<String> {
        self.next_due().filter(|at| *at <= now)?;
        let (_, uid) = self.waiting.pop_first()?;
        let entry = self.entries.get_mut(&uid)?;
        (entry.due, entry.is_taken) = (None, true);
        Some(uid)
    }

    pub fn settle(&mut self, uid: &str) {
        if let Some((uid, Entry { due: Some(at), .. })) = self.entries.remove_entry(uid) {
            self.add(uid, at);
        }
    }

    pub fn retry(&mut self, uid: String, after: impl FnOnce(Duration) -> Instant) {
        let entry = self.entries.entry(uid.clone()).or_default();
        entry.is_taken = false;
        let new = || Backoff::new(Duration::from_millis(250), Duration::from_secs(60));
        let at = after(entry.backoff.get_or_insert_with(new).next_delay());
        self.add(uid, at);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_changes_while_it_is_worked_on_is_given_out_again_afterwards() {
        let mut queue = Queue::default();
        let now = Instant::now();
        queue.add("a".into(), now + Duration::from_secs(1));
        queue.add("a".into(), now);
        assert_eq!(queue.take_due(now).as_deref(), Some("a"));
        queue.add("a".into(), now);
        assert_eq!(queue.next_due(), None);
        queue.settle("a");
        assert_eq!(queue.take_due(now).as_deref(), Some("a"));
        queue.settle("a");
        assert!(queue.entries.is_empty() && queue.waiting.is_empty());
    }

    #[test]
    fn failures_back_off_up_to_a_minute_until_they_are_hurried() {
        let mut queue = Queue::default();
        let now = Instant::now();
        for _ in 0..12 {
            queue.take_due(now + Duration::from_secs(60));
            queue.retry("a".into(), |delay| now + delay);
        }
        assert!((30..=60).contains(&(queue.next_due().unwrap() - now).as_secs()));
        queue.hurry(now);
        assert_eq!(queue.take_due(now).as_deref(), Some("a"));
    }
}
