//! What a controller knows of some of the hub's objects.

use moorline_client::cache::Cache;
use moorline_client::cache::StaleReason;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use moorline_core::id::Name;
use moorline_core::resource::{ResourceType, group_and_version, usual_plural};
use serde_json::Value;

/// In an object's metadata, this stands for all that is needed of `managedFields`.
pub(super) const FILLED_IN: &str = "filledIn";
const MAX_OBSERVED_DELETIONS: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selector {
    pub group: String,
    pub plural: String,
    /// Names the resource in place of `plural`.
    pub kind: Option<String>,
    /// The first of these that is served; with none, the preferred one.
    pub versions: Vec<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

#[derive(Debug, Default)]
pub struct View {
    /// Each has its type fields, a UID and a generation.
    pub objects: Cache<Arc<Value>>,
    /// The version that was settled on.
    pub resource: Option<ResourceType>,

    /// Why the objects may be out of date. While there is such a reason, no absence means anything.
    pub stale_reason: Option<StaleReason>,
    pub(super) deletions: Deletions,
}

#[derive(Debug)]
pub(super) enum Deletions {
    /// The UIDs of the latest ones.
    Observed(VecDeque<String>),
    /// The hub keeps an object until it is sure that it was deleted.
    AllCertain,
}

impl Default for Deletions {
    fn default() -> Self {
        Self::Observed(VecDeque::new())
    }
}

impl Selector {
    pub fn all(resource: &ResourceType) -> Self {
        Self {
            group: resource.group.clone(),
            plural: resource.plural.clone(),
            versions: vec![resource.version.clone()],
            ..Self::default()
        }
    }

    pub fn of_kind(api_version: &str, kind: &str) -> Self {
        let (group, version) = group_and_version(api_version);
        Self {
            kind: Some(kind.into()),
            ..Self::all(&ResourceType::new(group, version, &usual_plural(kind)))
        }
    }

    /// `namespace` is empty for a cluster-scoped object.
    pub fn one(resource: &ResourceType, namespace: &str, name: &str) -> Self {
        let namespace = Some(namespace.to_owned()).filter(|namespace| !namespace.is_empty());
        Self { namespace, name: Some(name.to_owned()), ..Self::all(resource) }
    }

    pub(super) fn qualified_name(&self) -> String {
        moorline_core::text::printable(
            &ResourceType::new(&self.group, "", &self.plural).qualified_name(),
        )
    }
}

impl View {
    pub(super) fn unread() -> Self {
        Self { stale_reason: Some(StaleReason::Unread), ..Self::default() }
    }

    /// Whether the objects have ever been read in full.
    pub fn is_read(&self) -> bool {
        self.objects.lists() > 0
    }

    /// Whether it is unread, with nothing gone wrong so far.
    pub fn is_pending(&self) -> bool {
        self.stale_reason == Some(StaleReason::Unread)
    }

    /// Why it may be out of date, unless it is only waiting for its first list.
    pub fn problem(&self) -> Option<String> {
        self.stale_reason.as_ref().filter(|_| !self.is_pending()).map(StaleReason::to_string)
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Arc<Value>> {
        self.objects.get(&(namespace.into(), name.into()))
    }

    /// Whether an object that is not in the view is known to have been deleted. One that is merely not there may be
    /// missing because the hub was restored, or is another one.
    pub fn confirms_deletion(&self, uid: &str) -> bool {
        match &self.deletions {
            Deletions::Observed(uids) => uids.iter().any(|deleted| deleted == uid),
            Deletions::AllCertain => self.stale_reason.is_none(),
        }
    }

    pub(super) fn record_deletion(&mut self, object: &Value) {
        if let Deletions::Observed(uids) = &mut self.deletions {
            uids.truncate(MAX_OBSERVED_DELETIONS);
            uids.push_front(uid_of(object).to_owned());
        }
    }
}

pub fn name_of(object: &Value) -> Name {
    let text = |key| object["metadata"][key].as_str().unwrap_or_default().into();
    (text("namespace"), text("name"))
}

pub fn uid_of(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}

/// A file may give a label a number for its value.
pub fn labels_of(object: &Value) -> BTreeMap<String, String> {
    let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
    labels
        .map(|(key, value)| {
            (key.clone(), value.as_str().map_or_else(|| value.to_string(), String::from))
        })
        .collect()
}

/// JSON pointers to the values that a cluster has filled in, and that no author wrote.
pub fn filled_in(object: &Value) -> impl DoubleEndedIterator<Item = &str> {
    object["metadata"][FILLED_IN].as_array().into_iter().flatten().filter_map(Value::as_str)
}

pub fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}
