//! Teaches the host Argo's Rollout: its replicas, its health, and that a member's own pause stays.

use moorline_sdk::interpreter::{
    Health, Interpreter, Kind, Operations, Replicas, Report, State, leave_to_member,
};
use moorline_sdk::{GroupKind, NoSettings, Result};
use serde_json::{Value, json};

const COUNTS: [&str; 4] = ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"];

struct Rollouts;

impl Interpreter for Rollouts {
    type Settings = NoSettings;

    fn matches() -> Vec<GroupKind> {
        vec![GroupKind::new("argoproj.io", "Rollout")]
    }

    fn new(_: NoSettings) -> Result<Self> {
        Ok(Self)
    }

    fn operations(&self, _: &Kind) -> Result<Operations> {
        Ok(Operations::REPLICAS
            | Operations::SET_REPLICAS
            | Operations::HEALTH
            | Operations::AGGREGATE_STATUS
            | Operations::RETAIN)
    }

    fn replicas(&self, _: &Kind, template: &Value) -> Result<Option<Replicas>> {
        let count: Option<u32> = serde_json::from_value(template["spec"]["replicas"].clone())?;
        Ok(Some(Replicas { count: count.unwrap_or(1), requirements: None }))
    }

    fn set_replicas(&self, _: &Kind, manifest: &mut Value, count: u32) -> Result<()> {
        manifest["spec"]["replicas"] = count.into();
        Ok(())
    }

    fn health(&self, _: &Kind, observed: &Value) -> Result<Health> {
        let status = &observed["status"];
        // Argo writes this number as a string.
        let seen = status["observedGeneration"].as_str().and_then(|it| it.parse().ok());
        let state = match status["phase"].as_str() {
            _ if seen != observed["metadata"]["generation"].as_u64() => State::Progressing,
            Some("Healthy") => State::Healthy,
            Some("Degraded") => State::Degraded,
            _ => State::Progressing,
        };
        Ok(Health::new(state, status["message"].as_str().unwrap_or_default()))
    }

    fn aggregate_status(&self, _: &Kind, _: &Value, reports: &[Report]) -> Result<Value> {
        let sum = |key| reports.iter().filter_map(|it| it.status[key].as_u64()).sum::<u64>();
        Ok(COUNTS.into_iter().map(|key| (key, json!(sum(key)))).collect())
    }

    fn retain(&self, _: &Kind, desired: &mut Value, observed: &Value) -> Result<()> {
        leave_to_member(desired, observed, "/spec/paused");
        Ok(())
    }
}

moorline_sdk::export_interpreter!(Rollouts);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_phase_of_an_earlier_version_does_not_count() -> Result<()> {
        let kind = Kind::new("argoproj.io/v1alpha1", "Rollout");
        for (seen, want) in [("1", State::Progressing), ("2", State::Degraded)] {
            let status = json!({"observedGeneration": seen, "phase": "Degraded"});
            let rollout = json!({"metadata": {"generation": 2}, "status": status});
            assert_eq!(Rollouts.health(&kind, &rollout)?.state, want);
        }
        Ok(())
    }
}
