//! Tries another choice of members for a template, and records the move.

use std::time::Duration;

use jiff::Timestamp;
use moorline_core::condition::{self, Fault};
use moorline_core::resource::timestamp;
use moorline_core::text::some_of;
use moorline_rules::policy::Placement;
use moorline_rules::schedule::{Outcome, Request, Target};
use serde_json::json;

use super::bundle_room::BundleRoom;
use super::candidates::{MemberFacts, NO_ROOM, assume, choose_with_room, has, measure, run};
use super::place::{self, CAPACITY_POLL, FAILED_THERE, Scheduler};
use super::preserved_state;
use super::relocation::{EVICTED, Moved, Obstacle, Relocation, describe_targets, time_of};
use crate::binding::{APPLIED_PLACEMENT, Binding, EvictionTask, MoveReason, SCORES, claim};

/// Nothing tells a Bundle that the last of its objects has left a member.
const BUNDLE_POLL: Duration = Duration::from_secs(2);
/// Above any sum of the scorers' scores.
const PREFERENCE: i64 = 1 << 48;

/// Another choice of members.
#[derive(Default)]
pub(super) struct Attempt<'a> {
    pub evicted: Vec<&'a str>,
    /// The members that are to get it back. If there are any, all is chosen afresh, among these and those in use.
    pub returning: Vec<&'a str>,
    /// These get no more replicas than they have here.
    pub reduced: Vec<Target>,
    /// It may go where this version has failed before.
    pub is_last_resort: bool,
}

impl Scheduler<'_> {
    /// Chooses anew, if `accepts` the result and the rate allows it. Returns the members that the binding had.
    pub(super) async fn attempt(
        &mut self,
        draft: &mut Binding,
        placement: &Placement,
        attempt: &Attempt<'_>,
        accepts: impl Fn(&[Target]) -> bool,
    ) -> Result<Vec<Target>, (Obstacle, String)> {
        let unplaced = |fault: Fault| (Obstacle::NoReplacement, fault.message);
        let spec = &draft.spec;
        let is_fresh = !attempt.returning.is_empty();
        let mut all_facts = self.all_facts(draft, placement, false).await.map_err(unplaced)?;
        let scores = self.score(draft, placement, &mut all_facts).await.map_err(unplaced)?;
        let needs_capacity = placement.needs_capacity(spec.replicas.is_some());
        let may_lack_room = spec.replica_requirements.is_some() || !attempt.reduced.is_empty();
        let prefers_room = !needs_capacity && !is_fresh && may_lack_room;
        let bundle_room = BundleRoom::of(self.cx, &spec.clusters, &attempt.evicted, placement);
        let reads_room = needs_capacity || prefers_room || bundle_room.is_some();
        let _turn = match reads_room {
            true => Some(measure(self.cx.binder, spec, placement, &mut all_facts).await),
            false => None,
        };
        for facts in &mut all_facts {
            let name = facts.member_state.declared.traits.name.as_str();
            let is_returning = attempt.returning.contains(&name);
            let is_other = is_fresh && !is_returning;
            let bar = facts
                .member_state
                .obstacle()
                .or(is_other.then_some("it is not the member to return to"));
            facts.bar = facts.bar.take().or(bar.map(String::from));
            if !attempt.is_last_resort && self.relocation.history.failed_before.contains(name) {
                facts.bar.get_or_insert(FAILED_THERE.into());
            }
            if has(&attempt.reduced, name) {
                facts.free = Some(0);
                facts.bar.get_or_insert(NO_ROOM.into());
            }
            facts.is_avoided |= facts.bar.is_some();
            if attempt.evicted.contains(&name) {
                facts.eviction = Some("it is the one to leave".into());
            }
            if is_fresh {
                facts.score += if is_returning { PREFERENCE } else { 0 };
            }
        }
        let reduce = |target: &Target| {
            attempt.reduced.iter().find(|it| it.name == target.name).unwrap_or(target).clone()
        };
        let request = Request {
            placement,
            replicas: spec.replicas,
            uid: &spec.resource.uid,
            previous: &Vec::from_iter(spec.clusters.iter().map(reduce)),
            affinity_name: draft.status.scheduler_observing_affinity_name.as_deref(),
            is_fresh,
            is_placement_changed: draft.metadata.annotations.get(APPLIED_PLACEMENT)
                != Some(&json!(placement).to_string()),
        };
        let choose = |all_facts: &[MemberFacts]| {
            let outcome = run(&request, all_facts, 0);
            // When the backup fails, the primary may be there again.
            let may_go_back = request.affinity_name.is_some() && !attempt.evicted.is_empty();
            let from_the_first = (outcome.result.is_err() && may_go_back)
                .then(|| run(&Request { affinity_name: None, ..request }, all_facts, 0));
            from_the_first.filter(|it| it.result.is_ok()).unwrap_or(outcome)
        };
        let mut outcome = choose(&all_facts);
        if prefers_room {
            let with_room = choose_with_room(request.previous, &mut all_facts, choose);
            // A member that adds nodes on demand has no room until its pods ask for it.
            if with_room.result.as_ref().is_ok_and(|it| accepts(&it.targets))
                || !attempt.reduced.is_empty()
            {
                outcome = with_room;
            }
        }
        if let Some(room) = &bundle_room {
            let with_room = room.choose(&mut all_facts, choose).await;
            if with_room.result.as_ref().is_ok_and(|it| accepts(&it.targets))
                || placement.needs_capacity(true)
            {
                outcome = with_room;
            }
        }
        let Outcome { result, mut ruled_out } = outcome;
        ruled_out.retain(|name, _| {
            !attempt.evicted.contains(&name.as_str())
                && placement.may_choose(&self.cx.snapshot.members[name].declared.traits)
        });
        // The scheduler's reasons are about one affinity, and these hold for all.
        for facts in &all_facts {
            let why = ruled_out.get_mut(&facts.member_state.declared.traits.name);
            why.into_iter().zip(&facts.bar).for_each(|(why, bar)| why.clone_from(bar));
        }
        let scheduled = match result {
            Ok(scheduled) if accepts(&scheduled.targets) => scheduled,
            result => {
                if reads_room || placement.workload_affinity.is_some() {
                    self.look_again_in(CAPACITY_POLL);
                }
                let why = result
                    .err()
                    .map_or("its placement has no other member to add".into(), |it| it.message);
                return Err((Obstacle::NoReplacement, place::explain(&why, &ruled_out)));
            }
        };
        let binder = self.cx.binder;
        let turn = binder.eviction_rate.lock().take_turn(self.cx.id, (binder.clock)());
        if let Err(wait) = turn {
            self.look_again_in(wait);
            return Err((
                Obstacle::RateLimited,
                "it waits for its turn, by `propagation.evictionsPerSecond`".into(),
            ));
        }
        if let Some(room) = &bundle_room {
            room.take(&scheduled.targets).await;
        } else if reads_room {
            assume(spec, &scheduled, &all_facts).await;
        }
        draft.status.last_scheduled_time = Some(timestamp(Timestamp::now()));
        draft.status.ruled_out.clear();
        draft.metadata.annotations.extend(scores.map(|scores| (SCORES.into(), scores)));
        Ok(place::adopt(draft, placement, scheduled))
    }

    /// Records a move. Each member that is no longer in use gets a task, which `shape` may fill in further.
    pub(super) fn note_move(
        &mut self,
        draft: &mut Binding,
        before: &[Target],
        reason: MoveReason,
        cause: &str,
        shape: impl Fn(&mut EvictionTask),
    ) {
        let now = self.cx.binder.now();
        let spec = &mut draft.spec;
        for Target { name, replicas } in before.iter().filter(|it| !has(&spec.clusters, &it.name)) {
            let mut task = EvictionTask {
                from_cluster: name.clone(),
                replicas: *replicas,
                reason: reason.name().into(),
                message: cause.into(),
                creation_timestamp: time_of(now),
                clusters_before_failover: before.iter().map(|it| it.name.clone()).collect(),
                ..EvictionTask::default()
            };
            if spec.failover.as_ref().is_some_and(|it| it.is_exclusive()) {
                task.purge_mode = moorline_rules::failover::PurgeMode::Directly;
            }
            shape(&mut task);
            spec.graceful_eviction_tasks.retain(|other| other.from_cluster != *name);
            spec.graceful_eviction_tasks.push(task);
        }
        let message = format!(
            "from {} to {}, since {cause}",
            describe_targets(before),
            describe_targets(&spec.clusters)
        );
        self.relocation.history.last_move = Some((now, message.clone()));
        self.relocation.moved = Some(Moved { reason, message });
    }

    pub(super) fn note_rebalance(&mut self, draft: &mut Binding, before: &[Target]) {
        if before != draft.spec.clusters && !before.is_empty() {
            self.note_move(
                draft,
                before,
                MoveReason::Rebalance,
                "a rebalance was asked for",
                |_| {},
            );
        }
    }

    /// Whether the member has, or may have, a copy that a policy has put there.
    pub(super) fn has_copy(&self, member: &str) -> bool {
        let is_claimed = |work: &std::sync::Arc<crate::work::Work>| claim(&work.metadata).is_some();
        let Some(rollout) = self
            .cx
            .snapshot
            .rollouts
            .get(self.cx.id.name.as_str())
            .filter(|_| self.cx.id.is_bundle())
        else {
            return self.cx.works.get(member).is_some_and(is_claimed);
        };
        let index = self.cx.binder.store.index();
        rollout.objects.keys().any(|id| index.work(id, member).is_some_and(is_claimed))
    }

    /// Ends the tasks that are done, and writes the history and the obstacles into the binding.
    pub(super) fn record_relocation(&mut self, draft: &mut Binding) {
        let members = &self.cx.snapshot.members;
        let mut tasks = std::mem::take(&mut draft.spec.graceful_eviction_tasks);
        let mut adopted = Vec::new();
        if let Some(membership) = self.membership {
            let index = self.cx.binder.store.index();
            let of_bundle = index
                .bindings
                .get(&membership.bundle)
                .into_iter()
                .flat_map(|it| &it.spec.graceful_eviction_tasks);
            for task in of_bundle {
                if !tasks.contains(task) && draft.spec.target(&task.from_cluster).is_none() {
                    adopted.push(task.clone());
                }
                tasks.retain(|own| own.from_cluster != task.from_cluster);
                tasks.push(task.clone());
            }
        }
        for task in adopted {
            let labels = preserved_state::of_bundled(self.cx, &draft.spec, &task);
            let is_new = |it: &&Target| !task.clusters_before_failover.contains(&it.name);
            for new in draft.spec.clusters.iter().filter(is_new).filter(|_| !labels.is_empty()) {
                self.relocation.history.labels.insert(new.name.clone(), labels.clone());
            }
        }
        let is_placed = |member: &str| draft.spec.target(member).is_some();
        tasks.retain(|task| !is_placed(&task.from_cluster) && self.has_copy(&task.from_cluster));
        let is_up = |member: &String| members.get(member).is_some_and(|it| it.obstacle().is_none());
        if self.cx.id.is_bundle() && tasks.iter().any(|task| is_up(&task.from_cluster)) {
            self.look_again_in(BUNDLE_POLL);
        }
        let Relocation { history, obstacles, .. } = &mut self.relocation;
        history.left.retain(|member| !is_placed(member) && members.contains_key(member));
        history.labels.retain(|member, _| is_placed(member));
        history.degraded_since.retain(|member, _| is_placed(member));
        history.store(draft);
        draft.spec.graceful_eviction_tasks = tasks;
        let conditions = &mut draft.status.conditions;
        let gravest = obstacles.iter().map(|(obstacle, _)| *obstacle).max();
        match Obstacle::NAMES.into_iter().find(|(obstacle, _)| Some(*obstacle) == gravest) {
            Some((_, name)) => {
                let message = some_of(obstacles.iter().map(|(_, why)| why), 5);
                condition::set(conditions, EVICTED, Err(Fault::new(name, message)));
            }
            None => conditions.retain(|condition| condition.r#type != EVICTED),
        }
    }
}
