//! Returns a template to the members that it prefers, once they have been healthy for long enough.

use std::time::Duration;

use moorline_rules::failover::{DEFAULT_GRACE, Failover};
use moorline_rules::member::Readiness;
use moorline_rules::policy::Placement;
use moorline_rules::schedule::Target;

use super::attempt::Attempt;
use super::candidates::has;
use super::handover::Copies;
use super::place::Scheduler;
use crate::binding::{Binding, BindingSpec, MoveReason};
use crate::kinds::is_job;

impl Scheduler<'_> {
    /// Returns whether it has moved.
    pub(super) async fn fail_back(&mut self, draft: &mut Binding, placement: &Placement) -> bool {
        let Some(period) = self.relocation.failback.filter(|_| !self.is_braked()) else {
            return false;
        };
        let snapshot = self.cx.snapshot;
        let history = &self.relocation.history;
        let in_use = draft.status.scheduler_observing_affinity_name.as_deref();
        let moved_at = history.last_move.as_ref().map_or(0, |(time, _)| *time);
        let preferred = snapshot.members.iter().filter(|(name, member)| {
            draft.spec.target(name).is_none()
                && (history.left.contains(*name)
                    || placement.comes_before(&member.declared.traits, in_use))
        });
        let waits = preferred.filter_map(|(name, _)| {
            let own = snapshot.availability.members.get(name)?;
            let is_fit = own.readiness == Readiness::Ready && own.is_probed && own.cordon.is_none();
            let steady =
                Duration::from_millis(self.cx.binder.now().saturating_sub(own.since.max(moved_at)));
            is_fit.then(|| (name.as_str(), period.saturating_sub(steady)))
        });
        let (ready, waiting): (Vec<_>, Vec<_>) = waits.partition(|(_, wait)| wait.is_zero());
        waiting.into_iter().for_each(|(_, wait)| self.look_again_in(wait));
        let returning: Vec<_> = ready.into_iter().map(|(name, _)| name).collect();
        if returning.is_empty() {
            return false;
        }
        let attempt = Attempt { returning, ..Attempt::default() };
        let returns = |targets: &[Target]| {
            targets.iter().any(|it| attempt.returning.contains(&it.name.as_str()))
        };
        let Ok(before) = self.attempt(draft, placement, &attempt, returns).await else {
            return false;
        };
        let cause = format!(
            "its preferred member has been healthy for {:#}",
            jiff::SignedDuration::try_from(period).unwrap_or_default()
        );
        self.note_move(draft, &before, MoveReason::Failback, &cause, |_| {});
        // A Job is healthy only once it has ended.
        if before.iter().any(|it| !draft.spec.clusters.contains(it)) && !is_job(self.cx.id) {
            let added = draft.spec.clusters.iter().filter(|it| !has(&before, &it.name));
            self.relocation.history.returning.extend(added.map(|it| (it.name.clone(), None)));
        }
        true
    }

    /// The members that it has failed back to without becoming healthy in time.
    pub(super) fn failed_returns(&mut self, spec: &BindingSpec) -> Vec<String> {
        let mut returning = std::mem::take(&mut self.relocation.history.returning);
        let Some(period) = self.relocation.failback else { return Vec::new() };
        let limit = period.max(spec.failover.as_deref().map_or(DEFAULT_GRACE, Failover::grace));
        let now = self.cx.binder.now();
        let mut failed = Vec::new();
        returning.retain(|member, since| {
            match self.is_healthy_in(member) {
                _ if spec.target(member).is_none() => return false,
                Some(true) => return false,
                Some(false) => {
                    let waited = now.saturating_sub(*since.get_or_insert(now));
                    match limit.saturating_sub(Duration::from_millis(waited)) {
                        Duration::ZERO => failed.push(member.clone()),
                        left => self.look_again_in(left),
                    }
                }
                None => {}
            }
            true
        });
        self.relocation.history.returning = returning;
        failed
    }

    /// None while the member has not been written, or has not reported.
    fn is_healthy_in(&self, member: &str) -> Option<bool> {
        let cx = self.cx;
        let copies = Copies { cx };
        if !copies.is_up(member) || !self.has_copy(member) {
            return None;
        }
        if cx.id.is_bundle() {
            let states = cx.snapshot.rollout(cx.id)?.bundle_states()?;
            return Some(states.get(member)?.problem.is_none());
        }
        let work = cx.works.get(member).filter(|it| cx.binder.inventory().is_reported(it))?;
        Some(copies.is_healthy(work))
    }
}
