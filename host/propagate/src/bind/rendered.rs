//! What a member is to have of one template.

use crate::work::Workload;
use moorline_core::shared::Shared;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde_json::Value;
use smol_str::SmolStr;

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
    /// Made when the first member gets it.
    pub workload: OnceLock<Shared<Workload>>,
}

/// For each member that is to have the template: what, or why that is not known.
pub type Renderings = BTreeMap<String, Result<Arc<Rendered>, String>>;
