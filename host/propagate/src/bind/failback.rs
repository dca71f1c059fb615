//! Returns a template to the members that it prefers, once they have been healthy for long enough.

use std::time::Duration;

use moorline_rules::member::Readiness;
use moorline_rules::policy::Placement;
use moorline_rules::schedule::Target;

use super::attempt::Attempt;
use super::place::Scheduler;
use crate::binding::{Binding, MoveReason};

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
        true
    }
}
