//! Moves the replicas that stay unschedulable in a member to members that have room.

use std::time::Duration;

use moorline_rules::policy::Placement;
use moorline_rules::schedule::Target;
use moorline_rules::selector::LabelSelector;
use serde::Deserialize;

use super::attempt::Attempt;
use super::handover::Copies;
use super::place::{CAPACITY_POLL, Scheduler};
use super::relocation::time_of;
use crate::binding::{Binding, MoveReason};
use crate::members::Reachability;
use crate::work::WorkExt;

impl Scheduler<'_> {
    /// Returns whether the binding has other shares now.
    pub(super) async fn move_shortfall(
        &mut self,
        draft: &mut Binding,
        placement: &Placement,
    ) -> bool {
        let Some(failover) =
            draft.spec.failover.as_ref().filter(|_| placement.divides() && !self.is_braked())
        else {
            return false;
        };
        let selector = LabelSelector::deserialize(&self.relocation.template["spec"]["selector"])
            .unwrap_or_default();
        if selector == LabelSelector::default() {
            return false;
        }
        let since =
            Duration::from_millis(self.cx.binder.now()).saturating_sub(failover.toleration());
        let since = time_of(since.as_millis().try_into().unwrap_or_default());
        let mut reduced = Vec::new();
        for target in &draft.spec.clusters {
            reduced.extend(self.reduced(target, &selector, &since).await);
        }
        if reduced.is_empty() {
            return false;
        }
        let cause = format!(
            "some of its pods fit no node in {}",
            Vec::from_iter(reduced.iter().map(|it| it.name.as_str())).join(" and ")
        );
        let shares = draft.spec.clusters.clone();
        let attempt = Attempt { reduced, ..Attempt::default() };
        match self.attempt(draft, placement, &attempt, |targets| targets != shares).await {
            Ok(before) => self.note_move(draft, &before, MoveReason::Unschedulable, &cause, |_| {}),
            Err((obstacle, why)) => self
                .relocation
                .obstacles
                .push((obstacle, format!("{cause}, but they are not moved: {why}"))),
        }
        self.relocation.moved.is_some()
    }

    /// The member's share without its unschedulable pods, if it has any.
    async fn reduced(
        &mut self,
        target: &Target,
        selector: &LabelSelector,
        since: &str,
    ) -> Option<Target> {
        let cx = self.cx;
        // While the member has another share than this, its pods say nothing about this one.
        let work = cx
            .works
            .get(&target.name)
            .filter(|work| work.is_applied() && work.spec.replicas == target.replicas)?;
        let share = target.replicas?;
        let missing =
            u64::from(share).checked_sub(Copies { cx }.serving(work)).filter(|it| *it > 0)?;
        let Reachability::Up(link) = &cx.snapshot.members.get(&target.name)?.reachability else {
            return None;
        };
        self.look_again_in(CAPACITY_POLL);
        let count = link
            .capacity
            .ask(|it| it.unschedulable(&cx.id.namespace, selector, since))
            .await
            .ok()?;
        let count = u32::try_from(missing.min(count as u64)).ok().filter(|it| *it > 0)?;
        Some(Target { name: target.name.clone(), replicas: Some(share - count) })
    }
}
