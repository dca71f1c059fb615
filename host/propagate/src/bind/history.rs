//! What a binding remembers of its moves. It is an annotation, so it outlasts a restart and a change of leader.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::binding::Binding;

const ANNOTATION: &str = "moorline.io/moves";

/// Times are in milliseconds since the Unix epoch.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct History {
    /// The members that it was evicted from, and that a failback returns it to.
    pub left: BTreeSet<String>,
    /// When it last moved, and why.
    pub last_move: Option<(u64, String)>,
    /// The members that it has failed back to and is not healthy in yet, each with when it was written there.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub returning: BTreeMap<String, Option<u64>>,
    /// The version that the fields below are about.
    version: String,
    /// The members in which it was degraded when it moved.
    pub failed_in: BTreeSet<String>,
    /// The same, once it has been healthy elsewhere. It returns to these only if no other member fits.
    pub failed_before: BTreeSet<String>,
    /// For each member, the digest of the last manifest that has been healthy there.
    pub was_healthy: BTreeMap<String, String>,
    pub degraded_since: BTreeMap<String, u64>,
    /// By member, the labels that carry the state of the copy that it has replaced.
    pub labels: BTreeMap<String, BTreeMap<String, String>>,
}

impl History {
    pub fn of(binding: &Binding) -> Self {
        let text = binding.metadata.annotations.get(ANNOTATION);
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub(super) fn enter_version(&mut self, version: &str) {
        if self.version != version {
            self.version = version.into();
            (self.failed_in, self.failed_before, self.degraded_since, self.labels) =
                Default::default();
        }
    }

    pub(super) fn store(&self, binding: &mut Binding) {
        let is_blank = *self == Self { version: self.version.clone(), ..Self::default() };
        let text = (!is_blank).then(|| json!(self).to_string());
        // Bindings share their annotations until those are written.
        if binding.metadata.annotations.get(ANNOTATION) != text.as_ref() {
            binding.metadata.annotations.remove(ANNOTATION);
            binding.metadata.annotations.extend(text.map(|text| (ANNOTATION.into(), text)));
        }
    }
}
