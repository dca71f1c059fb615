//! Keys that need another look. A key is in the queue at most once, and is never worked on twice at a time.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::Hash;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// A queue that has run empty keeps room for this many keys.
const IDLE_CAPACITY: usize = 16;

pub struct Queue<K> {
    state: Mutex<State<K>>,
    changed: Notify,
}

struct State<K> {
    line: VecDeque<K>,
    /// Those in the line, and those that go back into it once their present turn has ended.
    wanted: HashSet<K>,
    running: HashSet<K>,
    due: HashMap<K, Instant>,
    timers: BTreeSet<(Instant, K)>,
    is_urgent: fn(&K) -> bool,
}

impl<K: Clone + Ord + Hash> Queue<K> {
    /// An urgent key goes to the front, since others wait for it.
    pub fn new(is_urgent: fn(&K) -> bool) -> Self {
        let state = State {
            line: VecDeque::new(),
            wanted: HashSet::new(),
            running: HashSet::new(),
            due: HashMap::new(),
            timers: BTreeSet::new(),
            is_urgent,
        };
        Self { state: Mutex::new(state), changed: Notify::new() }
    }

    pub fn push(&self, key: K) {
        self.extend([key]);
    }

    /// Leaves alone a key that is having its turn, or is to have one later.
    pub fn push_unless_due(&self, key: K) {
        let is_due = self.state.lock().due.contains_key(&key);
        if !is_due && !self.is_busy_with(&key) {
            self.push(key);
        }
    }

    pub fn extend(&self, keys: impl IntoIterator<Item = K>) {
        let mut state = self.state.lock();
        keys.into_iter().for_each(|key| state.push(key));
        self.changed.notify_one();
    }

    /// A key that is due sooner stays so.
    pub fn extend_after(&self, keys: impl IntoIterator<Item = K>, delay: Duration) {
        if delay.is_zero() {
            return self.extend(keys);
        }
        let mut state = self.state.lock();
        keys.into_iter().for_each(|key| state.schedule(key, delay));
        self.changed.notify_one();
    }

    /// Whether a key is waiting for its turn, or having it.
    pub fn is_busy_with(&self, key: &K) -> bool {
        let state = self.state.lock();
        state.wanted.contains(key) || state.running.contains(key)
    }

    pub fn is_running(&self, key: &K) -> bool {
        self.state.lock().running.contains(key)
    }

    /// How many keys are to have a turn later.
    pub fn timers(&self) -> usize {
        self.state.lock().due.len()
    }

    pub fn is_idle(&self) -> bool {
        let state = self.state.lock();
        state.wanted.is_empty() && state.running.is_empty()
    }

    /// Takes the next key without marking it as running, for a caller that works alone.
    pub fn pop(&self) -> Option<K> {
        let mut state = self.state.lock();
        state.line.pop_front().inspect(|key| _ = state.wanted.remove(key))
    }

    /// Works on up to `width` keys at a time. `work` says after how long a key needs a look in any case. Never returns.
    pub async fn drive<F: Future<Output = Option<Duration>>>(
        &self,
        width: usize,
        work: impl Fn(K) -> F,
    ) {
        let mut turns = FuturesUnordered::new();
        loop {
            let next_timer = {
                let mut state = self.state.lock();
                state.ring_timers();
                while turns.len() < width
                    && let Some(key) = state.start()
                {
                    let turn = work(key.clone());
                    turns.push(async move { (key, turn.await) });
                }
                state.timers.first().map(|(time, _)| *time)
            };
            tokio::select! {
                Some((key, again)) = turns.next() => self.state.lock().finish(key, again),
                () = self.changed.notified() => {}
                Some(()) = async { tokio::time::sleep_until(next_timer?).await; Some(()) } => {}
            }
            // A turn may never have to wait for anything.
            tokio::task::coop::consume_budget().await;
        }
    }
}

impl<K: Clone + Ord + Hash> State<K> {
    fn push(&mut self, key: K) {
        if self.wanted.insert(key.clone()) && !self.running.contains(&key) {
            self.line_up(key);
        }
    }

    fn line_up(&mut self, key: K) {
        if (self.is_urgent)(&key) { self.line.push_front(key) } else { self.line.push_back(key) }
    }

    fn ring_timers(&mut self) {
        let now = Instant::now();
        while self.timers.first().is_some_and(|(time, _)| *time <= now)
            && let Some((_, key)) = self.timers.pop_first()
        {
            self.push(key);
        }
    }

    fn start(&mut self) -> Option<K> {
        let key = self.line.pop_front()?;
        self.wanted.remove(&key);
        if let Some(time) = self.due.remove(&key) {
            self.timers.remove(&(time, key.clone()));
        }
        self.running.insert(key.clone());
        Some(key)
    }

    fn finish(&mut self, key: K, again: Option<Duration>) {
        self.running.remove(&key);
        if self.wanted.contains(&key) {
            self.line_up(key);
        } else if let Some(delay) = again {
            self.schedule(key, delay);
        }
        if self.wanted.is_empty() {
            self.line.shrink_to(IDLE_CAPACITY);
            self.wanted.shrink_to(IDLE_CAPACITY);
            self.due.shrink_to(IDLE_CAPACITY.max(self.due.len() * 2));
        }
    }

    fn schedule(&mut self, key: K, delay: Duration) {
        let Some(time) = Instant::now().checked_add(delay) else { return };
        if self.due.get(&key).is_some_and(|due| *due <= time) {
            return;
        }
        if let Some(later) = self.due.insert(key.clone(), time) {
            self.timers.remove(&(later, key.clone()));
        }
        self.timers.insert((time, key));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_key_has_one_turn_at_a_time_and_one_more_if_it_is_pushed_meanwhile() {
        let queue = Queue::new(|key| *key == '!');
        let turns = Mutex::new(Vec::new());
        let start = Instant::now();
        queue.extend("aab!".chars());
        let work = async |key| {
            let second = start.elapsed().as_secs();
            turns.lock().push(format!("{key}{second}"));
            if (key, second) == ('a', 0) {
                queue.extend("aa".chars());
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
            (key == 'b' && second == 0).then_some(Duration::from_secs(5))
        };
        tokio::time::timeout(Duration::from_secs(60), queue.drive(8, &work)).await.ok();
        assert_eq!(*turns.lock(), ["!0", "a0", "b0", "a1", "b6"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_that_is_due_at_two_times_has_one_turn_at_the_earlier() {
        let queue = Queue::new(|_| false);
        let turns = Mutex::new(Vec::new());
        let start = Instant::now();
        for (key, seconds) in [('a', 9), ('a', 2), ('b', 3), ('b', 8)] {
            queue.extend_after([key], Duration::from_secs(seconds));
        }
        let work = async |key| {
            turns.lock().push(format!("{key}{}", start.elapsed().as_secs()));
            None
        };
        tokio::time::timeout(Duration::from_secs(60), queue.drive(8, &work)).await.ok();
        assert_eq!(*turns.lock(), ["a2", "b3"]);
        let state = queue.state.lock();
        assert!(state.due.is_empty() && state.timers.is_empty());
    }
}
