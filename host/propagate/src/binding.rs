//! `ResourceBinding` and `ClusterResourceBinding`: which policy has a template, and where it is placed.

use std::collections::BTreeMap;

use moorline_core::condition::Condition;
use moorline_core::id::Id;
use moorline_core::json_text::JsonText;
use moorline_core::resource::{ResourceInfo, ResourceType, group_of};
use moorline_hub::records::{Metadata, Record, Spec};
use moorline_hub::{name_of, uid_of};
use moorline_rules::capacity::ReplicaRequirements;
use moorline_rules::failover::{Failover, PurgeMode};
use moorline_rules::kinds::Health;
use moorline_rules::policy::{ConflictResolution, Placement, Suspension};
use moorline_rules::schedule::Target;
use moorline_store::local_objects::column;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

use crate::annotations::REVISION;

pub type Binding = Record<BindingSpec>;

const POLICY_NAMESPACE: &str = "propagationpolicy.karmada.io/namespace";
const POLICY_NAME: &str = "propagationpolicy.karmada.io/name";
const CLUSTER_POLICY_NAME: &str = "clusterpropagationpolicy.karmada.io/name";

/// The placement that `spec.clusters` came from, as JSON.
pub const APPLIED_PLACEMENT: &str = "policy.karmada.io/applied-placement";

/// The best scores of the members when they were last chosen, as JSON.
pub const SCORES: &str = "moorline.io/scores";

/// The `rescheduleTriggeredAt` that a rebalance has set. What such a reschedule leaves behind goes without a confirmation.
pub const REBALANCE: &str = "moorline.io/rebalance";

/// One template's placement. All but `clusters`, `gracefulEvictionTasks`, `rescheduleTriggeredAt` and
/// `suspension.scheduling` follows from the template and its policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BindingSpec {
    pub resource: Template,
    /// A hash of the template's content, so that each edit is a new generation.
    pub template_digest: String,
    /// Absent for a kind that has no replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replica_requirements: Option<Box<ReplicaRequirements>>,
    /// The parts of a workload that has several kinds of pod, as its interpreter lists them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<Component>,
    /// Absent if the template goes only where others need it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Box<Placement>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduler_name: Option<String>,
    /// What the scheduler has chosen.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<Target>,
    /// The first few of the templates that need this one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub required_by: Vec<Requirer>,
    /// Set it to the present time to have the replicas divided afresh.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reschedule_triggered_at: Option<String>,
    #[serde(skip_serializing_if = "is_false")]
    pub propagate_deps: bool,
    pub conflict_resolution: ConflictResolution,
    #[serde(skip_serializing_if = "is_false")]
    pub preserve_resources_on_deletion: bool,
    /// A volume or claim is deleted from a member when it is withdrawn.
    #[serde(skip_serializing_if = "is_false")]
    pub delete_volumes: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspension: Option<Suspension>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failover: Option<Box<Failover>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule_priority: Option<Priority>,
    /// The members that it has been moved from, and that still have a copy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub graceful_eviction_tasks: Vec<EvictionTask>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Priority {
    pub priority: i32,
}

/// An old copy that is to go.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct EvictionTask {
    pub from_cluster: String,
    pub purge_mode: PurgeMode,
    /// The member's share before the move.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    pub reason: String,
    pub message: String,
    pub creation_timestamp: String,
    /// After this long, a copy that serves nothing goes even if the new one is not healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_period_seconds: Option<i32>,
    /// While it is true, the copy stays.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suppress_deletion: Option<bool>,
    /// The labels that the new copies are given.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub preserved_label_state: BTreeMap<String, String>,
    pub clusters_before_failover: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MoveReason {
    /// The member has failed, or has a NoExecute taint.
    TaintUntolerated,
    ApplicationFailure,
    Unschedulable,
    Drain,
    Failback,
    Rebalance,
}

impl MoveReason {
    pub const ALL: [Self; 6] = [
        Self::TaintUntolerated,
        Self::ApplicationFailure,
        Self::Unschedulable,
        Self::Drain,
        Self::Failback,
        Self::Rebalance,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::TaintUntolerated => "TaintUntolerated",
            Self::ApplicationFailure => "ApplicationFailure",
            Self::Unschedulable => "Unschedulable",
            Self::Drain => "Drain",
            Self::Failback => "Failback",
            Self::Rebalance => "Rebalance",
        }
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::TaintUntolerated | Self::ApplicationFailure | Self::Unschedulable)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Component {
    pub name: String,
    pub replicas: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replica_requirements: Option<ReplicaRequirements>,
}

/// An object on the hub.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Template {
    pub api_version: SmolStr,
    pub kind: SmolStr,
    #[serde(skip_serializing_if = "SmolStr::is_empty")]
    pub namespace: SmolStr,
    pub name: SmolStr,
    #[serde(skip_serializing_if = "SmolStr::is_empty")]
    pub uid: SmolStr,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Requirer {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The name of its binding.
    pub name: String,
    pub clusters: Vec<Target>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BindingStatus {
    /// The last generation that was scheduled.
    pub scheduler_observed_generation: u64,
    /// Which of `clusterAffinities` is in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduler_observing_affinity_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_scheduled_time: Option<String>,
    /// Scheduled, Synced, FullyApplied and Healthy; and Evicted, while it should leave a member and has not.
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub aggregated_status: Vec<MemberStatus>,
    /// The first few members that the scheduler passed over.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ruled_out: Vec<RuledOut>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MemberStatus {
    pub cluster_name: String,
    /// Whether the member has what its Work holds.
    pub applied: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub applied_message: String,
    /// Whether that is also the present version.
    pub up_to_date: bool,
    pub health: Health,
    /// What its interpreter says of its health.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_message: Option<Box<str>>,
    /// Since when the present version has been healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub healthy_since: Option<SmolStr>,
    /// Why the present version is not released to this member.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub held_message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<JsonText>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RuledOut {
    pub cluster_name: String,
    pub reason: String,
}

impl Spec for BindingSpec {
    type Status = BindingStatus;

    fn is_about_the_same(&self, other: &Self) -> bool {
        self.resource.id() == other.resource.id()
    }
}

impl Template {
    pub fn of(object: &Value) -> Self {
        let (namespace, name) = name_of(object);
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap_or_default().into());
        Self { api_version, kind, namespace, name, uid: uid_of(object).into() }
    }

    pub fn id(&self) -> Id {
        let Self { kind, namespace, name, .. } = self.clone();
        Id { group: group_of(&self.api_version).into(), kind, namespace, name }
    }
}

/// Whether a Bundle, and not a policy, has claimed the template.
pub fn is_claimed_by_bundle(binding: &Binding) -> bool {
    claim(&binding.metadata)
        .is_some_and(|(_, name)| moorline_rules::bundle::named_by(name).is_some())
}

impl BindingSpec {
    pub fn target(&self, member: &str) -> Option<&Target> {
        // Our scheduler sorts them by name, but another may not.
        let sorted = self.clusters.binary_search_by(|target| target.name.as_str().cmp(member)).ok();
        sorted
            .map(|index| &self.clusters[index])
            .or_else(|| self.clusters.iter().find(|it| it.name == member))
    }

    pub fn eviction_task(&self, member: &str) -> Option<&EvictionTask> {
        self.graceful_eviction_tasks.iter().find(|task| task.from_cluster == member)
    }

    /// Whether the copy in this member must have gone before another starts.
    pub fn is_exclusive(&self, member: &str) -> bool {
        self.failover.as_ref().is_some_and(|it| it.is_exclusive())
            || self.eviction_task(member).is_some_and(|task| task.purge_mode == PurgeMode::Directly)
    }

    /// Whether Moorline places it, rather than another scheduler.
    pub fn has_own_scheduler(&self) -> bool {
        self.scheduler_name.as_deref().is_none_or(|name| ["", "default-scheduler"].contains(&name))
    }
}

/// The namespace, empty for a cluster policy, and the name of the policy that has a binding's or a Work's template.
pub fn claim(metadata: &Metadata) -> Option<(&str, &str)> {
    let annotation = |key| metadata.annotations.get(key).map(String::as_str);
    annotation(POLICY_NAMESPACE)
        .zip(annotation(POLICY_NAME))
        .or_else(|| Some(("", annotation(CLUSTER_POLICY_NAME)?)))
}

pub fn set_claim(metadata: &mut Metadata, claim: Option<(&str, &str)>) {
    if self::claim(metadata) == claim {
        return;
    }
    metadata.annotations.retain(|key, _| {
        ![POLICY_NAMESPACE, POLICY_NAME, CLUSTER_POLICY_NAME].contains(&key.as_str())
    });
    let pairs = match claim {
        None => vec![],
        Some(("", name)) => vec![(CLUSTER_POLICY_NAME, name)],
        Some((namespace, name)) => vec![(POLICY_NAMESPACE, namespace), (POLICY_NAME, name)],
    };
    metadata.annotations.extend(pairs.into_iter().map(|(key, value)| (key.into(), value.into())));
}

/// The revision at which the binding took in its template's present version.
pub fn last_edit(binding: &Binding) -> u64 {
    let revision = binding.metadata.annotations.get(REVISION);
    revision.and_then(|text| text.parse().ok()).unwrap_or_default()
}

/// The type of the bindings of namespaced templates, or of the others.
pub fn info(namespaced: bool) -> ResourceInfo {
    let (kind, plural, short) = match namespaced {
        true => ("ResourceBinding", "resourcebindings", "rb"),
        false => ("ClusterResourceBinding", "clusterresourcebindings", "crb"),
    };
    let columns = vec![
        condition_column("Scheduled"),
        condition_column("Synced"),
        condition_column("FullyApplied"),
        condition_column("Healthy"),
        column("Waiting", "string", ".status.conditions[?(@.status == 'False')].message", true),
    ];
    let plain = ResourceInfo::plain(
        ResourceType::new("work.karmada.io", "v1alpha2", plural),
        kind,
        namespaced,
    );
    ResourceInfo { columns: Some(columns), short_names: vec![short.into()], ..plain }
}

pub fn condition_column(kind: &str) -> moorline_tables::CrdColumn {
    column(kind, "string", &format!(".status.conditions[?(@.type == '{kind}')].status"), false)
}

pub fn is_false(value: &bool) -> bool {
    !value
}
