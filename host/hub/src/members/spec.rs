//! `PediaCluster` and `ClusterSyncResources`, as operators write them.

use moorline_core::resource::{ResourceInfo, ResourceType};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LabelSelector, SyncResources};

pub const FINALIZER: &str = "clusterpedia.io/cluster-synchro-controller";

/// With the value `true`, a member that is given by `apiserver` has its certificate accepted unchecked.
pub const INSECURE_ANNOTATION: &str = "moorline.io/insecure-skip-tls-verify";

/// The fields of a `PediaCluster`'s spec that hold credentials, or go with them.
pub const CREDENTIAL_FIELDS: [&str; 5] =
    ["kubeconfig", "tokenData", "caData", "certData", "keyData"];

/// How to reach a member, and what to mirror of it.
// It has no `Debug`, since it holds secrets.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PediaClusterSpec {
    /// A whole kubeconfig in base64, whose current context is used. It beats every other credential.
    pub kubeconfig: Option<String>,
    /// The URL of the member's API server, unless a kubeconfig is used.
    pub apiserver: Option<String>,
    /// A bearer token in base64.
    pub token_data: Option<String>,
    /// The authorities to trust, as PEM in base64. Without any, the system's are trusted.
    pub ca_data: Option<String>,
    /// A client certificate, as PEM in base64.
    pub cert_data: Option<String>,
    /// The client certificate's key, as PEM in base64.
    pub key_data: Option<String>,
    /// Credentials in Secrets of Moorline's own namespace, used if there are none inline.
    pub authentication_from: Option<AuthenticationFrom>,
    /// The member dials the host, through `moorline agent`. It then has no `apiserver` and no credential here.
    #[serde(default, deserialize_with = "moorline_sdk::written")]
    pub agent: Option<AgentSpec>,
    /// What to mirror. It may be empty.
    #[serde(default)]
    pub sync_resources: Vec<SyncResources>,
    /// Also mirror every custom resource.
    pub sync_all_custom_resources: Option<bool>,
    /// The name of a ClusterSyncResources whose entries are added.
    pub sync_resources_ref_name: Option<String>,
    /// Mirror only these namespaces. Cluster-scoped resources are then mirrored only if they are named.
    #[serde(default, deserialize_with = "moorline_sdk::written")]
    pub namespaces: Option<Vec<String>>,
    /// Mirror only objects with these labels.
    pub label_selector: Option<LabelSelector>,
    /// Among several hosts, only those with this --sharding-name mirror it.
    pub sharding_name: Option<String>,
    /// Who runs the member, for policies to select by.
    pub provider: Option<String>,
    /// Where it is, for policies to select and spread by.
    pub region: Option<String>,
    /// Its zones, for policies to select by.
    pub zones: Option<Vec<String>>,
    /// They bar new placements by policies that do not tolerate them.
    pub taints: Option<Vec<moorline_rules::member::Taint>>,
    /// Nothing is written to the member or deleted from it.
    pub read_only: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct AgentSpec {
    /// Count the member as failed while no agent is connected, so that its workloads fail over.
    pub failover_when_disconnected: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuthenticationFrom {
    pub kubeconfig: Option<SecretKey>,
    pub token: Option<SecretKey>,
    pub ca: Option<SecretKey>,
    pub cert: Option<SecretKey>,
    pub key: Option<SecretKey>,
}

/// One key of a Secret.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretKey {
    pub name: String,
    pub key: String,
}

/// A list of resources that several members share.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ClusterSyncResourcesSpec {
    pub sync_resources: Vec<SyncResources>,
}

pub fn cluster_sync_resources() -> ResourceInfo {
    let id = ResourceType::new("cluster.clusterpedia.io", "v1alpha2", "clustersyncresources");
    ResourceInfo::plain(id, "ClusterSyncResources", false)
}
