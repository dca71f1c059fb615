//! How objects are identified.

use std::cmp::Ordering;
use std::fmt;

use anyhow::{Context, Result, ensure};
use moorline_rules::bundle;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::resource::{group_and_version, group_of};
use crate::text;

/// An object's identity, whatever its version.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Id {
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

/// The order that would be derived. The parts that are often empty go byte by byte, since with AVX-512 `memcmp` takes
/// tens of times as long for the dangling pointer of an empty string.
impl Ord for Id {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.group.bytes().cmp(other.group.bytes()))
            .then_with(|| self.kind.cmp(&other.kind))
            .then_with(|| self.namespace.bytes().cmp(other.namespace.bytes()))
            .then_with(|| self.name.cmp(&other.name))
    }
}

impl PartialOrd for Id {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Id {
    pub fn of(object: &Value) -> Result<Self> {
        let field = |pointer: &str| {
            let found =
                object.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
            found.with_context(|| {
                format!("it has no `{}`, or that is not a string", pointer[1..].replace('/', "."))
            })
        };
        let api_version = field("/apiVersion")?;
        let kind = field("/kind")?;
        let name = field("/metadata/name")?;
        let namespace = if object["metadata"]["namespace"].is_null() {
            ""
        } else {
            field("/metadata/namespace")?
        };
        let (group, version) = group_and_version(api_version);
        for part in [group, version, kind, namespace, name] {
            let is_plain = part.len() <= 253
                && !part.contains(['/', '%'])
                && !part.contains(|letter: char| letter.is_control() || letter.is_whitespace());
            ensure!(
                is_plain && part != "." && part != "..",
                "`{}` is not a valid name",
                text::printable(part)
            );
        }
        ensure!(
            kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'),
            "`{kind}` is not a valid kind, which has only ASCII letters, digits and hyphens"
        );
        Ok(Self {
            group: group.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
        })
    }

    /// For what is no Kubernetes object, such as a member or a plugin.
    pub fn named(kind: &str, name: &str) -> Self {
        Self { kind: kind.into(), name: name.into(), ..Self::default() }
    }

    pub fn of_bundle(name: &str) -> Self {
        Self { group: group_of(bundle::API_VERSION).into(), ..Self::named(bundle::KIND, name) }
    }

    pub fn is_bundle(&self) -> bool {
        self.kind == bundle::KIND && self.group == group_of(bundle::API_VERSION)
    }

    pub fn is_secret(&self) -> bool {
        self.group.is_empty() && self.kind == "Secret"
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, namespace, name, .. } = self;
        write!(formatter, "{kind} {namespace}{}{name}", if namespace.is_empty() { "" } else { "/" })
    }
}

/// A namespace, empty for a cluster-scoped object, and a name.
pub type Name = (String, String);

pub fn new_uid() -> String {
    uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string()
}
