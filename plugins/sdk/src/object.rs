//! An object as a plugin sees it: its identity, and JSON that is parsed only as far as it is asked for.

use std::borrow::Cow;

use serde::Deserialize;

use crate::json::Json;
use crate::{GroupKind, Header, Member, Result};

/// A Kubernetes object.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    /// Its type, namespace, name and UID.
    pub header: Header,
    /// Its JSON.
    pub bytes: Vec<u8>,
}

impl Object {
    /// Makes an object for a test. Whatever the JSON lacks of a header is left empty.
    pub fn from_json(json: impl Into<Vec<u8>>) -> Self {
        let bytes = json.into();
        Self { header: Header::of(Json::new(&bytes)), bytes }
    }

    /// The JSON, for reading single values without parsing the rest.
    pub fn json(&self) -> Json<'_> {
        Json::new(&self.bytes)
    }

    /// The value of a label.
    pub fn label(&self, key: &str) -> Option<Cow<'_, str>> {
        self.json().at(&["metadata", "labels", key])?.as_str()
    }

    /// The value of an annotation.
    pub fn annotation(&self, key: &str) -> Option<Cow<'_, str>> {
        self.json().at(&["metadata", "annotations", key])?.as_str()
    }

    /// Parses the whole object, into a `serde_json::Value` or a type of your own.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        Ok(serde_json::from_slice(&self.bytes)?)
    }
}

impl Header {
    /// Reads the identity of an object, such as one that is embedded in another. What it lacks is left empty.
    pub fn of(object: Json<'_>) -> Self {
        let text =
            |value: Option<Json<'_>>| value.and_then(Json::as_str).unwrap_or_default().into_owned();
        let api_version = text(object.get("apiVersion"));
        let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
        let metadata = object.get("metadata");
        let [namespace, name, uid] =
            ["namespace", "name", "uid"].map(|key| text(metadata.and_then(|m| m.get(key))));
        Self {
            group: group.into(),
            version: version.into(),
            kind: text(object.get("kind")),
            namespace,
            name,
            uid,
        }
    }
}

impl Member {
    /// Makes a member for a test.
    pub fn new(name: &str, labels: &[(&str, &str)]) -> Self {
        let mut labels: Vec<_> =
            labels.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        labels.sort();
        Self { name: name.into(), labels }
    }

    /// The value of one of the member's labels.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.iter().find(|(own, _)| own == key).map(|(_, value)| value.as_str())
    }
}

impl GroupKind {
    /// A kind in a group. The core group is `""`, and `"*"` stands for any.
    pub fn new(group: &str, kind: &str) -> Self {
        Self { group: group.into(), kind: kind.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metadata_is_read_from_the_top_level_only() {
        let object = Object::from_json(
            r#"{"spec":{"metadata":{"name":"inner","labels":{"b":"2"}}},"apiVersion":"apps/v1","kind":"Deployment",
                "metadata":{"name":"web","labels":{"a":"1"},"annotations":{"note":"x\ny"}}}"#,
        );
        let Header { group, version, kind, namespace, name, .. } = &object.header;
        assert_eq!(
            [group, version, kind, namespace, name],
            ["apps", "v1", "Deployment", "", "web"]
        );
        assert_eq!(object.label("a").as_deref(), Some("1"));
        assert_eq!(object.label("b"), None);
        assert_eq!(object.annotation("note").as_deref(), Some("x\ny"));
    }
}
