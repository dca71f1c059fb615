//! Finds what stands on the hub, and has no effect on any member.

use std::collections::{BTreeMap, BTreeSet};

use moorline_core::id::Id;
use moorline_core::text::some_of;
use moorline_hub::Hub;
use moorline_rules::policy::{OWN_KINDS, is_own_group, is_system_namespace};

use crate::kinds::is_namespace;
use crate::policies::title;
use crate::snapshot::{Presence, Snapshot};
use crate::store::Store;

const MAX_NAMED: usize = 10;

/// A folder's objects that have no binding.
pub fn objects(hub: &Hub, snapshot: &Snapshot, store: &Store) -> Vec<Id> {
    let mut ids = hub.declared();
    let has_members = ids.iter().any(|id| id.group.ends_with("clusterpedia.io"));
    let is_credential =
        |id: &Id| has_members && id.is_secret() && id.namespace == snapshot.own_namespace;
    let index = store.index();
    ids.retain(|id| {
        (!is_own_group(&id.group) || is_unknown_kind(id))
            && !is_credential(id)
            && !index.bindings.contains_key(id)
    });
    ids
}

/// Karmada's clusters and interpreters are read elsewhere.
fn is_unknown_kind(id: &Id) -> bool {
    is_own_group(&id.group)
        && !OWN_KINDS.contains(&(&id.group, &id.kind))
        && !["policy.clusterpedia.io", "cluster.karmada.io", "config.karmada.io"]
            .contains(&&*id.group)
}

pub fn reason(id: &Id, snapshot: &Snapshot) -> &'static str {
    match snapshot.may_be_template(id) {
        true => "no policy or Bundle selects it",
        false if is_unknown_kind(id) => "Moorline does not implement this kind",
        false if is_namespace(id) && is_system_namespace(&id.name) => {
            "a `kube-*` namespace is never created"
        }
        false if id.namespace == snapshot.own_namespace => {
            "it is in the hub's own namespace; give it another"
        }
        false => "such an object is never sent",
    }
}

/// A line for each reason.
pub fn notes(ids: &[Id], snapshot: &Snapshot) -> Vec<String> {
    let reasons: BTreeSet<_> = ids.iter().map(|id| reason(id, snapshot)).collect();
    let lines = reasons.into_iter().map(|why| {
        let such: Vec<_> = ids.iter().filter(|id| reason(id, snapshot) == why).collect();
        format!("{} not delivered ({why}): {}", such.len(), some_of(such.iter(), MAX_NAMED))
    });
    lines.collect()
}

/// The valid override policies that have shaped no Work, and select no template that has yet to reach a member.
pub fn idle_overrides(snapshot: &Snapshot, store: &Store) -> Option<String> {
    let valid = snapshot.overrides.0.iter().filter(|(_, parsed)| parsed.policy.fault.is_none());
    let mut idle: BTreeMap<_, _> =
        valid.map(|((namespace, name), parsed)| (title(namespace, name), &parsed.policy)).collect();
    if idle.is_empty() {
        return None;
    }
    let index = store.index();
    let used = index.works().flat_map(|(_, work)| &work.spec.overrides);
    used.for_each(|title| _ = idle.remove(title));
    for (id, binding) in &index.bindings {
        if !idle.is_empty()
            && binding.status.aggregated_status.iter().any(|member| !member.up_to_date)
            && let Presence::Present(versions) = snapshot.template(id)
        {
            idle.retain(|_, policy| !versions.iter().any(|template| policy.selects(template)));
        }
    }
    (!idle.is_empty()).then(|| {
        format!("these override policies match nothing: {}", some_of(idle.keys(), MAX_NAMED))
    })
}
