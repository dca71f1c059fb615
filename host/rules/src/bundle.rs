//! Bundles: the objects of one application, which are placed, gated and withdrawn as one unit.

mod order;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::order::{Role, Step, is_hook, runs_on_upgrade};
use crate::annotations::{OWNER, VARIANTS};
use crate::kinds::Source;
use crate::policy_spec::PropagationSpec;
use crate::shape::{Faults, api_types, free_form};

pub const API_VERSION: &str = "moorline.io/v1alpha1";
pub const KIND: &str = "Bundle";

/// No policy's name has a slash.
const POLICY_PREFIX: &str = "Bundle/";

api_types! {
    /// An application, and where it goes.
    pub struct BundleSpec {
        /// In a folder hub: the manifests, the kustomization or the chart, from the top of the folder.
        pub path: String,
        /// For the objects and the selectors that name none.
        pub namespace: String,
        /// A chart's values. They win over those of valuesFiles.
        #[schemars(schema_with = "free_form")]
        pub values: Option<Value>,
        /// Files with a chart's values, from the top of the folder or in the chart. A later one wins.
        pub values_files: Vec<String>,
        /// A chart's release name. By default, the Bundle's name.
        pub release_name: String,
        #[serde(flatten)]
        pub policy: PropagationSpec,
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bundle {
    pub name: String,
    /// Its `policy` is in the `Policy` around it.
    pub spec: BundleSpec,
    pub contents: Contents,
}

/// What a folder has found at a Bundle's path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Contents {
    /// Each an API version and a kind.
    pub types: BTreeSet<(String, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart: Option<Chart>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Chart {
    /// A hash of the chart and its values.
    pub release: String,
    /// The members that it has been rendered for.
    pub members: BTreeSet<String>,
    /// Why it could not be for these.
    pub failures: BTreeMap<String, String>,
}

impl Bundle {
    pub fn has_path(&self) -> bool {
        !self.spec.path.is_empty()
    }

    pub fn release_name(&self) -> &str {
        if self.spec.release_name.is_empty() { &self.name } else { &self.spec.release_name }
    }

    pub(crate) fn contains(&self, template: &Value) -> bool {
        template["metadata"]["annotations"][OWNER] == self.name
    }
}

impl BundleSpec {
    pub fn has_chart_fields(&self) -> bool {
        self.values.is_some() || !self.values_files.is_empty() || !self.release_name.is_empty()
    }

    pub(crate) fn check(&self, source: Source, faults: &mut Faults) {
        let has_selectors = !self.policy.resource_selectors.is_empty();
        let problem = match (self.path.is_empty(), source) {
            (false, Source::Cluster) => Some("needs a folder hub; use resourceSelectors"),
            (false, _) if has_selectors => Some("excludes resourceSelectors; keep one of them"),
            (true, _) if !has_selectors => Some("must be given, or else resourceSelectors"),
            (true, _) if self.has_chart_fields() => Some("must name a chart for these values"),
            _ => None,
        };
        problem.into_iter().for_each(|problem| faults.add("spec.path", problem));
        faults.require(self.values.iter().all(Value::is_object), "spec.values", "must be a map");
        let is_name = |text: &str| {
            let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.');
            text.len() <= 63 && text.bytes().all(is_plain) && !text.starts_with(['-', '.'])
        };
        for (path, name) in [("namespace", &self.namespace), ("releaseName", &self.release_name)] {
            let problem = "must be at most 63 lower-case letters, digits and dashes";
            faults.require(is_name(name), &format!("spec.{path}"), problem);
        }
        self.policy.check("", faults);
    }
}

/// The name by which a Bundle claims its objects, among those of cluster policies.
pub fn policy_name(bundle: &str) -> String {
    format!("{POLICY_PREFIX}{bundle}")
}

/// The Bundle that a policy's name stands for.
pub fn named_by(policy: &str) -> Option<&str> {
    policy.strip_prefix(POLICY_PREFIX)
}

/// The form that a template has for one member. None if that does not get it.
pub fn variant<'a>(template: &'a Value, member: &str) -> Option<&'a Value> {
    Some(template[VARIANTS].get(member).unwrap_or(template)).filter(|form| !form.is_null())
}
