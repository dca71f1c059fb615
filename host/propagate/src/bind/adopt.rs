//! Brings a template's records up to what its members have, before anything is decided from them.

use moorline_client::error::RequestError;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use moorline_store::deletion_guard::{GuardDecision, Scope};

use super::{Change, Reconciler, Subject, rendered};

use crate::binding::{self, APPLIED_PLACEMENT, Binding, Template, last_edit};
use crate::inventory::{Copy, Difference};
use crate::kinds::is_volume;
use crate::snapshot::Presence;
use crate::task::Task;
use crate::work::{ADOPTED, FINISHED, INPUTS, Work, WorkExt, Workload};

/// Nothing tells a dependency that what needs it is to be created again.
const NEEDER_POLL: Duration = Duration::from_secs(1);

impl Reconciler<'_> {
    /// Has the members that can be written list the template's type, unless they have. It gets another pass then.
    pub(super) fn are_members_read(&self, subject: Option<&Subject>) -> bool {
        let of_work =
            || self.cx.works.values().next().map(|work| Template::clone(&work.spec.template));
        let Some(template) = subject.map(|it| Template::of(&it.template)).or_else(of_work) else {
            return true;
        };
        self.is_type_read(&template)
    }

    pub(super) fn is_type_read(&self, template: &Template) -> bool {
        let writable = self
            .cx
            .snapshot
            .members
            .iter()
            .filter(|(_, member_state)| member_state.obstacle().is_none());
        let unread = self.cx.binder.inventory().await_members(
            &template.id(),
            self.cx.id,
            writable.map(|(name, _)| name),
        );
        let index = self.cx.binder.store.index();
        for applier in unread.iter().filter_map(|member| index.appliers.get(member)) {
            applier.push(Task::list_copies_like(template));
        }
        unread.is_empty()
    }

    /// Makes Works of the versions that the records do not know. Returns whether there were any.
    pub(super) async fn adopt(
        &mut self,
        subject: Option<&Subject<'_>>,
        stored: Option<&Binding>,
    ) -> Result<bool, RequestError> {
        let differences = self.cx.binder.inventory().differences(self.cx.id);
        let latest = self.cx.works.values().map(|work| work.revision()).max().unwrap_or_default();
        let mut adopted = BTreeMap::new();
        let mut is_behind = false;
        let mut objects: BTreeSet<_> = self.cx.works.values().filter_map(object_uid).collect();
        let is_absent = matches!(self.cx.snapshot.template(self.cx.id), Presence::Absent);
        for (member, difference) in &differences {
            let copy = match difference {
                Difference::Unrecorded(copy) => copy,
                Difference::Missing if self.cx.works.contains_key(member) => continue,
                Difference::Missing => {
                    self.cx.binder.inventory().settle(member, self.cx.id);
                    continue;
                }
            };
            let is_wanted = match subject {
                _ if self.cx.works.contains_key(member) => true,
                None if is_absent => false,
                // What needs it may have yet to be adopted.
                None => continue,
                // Another name of the cluster may have shown the same object.
                Some(_) => self.is_lost(copy, latest, stored) && objects.insert(&copy.object.uid),
            };
            if is_wanted {
                is_behind |= copy.revision > latest;
                adopted.insert(member, self.adopted(member, copy, subject, stored));
            } else {
                self.cx.binder.inventory().settle(member, self.cx.id);
            }
        }
        if adopted.is_empty() {
            return Ok(false);
        }
        if let (true, Some(subject), Some(stored)) = (is_behind, subject, stored) {
            let present = self.cx.works.iter().filter(|(name, _)| !differences.contains_key(*name));
            let works = present.map(|(_, work)| &**work).chain(adopted.values());
            self.adopt_placement(subject, stored, works.collect()).await?;
        }
        let members: Vec<_> = adopted.keys().copied().collect();
        self.changes.extend(adopted.into_values().map(|work| Change::Put(Box::new(work))));
        self.write_works().await;
        if !self.outcome.has_failed {
            members.iter().for_each(|member| self.cx.binder.inventory().settle(member, self.cx.id));
        }
        Ok(true)
    }

    /// Lets the appliers create what the members lack, now that this snapshot is known to ask for it.
    pub(super) fn confirm_copies(&mut self, binding: &Binding, staying: &BTreeSet<&String>) {
        let differences = self.cx.binder.inventory().differences(self.cx.id);
        let missing = differences.iter().filter(|(member, difference)| {
            **difference == Difference::Missing && staying.contains(member)
        });
        for (member, _) in missing.filter(|_| !self.cx.snapshot.absent.contains_key(self.cx.id)) {
            let rollback = Scope::Rollback(member.clone());
            let verdict = self.cx.binder.guard.state().verdict(&rollback, self.cx.id);
            if verdict.is_some_and(|verdict| !matches!(verdict, GuardDecision::Approved(_))) {
                continue;
            }
            let mut inventory = self.cx.binder.inventory();
            let is_asked_for = binding.spec.clusters.iter().any(|target| target.name == *member)
                || self.cx.needed_by.get(member).is_none_or(|needers| {
                    needers.iter().any(|needer| inventory.is_settled(member, &needer.id()))
                });
            if !is_asked_for {
                self.look_again_in(NEEDER_POLL);
            } else if !self.outcome.has_failed {
                inventory.settle(member, self.cx.id);
                if let Some(applier) = self.cx.binder.store.index().appliers.get(member) {
                    applier.push(Task::apply(self.cx.id.clone()));
                }
            }
        }
    }

    /// Whether a copy's Work was lost, rather than deleted to leave the object where it is.
    fn is_lost(&self, copy: &Copy, latest: u64, stored: Option<&Binding>) -> bool {
        let written = Duration::from_millis(copy.revision);
        let is_from_before = copy.revision > 0 && !self.cx.binder.guard.state().dates_from(written);
        (stored.is_none() && self.cx.works.values().all(|work| work.is_adopted()))
            || (!is_volume(self.cx.id) && (copy.revision > latest || is_from_before))
    }

    fn adopted(
        &self,
        member: &str,
        copy: &Copy,
        subject: Option<&Subject>,
        stored: Option<&Binding>,
    ) -> Work {
        let policy = subject.and_then(|subject| subject.policy);
        let mut work =
            self.cx.works.get(member).map(|work| Work::clone(work)).unwrap_or_else(|| {
                let mut work = Work::blank(
                    member,
                    Template { uid: Default::default(), ..copy.object.clone() },
                );
                work.spec.origin = self.cx.binder.origin.clone().into();
                let claim = policy.map(|policy| (&*policy.namespace, &*policy.name));
                binding::set_claim(&mut work.metadata, claim);
                work
            });
        work.set_revision(copy.revision);
        work.spec.withdrawing = false;
        if work.spec.workload.digest != copy.digest {
            // A member that answers late may find that the binding has gone on to a newer template meanwhile.
            let behind = stored.filter(|stored| last_edit(stored) <= copy.revision);
            let behind = behind.map(|stored| self.recorded_digest(stored, subject));
            work.metadata.annotations.insert(ADOPTED.into(), behind.unwrap_or_default());
            work.metadata.annotations.retain(|key, _| key != INPUTS && key != FINISHED);
            work.metadata
                .annotations
                .extend(copy.job_end.map(|end| (FINISHED.into(), end.name().into())));

            work.spec.workload =
                Workload { digest: copy.digest.clone(), ..Workload::default() }.into();
            work.spec.replicas = copy.replicas;
            if policy.is_some_and(|policy| policy.spec.propagate_deps) {
                work.spec.dependencies.clone_from(&copy.dependencies);
            }
        }
        work
    }

    /// The digest that the binding has after this pass, unless the template has been edited.
    fn recorded_digest(&self, stored: &Binding, subject: Option<&Subject>) -> String {
        let pruned = subject.map(|it| rendered::prune(&it.template, self.cx.snapshot.source));
        match pruned.map(|pruned| self.drafter().version(stored, &pruned)) {
            Some((digest, false)) => digest,
            _ => stored.spec.template_digest.clone(),
        }
    }

    /// Has the scheduler go on from where the copies are.
    async fn adopt_placement(
        &self,
        subject: &Subject<'_>,
        stored: &Binding,
        mut works: Vec<&Work>,
    ) -> Result<(), RequestError> {
        let Some(policy) = subject.policy.filter(|_| stored.spec.has_own_scheduler()) else {
            return Ok(());
        };
        works.retain(|work| work.is_placed());
        works.sort_by_key(|work| &work.spec.member);
        let mut binding = stored.clone();
        binding.spec.clusters = works.iter().map(|work| work.target()).collect();
        binding.metadata.annotations.remove(APPLIED_PLACEMENT);
        self.drafter().resume_scheduling(&mut binding, &policy.spec.placement);
        let records = self.cx.binder.store.bindings_of(self.cx.id);
        let status = binding.status.clone();
        let written = records.update(binding).await?;
        if written.status != status {
            records.update_status(Binding { status, ..Binding::clone(&written) }).await?;
        }
        Ok(())
    }
}

fn object_uid(work: &Arc<Work>) -> Option<&str> {
    work.status.manifest_statuses.first().map(|reported| reported.identifier.uid.as_str())
}
