//! `workloadAffinity`: keeps the templates of a group in the same members, or in different ones.

use std::collections::BTreeSet;

use moorline_core::id::Id;
use moorline_rules::availability::Cordon;
use moorline_rules::placement::{Grouping, Placement, WorkloadAffinity};
use tokio::sync::OwnedMutexGuard;

use super::{Binder, Context};
use crate::binding::{Binding, is_claimed_by_bundle};

/// Each other template of a group, with its members.
type Peers = Vec<(Id, BTreeSet<String>)>;

#[derive(Default)]
pub(super) struct Groups {
    together: Peers,
    apart: Peers,
}

/// Two templates of a group must not both take themselves for its first.
pub(super) async fn take_turn(binder: &Binder, draft: &Binding) -> Option<OwnedMutexGuard<()>> {
    draft.spec.placement.as_ref()?.workload_affinity.as_ref()?;
    Some(binder.grouping.clone().lock_owned().await)
}

impl Groups {
    pub(super) fn of(cx: &Context, draft: &Binding, placement: &Placement) -> Self {
        let Some(own) = &placement.workload_affinity else { return Self::default() };
        let peers = |part: fn(&WorkloadAffinity) -> &Option<Grouping>| -> Peers {
            let Some(key) = part(own).as_ref().map(|it| &it.group_by_label_key) else {
                return Peers::new();
            };
            let Some(value) = draft.metadata.labels.get(key) else { return Peers::new() };
            let index = cx.binder.store.index();
            let others = index.bindings.iter().filter(|(id, other)| {
                let theirs =
                    other.spec.placement.as_ref().and_then(|it| it.workload_affinity.as_ref());
                *id != cx.id
                    && id.namespace == cx.id.namespace
                    && id.is_bundle() == is_claimed_by_bundle(other)
                    && theirs.is_some_and(|it| part(it) == part(own))
                    && other.metadata.labels.get(key) == Some(value)
            });
            let mut peers: Peers = others
                .map(|(id, it)| {
                    (id.clone(), it.spec.clusters.iter().map(|it| it.name.clone()).collect())
                })
                .collect();
            peers.sort();
            peers
        };
        let mut together = peers(|it| &it.affinity);
        // A group could never leave a member if each of it had to stay with the others.
        let availability = &cx.snapshot.availability;
        let is_being_left = |name: &String| {
            availability.members.get(name).is_some_and(|it| it.cordon >= Some(Cordon::Draining))
                || (draft.spec.failover.is_some()
                    && availability.cause(name, placement, 0).is_some())
        };
        together.iter_mut().for_each(|(_, members)| members.retain(|name| !is_being_left(name)));
        together.retain(|(_, members)| !members.is_empty());
        Self { together, apart: peers(|it| &it.anti_affinity) }
    }

    /// Why the template may not be newly placed in the member.
    pub(super) fn bar(&self, member: &str) -> Option<String> {
        let lacking = self.together.iter().find(|(_, members)| !members.contains(member));
        let present = self.apart.iter().find(|(_, members)| members.contains(member));
        (lacking.map(|(id, _)| format!("it lacks {id}, which workloadAffinity keeps it with")))
            .or_else(|| {
                present.map(|(id, _)| format!("it has {id}, which workloadAffinity keeps it from"))
            })
    }
}
