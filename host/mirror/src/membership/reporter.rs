//! Writes each declared member's status, Events and finalizer back to the hub. It runs apart from the decisions, so
//! that a hub that is slow to take writes delays none of them.

use moorline_client::error::RequestError;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use moorline_core::backoff::Backoff;
use moorline_core::resource::pediaclusters;
use moorline_hub::member_state::status::Status;
use moorline_hub::member_state::{Fleet, Member, State};
use moorline_hub::members::spec::FINALIZER;
use moorline_hub::{Hub, Selector, is_deleting, name_of};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Notify;

pub const NAME_TAKEN: &str = "a kubeconfig already has a member of this name; rename one of them";

/// Bounds the rate of writes while hundreds of streams start.
const PAUSE: Duration = Duration::from_millis(250);
const MAX_AT_ONCE: usize = 8;

/// `taken` are the names of the kubeconfigs' members. Never returns.
pub async fn report_to_hub(hub: Hub, fleet: Fleet, taken: BTreeSet<String>) {
    let wake = Arc::new(Notify::new());
    let clusters = hub.follow(Selector::all(&pediaclusters()), &wake);
    let mut changes = fleet.changes();
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
    let mut is_failing = false;
    loop {
        let objects: Vec<_> = {
            let view = clusters.view.borrow();
            view.objects.values().filter(|_| view.stale_reason.is_none()).cloned().collect()
        };
        let writes: Vec<_> = objects
            .iter()
            .map(|object| report(&hub, &fleet, object, taken.contains(name_of(object).1.as_str())))
            .collect();
        let outcomes: Vec<_> =
            futures::stream::iter(writes).buffer_unordered(MAX_AT_ONCE).collect().await;
        if let Some(error) =
            outcomes.into_iter().filter_map(Result::err).find(|error| !error.is_conflict())
        {
            if !std::mem::replace(&mut is_failing, true) {
                tracing::warn!(
                    "cannot write a PediaCluster's status or finalizer to the hub: {error}"
                );
            }
            backoff.wait().await;
            continue;
        }
        is_failing = false;
        backoff.reset();
        tokio::time::sleep(PAUSE).await;
        tokio::select! {
            () = wake.notified() => {}
            _ = changes.changed() => {}
        }
    }
}

async fn report(
    hub: &Hub,
    fleet: &Fleet,
    object: &Value,
    is_taken: bool,
) -> Result<(), RequestError> {
    let name = name_of(object).1;
    let earlier = Status::deserialize(&object["status"]).unwrap_or_default();
    let clash =
        is_taken.then(|| Member { state: State::Invalid(NAME_TAKEN.into()), ..Member::default() });
    let status = clash
        .as_ref()
        .or(fleet.members().get(name.as_str()))
        .map(|member| Status::of(member, &earlier.conditions, Timestamp::now()));
    let holds_data = !is_taken && status.is_some();
    hub.set_finalizer(object, FINALIZER, !is_deleting(object) || holds_data).await?;
    let Some(status) = status else { return Ok(()) };
    hub.set_status(object, json!(status)).await?;
    for condition in status
        .conditions
        .iter()
        .filter(|condition| ["Validated", "ClusterHealthy"].contains(&&*condition.r#type))
    {
        let was = earlier
            .conditions
            .iter()
            .find(|was| was.r#type == condition.r#type)
            .map(|was| was.status.as_str());
        match (was, condition.status.as_str()) {
            (Some("False"), "True") => {
                hub.event(
                    object,
                    false,
                    &condition.reason,
                    &format!("{} is True again", condition.r#type),
                )
                .await
            }
            (was, "False") if was != Some("False") => {
                hub.event(object, true, &condition.reason, &condition.message).await
            }
            _ => {}
        }
    }
    Ok(())
}
