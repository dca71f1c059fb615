//! Decides when a template may be taken out of a member that is no longer to have it. The applier then does that.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use moorline_rules::policy::{SuspendedMembers, Suspension};
use tokio::time::Instant;

use super::gates::shown;
use super::release::{SUSPENDED, is_suspended};
use super::{Change, Pass, draft};
use crate::hub::Id;
use crate::propagate::binding::{self, Binding, BindingSpec};
use crate::propagate::members::Peer;
use crate::propagate::slips;
use crate::propagate::withdrawals::{Request, Verdict};
use crate::propagate::work::Work;
use crate::resource::timestamp;

/// Nothing tells a dependency that what needs it has caught up, and needs it still.
const NEEDER_POLL: Duration = Duration::from_secs(3);

impl Pass<'_> {
    /// Sees to the Works outside `staying`.
    pub(super) async fn leave_all(&mut self, binding: &Binding, staying: &BTreeSet<&String>) {
        for (name, stored) in
            self.works.clone().into_iter().filter(|(name, _)| !staying.contains(name))
        {
            let Some(peer) = self.snapshot.members.get(&name) else {
                self.changes.push(Change::Forget(stored));
                continue;
            };
            let mut work = Work::clone(&stored);
            work.spec.suspend_dispatching = is_suspended(binding, &name);
            if binding::claim(&work.metadata).is_some() {
                work.spec.preserve_resources_on_deletion |=
                    binding.spec.preserve_resources_on_deletion;
                work.spec.delete_volumes &= binding.spec.delete_volumes;
            }
            if !work.spec.withdrawing {
                match self.may_leave(&work, binding, peer, staying).await {
                    Ok(()) => work.spec.withdrawing = true,
                    Err(None) => {}
                    Err(Some(why)) => {
                        _ = self
                            .held
                            .insert(name.clone(), format!("it is to be withdrawn, but {why}"))
                    }
                }
                self.leaving.push(name);
            }
            self.put(work, Some(stored));
        }
    }

    /// The error is none while its absence settles.
    async fn may_leave(
        &mut self,
        work: &Work,
        binding: &Binding,
        peer: &Peer,
        staying: &BTreeSet<&String>,
    ) -> Result<(), Option<String>> {
        if let Some(needer) = self.lagging_needer(&work.spec.member) {
            self.outcome.again_in = Some(NEEDER_POLL);
            return Err(Some(format!("{needer} needs it in the version that is held there")));
        }
        let request = Request {
            template_uid: work.spec.template.uid.clone(),
            doubt: self.doubt(work, binding),
            needs: work.needs().map(|need| need.id()).collect(),
        };
        let verdict =
            self.binder.withdrawals.lock().ask(self.id, &work.spec.member, request, Instant::now());
        let is_elsewhere = |name: &&String| {
            self.works.get(*name).is_some_and(|work| !work.status.manifest_statuses.is_empty())
        };
        let why = match (verdict, peer.obstacle()) {
            (Verdict::Settling, _) => return Err(None),
            (Verdict::Ask(why), _) => format!("{why}, so it waits for `moorline confirm`"),
            _ if work.spec.suspend_dispatching => SUSPENDED.into(),
            (_, Some(obstacle)) => obstacle.into(),
            _ if !binding.spec.clusters.is_empty()
                && !staying.is_empty()
                && !staying.iter().any(is_elsewhere) =>
            {
                "none of the members that it is placed on has it yet".into()
            }
            _ => {
                let (shown, placed) = (
                    shown(binding),
                    self.shown_members(staying.iter().copied().chain([&work.spec.member])),
                );
                let objection = match self.gates.may_sync(&shown).await {
                    None => self.gates.may_write(&shown, &peer.declared.shown, &placed).await,
                    objection => objection,
                };
                return objection.map_or(Ok(()), |objection| Err(Some(objection.message)));
            }
        };
        Err(Some(why))
    }

    /// Why this withdrawal may not be meant.
    fn doubt(&self, work: &Work, binding: &Binding) -> Option<String> {
        if work.spec.origin != self.binder.origin {
            return Some("the hub is another one than before".into());
        }
        let placement = binding.spec.placement.as_ref();
        let placement = placement.filter(|_| binding.metadata.deletion_timestamp.is_none())?;
        let ([admitted, _, weighed], member) = (placement.member_names(), &work.spec.member);
        let typed = slips::for_member(member, &[admitted, weighed], &self.snapshot.members)?;
        Some(format!("its policy names `{typed}`, which may be a typo for {member}"))
    }

    /// A template that needs this one in a member, and is not at its present version there. A change often points a
    /// workload at a new ConfigMap and deletes the old one, which a member that is held still runs with.
    fn lagging_needer(&self, member: &str) -> Option<Id> {
        let books = &self.binder.books;
        let is_current = |work: &&Arc<Work>| {
            let binding = books.index().bindings.get(&work.id()).cloned();
            let mut statuses = binding.iter().flat_map(|binding| &binding.status.aggregated_status);
            !work.spec.suspend_dispatching
                && !books.templates().is_busy_with(&work.id())
                && statuses.any(|status| status.cluster_name == member && status.up_to_date)
        };
        self.needed_by.get(member)?.iter().find(|work| !is_current(work)).map(|work| work.id())
    }

    /// Stands in for a binding that has gone before its Works.
    pub(super) fn binding_like(&self, work: &Work) -> Binding {
        let suspended = self
            .works
            .values()
            .filter(|work| work.spec.suspend_dispatching)
            .map(|work| work.spec.member.clone());
        let dispatching_on_clusters = Some(SuspendedMembers { cluster_names: suspended.collect() });
        let suspension = Some(Suspension { dispatching_on_clusters, ..Suspension::default() });
        let mut binding = self.new_binding(BindingSpec {
            resource: work.spec.template.clone(),
            suspension,
            delete_volumes: self.works.values().any(|work| work.spec.delete_volumes),
            ..BindingSpec::default()
        });
        binding::set_claim(
            &mut binding.metadata,
            self.works.values().find_map(|work| binding::claim(&work.metadata)),
        );
        binding.metadata.labels = work
            .spec
            .workload
            .manifests
            .first()
            .map(|manifest| crate::propagate::labels_of(&manifest.parse()))
            .unwrap_or_default();
        binding
    }

    /// The binding of a template that is to be nowhere. Its policy, while that lasts, still suspends and preserves.
    pub(super) fn ending(&self, binding: &Binding) -> Binding {
        let mut ending = binding.clone();
        ending.metadata.deletion_timestamp.get_or_insert_with(|| timestamp(jiff::Timestamp::now()));
        if let Some(parsed) = binding::claim(&binding.metadata)
            .and_then(|(namespace, name)| self.snapshot.policies.get(namespace, name))
        {
            ending.spec.suspension =
                draft::suspension(&parsed.policy, ending.spec.suspension.take());
            ending.spec.preserve_resources_on_deletion |=
                parsed.policy.spec.preserve_resources_on_deletion;
            ending.spec.delete_volumes &= parsed.deletes_volumes();
        }
        ending
    }
}
