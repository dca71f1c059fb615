//! The objects that have been applied to scripted members. It checks only their resource versions.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use futures::channel::mpsc;
use futures::stream::{self, StreamExt};
use hyper::body::Bytes;
use hyper::{Response, StatusCode};
use serde_json::{Value, json};

use super::{Body, refusal, respond};

#[derive(Default)]
pub struct Applied(Mutex<State>);

#[derive(Default)]
struct State {
    writes: usize,
    /// By member and plural.
    collections: HashMap<(String, String), Collection>,
}

#[derive(Default)]
struct Collection {
    /// By path, each with its resource version.
    objects: BTreeMap<String, (String, String)>,
    watchers: Vec<mpsc::UnboundedSender<Bytes>>,
}

impl Applied {
    pub fn writes(&self) -> usize {
        self.0.lock().expect("nothing panics under this lock").writes
    }

    /// A request with a body is an apply.
    pub fn answer(&self, member: &str, path: &str, is_watch: bool, body: &[u8]) -> Response<Body> {
        let whole = |text: String| respond(stream::iter([text.into()]).boxed());
        let (plural, name) = match path.split('/').skip(3).collect::<Vec<_>>()[..] {
            ["namespaces", "kube-system"] => {
                return whole(json!({"metadata": {"uid": member}}).to_string());
            }
            [plural] => (plural, None),
            [plural, name] | ["namespaces", _, plural, name] => (plural, Some(name)),
            _ => return refusal(StatusCode::NOT_FOUND),
        };
        let State { writes, collections } =
            &mut *self.0.lock().expect("nothing panics under this lock");
        let Collection { objects, watchers } =
            collections.entry((member.into(), plural.into())).or_default();
        // A create names the version 1.
        let version = (*writes + 2).to_string();
        match (name, objects.get(path)) {
            (None, _) if is_watch => {
                let (sender, events) = mpsc::unbounded();
                watchers.push(sender);
                respond(events.boxed())
            }
            (None, _) => {
                let items: Vec<_> = objects.values().map(|(_, text)| text.as_str()).collect();
                let metadata = json!({"resourceVersion": (*writes + 1).to_string()});
                whole(format!(r#"{{"metadata":{metadata},"items":[{}]}}"#, items.join(",")))
            }
            (_, Some((_, text))) if body.is_empty() => whole(text.clone()),
            (_, None) if body.is_empty() => {
                let mut absent =
                    whole(json!({"kind": "Status", "details": {"name": name}}).to_string());
                *absent.status_mut() = StatusCode::NOT_FOUND;
                absent
            }
            (_, held) => {
                let Ok(mut object) = serde_json::from_slice::<Value>(body) else {
                    return refusal(StatusCode::BAD_REQUEST);
                };
                let metadata = &mut object["metadata"];
                let asked = metadata["resourceVersion"].as_str();
                if held.zip(asked).is_some_and(|((held, _), asked)| held != asked) {
                    return refusal(StatusCode::CONFLICT);
                }
                if held.is_none() {
                    metadata["uid"] = format!("00000000-0000-4000-8000-{writes:012x}").into();
                }
                metadata["resourceVersion"] = version.clone().into();
                let fields = json!({"f:data": {"f:settings": {}, "f:version": {}}});
                metadata["managedFields"] =
                    json!([{"manager": "moorline", "operation": "Apply", "fieldsV1": fields}]);
                let kind = if held.is_some() { "MODIFIED" } else { "ADDED" };
                let text = object.to_string();
                let event = Bytes::from(format!("{{\"type\":\"{kind}\",\"object\":{text}}}\n"));
                watchers.retain(|watcher| watcher.unbounded_send(event.clone()).is_ok());
                objects.insert(path.into(), (version, text.clone()));
                *writes += 1;
                whole(text)
            }
        }
    }
}
