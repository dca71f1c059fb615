//! Gathers what the scheduler needs to know of each member, and writes its choice into the binding.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use moorline_core::condition::Fault;
use moorline_core::resource::timestamp;
use moorline_core::text::some_of;
use moorline_rules::failover::NOT_READY;
use moorline_rules::member::Taint;
use moorline_rules::policy::Placement;
use moorline_rules::schedule::{Outcome, Request, Scheduled, Target};
use moorline_sandbox::wit::Member;
use serde_json::json;

use super::Context;
use super::Question;
use super::affinity::Groups;
use super::bundled::Membership;
use super::candidates::{
    MemberFacts, assume, end_reservations, lost_for_want_of_a_reading, measure, run,
};
use super::gates::{Gates, subject_of};
use super::relocation::{Relocation, describe_cordon};
use crate::binding::{APPLIED_PLACEMENT, Binding, BindingSpec, REBALANCE, RuledOut, SCORES};
use crate::members::Reachability;

const MAX_RULED_OUT: usize = 50;
const MAX_SCORES: usize = 20;
pub(super) const FAILED_THERE: &str = "this version has failed there";

/// Nothing announces that a member has more room.
pub(super) const CAPACITY_POLL: Duration = Duration::from_secs(15);

/// Whether the placement holds for the present generation, or why not.
pub type Scheduling = Result<(), Fault>;

pub(super) struct Scheduler<'a> {
    pub cx: &'a Context<'a>,
    pub membership: Option<&'a Membership<'a>>,
    pub gates: &'a mut Gates,
    /// Set if the choice may change with time alone.
    pub again_in: Option<Duration>,
    /// A scorer has failed, and may work when it is tried again.
    pub has_failed: bool,
    pub relocation: Relocation<'a>,
}

impl<'a> Scheduler<'a> {
    /// None if it is not for this scheduler to do. A failure leaves `spec.clusters` as it is.
    pub(super) async fn place(&mut self, draft: &mut Binding) -> Option<Scheduling> {
        let placement = draft.spec.placement.clone()?;
        if !draft.spec.has_own_scheduler() {
            return None;
        }
        if draft
            .spec
            .suspension
            .as_ref()
            .is_some_and(|suspension| suspension.scheduling == Some(true))
        {
            return Some(Err(Fault::new(
                "Suspended",
                "its binding has `suspension.scheduling`; remove that",
            )));
        }
        let Some(membership) = self.membership else {
            return Some(self.schedule(draft, &placement).await);
        };
        let replicas = draft.spec.replicas;
        if placement.divides() && replicas.is_some() && membership.members().next().is_some() {
            return Some(self.schedule(draft, &membership.narrowed(&placement)).await);
        }
        let targets = membership.members().map(|name| Target { name: name.clone(), replicas });
        draft.spec.clusters = targets.collect();
        draft.status.ruled_out.clear();
        Some(Ok(()))
    }

    async fn schedule(&mut self, draft: &mut Binding, placement: &Placement) -> Scheduling {
        let scheduling = self.schedule_as_asked(draft, placement).await;
        let may_relocate =
            self.relocation.moved.is_none() && self.unknown_member(&draft.spec).is_none();
        if may_relocate
            && self.may_relocate(draft)
            && Box::pin(self.relocate(draft, placement)).await
        {
            return Ok(());
        }
        if scheduling.is_err() && placement.workload_affinity.is_some() {
            self.look_again_in(CAPACITY_POLL);
        }
        scheduling
    }

    pub(super) fn look_again_in(&mut self, delay: Duration) {
        self.again_in = Some(self.again_in.map_or(delay, |held| held.min(delay)));
    }

    /// By the placement alone, which takes the template from no member because of its health.
    async fn schedule_as_asked(
        &mut self,
        draft: &mut Binding,
        placement: &Placement,
    ) -> Scheduling {
        let spec = &draft.spec;
        let now = Timestamp::now();
        let time = |text: &Option<String>| {
            text.as_deref()?.parse::<Timestamp>().ok().map(Timestamp::as_second)
        };
        let trigger = time(&spec.reschedule_triggered_at)
            .filter(|trigger| Some(*trigger) > time(&draft.status.last_scheduled_time));
        let wait =
            trigger.and_then(|trigger| u64::try_from(trigger * 1000 - now.as_millisecond()).ok());
        self.again_in = wait.map(|wait| Duration::from_millis(wait + 1).min(CAPACITY_POLL));
        let applied = json!(placement).to_string();
        let request = Request {
            placement,
            replicas: spec.replicas,
            uid: &spec.resource.uid,
            previous: &spec.clusters,
            affinity_name: draft.status.scheduler_observing_affinity_name.as_deref(),
            is_fresh: trigger.is_some_and(|trigger| trigger <= now.as_second()),
            is_placement_changed: draft.metadata.annotations.get(APPLIED_PLACEMENT)
                != Some(&applied),
        };
        if let Some(fault) = self.unknown_member(spec) {
            let is_as_scheduled =
                draft.status.scheduler_observed_generation > 0 && has_its_replicas(spec, placement);
            return if is_as_scheduled && !request.is_fresh && !request.is_placement_changed {
                Ok(())
            } else {
                Err(fault)
            };
        }
        let is_reset = request.is_fresh || request.is_placement_changed;
        let mut all_facts = self.all_facts(draft, placement, !is_reset).await?;
        let mut outcome = run(&request, &all_facts, 0);
        let stays = |outcome: &Outcome| {
            outcome.result.as_ref().is_ok_and(|scheduled| scheduled.targets == spec.clusters)
        };
        let is_open = is_reset || !stays(&outcome);
        let mut scores = None;
        if is_open {
            scores = self.score(draft, placement, &mut all_facts).await?;
            if scores.is_some() {
                outcome = run(&request, &all_facts, 0);
            }
        }
        if is_open && placement.needs_capacity(spec.replicas.is_some()) {
            let _turn = measure(self.cx.binder, spec, placement, &mut all_facts).await;
            outcome = run(&request, &all_facts, 0);
            if let Some(name) = lost_for_want_of_a_reading(&request, &all_facts, &outcome) {
                self.again_in = Some(CAPACITY_POLL);
                let why = format!(
                    "it would leave {name} only because the free capacity there cannot be read"
                );
                return Err(Fault::new("UnknownCapacity", why));
            }
            match &outcome.result {
                Ok(scheduled) => {
                    assume(spec, scheduled, &all_facts).await;
                    if self.membership.is_some() {
                        end_reservations(self.cx.id, &all_facts).await;
                    }
                }
                Err(_) => self.again_in = Some(CAPACITY_POLL),
            }
        }
        let is_news = request.is_fresh || !stays(&outcome);
        let is_rebalance = request.is_fresh
            && draft.metadata.annotations.get(REBALANCE) == spec.reschedule_triggered_at.as_ref();
        let Outcome { result, ruled_out } = outcome;
        let is_of_interest =
            |name: &String| {
                result.is_err()
                    || self.cx.snapshot.members.get(name).is_some_and(|member_state| {
                        placement.may_choose(&member_state.declared.traits)
                    })
            };
        let listed = ruled_out.iter().filter(|(name, _)| is_of_interest(name)).take(MAX_RULED_OUT);
        draft.status.ruled_out = listed
            .map(|(name, why)| RuledOut { cluster_name: name.clone(), reason: why.clone() })
            .collect();
        let scheduled = result
            .map_err(|failure| Fault::new(failure.reason, explain(&failure.message, &ruled_out)))?;
        if is_news {
            draft.status.last_scheduled_time = Some(timestamp(now));
        }
        if is_reset {
            self.relocation.history.left.clear();
            self.relocation.history.failed_before.clear();
        }
        let before = adopt(draft, placement, scheduled);
        if is_rebalance {
            self.note_rebalance(draft, &before);
        }
        match scores {
            Some(scores) => _ = draft.metadata.annotations.insert(SCORES.into(), scores),
            None if is_open => _ = draft.metadata.annotations.remove(SCORES),
            None => {}
        }
        Ok(())
    }

    /// Returns the best scores as JSON, unless no scorer matches.
    pub(super) async fn score(
        &mut self,
        draft: &Binding,
        placement: &Placement,
        all_facts: &mut [MemberFacts<'a>],
    ) -> Result<Option<String>, Fault> {
        let snapshot = self.cx.snapshot;
        let info = snapshot.info(&draft.spec.resource);
        if !snapshot.chain.has_scorers(&info, &self.cx.id.namespace) {
            return Ok(None);
        }
        let mut admitted: Vec<_> =
            all_facts.iter_mut().filter(|it| placement.may_choose(&it.traits)).collect();
        let members = admitted.iter().map(|it| Member::clone(&it.member_state.declared.shown));
        let members: Vec<_> = members.collect();
        let scores = snapshot.chain.scores(&info, &subject_of(snapshot, draft), &members).await;
        self.has_failed |= scores.is_err();
        let scores = scores.map_err(|why| Fault::new("ScorerFailed", why))?;
        admitted.iter_mut().zip(scores).for_each(|(facts, score)| facts.score = score);
        admitted.sort_by_key(|facts| Reverse(facts.score));
        let best = admitted.iter().take(MAX_SCORES).map(|facts| (&facts.traits.name, facts.score));
        Ok(Some(json!(BTreeMap::from_iter(best)).to_string()))
    }

    fn unknown_member(&self, spec: &BindingSpec) -> Option<Fault> {
        spec.clusters.iter().find_map(|target| {
            match &self.cx.snapshot.members.get(&target.name)?.reachability {
                Reachability::Unknown(why) => Some(Fault::new(
                    "UnknownMember",
                    format!("it is placed on {}, and {why}", target.name),
                )),
                _ => None,
            }
        })
    }

    /// Why nothing new is placed in a member, by what the operator has said of it and by how it has been doing.
    fn bar(
        &self,
        draft: &Binding,
        placement: &Placement,
        name: &str,
        stays_away: bool,
    ) -> Option<String> {
        let availability = &self.cx.snapshot.availability;
        let history = &self.relocation.history;
        if let Some(cordon) = availability.members.get(name).and_then(|it| it.cordon) {
            return Some(format!("it {}", describe_cordon(cordon)));
        }
        if history.failed_in.contains(name) || (stays_away && history.failed_before.contains(name))
        {
            return Some(FAILED_THERE.into());
        }
        // A Bundle takes every member that it may, so it would return, and divide its replicas anew, at each recovery.
        if stays_away
            && self.cx.id.is_bundle()
            && placement.divides()
            && history.left.contains(name)
        {
            return Some("it was evicted from there; `moorline rebalance` brings it back".into());
        }
        let cause =
            draft.spec.failover.as_ref().and_then(|_| availability.cause(name, placement, 0));
        cause.map(|cause| {
            cause.taint.map_or("it has failed".into(), |taint| format!("its taint {taint} evicts"))
        })
    }

    /// With `stays_away`, it does not return by itself to a member that it was evicted from.
    pub(super) async fn all_facts(
        &mut self,
        draft: &Binding,
        placement: &Placement,
        stays_away: bool,
    ) -> Result<Vec<MemberFacts<'a>>, Fault> {
        let is_asked = self.membership.is_none() && self.gates.are_asked(Question::Place);
        let shown = is_asked.then(|| self.gates.show(draft));

        let groups = Groups::of(self.cx, draft, placement);
        let mut all_facts = Vec::new();
        let crd = self
            .cx
            .binder
            .store
            .index()
            .bindings
            .get(&self.cx.snapshot.crd_of(self.cx.id))
            .cloned();
        let api_version = &draft.spec.resource.api_version;
        let kind = &draft.spec.resource.kind;
        let in_use: HashSet<_> = draft.spec.clusters.iter().map(|target| &target.name).collect();
        for (name, member_state) in self.cx.snapshot.members.iter() {
            let is_admitted = placement.may_choose(&member_state.declared.traits);
            let mut facts = MemberFacts {
                member_state,
                is_in_question: is_admitted || in_use.contains(name),
                traits: Cow::Borrowed(&member_state.declared.traits),
                bar: None,
                is_avoided: self
                    .cx
                    .snapshot
                    .availability
                    .members
                    .get(name)
                    .is_some_and(|it| it.cordon.is_some()),
                eviction: None,
                free: None,
                score: 0,
            };
            let gets_crd = || {
                crd.as_ref()
                    .is_some_and(|crd| crd.spec.clusters.iter().any(|target| target.name == *name))
            };
            match &member_state.reachability {
                _ if !facts.is_in_question => {}
                _ if member_state.declared.is_read_only => {
                    facts.bar = Some("it is read-only".into())
                }
                Reachability::Unknown(why) => facts.bar = Some(why.clone()),
                Reachability::Up(_) if self.cx.id.is_bundle() || self.membership.is_some() => {}
                Reachability::Up(link)
                    if link.catalog.by_kind(api_version, kind).is_none() && !gets_crd() =>
                {
                    facts.bar = Some(format!("it does not serve {kind} at {api_version}"));
                }
                Reachability::Up(_) => {}
                Reachability::Pending | Reachability::Down(_) => {
                    facts.traits.to_mut().taints.push(Taint {
                        key: NOT_READY.into(),
                        value: String::new(),
                        effect: "NoSchedule".into(),
                    });
                }
            }
            // Its Bundle has chosen among the members already.
            if facts.is_in_question && self.membership.is_none() {
                let known = self.cx.snapshot.availability.members.get(name);
                for (taint, _) in known.iter().flat_map(|it| &it.taints) {
                    if !facts.traits.taints.contains(taint) {
                        facts.traits.to_mut().taints.push(taint.clone());
                    }
                }
                facts.bar = facts
                    .bar
                    .take()
                    .or_else(|| self.bar(draft, placement, name, stays_away))
                    .or_else(|| groups.bar(name));
            }
            if let Some(shown) = &shown
                && is_admitted
                && let Some(objection) =
                    self.gates.may_place(shown, &member_state.declared.shown).await
            {
                if objection.has_failed {
                    return Err(Fault::new(
                        "PredicateFailed",
                        format!("for {name}, {}", objection.message),
                    ));
                }
                *(if objection.evicts { &mut facts.eviction } else { &mut facts.bar }) =
                    Some(objection.message);
            }
            all_facts.push(facts);
        }
        Ok(all_facts)
    }
}

/// Writes a choice into the binding, and returns the members that it had.
pub(super) fn adopt(
    draft: &mut Binding,
    placement: &Placement,
    scheduled: Scheduled,
) -> Vec<Target> {
    draft.status.scheduler_observing_affinity_name = scheduled.affinity_name;
    draft.metadata.annotations.insert(APPLIED_PLACEMENT.into(), json!(placement).to_string());
    std::mem::replace(&mut draft.spec.clusters, scheduled.targets)
}

fn has_its_replicas(spec: &BindingSpec, placement: &Placement) -> bool {
    let mut shares = spec.clusters.iter().map(|target| target.replicas);
    match spec.replicas {
        Some(total) if placement.divides() => {
            shares.flatten().map(u64::from).sum::<u64>() == u64::from(total)
        }
        replicas => shares.all(|share| share == replicas),
    }
}

pub(super) fn explain(failure: &str, ruled_out: &BTreeMap<String, String>) -> String {
    if ruled_out.is_empty() {
        return failure.into();
    }
    format!(
        "{failure} ({})",
        some_of(ruled_out.iter().map(|(name, why)| format!("{name}: {why}")), 8)
    )
}
