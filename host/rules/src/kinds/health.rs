//! Whether a member's copy of an object does what it should.

use serde_json::Value;

use super::Interpreter;
use crate::conditions::is_true;
use crate::json::{at, count, group_and_kind, items, text};
use crate::shape::api_words;

api_words! {
    /// Unknown until the member's controller has seen the object's present version.
    #[derive(Default)]
    pub enum Health { Healthy, Unhealthy, #[default] Unknown }
}

impl Health {
    pub(super) fn of(is_healthy: bool) -> Self {
        if is_healthy { Self::Healthy } else { Self::Unhealthy }
    }

    pub(super) fn severity(self) -> u8 {
        match self {
            Self::Healthy => 0,
            Self::Unknown => 1,
            Self::Unhealthy => 2,
        }
    }
}

impl Interpreter {
    /// How many pods serve, by a copy's status. None for a kind that does not count them.
    pub fn available_replicas(&self, manifest: &Value, status: &Value) -> Option<u64> {
        let built_in = match group_and_kind(manifest) {
            ("apps", "Deployment" | "ReplicaSet" | "StatefulSet")
            | ("", "ReplicationController") => Some("/availableReplicas"),
            ("apps", "DaemonSet") => Some("/numberAvailable"),
            _ => None,
        };
        let counters = built_in.into_iter().chain(self.custom_counters(manifest));
        counters.map(|pointer| count(status, pointer)).min()
    }

    /// Whether a copy's status counts all the replicas of its manifest. A custom kind may stay `Ready` while it grows.
    pub fn has_all_replicas(&self, manifest: &Value, status: &Value) -> bool {
        let wanted = self.replicas(manifest).map_or(0, |(replicas, _)| replicas.into());
        self.custom_counters(manifest).all(|pointer| count(status, pointer) >= wanted)
    }

    pub fn health(&self, live: &Value) -> Health {
        if let Some(health) = self.configured_health(live) {
            return health;
        }
        let status = &live["status"];
        let number = |name: &str| status[name].as_u64().unwrap_or(0);
        let desired = at(live, "/spec/replicas").as_u64().unwrap_or(1);
        let updates_itself = text(live, "/spec/updateStrategy/type") != "OnDelete";
        let once_observed = |is_healthy| match number("observedGeneration")
            >= count(live, "/metadata/generation")
        {
            true => Health::of(is_healthy),
            false => Health::Unknown,
        };
        let has_address = || {
            let mut entries = items(status, "/loadBalancer/ingress").iter();
            entries
                .any(|entry| !text(entry, "/ip").is_empty() || !text(entry, "/hostname").is_empty())
        };
        match group_and_kind(live) {
            ("apps", "Deployment") => {
                let updated = number("updatedReplicas");
                // While old pods remain, they may be the ones that are available.
                once_observed(
                    updated >= desired
                        && number("replicas") <= updated
                        && number("availableReplicas") >= desired,
                )
            }
            ("apps", "StatefulSet") => {
                let due = desired
                    .saturating_sub(count(live, "/spec/updateStrategy/rollingUpdate/partition"));
                let is_updated = !updates_itself || number("updatedReplicas") >= due;
                once_observed(is_updated && number("availableReplicas") >= desired)
            }
            ("apps", "DaemonSet") => {
                let desired = number("desiredNumberScheduled");
                let is_updated = !updates_itself || number("updatedNumberScheduled") >= desired;
                once_observed(is_updated && number("numberAvailable") >= desired)
            }
            ("apps", "ReplicaSet") | ("", "ReplicationController") => {
                once_observed(number("availableReplicas") >= desired)
            }
            ("policy", "PodDisruptionBudget") => {
                once_observed(number("currentHealthy") >= number("desiredHealthy"))
            }
            ("batch", "Job") => {
                let only_fails = number("failed") > 0 && number("succeeded") == 0;
                Health::of(
                    !is_true(status, "Failed") && !is_true(status, "FailureTarget") && !only_fails,
                )
            }
            ("", "Service") => {
                Health::of(at(live, "/spec/type") != "LoadBalancer" || has_address())
            }
            ("networking.k8s.io", "Ingress") => Health::of(has_address()),
            ("", "Pod") => Health::of(
                status["phase"] == "Succeeded"
                    || status["phase"] == "Running" && is_true(status, "Ready"),
            ),
            ("", "PersistentVolumeClaim") => Health::of(status["phase"] == "Bound"),
            ("apiextensions.k8s.io", "CustomResourceDefinition") => {
                Health::of(is_true(status, "Established"))
            }
            _ => self.custom_health(live),
        }
    }
}
