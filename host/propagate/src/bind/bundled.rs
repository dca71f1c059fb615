//! What is different for a template that belongs to a Bundle: that chooses its members, and says when it may go to each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use moorline_core::condition;
use moorline_core::id::Id;
use moorline_rules::bundle::{self, Role, Step};
use moorline_rules::kinds::{Health, JobEnd};
use moorline_rules::policy::Placement;
use moorline_rules::selector::ClusterAffinity;
use serde_json::Value;

use super::gates::Gates;
use super::{Reconciler, SCHEDULED, Subject};
use crate::binding::{self, Binding, MemberStatus};
use crate::kinds::{is_crd, is_namespace};
use crate::rollout::{Members, Progress, Rollout};
use crate::work::{CONFLICT, Work, WorkExt};

/// Each withdrawal asks about all, so in a larger Bundle one object stands for those of its kind and labels.
const MAX_ASKED_SIBLINGS: usize = 200;

pub struct Membership<'a> {
    pub bundle: Id,
    rollout: &'a Rollout,
    /// None until the Bundle has been scheduled.
    members: Option<Arc<Members>>,
    /// In each member that is to have the template.
    roles: BTreeMap<String, Role>,
    /// Where only the Bundle holds it, which says so itself.
    pub waiting_in: BTreeSet<String>,
}

/// What a Bundle says about writing the present version of one of its objects to a member.
#[derive(PartialEq)]
pub(super) enum BundleRelease {
    /// The template or the member is not a Bundle's.
    NotBundled,
    Held(String),
    Released,
}

impl Membership<'_> {
    pub fn is_placed(&self) -> bool {
        self.members.is_some()
    }

    pub fn members(&self) -> impl Iterator<Item = &String> {
        self.roles.keys()
    }

    /// Whether the Bundle goes somewhere, and has no use for the template there.
    pub fn is_needless(&self) -> bool {
        self.roles.is_empty() && self.members.as_ref().is_some_and(|members| !members.is_empty())
    }

    pub fn is_spent(&self, member: &str) -> bool {
        self.roles.get(member) == Some(&Role::Spent)
    }

    /// For dividing replicas among the Bundle's members.
    pub fn narrowed(&self, placement: &Placement) -> Placement {
        let cluster_names = self.members().cloned().collect();
        Placement {
            cluster_affinity: Some(ClusterAffinity { cluster_names, ..ClusterAffinity::default() }),
            cluster_tolerations: placement.cluster_tolerations.clone(),
            replica_scheduling: placement.replica_scheduling.clone(),
            ..Placement::default()
        }
    }

    fn step(&self, member: &str) -> Option<&Step> {
        if let Role::Delivered(step) = self.roles.get(member)? { Some(step) } else { None }
    }
}

impl<'a> Reconciler<'a> {
    pub(super) fn membership(&self, subject: &Subject<'a>) -> Option<Membership<'a>> {
        let name = &subject.policy?.bundle.as_ref()?.name;
        let rollout =
            self.cx.snapshot.rollouts.get(name).filter(|it| it.objects.contains_key(self.cx.id))?;
        let members = rollout.members();
        let roles =
            members.iter().flat_map(|it| it.iter()).filter_map(
                |(member, is_install)| match Role::of(
                    bundle::variant(&subject.template, member)?,
                    *is_install,
                ) {
                    Role::Skipped => None,
                    Role::Spent if !self.cx.works.contains_key(member) => None,
                    role => Some((member.clone(), role)),
                },
            );
        let roles = roles.collect();
        Some(Membership {
            bundle: Id::of_bundle(name),
            rollout,
            members,
            roles,
            waiting_in: BTreeSet::new(),
        })
    }

    pub(super) fn bundle_release(&mut self, member: &str) -> BundleRelease {
        let Some(membership) = self.membership.as_mut().filter(|it| it.roles.contains_key(member))
        else {
            return BundleRelease::NotBundled;
        };
        let step = membership.step(member).filter(|_| !self.cx.binder.ignores_order);
        let delay = membership.rollout.delay(member, step);
        membership.waiting_in.extend(delay.is_some().then(|| member.into()));
        delay.map_or(BundleRelease::Released, BundleRelease::Held)
    }

    /// Tells the Bundle how the template stands. `statuses` are none until the Bundle has been scheduled.
    pub(super) fn report_to_bundle(&self, binding: &Binding, statuses: Option<&[MemberStatus]>) {
        let Some(membership) = &self.membership else { return };
        let progress = membership.members.as_ref().zip(statuses).map(|(members, statuses)| {
            let is_unplaced =
                |name: &&String| statuses.is_empty() && membership.step(name).is_some();
            let blank = |name: &String| MemberStatus {
                cluster_name: name.clone(),
                ..MemberStatus::default()
            };
            // What cannot be scheduled is missing from all the Bundle's members.
            let missing: Vec<_> = membership.members().filter(is_unplaced).map(blank).collect();
            let scheduled = condition::find(&binding.status.conditions, SCHEDULED);
            let is_scheduled = scheduled.is_none_or(|it| it.status == "True");
            let each = statuses.iter().chain(&missing).filter_map(|status| {
                let step = membership.step(&status.cluster_name)?;
                let mut progress = self.progress(step, status);
                progress.is_up_to_date &= is_scheduled;
                Some((status.cluster_name.clone(), progress))
            });
            (members, each.collect())
        });
        if membership.rollout.report(self.cx.id, binding.clone(), progress) {
            self.cx.binder.store.templates().push(membership.bundle.clone());
        }
    }

    fn progress(&self, step: &Step, status: &MemberStatus) -> Progress {
        let work = self.cx.works.get(&status.cluster_name);
        let has_run = |work: &Arc<Work>| {
            let phase = status.status.as_ref().map(|it| it.parse()["phase"].take());
            work.job_end() == Some(JobEnd::Complete) || phase.is_some_and(|it| it == "Succeeded")
        };
        // Applications share these, so the member's own will do. With any other, a workload would run on foreign settings.
        let is_shared = (is_crd(self.cx.id) || is_namespace(self.cx.id))
            && work.and_then(|work| work.outcome()).is_some_and(|it| it.reason == CONFLICT);
        let is_waiting =
            self.membership.iter().any(|it| it.waiting_in.contains(&status.cluster_name));
        // A plan seals each Secret's Work anew, and no member confirms that.
        let was_applied = |work: &Arc<Work>| {
            work.status
                .last_applied
                .as_ref()
                .is_some_and(|it| it.digest == work.spec.workload.digest)
        };
        let is_up_to_date =
            status.up_to_date || (self.cx.binder.ignores_order && work.is_some_and(was_applied));
        let is_done = match is_up_to_date {
            true if step.must_complete() => work.is_some_and(has_run),
            true => !is_crd(self.cx.id) || status.health == Health::Healthy,
            false => is_shared,
        };
        Progress {
            step: step.clone(),
            is_done,
            is_up_to_date: is_up_to_date && !is_waiting,
            health: status.health,
            is_degraded: self
                .observation
                .as_ref()
                .is_some_and(|it| it.degraded.contains(&status.cluster_name)),
            healthy_since: status.healthy_since.clone(),
        }
    }

    /// Why the Bundle that has put this Work in its member, or the one that has the template now, does not let it go yet.
    pub(super) fn bundle_removal_delay(&self, work: &Work) -> Option<String> {
        let former = bundle_of(work).and_then(|name| self.cx.snapshot.rollouts.get(name));
        let present = self.membership.as_ref().filter(|_| work.is_placed()).map(|it| it.rollout);
        let rollouts = former.map(|it| &**it).into_iter().chain(present);
        rollouts
            .filter(|_| !self.cx.binder.ignores_order)
            .find_map(|it| it.removal_delay(&work.spec.member))
    }

    /// A gate for one object of a Bundle also holds the withdrawal of the others. None if the Work is no Bundle's.
    pub(super) fn gates_of_bundle(&self, work: &Work, binding: &Binding) -> Option<Gates> {
        let bundle = bundle_of(work).filter(|_| self.cx.snapshot.chain.has_predicates())?;
        let index = self.cx.binder.store.index();
        let works = index.works_of(&work.spec.member);
        let siblings =
            works.filter(|(id, other)| *id != self.cx.id && bundle_of(other) == Some(bundle));
        let ids = siblings.map(|(id, _)| id.clone()).chain([Id::of_bundle(bundle)]);
        let mut others: Vec<_> = ids.filter_map(|id| index.bindings.get(&id).cloned()).collect();
        if others.len() > MAX_ASKED_SIBLINGS {
            let mut seen = BTreeSet::new();
            others.retain(|it| {
                seen.insert((it.spec.resource.kind.clone(), BTreeMap::clone(&it.metadata.labels)))
            });
        }
        Some(Gates::of_all(self.cx.snapshot, &binding.spec.resource, others))
    }
}

fn bundle_of(work: &Work) -> Option<&str> {
    bundle::named_by(binding::claim(&work.metadata)?.1)
}

/// Helm leaves such an object when its release goes.
pub fn is_kept_by_helm(template: &Value) -> bool {
    template["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
}
