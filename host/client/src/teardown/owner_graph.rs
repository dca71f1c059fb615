//! Who owns whom, among objects that were listed together with all their owners' kinds.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use moorline_core::resource::ResourceInfo;

use super::inventory::Inventory;
use super::served::Served;
use super::{Cluster, Object};

/// The UIDs of those that go when `goes` do: they, and in turn each object whose owners all go or are gone.
pub fn going(
    inventory: &Inventory,
    goes: impl Fn(&ResourceInfo, &Object) -> bool,
) -> HashSet<&str> {
    let listed = inventory.objects().map(|(_, object)| &object.uid);
    let present: HashSet<_> = listed.chain(&inventory.unknown_owners).map(String::as_str).collect();
    let mut dependents = HashMap::<_, Vec<_>>::new();
    let mut live_owners = HashMap::new();
    let mut pending = Vec::new();
    for (info, object) in inventory.objects() {
        let owners = object.owners.iter().map(|owner| owner.uid.as_str());
        let owners: HashSet<_> = owners.filter(|uid| present.contains(uid)).collect();
        if goes(info, object) || (owners.is_empty() && !object.owners.is_empty()) {
            pending.push(object.uid.as_str());
        }
        live_owners.insert(object.uid.as_str(), owners.len());
        for owner in owners {
            dependents.entry(owner).or_default().push(object.uid.as_str());
        }
    }
    let mut going = HashSet::new();
    while let Some(uid) = pending.pop() {
        going.insert(uid);
        for dependent in dependents.remove(uid).unwrap_or_default() {
            if *live_owners.entry(dependent).and_modify(|count| *count -= 1).or_default() == 0 {
                pending.push(dependent);
            }
        }
    }
    going
}

impl Cluster {
    /// Adds the kinds of the inventory's owners, and of theirs. An owner that is missing from a whole inventory is then gone.
    pub(super) async fn add_owners(
        &self,
        inventory: &mut Inventory,
        served: &Served,
        namespace: &str,
    ) {
        let name = |info: &ResourceInfo| info.id.qualified_name();
        let mut listed: HashSet<_> =
            inventory.found.iter().map(|found| name(&found.info)).collect();
        loop {
            let mut wanted = Vec::new();
            let mut unserved = BTreeSet::new();
            let mut failures = BTreeSet::new();
            for owner in inventory.objects().flat_map(|(_, object)| &object.owners) {
                match served.resolve(&owner.api_version, &owner.kind) {
                    Ok(Some(info)) if listed.insert(name(info)) => {
                        wanted.push(Arc::new(info.clone()))
                    }
                    Ok(Some(_)) => {}
                    Ok(None) => _ = unserved.insert(owner.uid.clone()),
                    Err(error) => _ = failures.insert(error.to_string()),
                }
            }
            if wanted.is_empty() {
                inventory.unknown_owners = unserved;
                return inventory.undiscovered.extend(failures);
            }
            self.requests().extend(inventory, served, namespace, wanted).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::teardown::tests::{found, object};

    #[test]
    fn an_object_goes_once_it_has_no_owner_that_stays() {
        let owned = |name, owners: &[&'static str]| {
            object(name, &owners.iter().map(|owner| ("Secret", *owner)).collect::<Vec<_>>())
        };
        let objects = [
            owned("seed", &[]),
            owned("stays", &[]),
            owned("child", &["seed"]),
            owned("grandchild", &["child", "absent", "child"]),
            owned("bereft", &["absent"]),
            owned("shared", &["seed", "stays"]),
            owned("hen", &["egg"]),
            owned("egg", &["hen"]),
        ];
        let inventory = Inventory { found: vec![found("Secret", objects)], ..Inventory::default() };
        assert_eq!(
            going(&inventory, |_, object| object.name == "seed"),
            ["seed", "child", "grandchild", "bereft"].into()
        );
    }
}
