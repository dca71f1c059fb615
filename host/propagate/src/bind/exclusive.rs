//! Break before make, for `purgeMode: Directly`: no copy starts while the one that it replaces may be running.

use moorline_rules::schedule::Target;
use moorline_store::deletion_guard::{GuardDecision, Request, Scope};

use super::Reconciler;
use super::handover::Copies;
use crate::binding::{self, Binding};
use crate::kinds::may_run;
use crate::work::{EXCLUSIVE, Work, WorkExt};

impl Reconciler<'_> {
    pub(super) fn is_exclusive(&self, binding: &Binding, member: &str) -> bool {
        binding.spec.is_exclusive(member) && may_run(self.cx.id)
    }

    pub(super) fn is_declared_lost(&self, member: &str) -> bool {
        self.cx.snapshot.availability.members.get(member).is_some_and(|it| it.is_lost())
    }

    /// Why no member may take over yet.
    pub(super) fn exclusive_delay(&self, binding: &Binding) -> Option<String> {
        let works = self
            .cx
            .works
            .iter()
            .take_while(|_| binding.spec.failover.is_some() && !self.cx.binder.ignores_holds);
        let is_removed = |name: &str| !self.cx.snapshot.members.contains_key(name);
        let mut old = works.filter(|(name, work)| {
            binding::claim(&work.metadata).is_some()
                && binding.spec.target(name).is_none()
                && self.is_exclusive(binding, name)
                && !((self.is_declared_lost(name) || is_removed(name))
                    && work.metadata.annotations.contains_key(EXCLUSIVE))
        });
        let (name, _) = old.next()?;
        let fix = match (Copies { cx: &self.cx }).is_up(name) {
            true => String::new(),
            false if is_removed(name) => {
                "; that member has been removed, so if nothing runs there, say so with `moorline confirm`".into()
            }
            false => format!("; if nothing runs there, say so with `moorline drain {name} --lost`"),
        };
        Some(format!(
            "its purgeMode is Directly, so it starts once the copy in {name} has gone{fix}"
        ))
    }

    /// Whether the Work of a removed member must stay, since removing a member does not stop its copy.
    pub(super) fn may_outlive_its_member(&mut self, work: &Work, binding: &Binding) -> bool {
        let member = &*work.spec.member;
        if !self.is_exclusive(binding, member)
            || binding::claim(&work.metadata).is_none()
            || work.metadata.annotations.contains_key(EXCLUSIVE)
            || work.job_end().is_some()
            || binding.metadata.deletion_timestamp.is_some()
            || self.cx.binder.ignores_holds
            || self.is_taken_over(binding)
        {
            return false;
        }
        let scope = Scope::Move(member.into());
        let request = Request {
            uid: work.spec.template.uid.to_string(),
            hold_reason: Some("its purgeMode is Directly, and its copy may still run there".into()),
            version: work.revision(),
            ..Request::default()
        };
        let verdict = self.cx.binder.guard.state().request(&scope, self.cx.id, request);
        self.requested.push(scope);
        !matches!(verdict, GuardDecision::Approved(_))
    }

    /// Why an exclusive copy may not go yet. It goes only when another can start at once, or has.
    pub(super) fn unready_takers(&self, binding: &Binding) -> Option<String> {
        (self.ready_takers.is_empty() && !self.is_taken_over(binding))
            .then(|| "no other member may take over yet".into())
    }

    fn is_taken_over(&self, binding: &Binding) -> bool {
        let has_its_share = |target: &Target| {
            let work = self.cx.works.get(&target.name).filter(|work| work.is_placed());
            work.is_some_and(|work| work.spec.replicas >= target.replicas)
        };
        binding.spec.clusters.iter().all(has_its_share)
            && Copies { cx: &self.cx }.is_anywhere(&binding.spec)
    }
}
