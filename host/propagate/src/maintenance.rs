//! Carries out `moorline cordon`, `drain`, `uncordon` and `rebalance`.

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use moorline_core::condition;
use moorline_core::id::Id;
use moorline_hub::admin::{ExplainError, ExplainQuery, Move, MoveCommand, MoveReport};
use moorline_rules::availability::{Cordon, FleetAvailability};
use moorline_rules::member::Readiness;
use tokio::time::{sleep, timeout};

use crate::bind::{HEALTHY, Obstacle, SCHEDULED, SYNCED, describe_targets, obstacle_of};
use crate::binding::{self, Binding};
use crate::crd_check::OUTDATED_CRDS;
use crate::explain::{self, Explainer};
use crate::propagator::Propagator;
use crate::rebalancer;

const SNAPSHOT_POLL: Duration = Duration::from_millis(10);
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(10);

impl Move for Explainer {
    fn carry_out(&self, command: MoveCommand) -> BoxFuture<'_, Result<MoveReport, ExplainError>> {
        async move {
            let shared = &*self.running()?;
            let (member, cordon) = match command {
                MoveCommand::Rebalance(query) => return rebalance(shared, query).await,
                MoveCommand::Progress(member) => return progress(shared, &member),
                MoveCommand::Uncordon(member) => (member, None),
                MoveCommand::Cordon(member) => (member, Some(Cordon::Cordoned)),
                MoveCommand::Drain(member) => (member, Some(Cordon::Draining)),
                MoveCommand::DeclareLost(member) => (member, Some(Cordon::Lost)),
            };
            set_cordon(shared, &member, cordon).await?;
            if cordon >= Some(Cordon::Draining) {
                progress(shared, &member)
            } else {
                Ok(MoveReport::default())
            }
        }
        .boxed()
    }
}

async fn set_cordon(
    shared: &Propagator,
    member: &str,
    cordon: Option<Cordon>,
) -> Result<(), ExplainError> {
    let current = shared.availability.current();
    let own = current.members.get(member).ok_or_else(|| ExplainError::NoMember(member.into()))?;
    if cordon >= Some(Cordon::Draining) && !shared.binder.keeps_tasks {
        return Err(ExplainError::Refused(OUTDATED_CRDS.into()));
    }
    if cordon == Some(Cordon::Lost) && own.readiness == Readiness::Ready {
        return Err(ExplainError::Refused(format!(
            "{member} is healthy, so it is not lost; drain it without --lost"
        )));
    }
    let now = shared.binder.now();
    let saved = shared.availability.commit(|all| match (all.members.get_mut(member), cordon) {
        (Some(own), None) => own.uncordon(now),
        // Following a drain again must not take back the word that the member is lost.
        (Some(own), Some(Cordon::Draining)) => own.cordon = own.cordon.max(cordon),
        (Some(own), _) => own.cordon = cordon,
        (None, _) => {}
    });
    saved.await.map_err(|error| {
        ExplainError::Refused(format!("cannot store that, so nothing has changed: {error:#}"))
    })?;
    shared.wake.notify_one();
    // The next command, such as a rebalance, must not be decided by the snapshot before this one.
    let cordon_in = |all: &FleetAvailability| all.members.get(member).and_then(|it| it.cordon);
    let published = async {
        while cordon_in(&shared.snapshot().availability)
            != cordon_in(&shared.availability.current())
        {
            sleep(SNAPSHOT_POLL).await;
        }
    };
    timeout(SNAPSHOT_TIMEOUT, published).await.ok();
    Ok(())
}

fn is_bundled(id: &Id, binding: &Binding) -> bool {
    !id.is_bundle() && binding::is_claimed_by_bundle(binding)
}

fn progress(shared: &Propagator, member: &str) -> Result<MoveReport, ExplainError> {
    let is_drained = |all: &FleetAvailability| {
        all.members.get(member).is_some_and(|it| it.cordon >= Some(Cordon::Draining))
    };
    if !is_drained(&shared.availability.current()) {
        return Err(ExplainError::Refused(format!("{member} is no longer being drained")));
    }
    let snapshot = shared.snapshot();
    let mut report = MoveReport::default();
    if snapshot.stale_reason.is_some() || !is_drained(&snapshot.availability) {
        report.moving.push(
            snapshot
                .stale_reason
                .as_ref()
                .map_or("the drain is starting".into(), |why| format!("propagation waits: {why}")),
        );
        return Ok(report);
    }
    let is_up = snapshot.members.get(member).is_some_and(|it| it.obstacle().is_none());
    let store = &shared.binder.store;
    let bindings: std::collections::BTreeMap<_, _> =
        store.index().bindings.clone().into_iter().collect();
    for (id, binding) in bindings.iter().filter(|(id, it)| !is_bundled(id, it)) {
        let complaint = |kind| {
            condition::find(&binding.status.conditions, kind)
                .filter(|it| it.status != "True")
                .map(|it| it.message.as_str())
        };
        let is_placed = binding.spec.target(member).is_some();
        if !is_placed && binding.spec.eviction_task(member).is_none() {
            continue;
        }
        let (list, why) = match obstacle_of(binding) {
            _ if !is_placed && !is_up && complaint(HEALTHY).is_none() => continue,
            _ if !is_placed => {
                let wait = complaint(HEALTHY)
                    .or(complaint(SYNCED))
                    .unwrap_or("its old copy is being removed");
                (
                    &mut report.moving,
                    format!("to {} ({wait})", describe_targets(&binding.spec.clusters)),
                )
            }
            Some((Obstacle::Duplicated, why)) => (&mut report.duplicated, why.into()),
            Some((Obstacle::RateLimited, why)) => (&mut report.moving, why.into()),
            Some((obstacle, why)) if obstacle.is_stuck() => (&mut report.stuck, why.into()),
            _ if let Some(why) = complaint(SCHEDULED).or_else(|| why_fixed(binding)) => {
                (&mut report.stuck, why.into())
            }
            _ => (&mut report.moving, "it is being looked at".into()),
        };
        list.push(format!("{id}: {why}"));
    }
    Ok(report)
}

/// Why the host does not choose the binding's members.
fn why_fixed(binding: &Binding) -> Option<&'static str> {
    match () {
        () if binding.spec.placement.is_none() => Some("it goes where others need it"),
        () if !binding.spec.has_own_scheduler() => Some("another scheduler places it"),
        () if crate::bind::is_divided_job(binding) => {
            Some("it is a divided Job, which stays where its run has begun")
        }
        () => None,
    }
}

async fn rebalance(
    shared: &Propagator,
    query: Option<ExplainQuery>,
) -> Result<MoveReport, ExplainError> {
    let named = query.map(|query| explain::find(shared, &shared.snapshot(), &query)).transpose()?;
    if let Some(ids) = named.as_ref().filter(|ids| ids.len() > 1) {
        let all = moorline_core::text::some_of(ids.iter(), 5);
        return Err(ExplainError::Refused(format!(
            "that names several: {all}; add the namespace, or the group to the kind"
        )));
    }
    let store = &shared.binder.store;
    let all = || {
        store
            .index()
            .bindings
            .iter()
            .filter(|(id, it)| !is_bundled(id, it) && it.spec.placement.is_some())
            .map(|(id, _)| id.clone())
            .collect()
    };
    let mut report = MoveReport::default();
    for id in named.unwrap_or_else(all) {
        let binding = store.index().bindings.get(&id).cloned();
        let outcome = match binding.as_deref() {
            None => Err("no policy places it".into()),
            Some(binding) if let Some(why) = why_fixed(binding) => Err(why.into()),
            Some(_) => {
                rebalancer::trigger(shared, &id, None).await.map_err(|error| error.to_string())
            }
        };
        match outcome {
            Ok(()) => report.moving.push(id.to_string()),
            Err(why) => report.stuck.push(format!("{id}: {why}")),
        }
    }
    store
        .works
        .flush(moorline_hub::records::Flush::All)
        .await
        .map_err(|error| ExplainError::Refused(error.to_string()))?;
    Ok(report)
}
