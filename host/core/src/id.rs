//! How objects are identified.

use std::fmt;

use anyhow::{Context, Result, ensure};
use moorline_rules::bundle;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

use crate::resource::{group_and_version, group_of};
use crate::text;

/// An object's identity, whatever its version. It is copied for each Work again and again, so a copy allocates nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id {
    pub group: SmolStr,
    pub kind: SmolStr,
    pub namespace: SmolStr,
    pub name: SmolStr,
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
pub type Name = (SmolStr, SmolStr);

pub fn new_uid() -> String {
    uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string()
}
