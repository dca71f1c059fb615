//! What a member is to have of one template.

use crate::work::Workload;
use moorline_core::shared::Shared;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use moorline_hub::records::HUB_LABEL;
use moorline_rules::kinds::Source;
use serde_json::Value;
use smol_str::SmolStr;

use crate::annotations::{CREATED, DIGEST, REVISION};
use crate::work::Dependency;

#[derive(Default)]
pub struct Rendered {
    pub manifest: Value,
    /// The manifest before the outbound filters, if there are any.
    pub unfiltered: Option<Value>,
    /// A hash of all that those were given.
    pub inputs: Option<String>,
    pub digest: SmolStr,
    pub share: Option<u32>,
    pub dependencies: Vec<Dependency>,
    pub overrides: Vec<String>,
    /// It rests on lookups, so each pass must make it anew.
    pub has_lookups: bool,
    /// Made when the first member gets it.
    pub workload: OnceLock<Shared<Workload>>,
}

/// For each member that is to have the template: what, or why that is not known.
pub type Renderings = BTreeMap<String, Result<Arc<Rendered>, String>>;

/// Also without the marks of a hub that has sent the template to this one.
pub fn prune(template: &Value, source: Source) -> Value {
    let mut pruned = moorline_rules::kinds::prune(template, source);
    let annotations = [DIGEST, REVISION, CREATED].map(|key| ("annotations", key));
    for (part, key) in annotations.into_iter().chain([("labels", HUB_LABEL)]) {
        pruned["metadata"]
            .get_mut(part)
            .and_then(Value::as_object_mut)
            .map(|marks| marks.remove(key));
    }
    pruned
}
