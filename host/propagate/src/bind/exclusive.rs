//! Break before make, for `purgeMode: Directly`: no copy starts while the one that it replaces may be running.

use moorline_rules::schedule::Target;

use super::Reconciler;
use super::handover::Copies;
use crate::binding::{self, Binding};
use crate::kinds::may_run;
use crate::work::{EXCLUSIVE, WorkExt};

impl Reconciler<'_> {
    pub(super) fn is_exclusive(&self, binding: &Binding, member: &str) -> bool {
        binding.spec.is_exclusive(member) && may_run(self.cx.id)
    }

    pub(super) fn is_declared_lost(&self, member: &str) -> bool {
        self.cx.snapshot.availability.members.get(member).is_some_and(|it| it.is_lost())
    }

    /// Why no member may take over yet.
    pub(super) fn exclusive_delay(&self, binding: &Binding) -> Option<String> {
        let snapshot = self.cx.snapshot;
        let works = self
            .cx
            .works
            .iter()
            .take_while(|_| binding.spec.failover.is_some() && !self.cx.binder.ignores_holds);
        let mut old = works.filter(|(name, work)| {
            binding::claim(&work.metadata).is_some()
                && binding.spec.target(name).is_none()
                && self.is_exclusive(binding, name)
                && snapshot.members.contains_key(*name)
                && !(self.is_declared_lost(name)
                    && work.metadata.annotations.contains_key(EXCLUSIVE))
        });
        let (name, _) = old.next()?;
        let fix = match (Copies { cx: &self.cx }).is_up(name) {
            true => String::new(),
            false => format!("; if nothing runs there, say so with `moorline drain {name} --lost`"),
        };
        Some(format!(
            "its purgeMode is Directly, so it starts once the copy in {name} has gone{fix}"
        ))
    }

    /// Why an exclusive copy may not go yet. It goes only when another can start at once, or has.
    pub(super) fn unready_takers(&self, binding: &Binding) -> Option<String> {
        let copies = Copies { cx: &self.cx };
        let has_its_share = |target: &Target| {
            let work = self.cx.works.get(&target.name).filter(|work| work.is_placed());
            work.is_some_and(|work| work.spec.replicas >= target.replicas)
        };
        let is_taken_over =
            binding.spec.clusters.iter().all(has_its_share) && copies.is_anywhere(&binding.spec);
        (self.ready_takers.is_empty() && !is_taken_over)
            .then(|| "no other member may take over yet".into())
    }
}
