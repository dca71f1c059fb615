//! `ClusterImportPolicy` and `PediaClusterLifecycle`, as they stand on the hub.

use std::fmt;

use moorline_core::condition::Condition;
use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_store::local_objects::column;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::view::name_of;

pub const GROUP: &str = moorline_core::resource::IMPORT_GROUP;

/// Makes a member of each selected object of one type. The templates are Go's.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PolicySpec {
    pub source: Sources,
    /// Further objects for the templates to read, found in this order.
    pub references: Option<Vec<PolicyReference>>,
    /// Gives the member's name. It sees `.source`.
    pub name_template: String,
    /// Gives the PediaCluster, as YAML or JSON. It sees `.source` and `.references`.
    pub template: String,
    /// The PediaCluster is made once this gives `true`. It sees `.source` and `.references`.
    pub creation_condition: String,
}

/// The objects on the hub that stand for clusters.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Sources {
    /// The API group, empty for the core group.
    pub group: String,
    /// The plural name.
    pub resource: String,
    /// The first of these that the hub serves is read; by default, the preferred one.
    pub versions: Option<Vec<String>>,
    /// Selects an object by giving `true`. It sees `.source`. By default all are selected.
    pub selector_template: Option<String>,
}

/// One object that goes with a source, such as the Secret with its credentials.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PolicyReference {
    /// Later templates see the object as `.references.KEY`.
    pub key: String,
    /// The API group, empty for the core group.
    pub group: String,
    /// The plural name.
    pub resource: String,
    /// The first of these that the hub serves is read; by default, the preferred one.
    pub versions: Option<Vec<String>>,
    /// Gives its namespace, unless it is cluster-scoped.
    pub namespace_template: Option<String>,
    /// Gives its name. It sees `.source` and the earlier `.references`.
    pub name_template: String,
}

/// Keeps the PediaCluster of the same name in step with one source. A ClusterImportPolicy writes it.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LifecycleSpec {
    pub source: Address,
    /// The policy's references, each at the version that was settled on.
    #[serde(default)]
    pub references: Vec<Reference>,
    /// The policy's `template`.
    pub template: String,
    /// The policy's `creationCondition`.
    pub creation_condition: String,
}

/// One object on the hub.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Address {
    pub group: String,
    pub version: String,
    pub resource: String,
    #[serde(default)]
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reference {
    pub key: String,
    pub group: String,
    pub version: String,
    pub resource: String,
    #[serde(default)]
    pub namespace_template: String,
    pub name_template: String,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(default)]
pub struct PolicyStatus {
    /// `Validated` and `Reconciling`.
    pub conditions: Vec<Condition>,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(default)]
pub struct LifecycleStatus {
    /// `Created` and `Updating`.
    pub conditions: Vec<Condition>,
    /// The referenced objects that were found.
    pub references: Vec<Address>,
}

impl Address {
    pub fn of(object: &Value, group: &str, resource: &str) -> Self {
        let (namespace, name) = name_of(object);
        let version = object["apiVersion"].as_str().and_then(|text| text.rsplit('/').next());
        let version = version.unwrap_or_default().into();
        Self {
            group: group.into(),
            version,
            resource: resource.into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { group, version, resource, namespace, name } = self;
        let resource = ResourceType::new(group, version, resource).qualified_name();
        let slash = if namespace.is_empty() { "" } else { "/" };
        write!(formatter, "{resource} {namespace}{slash}{name}")
    }
}

pub fn policies() -> ResourceInfo {
    info("clusterimportpolicies", "ClusterImportPolicy", ["Validated", "Reconciling"])
}

pub fn lifecycles() -> ResourceInfo {
    info("pediaclusterlifecycles", "PediaClusterLifecycle", ["Created", "Updating"])
}

fn info(plural: &str, kind: &str, conditions: [&str; 2]) -> ResourceInfo {
    let reason = |condition: &str| {
        let path = format!(".status.conditions[?(@.type == '{condition}')].reason");
        column(condition, "string", &path, false)
    };
    ResourceInfo {
        columns: Some(conditions.map(reason).into()),
        ..ResourceInfo::plain(ResourceType::new(GROUP, "v1alpha1", plural), kind, false)
    }
}
