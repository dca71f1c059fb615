//! Decides when a template may be taken out of a member that is no longer to have it. The applier then does that.

use std::sync::Arc;
use std::time::Duration;

use moorline_core::id::Id;
use moorline_hub::is_deleting;
use moorline_store::deletion_guard::{GuardDecision, Request, Scope};

use super::handover::Copies;
use super::release::SUSPENDED;
use super::rendered::Renderings;
use super::typos::Typos;
use super::{Change, Reconciler};
use crate::annotations::{PROTECTED, is_protected, is_protection};
use crate::binding::{self, Binding};
use crate::members::MemberState;
use crate::snapshot::Presence;
use crate::typo_hints;
use crate::work::{EXCLUSIVE, Work, WorkExt};

/// Nothing tells a template that another, which it waits for, has caught up or has moved.
const NEIGHBOUR_POLL: Duration = Duration::from_secs(1);
/// The gates of a whole Bundle cost more to ask.
const GATE_POLL: Duration = Duration::from_secs(10);

/// Why a template stays in a member that is no longer to have it.
enum Delay {
    /// Its absence is too recent to act on or to report.
    Settling,
    Held(String),
}

impl Reconciler<'_> {
    /// Sees to the Works of the members that are not `staying`.
    pub(super) async fn leave_all(&mut self, binding: &Binding, staying: &Renderings) {
        let leaving = self.cx.works.iter().filter(|(name, _)| !staying.contains_key(*name));
        let leaving: Vec<_> = leaving.map(|(name, work)| (name.clone(), work.clone())).collect();
        for (name, stored) in leaving {
            let Some(member_state) = self.cx.snapshot.members.get(&name) else {
                // Only this Work tells the members that take over a Job that it has run.
                let is_taken_over = !staying.is_empty()
                    && staying.keys().all(|name| self.cx.works.contains_key(name));
                let is_ending = binding.metadata.deletion_timestamp.is_some();
                if (stored.job_end().is_none() || is_taken_over || is_ending)
                    && !self.may_outlive_its_member(&stored, binding)
                {
                    self.changes.push(Change::Forget(stored));
                }
                continue;
            };
            if let Some(alias) = self.alias_among(member_state, staying) {
                self.changes
                    .extend(self.cx.works.contains_key(alias).then_some(Change::Forget(stored)));
                continue;
            }
            let mut work = Work::clone(&stored);
            work.spec.suspend_dispatching = self.is_suspended(binding, &name);
            if binding::claim(&work.metadata).is_some() {
                work.spec.preserve_resources_on_deletion |=
                    binding.spec.preserve_resources_on_deletion;
                work.spec.delete_volumes &= binding.spec.delete_volumes;
            }
            let is_exclusive =
                self.is_exclusive(binding, &name) && binding::claim(&work.metadata).is_some();
            if is_exclusive && self.is_declared_lost(&name) && !staying.is_empty() {
                let marked = work.metadata.annotations.insert(EXCLUSIVE.into(), "true".into());
                // Its replacement starts in the pass after the mark has been stored.
                if marked.is_none() {
                    self.look_again_in(Duration::ZERO);
                }
            }
            // The members that took over may have failed since the withdrawal was decided.
            let copies = Copies { cx: &self.cx };
            let is_needed = binding.spec.failover.is_some()
                && !is_exclusive
                && !staying.is_empty()
                && (!copies.is_anywhere(&binding.spec)
                    || binding.spec.clusters.iter().any(|it| copies.has_failed(&binding.spec, it)));
            work.spec.withdrawing &= !is_needed;
            if let Some(why) = self.protection(&work, binding) {
                work.spec.withdrawing = false;
                self.held.insert(name, format!("it is to be withdrawn, but {why}"));
            } else if !work.spec.withdrawing {
                match self.may_leave(&work, binding, member_state, staying).await {
                    Ok(()) => {
                        work.spec.withdrawing = true;
                        if is_exclusive && !staying.is_empty() {
                            work.metadata.annotations.insert(EXCLUSIVE.into(), "true".into());
                        }
                    }
                    Err(Delay::Settling) => {}
                    Err(Delay::Held(why)) => {
                        self.held.insert(name.clone(), format!("it is to be withdrawn, but {why}"));
                    }
                }
                self.leaving.push(name);
            }
            self.put(work, Some(stored));
        }
    }

    /// Another name of the member's cluster that is to keep the object.
    fn alias_among<'r>(
        &self,
        member_state: &MemberState,
        staying: &'r Renderings,
    ) -> Option<&'r String> {
        let cluster = member_state.cluster.as_ref()?;
        staying.keys().find(|name| {
            self.cx
                .snapshot
                .members
                .get(*name)
                .is_some_and(|it| it.cluster.as_ref() == Some(cluster))
        })
    }

    /// Why no confirmation lets it go. A template that has gone is as it was last seen.
    fn protection(&self, work: &Work, binding: &Binding) -> Option<String> {
        let whose = match self.cx.snapshot.template(self.cx.id) {
            Presence::Present(versions) => {
                versions.iter().any(|template| is_protected(template)).then_some("its template")?
            }
            _ if binding
                .metadata
                .labels
                .get(PROTECTED)
                .is_some_and(|value| is_protection(value))
                || is_protected(&work.shown()) =>
            {
                "its template"
            }
            _ => {
                let is_covered = match self.cx.snapshot.namespace(&self.cx.id.namespace) {
                    Some(namespace) => is_deleting(namespace) && is_protected(namespace),
                    None => {
                        let id = Id::named("Namespace", &self.cx.id.namespace);
                        let index = self.cx.binder.store.index();
                        index
                            .work(&id, &work.spec.member)
                            .is_some_and(|it| is_protected(&it.shown()))
                    }
                };
                is_covered.then_some("its deleted namespace")?
            }
        };
        Some(format!(
            "{whose} has the label `{PROTECTED}`; put that on the hub without the label first"
        ))
    }

    async fn may_leave(
        &mut self,
        work: &Work,
        binding: &Binding,
        member_state: &MemberState,
        staying: &Renderings,
    ) -> Result<(), Delay> {
        if let Some(needer) = self.lagging_needer(&work.spec.member) {
            self.look_again_in(NEIGHBOUR_POLL);
            return Err(Delay::Held(format!(
                "{needer} needs it in the version that is held there"
            )));
        }
        let is_move = !staying.is_empty() && !binding.spec.clusters.is_empty() && work.is_placed();
        let task = binding.spec.eviction_task(&work.spec.member).filter(|_| is_move);
        let is_suppressed = task.is_some_and(|task| task.suppress_deletion == Some(true));
        let hold_reason = self.hold_reason(work, binding, member_state);
        let hold_reason =
            hold_reason.or_else(|| is_suppressed.then(|| "its purgeMode is Never".into()));
        let request = Request {
            uid: work.spec.template.uid.to_string(),
            is_expected: task.is_some() && hold_reason.is_none(),
            hold_reason,
            version: work.revision(),
            needs: work.needs().map(|need| need.id()).collect(),
        };
        if task.is_some_and(|task| task.suppress_deletion == Some(false)) && request.is_expected {
            // Whoever has lifted the suppression has answered what was waiting.
            let scope = Scope::Withdrawal(work.spec.member.to_string());
            self.cx.binder.guard.state().confirm_each(
                &scope,
                vec![self.cx.id.clone()],
                (self.cx.binder.clock)(),
            );
        }
        if request.is_expected {
            // The guard is asked last, since it lets dependencies follow only for a while.
            if let Some(obstacle) = member_state.obstacle() {
                return Err(Delay::Held(obstacle.into()));
            }
            let handover = self.handover_delay(work, binding, staying, true);
            self.check_the_rest(work, binding, member_state, staying, handover, true).await?;
            return self.ask_guard(work, request);
        }
        let verdict = self.ask_guard(work, request);
        let handover = self.handover_delay(work, binding, staying, is_move);
        verdict?;
        self.check_the_rest(work, binding, member_state, staying, handover, is_move).await
    }

    fn ask_guard(&mut self, work: &Work, request: Request) -> Result<(), Delay> {
        let scope = Scope::Withdrawal(work.spec.member.to_string());
        let verdict = self.cx.binder.guard.state().request(&scope, self.cx.id, request);
        self.requested.push(scope);
        match verdict {
            GuardDecision::Settling => Err(Delay::Settling),
            GuardDecision::Waiting(why) => {
                Err(Delay::Held(format!("{why}, so it waits for `moorline confirm`")))
            }
            GuardDecision::Approved(_) => Ok(()),
        }
    }

    /// Why the other members, or the rest of its Bundle, are not ready for it to go.
    fn handover_delay(
        &mut self,
        work: &Work,
        binding: &Binding,
        staying: &Renderings,
        is_move: bool,
    ) -> Option<String> {
        if is_move && self.is_exclusive(binding, &work.spec.member) {
            return self.unready_takers(binding).filter(|_| !self.cx.binder.ignores_holds);
        }
        if is_move && self.is_past_its_grace(work, binding) {
            return None;
        }
        let of_bundle = self.bundle_removal_delay(work);
        if of_bundle.is_some() {
            self.look_again_in(NEIGHBOUR_POLL);
        }
        match is_move {
            true => self.handover.delay(&self.cx, work, binding, staying, of_bundle),
            false => of_bundle,
        }
    }

    /// Whether it is a degraded copy that serves nothing, and whose replacement has had its time to become healthy.
    fn is_past_its_grace(&mut self, work: &Work, binding: &Binding) -> bool {
        let end = binding.spec.eviction_task(&work.spec.member).and_then(|task| {
            let created = task.creation_timestamp.parse::<jiff::Timestamp>().ok()?;
            u64::try_from(created.as_millisecond() + i64::from(task.grace_period_seconds?) * 1000)
                .ok()
        });
        match end.map(|end| end.saturating_sub(self.cx.binder.now())) {
            None => false,
            Some(0) => {
                let copies = Copies { cx: &self.cx };
                let has_it = |name: &String| {
                    copies.is_up(name) && self.cx.works.get(name).is_some_and(|it| it.is_applied())
                };
                copies.serving(work) == 0
                    && binding.spec.clusters.iter().all(|target| has_it(&target.name))
            }
            Some(left) => {
                self.look_again_in(Duration::from_millis(left));
                false
            }
        }
    }

    async fn check_the_rest(
        &mut self,
        work: &Work,
        binding: &Binding,
        member_state: &MemberState,
        staying: &Renderings,
        handover: Option<String>,
        is_move: bool,
    ) -> Result<(), Delay> {
        let copies = Copies { cx: &self.cx };
        let minds_neighbours = is_move && !self.is_exclusive(binding, &work.spec.member);
        let why = match (member_state.obstacle(), handover) {
            _ if work.spec.suspend_dispatching => SUSPENDED.into(),
            (Some(obstacle), _) => obstacle.into(),
            (_, Some(delay)) => delay,
            _ if minds_neighbours && let Some(neighbour) = copies.moving_neighbour(work) => {
                self.look_again_in(NEIGHBOUR_POLL);
                format!("{neighbour} has yet to move, and may need it")
            }
            _ => {
                let placed =
                    self.shown_members(staying.keys().chain([&member_state.declared.traits.name]));
                let mut of_bundle = self.gates_of_bundle(work, binding);
                let gates = of_bundle.as_mut().unwrap_or(&mut self.gates);
                let shown = gates.show(binding).for_withdrawal();
                let objection = match gates.may_sync(&shown).await {
                    None => gates.may_write(&shown, &member_state.declared.shown, &placed).await,
                    objection => objection,
                };
                if of_bundle.is_some() && objection.is_some() {
                    self.look_again_in(GATE_POLL);
                }
                return objection.map_or(Ok(()), |objection| Err(Delay::Held(objection.message)));
            }
        };
        Err(Delay::Held(why))
    }

    /// Why this withdrawal may not be meant.
    fn hold_reason(
        &self,
        work: &Work,
        binding: &Binding,
        member_state: &MemberState,
    ) -> Option<String> {
        if *work.spec.origin != self.cx.binder.origin {
            return Some("the hub has been replaced by a different one".into());
        }
        if work.is_adopted() {
            return Some("the member has a version that the hub has no record of".into());
        }
        let placement = binding.spec.placement.as_ref();
        let placement = placement.filter(|_| binding.metadata.deletion_timestamp.is_none());
        let member = &member_state.declared.traits.name;
        let typed = placement.and_then(|placement| {
            let [admitted, _, weighed] = placement.member_names();
            typo_hints::for_member(member, &[admitted, weighed], &self.cx.snapshot.members)
        });
        if let Some(typed) = typed {
            return Some(format!("its policy names `{typed}`, which may be a typo for {member}"));
        }
        let typos = Typos::new(self.cx.snapshot, &member_state.declared.traits);
        if let Some(typo) = typos.against_withdrawal(&binding.spec, placement.is_some()) {
            return Some(format!("its policy has {typo}"));
        }
        let may_have_waited = self.cx.binder.unverified.contains(self.cx.id, member);
        may_have_waited.then(|| "it may have been waiting before a restore or an upgrade".into())
    }

    /// A template that needs this one in a member, and is not at its present version there. A change often points a
    /// workload at a new ConfigMap and deletes the old one, which a member that is held still runs with.
    fn lagging_needer(&self, member: &str) -> Option<Id> {
        let store = &self.cx.binder.store;
        let is_current = |work: &&Arc<Work>| {
            let binding = store.index().bindings.get(&work.id()).cloned();
            let mut statuses = binding.iter().flat_map(|binding| &binding.status.aggregated_status);
            !work.spec.suspend_dispatching
                && !store.templates().is_busy_with(&work.id())
                && statuses.any(|status| status.cluster_name == member && status.up_to_date)
        };
        self.cx.needed_by.get(member)?.iter().find(|work| !is_current(work)).map(|work| work.id())
    }
}
