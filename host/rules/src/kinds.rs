//! What the fields of each kind mean: its replicas, dependencies, status and health.
//!
//! Built-in kinds are known by group and kind. A custom kind is read through its configured paths,
//! then its CRD's scale subresource and the conditions that most controllers set.

mod aggregate;
mod custom;
mod customization;
mod dependencies;
mod groups;
mod health;
mod job;
mod job_run;
mod manifest;
mod reflect;
mod report;

use serde_json::Value;

pub use self::custom::KindPaths;
pub use self::customization::{CUSTOMIZATION, CustomizationSpec, is_interpretable};
pub use self::dependencies::Reference;
pub use self::groups::{built_in_groups, is_built_in_group};
pub use self::health::Health;
pub use self::job_run::{JobEnd, divide_parallelism, job_run};
pub use self::manifest::{Source, prune, retain};
pub use self::report::Report;
use crate::capacity::ReplicaRequirements;
use crate::json::{at, group_and_kind, set};
use crate::schedule::Target;
use crate::webster::{Party, divide};

pub(crate) const CONTAINER_LISTS: [&str; 2] = ["/initContainers", "/containers"];

/// Reads the objects of one kind. The default reads any built-in kind.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Interpreter {
    /// With every path as a JSON pointer.
    configured: Option<KindPaths>,
    versions: Vec<custom::Version>,
}

impl Interpreter {
    /// The template's replicas, and what each needs. `None` if it has none that could be divided.
    pub fn replicas(&self, template: &Value) -> Option<(u32, Option<ReplicaRequirements>)> {
        let read = |pointer: &str, default: Option<u32>| match at(template, pointer) {
            Value::Null => default,
            value => u32::try_from(i32::try_from(value.as_i64()?).ok()?).ok(),
        };
        let replicas = match (group_and_kind(template), self.replicas_pointer(template)) {
            (("", "Pod"), _) => 1,
            (("batch", "Job"), Some(pointer)) => {
                read(&pointer, Some(1))?.min(read("/spec/completions", Some(u32::MAX))?)
            }
            (_, pointer) => read(&pointer?, built_in_replicas(template).map(|_| 1))?,
        };
        Some((replicas, self.pod_spec(template).and_then(ReplicaRequirements::of)))
    }

    /// Gives the manifest the member's share of divided replicas.
    pub fn revise(
        &self,
        manifest: &mut Value,
        member: &str,
        targets: &[Target],
        divides: bool,
        uid: &str,
    ) {
        let Some(index) =
            targets.iter().position(|target| target.name == member).filter(|_| divides)
        else {
            return;
        };
        let (Some(replicas), Some(pointer)) =
            (targets[index].replicas, self.replicas_pointer(manifest))
        else {
            return;
        };
        set(manifest, &pointer, replicas.into());

        let completions =
            at(manifest, "/spec/completions").as_u64().and_then(|count| u32::try_from(count).ok());
        if let (("batch", "Job"), Some(completions)) = (group_and_kind(manifest), completions) {
            // A paused Job must keep its completions, or it would count as done.
            let is_paused = targets.iter().all(|target| target.replicas == Some(0));
            let weight = |target: &Target| if is_paused { 1 } else { target.replicas.unwrap_or(0) };
            let parties: Vec<_> =
                targets.iter().map(|target| Party::new(&target.name, weight(target))).collect();
            set(manifest, "/spec/completions", divide(completions, &parties, uid)[index].into());
        }
    }

    /// A JSON pointer to the field that holds the replicas.
    pub fn replicas_pointer(&self, manifest: &Value) -> Option<String> {
        let configured = self.configured.as_ref().and_then(|paths| paths.replicas.as_deref());
        let scaled = || self.version(manifest)?.replicas.as_deref();
        configured.or_else(scaled).or(built_in_replicas(manifest)).map(String::from)
    }

    fn pod_spec<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        match self.configured.as_ref().and_then(|paths| paths.pod_template.as_ref()) {
            Some(template) => object.pointer(template)?.get("spec"),
            None => object.pointer(pod_spec_pointer(object)?),
        }
    }
}

fn built_in_replicas(object: &Value) -> Option<&'static str> {
    match group_and_kind(object) {
        ("apps", "Deployment" | "ReplicaSet" | "StatefulSet") | ("", "ReplicationController") => {
            Some("/spec/replicas")
        }
        ("batch", "Job") => Some("/spec/parallelism"),
        _ => None,
    }
}

pub(crate) fn pod_spec_pointer(object: &Value) -> Option<&'static str> {
    match group_and_kind(object) {
        ("", "Pod") => Some("/spec"),
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template/spec"),
        ("apps", "DaemonSet") => Some("/spec/template/spec"),
        _ => built_in_replicas(object).map(|_| "/spec/template/spec"),
    }
}

/// Argo Rollouts writes it as a string.
fn observed_generation(part: &Value) -> Option<i64> {
    let observed = &part["observedGeneration"];
    observed.as_i64().or_else(|| observed.as_str()?.parse().ok())
}

/// Whether an object's status says that its controller has yet to see the present version.
pub fn is_behind(live: &Value) -> bool {
    is_stale(&live["status"], crate::json::count(live, "/metadata/generation"))
}

/// Whether a status, or a condition, says that it describes an earlier generation.
fn is_stale(part: &Value, generation: u64) -> bool {
    observed_generation(part).is_some_and(|observed| i128::from(observed) < generation.into())
}

/// The counters of a built-in kind's status, which add up across members.
struct Counters {
    /// The API server shows these even at 0.
    always: &'static [&'static str],
    nonzero: &'static [&'static str],
}

impl Counters {
    fn of(object: &Value) -> Option<Self> {
        let (always, nonzero): (&[_], &[_]) = match group_and_kind(object) {
            ("apps", "Deployment") => (
                &[],
                &[
                    "replicas",
                    "readyReplicas",
                    "updatedReplicas",
                    "availableReplicas",
                    "unavailableReplicas",
                ],
            ),
            ("apps", "StatefulSet") => (
                &["replicas", "availableReplicas"],
                &["readyReplicas", "currentReplicas", "updatedReplicas"],
            ),
            ("apps", "ReplicaSet") | ("", "ReplicationController") => {
                (&["replicas"], &["readyReplicas", "availableReplicas"])
            }
            ("apps", "DaemonSet") => (
                &[
                    "currentNumberScheduled",
                    "desiredNumberScheduled",
                    "numberMisscheduled",
                    "numberReady",
                ],
                &["updatedNumberScheduled", "numberAvailable", "numberUnavailable"],
            ),
            ("policy", "PodDisruptionBudget") => {
                (&["currentHealthy", "desiredHealthy", "disruptionsAllowed", "expectedPods"], &[])
            }
            ("autoscaling", "HorizontalPodAutoscaler")
                if object["apiVersion"] == "autoscaling/v1" =>
            {
                (&["desiredReplicas", "currentReplicas"], &[])
            }
            ("autoscaling", "HorizontalPodAutoscaler") => {
                (&["desiredReplicas"], &["currentReplicas"])
            }
            _ => return None,
        };
        Some(Self { always, nonzero })
    }

    fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.always.iter().chain(self.nonzero).copied()
    }
}
