//! Takes a template off members that have failed, are tainted or drained, or in which it is degraded.
//!
//! A member is left only in the same step in which another is chosen for it.

use std::collections::BTreeMap;
use std::time::Duration;

use moorline_rules::availability::Cordon;
use moorline_rules::failover::PurgeMode;
use moorline_rules::member::Readiness;
use moorline_rules::policy::Placement;
use moorline_rules::schedule::Target;

use super::attempt::Attempt;
use super::candidates::has;
use super::handover::Copies;
use super::place::Scheduler;
use super::preserved_state;
use super::relocation::{Obstacle, describe_cordon, time_of};
use crate::binding::{Binding, BindingSpec, MoveReason};

/// A version that has failed in this many members, and is healthy in none, is taken to be at fault itself.
const MAX_FAILURES: usize = 2;
/// Lets the templates of each higher priority take their turns and their room first.
const HEAD_START: Duration = Duration::from_millis(100);
const MAX_HEAD_STARTS: usize = 20;

struct Eviction {
    member: String,
    reason: MoveReason,
    /// Such as `east is unreachable`.
    cause: String,
    /// None for never.
    due: Option<u64>,
    labels: BTreeMap<String, String>,
}

impl Scheduler<'_> {
    /// False for most templates, which then cost nothing more.
    pub(super) fn may_relocate(&self, draft: &Binding) -> bool {
        let members = &self.cx.snapshot.availability.members;
        let is_drained = |target: &Target| {
            members.get(&target.name).is_some_and(|it| it.cordon >= Some(Cordon::Draining))
        };
        draft.spec.failover.is_some()
            || self.relocation.failback.is_some()
            || draft.spec.clusters.iter().any(is_drained)
    }

    /// Returns whether the binding has other members or shares now.
    pub(super) async fn relocate(&mut self, draft: &mut Binding, placement: &Placement) -> bool {
        if self.move_shortfall(draft, placement).await {
            return true;
        }
        // Its Bundle leaves and returns as a whole.
        if self.membership.is_some() {
            return false;
        }
        let mut evictions: Vec<_> = draft
            .spec
            .clusters
            .iter()
            .filter_map(|it| self.of_member(&draft.spec, placement, &it.name))
            .collect();
        let undone = self.failed_returns(&draft.spec).into_iter().map(|member| Eviction {
            cause: format!("it has not become healthy in {member} after its failback"),
            member,
            reason: MoveReason::ApplicationFailure,
            due: Some(0),
            labels: BTreeMap::new(),
        });
        for eviction in undone.chain(self.of_application(&draft.spec)) {
            if evictions.iter().all(|other| other.member != eviction.member) {
                evictions.push(eviction);
            }
        }
        evictions.retain_mut(|eviction| match self.check(&draft.spec, eviction) {
            Ok(()) => true,
            Err((obstacle, why)) => {
                self.relocation
                    .obstacles
                    .push((obstacle, format!("{}, but {why}", eviction.cause)));
                false
            }
        });
        if evictions.is_empty() {
            return self.fail_back(draft, placement).await;
        }
        let mut outcome = self.evict(draft, placement, &evictions).await;
        // There may be room for the replicas of one member, and not for those of all.
        for one in evictions.chunks(1).filter(|_| evictions.len() > 1) {
            if matches!(outcome, Err((Obstacle::NoReplacement, _))) {
                outcome = self.evict(draft, placement, one).await;
            }
        }
        let Err((mut obstacle, why)) = outcome else { return true };
        let copies = Copies { cx: self.cx };
        let survives = |target: &Target| {
            copies.is_up(&target.name) && evictions.iter().all(|it| it.member != target.name)
        };
        if obstacle == Obstacle::NoReplacement
            && !self.divides(&draft.spec, placement)
            && draft.spec.clusters.iter().any(survives)
        {
            obstacle = Obstacle::Duplicated;
        }
        self.relocation.obstacles.extend(
            evictions
                .iter()
                .map(|it| (obstacle, format!("{}, but it is not moved: {why}", it.cause))),
        );
        false
    }

    fn of_member(
        &self,
        spec: &BindingSpec,
        placement: &Placement,
        member: &str,
    ) -> Option<Eviction> {
        let availability = &self.cx.snapshot.availability;
        let own = availability.members.get(member)?;
        let eviction = |reason, cause: &str, due| {
            Some(Eviction {
                member: member.into(),
                reason,
                cause: format!("{member} {cause}"),
                due,
                labels: BTreeMap::new(),
            })
        };
        if let Some(cordon) = own.cordon.filter(|it| *it >= Cordon::Draining) {
            return eviction(MoveReason::Drain, describe_cordon(cordon), Some(0));
        }
        spec.failover.as_ref()?;
        let least_wait = self.cx.binder.least_toleration.as_millis().try_into().unwrap_or(u64::MAX);
        let cause = availability.cause(member, placement, least_wait)?;
        let words = match (cause.taint, own.readiness) {
            (Some(taint), _) => &format!("has the taint {taint}"),
            (None, Readiness::Unreachable) => "is unreachable",
            (None, _) => "is not ready",
        };
        eviction(MoveReason::TaintUntolerated, words, cause.due)
    }

    fn of_application(&mut self, spec: &BindingSpec) -> Vec<Eviction> {
        let history = &mut self.relocation.history;
        let Some(failover) = spec.failover.as_ref().filter(|it| it.application.is_some()) else {
            history.failed_before.append(&mut history.failed_in);
            history.degraded_since.clear();
            return Vec::new();
        };
        let Some(observation) = self.relocation.observation else { return Vec::new() };
        let is_well = spec.clusters.iter().all(|it| observation.healthy.contains(&it.name));
        if is_well && spec.graceful_eviction_tasks.is_empty() {
            history.failed_before.append(&mut history.failed_in);
        }
        history
            .degraded_since
            .retain(|it, _| observation.degraded.contains(it) || observation.unread.contains(it));
        let toleration = u64::try_from(failover.toleration().as_millis()).unwrap_or(u64::MAX);
        let now = self.cx.binder.now();
        let evict = |member: &String| Eviction {
            member: member.clone(),
            reason: MoveReason::ApplicationFailure,
            cause: format!("it is degraded in {member}"),
            due: Some(
                history
                    .degraded_since
                    .entry(member.clone())
                    .or_insert(now)
                    .saturating_add(toleration),
            ),
            labels: BTreeMap::new(),
        };
        observation.degraded.iter().filter(|it| spec.target(it).is_some()).map(evict).collect()
    }

    /// Whether the eviction may go ahead now. It is given the labels for the new copies.
    fn check(
        &mut self,
        spec: &BindingSpec,
        eviction: &mut Eviction,
    ) -> Result<(), (Obstacle, String)> {
        let Eviction { member, reason, .. } = &*eviction;
        let availability = &self.cx.snapshot.availability;
        let is_lost = availability.members.get(member).is_some_and(|it| it.is_lost());
        if *reason != MoveReason::Drain && self.is_braked() {
            return Err((
                Obstacle::Braked,
                "nothing is evicted while so many members look unhealthy".into(),
            ));
        }
        if let Some(observation) =
            self.relocation.observation.filter(|_| *reason == MoveReason::ApplicationFailure)
        {
            let failures = self.relocation.history.failed_in.union(&observation.degraded).count();
            if failures >= MAX_FAILURES && observation.healthy.is_empty() {
                let why = format!(
                    "this version has failed in {failures} members and is healthy in none, so it moves no further; release a fix"
                );
                return Err((Obstacle::FailsEverywhere, why));
            }
        }
        let due = eviction
            .due
            .ok_or((Obstacle::Tolerated, "its clusterTolerations keep it there".into()))?;
        if let wait @ 1.. = due.saturating_sub(self.cx.binder.now()) {
            let own = spec.schedule_priority.unwrap_or_default().priority;
            let higher = self
                .cx
                .snapshot
                .priorities()
                .into_iter()
                .filter(|it| *it > own)
                .take(MAX_HEAD_STARTS);
            self.look_again_in(
                higher.fold(Duration::from_millis(wait + 1), |wait, _| wait + HEAD_START),
            );
            return Err((Obstacle::Tolerated, format!("that is tolerated until {}", time_of(due))));
        }
        let is_exclusive = spec.is_exclusive(member) && crate::kinds::may_run(self.cx.id);
        if is_exclusive
            && !is_lost
            && !(Copies { cx: self.cx }).is_up(member)
            && self.has_copy(member)
        {
            let why = format!(
                "its purgeMode is Directly, and its copy there may be running; if it is not, say so with `moorline drain {member} --lost`"
            );
            return Err((Obstacle::MayBeRunning, why));
        }
        eviction.labels = preserved_state::of_eviction(self.cx, spec, member, *reason)
            .map_err(|why| (Obstacle::StateUnknown, why))?;
        Ok(())
    }

    pub(super) fn is_braked(&self) -> bool {
        let brake = &self.cx.snapshot.availability.brake;
        brake.is_on || brake.is_undecided
    }

    /// Whether the other members in use can take over.
    fn divides(&self, spec: &BindingSpec, placement: &Placement) -> bool {
        let has_replicas = || match self
            .cx
            .snapshot
            .rollouts
            .get(self.cx.id.name.as_str())
            .filter(|_| self.cx.id.is_bundle())
        {
            Some(rollout) => {
                rollout.bindings().iter().flatten().any(|it| it.spec.replicas.is_some())
            }
            None => spec.replicas.is_some(),
        };
        placement.divides() && has_replicas()
    }

    async fn evict(
        &mut self,
        draft: &mut Binding,
        placement: &Placement,
        evictions: &[Eviction],
    ) -> Result<(), (Obstacle, String)> {
        let evicted = evictions.iter().map(|it| it.member.as_str()).collect();
        let divides = self.divides(&draft.spec, placement);
        let in_use = draft.spec.clusters.clone();
        let copies = Copies { cx: self.cx };
        let members = &self.cx.snapshot.availability.members;
        let takes_more = |name: &str| {
            copies.is_up(name) && members.get(name).is_none_or(|it| it.cordon.is_none())
        };
        let replaces = |targets: &[Target]| {
            targets.iter().any(|it| takes_more(&it.name) && (divides || !has(&in_use, &it.name)))
        };
        let attempt = Attempt { evicted, ..Attempt::default() };
        let mut outcome = self.attempt(draft, placement, &attempt, replaces).await;
        let is_forced = evictions.iter().any(|it| !copies.is_up(&it.member));
        if is_forced
            && matches!(outcome, Err((Obstacle::NoReplacement, _)))
            && !self.relocation.history.failed_before.is_empty()
        {
            outcome = self
                .attempt(draft, placement, &Attempt { is_last_resort: true, ..attempt }, replaces)
                .await;
        }
        let before = outcome?;
        let application =
            draft.spec.failover.as_ref().and_then(|it| it.application.clone()).unwrap_or_default();
        let cause = Vec::from_iter(evictions.iter().map(|it| it.cause.as_str())).join(" and ");
        self.note_move(draft, &before, evictions[0].reason, &cause, |task| {
            let Some(own) = evictions.iter().find(|it| it.member == task.from_cluster) else {
                return;
            };
            (task.reason, task.message) = (own.reason.name().into(), own.cause.clone());
            task.preserved_label_state.clone_from(&own.labels);
            if own.reason == MoveReason::ApplicationFailure {
                if task.purge_mode != PurgeMode::Directly {
                    (task.purge_mode, task.grace_period_seconds) =
                        (application.purge_mode, application.grace_seconds());
                }
                task.suppress_deletion =
                    (application.purge_mode == PurgeMode::Never).then_some(true);
            }
        });
        let Self { relocation, .. } = self;
        // The others are judged again in the next pass, which this change brings on.
        relocation.obstacles.clear();
        for Eviction { member, reason, labels, .. } in evictions {
            relocation.history.left.insert(member.clone());
            relocation
                .history
                .failed_in
                .extend((*reason == MoveReason::ApplicationFailure).then(|| member.clone()));
            for new in draft
                .spec
                .clusters
                .iter()
                .filter(|it| !labels.is_empty() && !has(&before, &it.name))
            {
                relocation.history.labels.insert(new.name.clone(), labels.clone());
            }
        }
        Ok(())
    }
}
