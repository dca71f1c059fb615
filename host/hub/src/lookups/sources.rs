//! Reads the objects that a lookup asks for.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use moorline_core::credentials;
use moorline_core::resource::{ResourceInfo, group_and_version};
use moorline_query::{Filter, Key, Matcher, Scope, parse_label_selector};
use moorline_sandbox::wit::lookup::{Error, Query, Source};
use moorline_store::feed::Feed;
use moorline_store::storage::{self, Storage, StorageError};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::handle::{Following, Hub};
use crate::member_state::{Fleet, Phase, State};
use crate::view::{FILLED_IN, Selector};

const MAX_OBJECTS: usize = 10_000;
/// Each takes a watch.
const MAX_HUB_KINDS: usize = 100;
const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(1);

pub type Objects = Vec<Vec<u8>>;

#[derive(Default)]
pub struct Sources {
    pub mirror: Option<(Storage, Feed)>,
    pub fleet: Fleet,
    hub: Option<Hub>,
    /// By API version and kind.
    views: Mutex<HashMap<(String, String), Following>>,
}

/// A type that is in step with its member.
pub struct Mirrored {
    pub info: Arc<ResourceInfo>,
    /// False while a filter holds back some of its objects.
    pub is_whole: bool,
}

impl Sources {
    pub fn new(mirror: Option<(Storage, Feed)>, fleet: Fleet, hub: Option<Hub>) -> Self {
        Self { mirror, fleet, hub, views: Mutex::default() }
    }

    pub fn mirrored(&self, member: &str, query: &Query) -> Result<Mirrored, Error> {
        let Query { api_version, kind, .. } = query;
        let unavailable = |why: &str| {
            Err(Error::Unavailable(format!(
                "cannot look up {kind} at {api_version} in {member}: {why}"
            )))
        };
        if self.mirror.is_none() {
            return unavailable("there is no mirror here");
        }
        let members = self.fleet.members();
        let Some(state) = members.get(member) else {
            return unavailable("there is no such member");
        };
        let wanted = group_and_version(api_version);
        let mut streams = state.streams.iter();
        let stream =
            streams.find(|(id, it)| it.info.kind == *kind && (&*id.group, &*id.version) == wanted);
        match stream.map(|(_, stream)| (stream, &stream.phase)) {
            None if state.discovered => {
                let mut near =
                    state.streams.values().filter(|it| it.info.kind.eq_ignore_ascii_case(kind));
                unavailable(&match near.next().map(|it| &it.info) {
                    Some(near) => format!(
                        "that is not mirrored; did you mean {} at {}?",
                        near.kind,
                        near.id.api_version()
                    ),
                    None => "that is not mirrored; add it to --sync".into(),
                })
            }
            _ if !matches!(state.state, State::Healthy | State::Connecting) => {
                unavailable("the member is stale; see `moorline status`")
            }
            Some((stream, phase @ (Phase::Syncing | Phase::Filtering(_)))) if stream.listed => {
                Ok(Mirrored { info: stream.info.clone(), is_whole: *phase == Phase::Syncing })
            }
            Some((stream, _)) if stream.listed => {
                unavailable("that is stale; see `moorline status`")
            }
            _ => unavailable("that has not been listed yet"),
        }
    }

    pub fn view(&self, query: &Query) -> Result<Following, Error> {
        let no_hub = || Error::Unavailable("there is no hub; pass --hub or --manifests".into());
        let hub = self.hub.as_ref().ok_or_else(no_hub)?;
        let key = (query.api_version.clone(), query.kind.clone());
        let mut views = self.views.lock();
        if views.len() >= MAX_HUB_KINDS && !views.contains_key(&key) {
            return Err(Error::Invalid(format!(
                "plugins may look up {MAX_HUB_KINDS} kinds of the hub"
            )));
        }
        let follow =
            || hub.follow(Selector::of_kind(&query.api_version, &query.kind), &Arc::default());
        Ok(views.entry(key).or_insert_with(follow).clone())
    }

    pub async fn read(&self, query: &Query, max_bytes: usize) -> Result<Objects, Error> {
        let conditions = parse_label_selector(&query.label_selector)
            .map_err(|error| Error::Invalid(format!("a lookup's label selector: {error}")))?;
        let filter = Filter { conditions, ..Filter::everything() };
        let mut found = Found { objects: Vec::new(), room: max_bytes, query };
        match &query.source {
            Source::Hub => self.read_hub(&filter, &mut found).await?,
            Source::Member(member) => self.read_mirror(member, filter, &mut found).await?,
        }
        Ok(found.objects)
    }

    async fn read_mirror(
        &self,
        member: &str,
        mut filter: Filter,
        found: &mut Found<'_>,
    ) -> Result<(), Error> {
        let query = found.query;
        let Mirrored { info, is_whole } = self.mirrored(member, query)?;
        let Some((storage, _)) = &self.mirror else { return Ok(()) };
        let failed = |error: StorageError| Error::Unavailable(error.to_string());
        check_scope(info.namespaced, query)?;
        if let (Some(namespace), Some(name)) = (query.namespace.clone(), query.name.clone()) {
            let key = Key { member: member.into(), namespace, name };
            let stored = storage.get(&info.id, &key).await.map_err(failed)?;
            let matching = stored.filter(|it| Matcher::new(&filter).matches(&key, &it.json));
            matching.into_iter().try_for_each(|it| found.add(it.json.into()))?;
        } else {
            let namespaces = query.namespace.clone().map(|namespace| [namespace].into());
            filter.scopes = vec![Scope { members: Some([member.into()].into()), namespaces }];
            let name = query.name.clone().map(|it| moorline_query::Condition::NameIn([it].into()));
            filter.conditions.extend(name);
            let search = storage::Query::new(info.id.clone(), filter);
            let mut results = storage.search(search).await.map_err(failed)?;
            while let Some(stored) = results.next().await.map_err(failed)? {
                found.add(stored.json.into())?;
            }
        }
        if !is_whole && (query.name.is_none() || found.objects.is_empty()) {
            return Err(Error::Unavailable(format!(
                "a filter holds back some objects of the kind {} in {member}; see `moorline status`",
                query.kind
            )));
        }
        Ok(())
    }

    async fn read_hub(&self, filter: &Filter, found: &mut Found<'_>) -> Result<(), Error> {
        let query = found.query;
        let mut following = self.view(query)?;
        let listed = async { following.view.wait_for(|view| !view.is_pending()).await.map(drop) };
        tokio::time::timeout(FIRST_LIST_TIMEOUT, listed).await.ok();
        let view = following.view.borrow();
        if let Some(why) = &view.stale_reason {
            return Err(Error::Unavailable(format!(
                "cannot look up {} on the hub: {why}",
                query.kind
            )));
        }
        let [namespace, name] = [&query.namespace, &query.name].map(Option::as_deref);
        let first =
            (namespace.unwrap_or_default().into(), namespace.and(name).unwrap_or_default().into());
        let matcher = Matcher::new(filter);
        let any_key = Key { member: String::new(), namespace: String::new(), name: String::new() };
        let within = view.objects.range(first..).take_while(|((own, own_name), _)| {
            namespace.is_none_or(|it| it == own && name.is_none_or(|it| it == own_name))
        });
        for (_, object) in within.filter(|((_, own), _)| name.is_none_or(|it| it == own)) {
            let labels = json!({"metadata": {"labels": object["metadata"]["labels"]}});
            if matcher.matches(&any_key, labels.to_string().as_bytes()) {
                found.add(without_credentials(object).to_string().into())?;
            }
        }
        Ok(())
    }
}

/// The wrong scope would find nothing, which must not pass for an absence.
fn check_scope(is_namespaced: bool, query: &Query) -> Result<(), Error> {
    match query.namespace.as_ref().filter(|namespace| namespace.is_empty() == is_namespaced) {
        Some(_) if is_namespaced => {
            Err(Error::Invalid(format!("a {} is in a namespace; name it", query.kind)))
        }
        Some(_) => {
            Err(Error::Invalid(format!("a {} is in no namespace; leave that out", query.kind)))
        }
        None => Ok(()),
    }
}

struct Found<'a> {
    objects: Objects,
    /// In bytes.
    room: usize,
    query: &'a Query,
}

impl Found<'_> {
    fn add(&mut self, json: Vec<u8>) -> Result<(), Error> {
        let json = if self.query.metadata_only { only_metadata(&json) } else { json };
        if json.len() > self.room || self.objects.len() == MAX_OBJECTS {
            return Err(Error::Invalid(format!(
                "a lookup of {} finds more than {MAX_OBJECTS} objects, or more than `limits.result`; narrow it",
                self.query.kind
            )));
        }
        self.room -= json.len();
        self.objects.push(json);
        Ok(())
    }
}

fn only_metadata(json: &[u8]) -> Vec<u8> {
    let object = moorline_sdk::json::Json::new(json);
    let part =
        |key| object.get(key).and_then(|it| serde_json::from_slice::<Value>(it.bytes()).ok());
    let mut metadata = part("metadata").unwrap_or_default();
    if let Some(metadata) = metadata.as_object_mut() {
        let kept = ["namespace", "name", "uid", "labels", "annotations"];
        metadata.retain(|key, _| kept.contains(&key.as_str()));
    }
    if let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) {
        annotations.remove(moorline_core::object::SOURCE_VERSION_ANNOTATION);
    }
    json!({"apiVersion": part("apiVersion"), "kind": part("kind"), "metadata": metadata})
        .to_string()
        .into()
}

fn without_credentials(object: &Value) -> Value {
    let mut shown = credentials::hidden(object).unwrap_or_else(|| object.clone());
    let is_secret = object["apiVersion"] == "v1" && object["kind"] == "Secret";
    if let Some(parts) = shown.as_object_mut().filter(|_| is_secret) {
        parts.retain(|part, _| ["apiVersion", "kind", "metadata", "type"].contains(&part.as_str()));
    }
    if let Some(metadata) = shown.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| key != FILLED_IN && !(is_secret && key == "annotations"));
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_credential_of_the_hub_is_shown() {
        let metadata = json!({"name": "a", "annotations": {"copy": "hunter2"}});
        for object in [
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"a": "hunter2"}}),
            json!({"kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"password": "hunter2"}}),
        ] {
            let shown = without_credentials(&object);
            assert!(shown["metadata"]["name"] == "a" && !shown.to_string().contains("hunter2"));
        }
    }

    #[test]
    fn a_new_version_with_the_same_labels_has_the_same_metadata() {
        let version = |number: &str| {
            let annotations = json!({moorline_core::object::SOURCE_VERSION_ANNOTATION: number});
            let metadata =
                json!({"name": "a", "resourceVersion": number, "annotations": annotations});
            only_metadata(json!({"metadata": metadata, "status": number}).to_string().as_bytes())
        };
        assert_eq!(version("1"), version("2"));
    }
}
