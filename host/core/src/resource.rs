//! Types of Kubernetes object, and what discovery says about them.

mod built_in;
mod peers;

use std::fmt;

pub use moorline_rules::kinds::{built_in_groups, is_built_in_group};
use moorline_tables::CrdColumn;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

pub use self::built_in::built_in_types;
pub use self::peers::{IMPORT_GROUP, pediaclusters};

/// A resource at one API version: the unit that is watched, stored and searched.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ResourceType {
    /// Empty for the core group.
    pub group: String,
    pub version: String,
    pub plural: String,
}

impl ResourceType {
    pub fn new(group: &str, version: &str, plural: &str) -> Self {
        Self { group: group.into(), version: version.into(), plural: plural.into() }
    }

    pub fn api_version(&self) -> String {
        api_version(&self.group, &self.version)
    }

    /// As kubectl spells it, such as `pods` or `deployments.apps`.
    pub fn qualified_name(&self) -> String {
        if self.group.is_empty() {
            self.plural.clone()
        } else {
            format!("{}.{}", self.plural, self.group)
        }
    }
}

impl fmt::Display for ResourceType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.qualified_name(), self.version)
    }
}

pub fn api_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") }
}

pub fn group_of(api_version: &str) -> &str {
    group_and_version(api_version).0
}

pub fn group_and_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// The URL path under which a group version is served.
pub fn api_path(group: &str, version: &str) -> String {
    if group.is_empty() { format!("/api/{version}") } else { format!("/apis/{group}/{version}") }
}

/// The URL path of a resource's objects in one namespace, or with an empty one of all.
pub fn collection_path(resource: &ResourceType, namespace: &str) -> String {
    let api = api_path(&resource.group, &resource.version);
    let plural = &resource.plural;
    match namespace {
        "" => format!("{api}/{plural}"),
        _ => format!("{api}/namespaces/{}/{plural}", path_segment(namespace)),
    }
}

pub fn object_path(resource: &ResourceType, namespace: &str, name: &str) -> String {
    format!("{}/{}", collection_path(resource, namespace), path_segment(name))
}

/// A time as Kubernetes writes it: in UTC, to the second.
pub fn timestamp(time: jiff::Timestamp) -> String {
    time.strftime("%FT%TZ").to_string()
}

/// A name as one segment of a URL path, whatever it holds.
pub fn path_segment(name: &str) -> String {
    const KEPT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');
    utf8_percent_encode(name, KEPT).to_string()
}

/// One resource as a cluster describes it. It is stored in checkpoints, so that it can be served while the cluster is
/// away: a new field needs a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceInfo {
    #[serde(rename = "type")]
    pub id: ResourceType,
    pub kind: String,
    pub singular: String,
    pub namespaced: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub short_names: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub categories: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub verbs: Vec<String>,
    /// The printer columns of its CRD; none if it has no CRD, or we may not read it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<Vec<CrdColumn>>,
}

impl ResourceInfo {
    /// A resource with nothing to say beyond its names and scope.
    pub fn plain(id: ResourceType, kind: &str, namespaced: bool) -> Self {
        Self {
            id,
            kind: kind.to_owned(),
            singular: kind.to_lowercase(),
            namespaced,
            short_names: Vec::new(),
            categories: Vec::new(),
            verbs: ["get", "list", "watch"].map(String::from).into(),
            columns: None,
        }
    }

    /// With the names that the kind has in Kubernetes itself, or else would usually have.
    pub fn usual(group: &str, version: &str, kind: &str) -> Self {
        let built_in = built_in_types().iter().find(|it| it.kind == kind && it.id.group == group);
        Self {
            short_names: built_in.map(|info| info.short_names.clone()).unwrap_or_default(),
            ..Self::plain(ResourceType::new(group, version, &usual_plural(kind)), kind, true)
        }
    }

    pub fn supports(&self, verb: &str) -> bool {
        self.verbs.iter().any(|own| own == verb)
    }
}

pub fn short_names_of(crd: &serde_json::Value) -> Vec<String> {
    Vec::deserialize(&crd["spec"]["names"]["shortNames"]).unwrap_or_default()
}

/// The resource name of a kind that nothing describes.
pub fn usual_plural(kind: &str) -> String {
    let singular = kind.to_lowercase();
    match singular.strip_suffix('y') {
        _ if singular == "endpoints" => singular,
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if ["s", "x", "ch", "sh"].iter().any(|end| singular.ends_with(end)) => {
            format!("{singular}es")
        }
        _ => format!("{singular}s"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn plurals_are_those_of_kubernetes() {
        let kinds = ["Pod", "Cluster", "Ingress", "NetworkPolicy", "Gateway", "Endpoints"];
        assert_eq!(
            kinds.map(super::usual_plural),
            ["pods", "clusters", "ingresses", "networkpolicies", "gateways", "endpoints"]
        );
    }
}
