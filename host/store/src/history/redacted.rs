//! Tells whether an object's redacted values have changed, though storage has none of them.
//!
//! A stored hash would let a weak password be guessed. So the hashes stay in memory, and a restart forgets them.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use moorline_core::object::{SOURCE_VERSION_ANNOTATION, is_redacted};
use moorline_query::{Difference, Path, differences};
use moorline_sdk::json::Json;

use crate::storage::{Action, Write};

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// A hash of the values that are redacted in one version of an object, outside its status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RedactedHash(u64);

/// The hash of each object of one type of one member, as it was last written.
#[derive(Default)]
pub struct RedactedHashes(HashMap<u64, RedactedHash>);

/// What a write does to an object's redacted values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RedactedValues {
    #[default]
    Same,
    Changed,
    /// The earlier values were not seen.
    Unknown,
}

/// A change that its two versions do not show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub enum HiddenChange {
    Redacted,
    /// To a redacted value, or to one that a filter removes.
    Unknown,
}

impl RedactedHash {
    /// From an object before and after the filters. None if nothing is redacted.
    pub fn of(source: &[u8], filtered: &[u8]) -> Option<Self> {
        is_redacted(filtered).then(|| {
            let mut found = differences(source, filtered);
            found
                .retain(|it| !it.is_status() && it.after.is_some_and(|it| is_redacted(it.bytes())));
            let values = found.iter().map(|it| it.before.map(Json::bytes));
            Self(HASHER.hash_one(Vec::from_iter(values)))
        })
    }
}

impl RedactedHashes {
    pub fn note(&mut self, write: &Write, hash: Option<RedactedHash>) -> RedactedValues {
        if matches!(write.action, Action::Keep) || (hash.is_none() && self.0.is_empty()) {
            return RedactedValues::Same;
        }
        let key = HASHER.hash_one((&write.namespace, &write.name));
        let Some(hash) = hash else {
            self.0.remove(&key);
            return RedactedValues::Same;
        };
        match self.0.insert(key, hash) {
            None => RedactedValues::Unknown,
            Some(earlier) if earlier == hash => RedactedValues::Same,
            Some(_) => RedactedValues::Changed,
        }
    }
}

/// Whether these are two of the member's versions that look alike outside their status, and have redacted values.
pub(super) fn may_hide_change(changed: &[Difference], before: &[u8], after: &[u8]) -> bool {
    fn version(json: &[u8]) -> Option<&[u8]> {
        Json::new(json).at(&["metadata", "annotations", SOURCE_VERSION_ANNOTATION]).map(Json::bytes)
    }
    let generation = Path::of_keys(["metadata", "generation"]);
    changed.iter().all(|it| it.is_status() || it.path == generation)
        && version(before) != version(after)
        && is_redacted(after)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_hash_follows_only_the_values_that_are_redacted_outside_the_status() {
        let hash = |password: &str, other: &str| {
            let source =
                json!({"a": password, "shown": other, "pruned": other, "status": {"a": other}});
            let filtered = json!({"a": "REDACTED", "shown": other, "status": {"a": "REDACTED"}});
            RedactedHash::of(source.to_string().as_bytes(), filtered.to_string().as_bytes())
        };
        assert_eq!(hash("one", "x"), hash("one", "y"));
        assert_ne!(hash("one", "x"), hash("two", "x"));
        assert_eq!(RedactedHash::of(br#"{"a":1}"#, b"{}"), None);
    }
}
