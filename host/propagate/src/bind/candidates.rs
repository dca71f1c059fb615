//! The members as the scheduler sees them for one template, with the room that each has.

use std::borrow::Cow;

use moorline_core::id::Id;
use moorline_rules::member::Traits;
use moorline_rules::policy::Placement;
use moorline_rules::schedule::{Candidate, Failure, Outcome, Request, Scheduled, Target, schedule};

use super::Binder;
use crate::binding::BindingSpec;
use crate::members::{MemberState, Reachability};

pub(super) const NO_ROOM: &str = "its nodes have no room for more of the pods";

/// What is known of one member before capacity is read.
pub(super) struct MemberFacts<'a> {
    pub member_state: &'a MemberState,
    pub traits: Cow<'a, Traits>,
    /// Whether the placement admits it, or it is in use. The others only help to explain a failure.
    pub is_in_question: bool,
    pub bar: Option<String>,
    pub is_avoided: bool,
    pub eviction: Option<String>,
    /// None until it has been read.
    pub free: Option<u32>,
    pub score: i64,
}

impl MemberFacts<'_> {
    fn candidate(&self, request: &Request, unread: u32) -> Candidate<'_> {
        let may_have_room = unread > 0
            && !self.member_state.declared.is_read_only
            && has(request.previous, &self.traits.name);
        Candidate {
            traits: &self.traits,
            cluster: self.member_state.cluster.as_deref(),
            bar: self.bar.clone(),
            is_avoided: self.is_avoided,
            eviction: self.eviction.clone(),
            free: self.free.unwrap_or(if may_have_room { unread } else { 0 }),
            score: self.score,
        }
    }

    async fn measure(&mut self, spec: &BindingSpec, placement: &Placement) {
        if let Reachability::Up(link) = &self.member_state.reachability
            && placement.may_choose(&self.traits)
            && !self.member_state.declared.is_read_only
        {
            match link.capacity.free(spec.replica_requirements.as_deref()).await {
                Ok(free) => self.free = Some(free),
                Err(why) if placement.needs_capacity(spec.replicas.is_some()) => {
                    self.bar.get_or_insert(why);
                }
                Err(_) => {}
            }
        }
    }
}

/// `unread` stands for the room of a member in use that has not been read.
pub(super) fn run(request: &Request, all_facts: &[MemberFacts], unread: u32) -> Outcome {
    let among = |is_wanted: fn(&&MemberFacts) -> bool| {
        let wanted = all_facts.iter().filter(is_wanted);
        schedule(request, &Vec::from_iter(wanted.map(|facts| facts.candidate(request, unread))))
    };
    match among(|facts| facts.is_in_question) {
        Outcome { result: Err(_), .. } => among(|_| true),
        outcome => outcome,
    }
}

/// For a placement that does not follow capacity: bars each member that is chosen for more than it has room for.
pub(super) fn choose_with_room(
    previous: &[Target],
    all_facts: &mut [MemberFacts],
    choose: impl Fn(&[MemberFacts]) -> Outcome,
) -> Outcome {
    loop {
        let mut outcome = choose(all_facts);
        let Ok(Scheduled { targets, .. }) = &outcome.result else { return outcome };
        let is_overfull = |facts: &&mut MemberFacts| {
            facts.free.is_some_and(|free| gain(previous, targets, &facts.traits.name) > free)
        };
        let Some(overfull) =
            all_facts.iter_mut().filter(is_overfull).min_by_key(|it| it.is_avoided)
        else {
            return outcome;
        };
        overfull.bar.get_or_insert(NO_ROOM.into());
        if std::mem::replace(&mut overfull.is_avoided, true) {
            let message = "no other member has room".into();
            outcome.result = Err(Failure { reason: "Unschedulable", message });
            return outcome;
        }
    }
}

/// How many more replicas the member is to have.
fn gain(before: &[Target], after: &[Target], member: &str) -> u32 {
    let [before, after] = [before, after].map(|targets| {
        targets.iter().find(|it| it.name == member).and_then(|it| it.replicas).unwrap_or_default()
    });
    after.saturating_sub(before)
}

/// A member in use that `outcome` drops, but that would stay if it turned out to have room.
pub(super) fn lost_for_want_of_a_reading(
    request: &Request,
    all_facts: &[MemberFacts],
    outcome: &Outcome,
) -> Option<String> {
    let chosen = &outcome.result.as_ref().ok()?.targets;
    let hoped = run(request, all_facts, request.replicas?).result.ok()?.targets;
    let is_lost =
        |name: &String| has(request.previous, name) && has(&hoped, name) && !has(chosen, name);
    let unread = all_facts.iter().filter(|facts| facts.free.is_none());
    unread.map(|facts| facts.traits.name.clone()).find(is_lost)
}

/// While the guard lives, no other template counts on the same room.
pub(super) async fn measure(
    binder: &Binder,
    spec: &BindingSpec,
    placement: &Placement,
    all_facts: &mut [MemberFacts<'_>],
) -> tokio::sync::OwnedMutexGuard<()> {
    // The first round reads the members, which must not keep others from their turn.
    futures::future::join_all(all_facts.iter_mut().map(|facts| facts.measure(spec, placement)))
        .await;
    let turn = binder.choosing.clone().lock_owned().await;
    futures::future::join_all(all_facts.iter_mut().map(|facts| facts.measure(spec, placement)))
        .await;
    turn
}

pub(super) fn has(targets: &[Target], name: &str) -> bool {
    targets.iter().any(|target| target.name == name)
}

/// The next binding must not count on the room that this one has just taken.
pub(super) async fn assume(
    spec: &BindingSpec,
    scheduled: &Scheduled,
    all_facts: &[MemberFacts<'_>],
) {
    for facts in all_facts {
        let gained = gain(&spec.clusters, &scheduled.targets, &facts.traits.name);
        if let Reachability::Up(link) = &facts.member_state.reachability
            && gained > 0
        {
            link.capacity.assume(spec.replica_requirements.as_deref(), gained).await;
        }
    }
}

/// For a template of a Bundle, which has now taken the room that was kept for it.
pub(super) async fn end_reservations(template: &Id, all_facts: &[MemberFacts<'_>]) {
    for facts in all_facts.iter().filter(|it| it.free.is_some()) {
        if let Reachability::Up(link) = &facts.member_state.reachability {
            link.capacity.end_reservation(template).await;
        }
    }
}
