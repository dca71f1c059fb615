//! What one watcher has been told, and the rules that each event must keep. It does no I/O.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::plugins::TRAP_LABEL;
use crate::{Event, objects};

#[derive(Default)]
pub struct History {
    /// The last list, with every later event replayed on it.
    pub objects: BTreeMap<String, Value>,
    /// None while it has to list.
    pub position: Option<u64>,
    pub round: Round,
}

/// Since the start of the round, or the last list.
#[derive(Clone, Default)]
pub struct Round {
    pub since: u64,
    pub revisions: Vec<u64>,
    /// An object that came back after its deletion, or went back to an earlier version.
    pub went_back: Option<String>,
    /// The member's latest version of each UID.
    versions: HashMap<String, u64>,
}

impl History {
    pub fn listed(items: Vec<Value>, revision: u64) -> Self {
        let mut history =
            Self { objects: by_key(items), position: Some(revision), ..Self::default() };
        history.begin_round();
        history
    }

    pub fn begin_round(&mut self) {
        self.round = Round { since: self.position.unwrap_or_default(), ..Round::default() };
    }

    pub fn take_in(&mut self, Event { kind, object }: &Event) -> Result<()> {
        let revision = objects::revision(object)?;
        let position = self.position.unwrap_or_default();
        let is_bookmark = kind == "BOOKMARK";
        ensure!(
            revision > position || (revision == position && is_bookmark),
            "its revision does not rise above {position}"
        );
        self.position = Some(revision);
        if is_bookmark {
            return Ok(());
        }
        self.round.revisions.push(revision);
        ensure!(object["metadata"]["labels"][TRAP_LABEL].is_null(), "it has bypassed the filter");

        let (key, object) = keyed(object.clone());
        self.round.note_version(&key, &object, kind == "DELETED");
        if kind != "DELETED" {
            let was_there = self.objects.insert(key, object).is_some();
            ensure!(was_there == (kind == "MODIFIED"), "an earlier event is missing");
            return Ok(());
        }
        let mut last = self.objects.remove(&key).unwrap_or_default();
        last["metadata"]["resourceVersion"] = revision.to_string().into();
        ensure!(last == object, "it is not the last version, which is {last}");
        Ok(())
    }
}

impl Round {
    fn note_version(&mut self, key: &str, object: &Value, is_deleted: bool) {
        let source =
            object["metadata"]["annotations"]["moorline.io/source-resource-version"].as_str();
        let version = source.and_then(|text| text.parse().ok()).filter(|_| !is_deleted);
        let version = version.unwrap_or(u64::MAX);
        let earlier = self.versions.insert(object["metadata"]["uid"].to_string(), version);
        if earlier.is_some_and(|earlier| earlier > version) {
            self.went_back.get_or_insert(key.to_owned());
        }
    }
}

pub fn by_key(items: Vec<Value>) -> BTreeMap<String, Value> {
    items.into_iter().map(keyed).collect()
}

/// A list's items may lack the type that an event's object has.
fn keyed(mut object: Value) -> (String, Value) {
    (object["apiVersion"], object["kind"]) = (Value::Null, Value::Null);
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
    (format!("{}/{namespace}/{}", objects::member(&object), objects::name(&object)), object)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each event is of one object, and has a revision and the member's version.
    fn verdict(events: &[(&str, u64, u64)]) -> String {
        let mut history = History::listed(Vec::new(), 10);
        for (kind, revision, source) in events {
            let annotations = json!({"moorline.io/source-resource-version": source.to_string()});
            let metadata = json!({"name": "a", "uid": "u", "resourceVersion": revision.to_string(), "annotations": annotations});
            let event = Event { kind: (*kind).into(), object: json!({"metadata": metadata}) };
            if let Err(error) = history.take_in(&event) {
                return error.to_string();
            }
        }
        history.round.went_back.map_or("sound", |_| "went back").into()
    }

    #[test]
    fn each_broken_rule_of_a_watch_is_noticed() {
        for (events, want) in [
            (
                &[("ADDED", 11, 1), ("BOOKMARK", 11, 0), ("MODIFIED", 20, 2), ("DELETED", 21, 2)][..],
                "sound",
            ),
            (&[("ADDED", 10, 1)], "does not rise"),
            (&[("BOOKMARK", 12, 0), ("ADDED", 11, 1)], "does not rise"),
            (&[("MODIFIED", 11, 1)], "is missing"),
            (&[("ADDED", 11, 1), ("ADDED", 12, 2)], "is missing"),
            (&[("DELETED", 11, 1)], "not the last version"),
            (&[("ADDED", 11, 1), ("DELETED", 12, 2)], "not the last version"),
            (&[("ADDED", 11, 2), ("MODIFIED", 12, 1)], "went back"),
            (&[("ADDED", 11, 1), ("DELETED", 12, 1), ("ADDED", 13, 1)], "went back"),
        ] {
            assert!(verdict(events).contains(want), "{events:?}: {}", verdict(events));
        }
    }
}
