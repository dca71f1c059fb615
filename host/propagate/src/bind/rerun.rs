//! Only the records know that a Job has run once it has left its member. If they are lost, the operator is asked.

use moorline_rules::bundle::is_hook;
use moorline_rules::kinds::Source;
use moorline_store::deletion_guard::{GuardDecision, Scope};

use super::rendered::Renderings;
use super::{Reconciler, Subject};
use crate::binding::{Binding, Template};
use crate::kinds::is_job;
use crate::work::Work;

const WHY: &str = "it may have run before the host's records were lost or restored";

impl Reconciler<'_> {
    /// Any object of ours in a member may be what shows the loss, so such a Job waits until all types have been listed.
    pub(super) fn is_loss_known(&self, subject: Option<&Subject>) -> bool {
        if !subject.is_some_and(|subject| self.may_have_run(subject)) {
            return true;
        }
        let types =
            self.cx.snapshot.type_caches.iter().filter(|(_, it)| {
                it.is_pending || !it.objects.is_empty() || it.plural == "namespaces"
            });
        let examples = types.map(|((api_version, kind), _)| Template {
            api_version: api_version.clone(),
            kind: kind.clone(),
            ..Template::default()
        });
        examples.filter(|example| !self.is_type_read(example)).count() == 0
    }

    /// Done once for each Job. From then on, the guard remembers what waits.
    pub(super) fn hold_reruns(
        &self,
        subject: &Subject,
        binding: &Binding,
        renderings: &Renderings,
    ) {
        let binder = self.cx.binder;
        if !self.may_have_run(subject) || renderings.is_empty() {
            return;
        }
        binder.unverified.note_judged(self.cx.id);
        // A copy that has yet to move tells how its run has ended.
        let is_moving = self.cx.works.keys().any(|member| !renderings.contains_key(member));
        // A cluster hub's records are not in the host's backup.
        let is_restored =
            self.cx.snapshot.source == Source::Folder && binder.unverified.had_works();
        if (is_restored || binder.inventory().has_found_unrecorded) && !is_moving {
            for member in renderings.keys().filter(|it| !self.cx.works.contains_key(*it)) {
                let scope = Scope::Rerun(member.clone());
                binder.guard.state().hold(&scope, self.cx.id, &binding.spec.template_digest, WHY);
            }
        }
    }

    /// An edit of the Job ends the wait.
    pub(super) fn rerun_delay(&self, work: &Work, binding: &Binding) -> Option<String> {
        if !is_job(self.cx.id) || !work.metadata.uid.is_empty() {
            return None;
        }
        let scope = Scope::Rerun(work.spec.member.to_string());
        let digest = &binding.spec.template_digest;
        let verdict = self.cx.binder.guard.state().verdict_on(&scope, self.cx.id, digest)?;
        (!matches!(verdict, GuardDecision::Approved(_)))
            .then(|| format!("{WHY}; remove or edit the Job, or run it with `moorline confirm`"))
    }

    /// A hook is made to run again at each upgrade.
    fn may_have_run(&self, subject: &Subject) -> bool {
        is_job(self.cx.id)
            && !self.cx.binder.ignores_holds
            && !is_hook(&subject.template)
            && self.cx.binder.unverified.has_job(self.cx.id, &subject.template)
    }

    /// Also in the members for which the Job cannot be rendered now.
    pub(super) fn keep_reruns(&mut self, binding: &Binding, renderings: &Renderings) {
        let lacking =
            renderings.keys().filter(|it| is_job(self.cx.id) && !self.cx.works.contains_key(*it));
        let state = self.cx.binder.guard.state();
        let digest = &binding.spec.template_digest;
        let scopes = lacking.map(|member| Scope::Rerun(member.clone()));
        self.requested
            .extend(scopes.filter(|it| state.verdict_on(it, self.cx.id, digest).is_some()));
    }
}
