//! Teaches the host the kind Cache.

use moorline_sdk::interpreter::{Health, Interpreter, Kind, Operations, Replicas, Report, State};
use moorline_sdk::{GroupKind, NoSettings, Result};
use serde_json::{Value, json};

struct Caches;

impl Interpreter for Caches {
    type Settings = NoSettings;

    fn matches() -> Vec<GroupKind> {
        vec![GroupKind::new("example.com", "Cache")]
    }

    fn new(_: NoSettings) -> Result<Self> {
        Ok(Self)
    }

    fn operations(&self, _: &Kind) -> Result<Operations> {
        Ok(Operations::REPLICAS
            | Operations::SET_REPLICAS
            | Operations::HEALTH
            | Operations::AGGREGATE_STATUS)
    }

    fn replicas(&self, _: &Kind, template: &Value) -> Result<Option<Replicas>> {
        Ok(Some(Replicas { count: size(template)?, requirements: None }))
    }

    fn set_replicas(&self, _: &Kind, manifest: &mut Value, count: u32) -> Result<()> {
        manifest["spec"]["size"] = count.into();
        Ok(())
    }

    fn health(&self, _: &Kind, observed: &Value) -> Result<Health> {
        let size = size(observed)?;
        let ready = ready(&observed["status"]);
        let state = if ready >= size.into() { State::Healthy } else { State::Progressing };
        Ok(Health::new(state, format!("{ready} of {size} are ready")))
    }

    fn aggregate_status(&self, _: &Kind, _: &Value, reports: &[Report]) -> Result<Value> {
        Ok(json!({"ready": reports.iter().map(|report| ready(&report.status)).sum::<u64>()}))
    }
}

fn size(cache: &Value) -> Result<u32> {
    let size = cache["spec"]["size"].as_u64().and_then(|size| size.try_into().ok());
    size.ok_or_else(|| "`spec.size` must be a whole number".into())
}

fn ready(status: &Value) -> u64 {
    status["ready"].as_u64().unwrap_or(0)
}

moorline_sdk::export_interpreter!(Caches);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_is_healthy_once_all_of_it_is_ready() -> Result<()> {
        let kind = Kind::new("example.com/v1", "Cache");
        for (ready, want) in [(2, State::Progressing), (3, State::Healthy)] {
            let cache = json!({"spec": {"size": 3}, "status": {"ready": ready}});
            assert_eq!(Caches.health(&kind, &cache)?.state, want);
        }
        Ok(())
    }
}
