//! Dry runs in a running host, on its own snapshot and a copy of its bindings and Works.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use moorline_core::id::Id;
use moorline_hub::admin::ExplainError;
use moorline_hub::deliveries::Preview;
use moorline_rules::availability::Cordon;
use moorline_store::deletion_guard::{DeletionGuard, State};
use serde_json::{Value, json};

use super::compare;
use super::dry_run::DryRun;
use super::rehearsal::{self, Cause, Effect, Fate, Losses};
use super::report::Plan;
use crate::bind::Binder;
use crate::binding::is_claimed_by_bundle;
use crate::capacity::CapacityReader;
use crate::inventory::Inventory;
use crate::members::{Members, Reachability};
use crate::propagator::Propagator;
use crate::snapshot::Snapshot;
use crate::store::Store;
use crate::work::{Work, WorkExt};

const MAX_EFFECTS: usize = 500;

pub async fn preview(shared: &Propagator, question: Preview) -> Result<Value, ExplainError> {
    let snapshot = shared.snapshot();
    if let Some(why) = &snapshot.stale_reason {
        return Err(ExplainError::Refused(format!(
            "nothing can be foreseen while propagation waits: {why}"
        )));
    }
    let (Preview::Diff { member, .. }
    | Preview::Without(member)
    | Preview::Cordon(member)
    | Preview::Drain(member)
    | Preview::Uncordon(member)) = &question;
    if !snapshot.members.contains_key(member) {
        return Err(ExplainError::NoMember(member.clone()));
    }
    let answer = match &question {
        Preview::Diff { object, .. } => diff(shared, &snapshot, object, member).await,
        Preview::Without(_) => loss(shared, &snapshot, member).await,
        Preview::Cordon(_) => cordon(shared, &snapshot, member, Some(Cordon::Cordoned)).await,
        Preview::Drain(_) => cordon(shared, &snapshot, member, Some(Cordon::Draining)).await,
        Preview::Uncordon(_) => cordon(shared, &snapshot, member, None).await,
    };
    answer.map_err(|error| ExplainError::Refused(format!("{error:#}")))
}

/// Nothing that it does reaches the host's store, guard or count of the members' room.
fn copy(shared: &Propagator, snapshot: &Snapshot, is_needed: impl Fn(&Work) -> bool) -> DryRun {
    let Propagator { binder: live, setup, .. } = shared;
    let index = live.store.index();
    let bindings = index.bindings.values().cloned().collect();
    let works = index.works().map(|(_, work)| work).filter(|it| is_needed(it)).cloned().collect();
    drop(index);
    let store = Store::scratch(bindings, works, Arc::default());
    let guard = DeletionGuard::in_memory(State::resume(
        Some(live.guard.state().to_stored()),
        setup.limits(),
    ));
    let binder = Binder {
        inventory: Inventory::trusting().into(),
        ignores_order: true,
        eviction_rate: Default::default(),
        reads: live.reads.blank(),
        keeps_tasks: live.keeps_tasks,
        ..setup.binder(store, guard, live.sealer.clone(), live.hub_id.clone(), live.origin.clone())
    };
    let mut members = Members::clone(&snapshot.members);
    for member in members.values_mut() {
        if let Reachability::Up(link) = &mut member.reachability {
            link.capacity = CapacityReader::new(link.capacity.client()).into();
        }
    }
    DryRun::of_snapshot(
        binder,
        Snapshot { members: members.into(), rollouts: Arc::default(), ..snapshot.clone() },
    )
}

async fn diff(
    shared: &Propagator,
    snapshot: &Snapshot,
    object: &Id,
    member: &str,
) -> anyhow::Result<Value> {
    let Reachability::Up(link) = &snapshot.members[member].reachability else {
        anyhow::bail!("{member} cannot be reached, so what it has cannot be compared");
    };
    let rollout = snapshot.rollout(object);
    let mut shown: BTreeSet<_> = rollout.iter().flat_map(|it| it.objects.keys()).cloned().collect();
    shown.insert(object.clone());
    // An object of a Bundle is decided together with all the others.
    let mut decided = shown.clone();
    for (name, rollout) in
        snapshot.rollouts.iter().filter(|(_, it)| it.objects.contains_key(object))
    {
        decided.extend(rollout.objects.keys().cloned().chain([Id::of_bundle(name)]));
    }
    let mut dry_run =
        copy(shared, snapshot, |work| work.spec.member == member || decided.contains(&work.id()));
    dry_run.only = Some(decided);
    let mut intents = dry_run.run(None, &mut Plan::default()).await?;
    intents.retain(|intent| shown.contains(&intent.work.id()));
    let client = link.capacity.client();
    let found =
        compare::member(member, &client, &intents, &dry_run.binder, &dry_run.snapshot).await;
    let changes = Vec::from_iter(found.iter().flatten());
    let errors = Vec::from_iter(found.iter().filter_map(|it| it.as_ref().err()));
    Ok(json!({"changes": changes, "errors": errors}))
}

async fn loss(shared: &Propagator, snapshot: &Snapshot, member: &str) -> anyhow::Result<Value> {
    let mut dry_run = copy(shared, snapshot, |_| true);
    let losses = Losses::Together(vec![member.into()]);
    let max_percent = shared.setup.settings.max_unhealthy_percent;
    let rehearsal = rehearsal::run(&mut dry_run, losses, max_percent, Vec::new()).await?;
    Ok(describe(rehearsal.losses.into_iter().flat_map(|loss| loss.templates).collect()))
}

async fn cordon(
    shared: &Propagator,
    snapshot: &Snapshot,
    member: &str,
    cordon: Option<Cordon>,
) -> anyhow::Result<Value> {
    let mut dry_run = copy(shared, snapshot, |_| true);
    let now = dry_run.binder.now();
    match (Arc::make_mut(&mut dry_run.snapshot.availability).members.get_mut(member), cordon) {
        (Some(own), None) => own.uncordon(now),
        (Some(own), _) => {
            own.cordon = own.cordon.filter(|_| cordon == Some(Cordon::Draining)).max(cordon)
        }
        (None, _) => {}
    }
    let before = BTreeMap::from_iter(dry_run.binder.store.index().bindings.clone());
    dry_run.settle().await?;
    let mut effects = Vec::new();
    for (id, before) in before.iter().filter(|(id, it)| id.is_bundle() || !is_claimed_by_bundle(it))
    {
        let after = dry_run.binder.store.index().bindings.get(id).unwrap_or(before).clone();
        let [was, is] = [before, &after].map(|it| it.spec.target(member));
        let drained = [member.to_owned()];
        if cordon == Some(Cordon::Draining) && was.is_some() {
            effects.push(rehearsal::effect(&dry_run, id, before, &drained, Cause::Drain));
        } else if was != is {
            effects.push(rehearsal::effect(&dry_run, id, before, &[], Cause::Drain));
        }
    }
    Ok(describe(effects))
}

/// The worst first.
fn describe(mut effects: Vec<Effect>) -> Value {
    const ORDER: [Fate; 4] = [Fate::NowhereToGo, Fate::NoFailover, Fate::Moves, Fate::Elsewhere];
    effects.sort_by_key(|effect| ORDER.iter().position(|fate| *fate == effect.outcome));
    let counts = ORDER.map(|fate| (fate, effects.iter().filter(|it| it.outcome == fate).count()));
    effects.truncate(MAX_EFFECTS);
    json!({"templates": effects, "counts": counts})
}
