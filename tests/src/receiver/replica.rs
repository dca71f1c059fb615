//! What a webhook has told, and the rules that each event must keep. It does no I/O.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::objects;

#[derive(Default)]
pub struct Replica {
    kinds: BTreeMap<String, OfKind>,
    /// The revision of the latest change of any kind. A reset may go back before it.
    latest: u64,
}

#[derive(Default)]
struct OfKind {
    /// By source and subject.
    objects: BTreeMap<String, Value>,
    reset_at: Option<u64>,
    /// The ids since the last reset.
    taken: HashSet<String>,
    story: Vec<String>,
}

impl Replica {
    pub fn objects(&self, kind: &str) -> Vec<Value> {
        self.kinds.get(kind).map(|it| it.objects.values().cloned().collect()).unwrap_or_default()
    }

    pub fn story(&self, kind: &str) -> Vec<String> {
        self.kinds.get(kind).map(|it| it.story.clone()).unwrap_or_default()
    }

    pub fn take_in(&mut self, event: &Value) -> Result<()> {
        let text = |value: &Value| value.as_str().map(String::from).context("a field is missing");
        let data = &event["data"];
        let object = &data["object"];
        let revision: u64 = text(&data["revision"])?.parse()?;
        let event_type = text(&event["type"])?;
        let action = event_type.rsplit('.').next().unwrap_or_default();
        let kind = self.kinds.entry(text(&object["kind"])?).or_default();
        if action == "reset" {
            let story = std::mem::take(&mut kind.story);
            *kind = OfKind { reset_at: Some(revision), story, ..OfKind::default() };
            kind.story.push(format!("reset {}", text(&data["reason"])?));
            self.latest = 0;
            return Ok(());
        }
        let reset_at = kind.reset_at.context("its kind has had no reset")?;
        if !kind.taken.insert(format!("{}{}", event["source"], event["id"])) {
            return Ok(());
        }
        if matches!(action, "present" | "complete") {
            ensure!(revision == reset_at, "its reset was at {reset_at}");
        } else {
            ensure!(revision > self.latest.max(reset_at), "its revision does not rise");
            self.latest = revision;
        }
        if action == "complete" {
            let missing: Vec<String> = serde_json::from_value(data["missingMembers"].clone())?;
            kind.story.push([vec!["complete".into()], missing].concat().join(" without "));
            return Ok(());
        }
        kind.story.push(format!("{action} {}/{}", text(&data["member"])?, objects::name(object)));
        let mut key = format!("{}{}", event["source"], event["subject"]);
        if object["kind"] == "PropagationEvent" {
            // Each is only ever added, under its binding's name.
            key += &revision.to_string();
        }
        let (mut held, told) = match action {
            "deleted" => (kind.objects.remove(&key), object),
            _ => (kind.objects.insert(key, object.clone()), &data["previous"]),
        };
        held.iter_mut()
            .for_each(|it| it["metadata"]["resourceVersion"] = revision.to_string().into());
        let held = held.unwrap_or_default();
        ensure!(held == *told, "an earlier event is missing, as the last version was {held}");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each event is of one object, and has a revision and the content before and after.
    fn verdict(events: &[(&str, u64, Option<u8>, u8)]) -> String {
        let mut replica = Replica::default();
        let outcome = events.iter().try_for_each(|(action, revision, previous, content)| {
            let revision = revision.to_string();
            let object = |n| json!({"kind": "Pod", "metadata": {"name": "a", "resourceVersion": revision}, "n": n});
            let data = json!({"revision": revision, "reason": "start", "member": "east", "object": object(*content), "previous": previous.map(object)});
            replica.take_in(&json!({"type": action, "id": revision, "data": data}))
        });
        outcome.map_or_else(|error| error.to_string(), |()| "sound".into())
    }

    #[test]
    fn each_broken_rule_of_a_sink_is_noticed() {
        let reset = ("reset", 10, None, 0);
        let added = ("added", 12, None, 1);
        for (events, want) in [
            (
                &[reset, added, added, ("modified", 13, Some(1), 2), ("deleted", 14, None, 2)][..],
                "sound",
            ),
            (&[added], "no reset"),
            (&[reset, added, ("modified", 11, Some(1), 2)], "does not rise"),
            (&[reset, added, ("modified", 14, Some(2), 3)], "is missing"),
            (&[reset, added, ("added", 14, None, 1)], "is missing"),
            (&[reset, ("deleted", 14, None, 1)], "is missing"),
        ] {
            assert!(verdict(events).contains(want), "{events:?}: {}", verdict(events));
        }
    }
}
