//! `WorkloadRebalancer`: has the members of some templates chosen afresh, once.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use moorline_client::error::RequestError;
use moorline_core::id::Id;
use moorline_core::resource::timestamp;
use moorline_core::text::printable;
use moorline_hub::{Selector, is_deleting, name_of};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::binding::{Binding, REBALANCE, Template};
use crate::policies;
use crate::propagator::Propagator;

const POLL: Duration = Duration::from_secs(1);
const MAX_CONFLICTS: u32 = 20;
const CONFLICT_PAUSE: Duration = Duration::from_millis(50);

/// Which templates are rebalanced.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RebalancerSpec {
    /// The templates or Bundles.
    pub workloads: Vec<Template>,
    /// On a cluster hub, the object is deleted this long after it has finished.
    pub ttl_seconds_after_finished: Option<i32>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RebalancerStatus {
    pub observed_generation: u64,
    pub finish_time: String,
    pub observed_workloads: Vec<ObservedWorkload>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ObservedWorkload {
    pub workload: Template,
    /// Successful once its reschedule has been asked for, or else Failed.
    pub result: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

/// Never returns.
pub async fn run(shared: &Propagator) {
    let wake = Arc::new(Notify::new());
    let [.., info] = policies::other_infos();
    let following = shared.hub.follow(Selector::all(&info.id), &wake);
    let mut complaint = None;
    loop {
        let objects: Vec<_> = following
            .view
            .borrow()
            .objects
            .values()
            .filter(|it| !is_deleting(it))
            .cloned()
            .collect();
        if objects.is_empty() {
            wake.notified().await;
            continue;
        }
        // A template that came with the rebalancer has no binding yet.
        let is_settled =
            shared.snapshot().stale_reason.is_none() && !shared.results.lock().is_settling();
        for object in objects.iter().filter(|_| is_settled) {
            if let Err(error) = reconcile(shared, object).await {
                let message =
                    printable(&format!("the WorkloadRebalancer {}: {error:#}", name_of(object).1));
                if complaint.replace(message.clone()).as_ref() != Some(&message) {
                    tracing::warn!("{message}");
                }
            }
        }
        timeout(POLL, wake.notified()).await.ok();
    }
}

async fn reconcile(shared: &Propagator, object: &Value) -> anyhow::Result<()> {
    let spec = RebalancerSpec::deserialize(&object["spec"])?;
    let generation = object["metadata"]["generation"].as_u64().unwrap_or_default();
    let status = RebalancerStatus::deserialize(&object["status"]).unwrap_or_default();
    if let Ok(finished) = status.finish_time.parse::<Timestamp>()
        && status.observed_generation == generation
    {
        let age = Timestamp::now().duration_since(finished).as_secs();
        if spec.ttl_seconds_after_finished.is_some_and(|it| age >= it.into())
            && shared.hub.connection().is_some()
        {
            shared.hub.delete(object).await?;
        }
        return Ok(());
    }
    let store = &shared.binder.store;
    if spec.workloads.iter().any(|it| store.templates().is_busy_with(&it.id())) {
        return Ok(());
    }
    let created = object["metadata"]["creationTimestamp"].as_str().unwrap_or_default().parse()?;
    let mut observed_workloads = Vec::new();
    for workload in spec.workloads {
        let id = workload.id();
        let is_bound = store.index().bindings.contains_key(&id);
        if is_bound {
            trigger(shared, &id, Some(created)).await?;
        }
        let (result, reason) =
            if is_bound { ("Successful", "") } else { ("Failed", "ReferencedBindingNotFound") };
        observed_workloads.push(ObservedWorkload {
            workload,
            result: result.into(),
            reason: reason.into(),
        });
    }
    let status = RebalancerStatus {
        observed_generation: generation,
        finish_time: timestamp(Timestamp::now()),
        observed_workloads,
    };
    Ok(shared.hub.set_status(object, json!(status)).await?)
}

/// Asks for a reschedule of a template, or of a Bundle with its objects. With `asked_at`, asking twice does nothing more.
pub async fn trigger(
    shared: &Propagator,
    id: &Id,
    asked_at: Option<Timestamp>,
) -> Result<(), RequestError> {
    let snapshot = shared.snapshot();
    let rollout = snapshot.rollout(id);
    for id in [id].into_iter().chain(rollout.iter().flat_map(|it| it.objects.keys())) {
        let mut conflicts = 0;
        while let Err(error) = trigger_one(shared, id, asked_at).await {
            conflicts += 1;
            if !error.is_conflict() || conflicts > MAX_CONFLICTS {
                return Err(error);
            }
            sleep(CONFLICT_PAUSE).await;
        }
    }
    Ok(())
}

async fn trigger_one(
    shared: &Propagator,
    id: &Id,
    asked_at: Option<Timestamp>,
) -> Result<(), RequestError> {
    let store = &shared.binder.store;
    let Some(stored) = store.index().bindings.get(id).cloned() else { return Ok(()) };
    // Times are in whole seconds, and a trigger counts only if it is later than the last scheduling.
    let after = |time: Timestamp| time.saturating_add(SignedDuration::from_secs(1)).unwrap_or(time);
    let scheduled = stored.status.last_scheduled_time.as_deref().and_then(|it| it.parse().ok());
    let time = timestamp(
        asked_at
            .map_or_else(|| Timestamp::now().max(scheduled.map(after).unwrap_or_default()), after),
    );
    let is_asked = stored
        .spec
        .reschedule_triggered_at
        .as_ref()
        .is_some_and(|it| *it == time || (asked_at.is_some() && *it > time));
    if is_asked {
        return Ok(());
    }
    let mut binding = Binding::clone(&stored);
    binding.metadata.annotations.insert(REBALANCE.into(), time.clone());
    binding.spec.reschedule_triggered_at = Some(time);
    store.bindings_of(id).update(binding).await.map(drop)
}
