//! Finds what stands on the hub, and has no effect on any member.

use std::collections::BTreeSet;

use moorline_core::id::Id;
use moorline_core::text::some_of;
use moorline_hub::Hub;
use moorline_rules::policy::{is_own_group, is_system_namespace};

use crate::kinds::is_namespace;
use crate::policies::title;
use crate::snapshot::Snapshot;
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
        !is_own_group(&id.group) && !is_credential(id) && !index.bindings.contains_key(id)
    });
    ids
}

pub fn reason(id: &Id, snapshot: &Snapshot) -> &'static str {
    match snapshot.may_be_template(id) {
        true => "no policy or Bundle selects it",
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

/// The valid override policies that have shaped no Work.
pub fn idle_overrides(snapshot: &Snapshot, store: &Store) -> Option<String> {
    let valid = snapshot.overrides.0.iter().filter(|(_, parsed)| parsed.policy.fault.is_none());
    let mut idle: BTreeSet<_> =
        valid.map(|((namespace, name), _)| title(namespace, name)).collect();
    let index = store.index();
    let used = index.works.values().flatten().flat_map(|(_, work)| &work.spec.overrides);
    used.for_each(|title| _ = idle.remove(title));
    (!idle.is_empty()).then(|| {
        format!("these override policies match nothing: {}", some_of(idle.iter(), MAX_NAMED))
    })
}
