//! A copy in memory of some of an API server's objects, in whatever form its user needs, that includes the user's own
//! writes at once.
//!
//! # Guarantees
//!
//! - Neither a late event nor a late answer to a write takes an entry back to an earlier state.
//! - Every difference is reported, in order, also those that a relist brings.

use std::collections::BTreeMap;
use std::time::Duration;

use moorline_core::backoff::Backoff;
use moorline_core::id::Name;
use moorline_sdk::json::Json;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::error::RequestError;
use crate::listwatch::{Change, Source};

const MAX_OBJECTS: usize = 1_000_000;

/// Gets an entry's name, and the entry before and after. The cache is locked meanwhile.
pub type OnChange<T> = Box<dyn Fn(&Name, Option<&T>, Option<&T>) + Send + Sync>;

pub struct Cache<T> {
    state: Mutex<State<T>>,
    stale_reason: watch::Sender<Option<StaleReason>>,
    on_change: OnChange<T>,
}

/// Why a copy of a server's objects may be out of date. While there is such a reason, an absence means nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StaleReason {
    /// The first list is under way, and nothing has gone wrong so far.
    #[error("the hub has not been read yet")]
    Unread,
    /// A list or a watch has failed.
    #[error("{0}")]
    ReadFailed(String),
    /// There is nothing whole to read now, as when a server is down or a file is half-written.
    #[error("{0}")]
    Unavailable(String),
}

struct State<T> {
    entries: BTreeMap<Name, (u64, T)>,
    /// The version that the watch has reached.
    through: u64,
    lists: u64,
}

impl<T: Clone + PartialEq> Cache<T> {
    pub fn new(on_change: OnChange<T>) -> Self {
        let state = Mutex::new(State { entries: BTreeMap::new(), through: 0, lists: 0 });
        Self { state, stale_reason: watch::Sender::new(Some(StaleReason::Unread)), on_change }
    }

    pub fn get(&self, name: &Name) -> Option<T> {
        self.state.lock().entries.get(name).map(|(_, entry)| entry.clone())
    }

    pub fn all(&self) -> Vec<T> {
        self.state.lock().entries.values().map(|(_, entry)| entry.clone()).collect()
    }

    /// How often it has been listed. Only a list can take an entry back.
    pub fn lists(&self) -> u64 {
        self.state.lock().lists
    }

    pub fn stale_reason(&self) -> watch::Receiver<Option<StaleReason>> {
        self.stale_reason.subscribe()
    }

    pub fn set_stale_reason(&self, stale_reason: Option<StaleReason>) {
        self.stale_reason.send_if_modified(|held| std::mem::replace(held, stale_reason) != *held);
    }

    /// Takes in the server's answer to a request, unless the watch has passed it.
    pub fn note_answer(&self, json: &[u8], entry: T) {
        let (name, version) = identify(json);
        let state = &mut *self.state.lock();
        if version > state.through {
            self.change(state, name, version, Some(entry));
        }
    }

    /// For a cache with no server behind it.
    pub fn set(&self, name: Name, entry: Option<T>) {
        self.change(&mut self.state.lock(), name, 0, entry);
    }

    /// Never returns.
    pub async fn follow(&self, source: &Source, parse: impl Fn(&[u8]) -> Result<T, String>) {
        let backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));
        let parse = |json: &[u8]| Ok((identify(json), parse(json)?));
        let watched = |(name, version), entry| {
            let state = &mut *self.state.lock();
            state.through = version;
            self.change(state, name, version, entry);
        };
        let on = |change: Change<((Name, u64), T)>| match change {
            Change::Listed(entries, version) => {
                let entries =
                    entries.into_iter().map(|((name, version), entry)| (name, (version, entry)));
                self.replace(entries.collect(), version.parse().unwrap_or_default());
                self.set_stale_reason(None);
            }
            Change::Put((identity, entry)) => watched(identity, Some(entry)),
            Change::Deleted((identity, _)) => watched(identity, None),
        };
        let failed = |error: RequestError, _| {
            self.set_stale_reason(Some(StaleReason::ReadFailed(error.to_string())))
        };
        source.follow(MAX_OBJECTS, backoff, parse, on, failed).await;
    }

    /// A list is believed whatever its versions, since a restored server's are lower.
    fn replace(&self, listed: BTreeMap<Name, (u64, T)>, through: u64) {
        let state = &mut *self.state.lock();
        let next = State { entries: listed, through, lists: state.lists + 1 };
        let mut before = std::mem::replace(state, next).entries;
        for (name, (_, entry)) in &state.entries {
            let was = before.remove(name).map(|(_, was)| was);
            if was.as_ref() != Some(entry) {
                (self.on_change)(name, was.as_ref(), Some(entry));
            }
        }
        before.iter().for_each(|(name, (_, was))| (self.on_change)(name, Some(was), None));
    }

    fn change(&self, state: &mut State<T>, name: Name, version: u64, entry: Option<T>) {
        let held = state.entries.get(&name);
        if held.is_some_and(|(held, _)| *held > version) {
            return;
        }
        let was = held.map(|(_, was)| was);
        if was != entry.as_ref() {
            (self.on_change)(&name, was, entry.as_ref());
        }
        match entry {
            Some(entry) => state.entries.insert(name, (version, entry)),
            None => state.entries.remove(&name),
        };
    }
}

/// A version that is no number counts as 0, which leaves the watch as the only source.
fn identify(json: &[u8]) -> (Name, u64) {
    let [namespace, name, version] =
        ["namespace", "name", "resourceVersion"].map(|key| metadata(json, key));
    ((namespace, name), version.parse().unwrap_or_default())
}

fn metadata(json: &[u8], key: &str) -> String {
    Json::new(json).at(&["metadata", key]).and_then(Json::as_str).unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn nothing_late_takes_an_entry_back_but_a_list_is_believed() {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let cache =
            Cache::new(Box::new(move |_, _, now: Option<&u64>| log.lock().push(now.copied())));
        let name = || (String::new(), "a".to_owned());
        let answer = |version: u64| {
            let json = format!(r#"{{"metadata":{{"name":"a","resourceVersion":"{version}"}}}}"#);
            cache.note_answer(json.as_bytes(), version);
        };
        let event = |version, entry| {
            let state = &mut *cache.state.lock();
            state.through = version;
            cache.change(state, name(), version, entry);
        };
        answer(5);
        event(4, None);
        event(5, Some(5));
        event(7, None);
        answer(6);
        answer(9);
        cache.replace([(name(), (2, 2))].into(), 3);
        assert_eq!(*seen.lock(), [Some(5), None, Some(9), Some(2)]);
    }
}
