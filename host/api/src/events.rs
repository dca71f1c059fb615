//! Puts an object's Events into one of its annotations, as far as the caller may list them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bytes::Bytes;
use moorline_core::resource::ResourceType;
use moorline_hub::member_state::Missing;
use moorline_query::{Condition, Filter, Options, Path, Scope, Test};
use moorline_sdk::json::{Json, ObjectWriter};
use moorline_store::storage::{Found, Past, Query, Storage};

use crate::access::Verb;
use crate::call::Call;
use crate::error::ApiError;
use crate::past;
use crate::plan::Part;

const ANNOTATION: &str = "shadow.clusterpedia.io/events";
/// An object with more gets those that changed last.
const MAX_PER_OBJECT: usize = 100;

pub struct Injector {
    storage: Storage,
    granted: Vec<Scope>,
    past: Option<Past>,
}

fn events() -> ResourceType {
    ResourceType::new("", "v1", "events")
}

impl Injector {
    /// Warns if the objects of `parts` will lack Events that their members may have.
    pub async fn if_asked(
        call: &Call,
        options: &Options,
        parts: &[Part],
        warnings: &mut Vec<String>,
    ) -> Result<Option<Self>, ApiError> {
        if !options.inject_events {
            return Ok(None);
        }
        let mut granted =
            Filter { scopes: call.grants.scopes(Verb::List, "", "events"), conditions: Vec::new() };
        let admits = |name: &str| {
            granted.admits_member(name) && parts.iter().any(|part| part.filter.admits_member(name))
        };
        let mut past = None;
        match call.state.fleet.coverage(&events(), admits) {
            Ok(coverage) if let Some(at) = options.at => {
                granted.restrict(&[Scope {
                    members: Some(coverage.members.into_iter().collect()),
                    namespaces: None,
                }]);
                let mut own = vec![Part { info: coverage.info, filter: granted, past: None }];
                warnings.extend(past::go_back(call, &mut own, at).await?);
                Part { filter: granted, past, .. } = own.remove(0);
            }
            Ok(coverage) => warnings.extend(coverage.warnings),
            Err(Missing::NotReady(why)) => warnings.push(why),
            Err(Missing::Unknown) => warnings.push(
                "no Events are injected: they are not mirrored (see --sync), or not yours to list"
                    .into(),
            ),
        }
        let is_readable = past.is_some() == options.at.is_some();
        Ok(is_readable.then(|| Self {
            storage: call.state.storage.clone(),
            granted: granted.scopes,
            past,
        }))
    }

    pub async fn inject(
        &self,
        objects: impl Iterator<Item = &mut Found> + Send,
    ) -> Result<(), ApiError> {
        let with_uid =
            objects.filter_map(|found| Some((text_at(&found.json, &["metadata", "uid"])?, found)));
        let objects: Vec<_> = with_uid.collect();
        let uids: BTreeSet<_> = objects.iter().map(|(uid, _)| uid.clone()).collect();
        if uids.is_empty() {
            return Ok(());
        }
        let members = objects.iter().map(|(_, found)| found.key.member.clone()).collect();
        let mut filter = Filter {
            scopes: vec![Scope { members: Some(members), namespaces: None }],
            conditions: vec![Condition::Field(
                Path::of_keys(["involvedObject", "uid"]),
                Test::In(uids),
            )],
        };
        filter.restrict(&self.granted);

        // A member restored from another's backup has the same UIDs.
        let mut by_object: HashMap<(String, String), BTreeMap<u64, Bytes>> = HashMap::new();
        let query = Query { past: self.past.clone(), ..Query::new(events(), filter) };
        let mut results = self.storage.search(query).await?;
        while let Some(event) = results.next().await? {
            let uid = text_at(&event.json, &["involvedObject", "uid"]).unwrap_or_default();
            let kept = by_object.entry((event.key.member, uid)).or_default();
            kept.insert(event.revision, event.json);
            if kept.len() > MAX_PER_OBJECT {
                kept.pop_first();
            }
        }
        for (uid, found) in objects {
            if let Some(events) = by_object.get(&(found.key.member.clone(), uid)) {
                let events: Vec<_> =
                    events.values().map(|json| String::from_utf8_lossy(json)).collect();
                found.json = annotated(&found.json, &format!("[{}]", events.join(","))).into();
            }
        }
        Ok(())
    }
}

pub fn text_at(json: &[u8], path: &[&str]) -> Option<String> {
    Some(Json::new(json).at(path)?.as_str()?.into_owned())
}

fn annotated(json: &[u8], events: &str) -> Vec<u8> {
    let mut out = Vec::with_capacity(json.len() + events.len() * 5 / 4);
    set(&mut out, Json::new(json), &["metadata", "annotations", ANNOTATION], events);
    out
}

/// Copies `object` with the text at `path` set. Every stored object has the objects on the way.
fn set(out: &mut Vec<u8>, object: Json<'_>, path: &[&str], text: &str) {
    let mut writer = ObjectWriter::new(out);
    for (key, value) in object.entries() {
        match path {
            [last] if key.is_str(last) => {}
            [step, rest @ ..] if key.is_str(step) => set(writer.raw_key(key), value, rest, text),
            _ => writer.copy(key, value),
        }
    }
    if let [last] = path {
        writer.string(last, text);
    }
    writer.end();
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_annotation_replaces_one_that_the_member_had() {
        let object = |events: &str| json!({"metadata": {"annotations": {"a": "b", ANNOTATION: events}}, "spec": 1});
        let injected = annotated(object("forged").to_string().as_bytes(), r#"[{"note":"\""}]"#);
        assert_eq!(String::from_utf8_lossy(&injected).matches(ANNOTATION).count(), 1);
        assert_eq!(
            serde_json::from_slice::<Value>(&injected).unwrap(),
            object(r#"[{"note":"\""}]"#)
        );
    }
}
