//! The little that teardown reads of an object.

use jiff::Timestamp;
use moorline_core::text::printable;
use serde::{Deserialize, Serialize};

use crate::error::RequestError;

/// An object's metadata.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Object {
    /// Empty if it is cluster-scoped.
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub finalizers: Vec<String>,
    #[serde(rename = "ownerReferences")]
    pub owners: Vec<Owner>,
    pub labels: Labels,
    pub deletion_timestamp: Option<Timestamp>,
    pub deletion_grace_period_seconds: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Labels {
    #[serde(rename = "moorline.io/hub")]
    pub hub: Option<String>,
    #[serde(rename = "kubernetes.io/service-name")]
    pub service: Option<String>,
}

/// An owner reference, whole, so that it can be written back.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

impl Owner {
    /// Whether a deletion of the owner in the foreground waits for this dependent.
    pub fn is_blocked(&self) -> bool {
        self.block_owner_deletion == Some(true)
    }
}

impl Object {
    pub fn named(namespace: &str, name: &str, uid: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), uid: uid.into(), ..Self::default() }
    }

    pub fn parse(json: &[u8]) -> Result<Self, RequestError> {
        #[derive(Deserialize)]
        struct Whole {
            metadata: Object,
        }
        Ok(serde_json::from_slice::<Whole>(json)?.metadata)
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// Whether it has been deleted, and has this finalizer.
    pub fn awaits(&self, finalizer: &str) -> bool {
        self.is_deleting() && self.finalizers.iter().any(|own| own == finalizer)
    }

    /// What keeps an object that has been deleted. One that nothing keeps needs another request.
    pub fn held_by(&self) -> Option<String> {
        let grace = self.deletion_grace_period_seconds.filter(|seconds| *seconds > 0);
        let finalizers = self.finalizers.iter().map(|name| format!("finalizer {name}"));
        let stopping = grace
            .map(|seconds| format!("its node to stop it, within a grace period of {seconds} s"));
        let causes: Vec<_> = finalizers.chain(stopping).collect();
        (self.is_deleting() && !causes.is_empty()).then(|| printable(&causes.join(" and ")))
    }
}
