//! A copy in memory of some of an API server's objects, in whatever form its user needs, that can include the user's own
//! writes at once. It does no I/O; [`SharedCache`] fills one from a server.
//!
//! # Guarantees
//!
//! - Neither a late event nor a late answer to a write takes an entry back to an earlier state.
//! - Every difference is reported, in order, also those that a relist brings.

mod shared;

use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;

use moorline_core::id::Name;
use moorline_sdk::json::Json;

pub use self::shared::{OnChange, SharedCache};
use crate::listwatch::Change;

/// Gets an entry's name, and the entry before and after.
type Report<'a, T> = &'a dyn Fn(&Name, Option<&T>, Option<&T>);

#[derive(Debug)]
pub struct Cache<T> {
    entries: BTreeMap<Name, T>,
    /// The versions of the entries that an answer has put ahead of the watch.
    ahead: HashMap<Name, u64>,
    /// The version that the watch has reached.
    through: u64,
    lists: u64,
}

/// One state of an object.
pub struct Item<T> {
    name: Name,
    /// One that is no number counts as 0, which leaves the watch as the only source.
    version: u64,
    pub entry: T,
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

impl<T> Item<T> {
    pub fn new(json: &[u8], entry: T) -> Self {
        let metadata = Json::new(json).at(&["metadata"]);
        let [namespace, name, version] = ["namespace", "name", "resourceVersion"]
            .map(|key| metadata.and_then(|it| it.str(key)).unwrap_or_default());
        let version = version.parse().unwrap_or_default();
        Self { name: (namespace.into(), name.into()), version, entry }
    }
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), ahead: HashMap::new(), through: 0, lists: 0 }
    }
}

impl<T> Deref for Cache<T> {
    type Target = BTreeMap<Name, T>;

    fn deref(&self) -> &Self::Target {
        &self.entries
    }
}

impl<T: PartialEq> Cache<T> {
    /// How often it has been listed. Only a list can take an entry back.
    pub fn lists(&self) -> u64 {
        self.lists
    }

    /// Takes in what a list or a watch has brought.
    pub fn apply(&mut self, change: Change<Item<T>>, report: Report<T>) {
        let (name, version, entry) = match change {
            Change::Listed(items, version) => {
                self.replace(items.into_iter().map(|it| (it.name, it.entry)).collect(), report);
                self.through = version.parse().unwrap_or_default();
                return;
            }
            Change::Put(item) => (item.name, item.version, Some(item.entry)),
            Change::Deleted(item) => (item.name, item.version, None),
        };
        self.through = version;
        if self.ahead.get(&name).is_none_or(|ahead| *ahead <= version) {
            self.ahead.remove(&name);
            self.set(name, entry, report);
        }
    }

    /// Takes in the server's answer to a request, unless the watch or another answer has passed it.
    pub fn note_answer(&mut self, Item { name, version, entry }: Item<T>, report: Report<T>) {
        if version > self.through && self.ahead.get(&name).is_none_or(|ahead| *ahead <= version) {
            self.ahead.insert(name.clone(), version);
            self.set(name, Some(entry), report);
        }
    }

    /// A list is believed whatever its versions, since a restored server's are lower.
    pub fn replace(&mut self, entries: BTreeMap<Name, T>, report: Report<T>) {
        let next = Self { entries, lists: self.lists + 1, ..Self::default() };
        let mut before = std::mem::replace(self, next).entries;
        for (name, entry) in &self.entries {
            let was = before.remove(name);
            if was.as_ref() != Some(entry) {
                report(name, was.as_ref(), Some(entry));
            }
        }
        before.iter().for_each(|(name, was)| report(name, Some(was), None));
    }

    /// For an entry that comes from no server.
    pub fn set(&mut self, name: Name, entry: Option<T>, report: Report<T>) {
        let was = self.entries.get(&name);
        if was != entry.as_ref() {
            report(&name, was, entry.as_ref());
        }
        match entry {
            Some(entry) => self.entries.insert(name, entry),
            None => self.entries.remove(&name),
        };
    }
}

/// The report for a user that reads the whole cache whenever it is woken.
pub fn unreported<T>(_: &Name, _: Option<&T>, _: Option<&T>) {}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn nothing_late_takes_an_entry_back_but_a_list_is_believed() {
        let seen = RefCell::new(Vec::new());
        let report =
            &|_: &Name, _: Option<&u64>, now: Option<&u64>| seen.borrow_mut().push(now.copied());
        let item = |version: u64| {
            let json = format!(r#"{{"metadata":{{"name":"a","resourceVersion":"{version}"}}}}"#);
            Item::new(json.as_bytes(), version)
        };
        let mut cache = Cache::default();
        cache.note_answer(item(5), report);
        cache.apply(Change::Deleted(item(4)), report);
        cache.apply(Change::Put(item(5)), report);
        cache.apply(Change::Deleted(item(7)), report);
        cache.note_answer(item(6), report);
        cache.note_answer(item(9), report);
        cache.note_answer(item(8), report);
        cache.apply(Change::Listed(vec![item(2)], "3".into()), report);
        assert_eq!(*seen.borrow(), [Some(5), None, Some(9), Some(2)]);
    }
}
