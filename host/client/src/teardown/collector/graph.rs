//! Who owns whom, as the watches have told it. Each change returns the UIDs that need a look because of it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use moorline_core::resource::{ResourceInfo, ResourceType, group_of};

use super::decision::{FOREGROUND, ORPHAN};
use crate::teardown::object::{Object, Owner};

pub struct Node {
    pub info: Arc<ResourceInfo>,
    pub object: Object,
}

#[derive(Default)]
pub struct Graph {
    nodes: HashMap<String, Arc<Node>>,
    /// By the owner's UID, whether or not that exists.
    families: HashMap<String, Family>,
}

#[derive(Default)]
struct Family {
    dependents: HashSet<String>,
    is_owner_deleted: bool,
}

impl Graph {
    pub fn get(&self, uid: &str) -> Option<Arc<Node>> {
        self.nodes.get(uid).cloned()
    }

    pub fn dependents(&self, uid: &str) -> Vec<Arc<Node>> {
        let uids = self.families.get(uid).into_iter().flat_map(|family| &family.dependents);
        uids.filter_map(|uid| self.get(uid)).collect()
    }

    /// Whether it has just the object that the reference names, and that is not waiting for its dependents to go.
    pub fn confirms(&self, owner: &Owner, namespace: &str) -> bool {
        self.nodes.get(&owner.uid).is_some_and(|node| {
            let Node { info, object } = &**node;
            (info.id.group.as_str(), &info.kind, &object.name)
                == (group_of(&owner.api_version), &owner.kind, &owner.name)
                && (!info.namespaced || object.namespace == namespace)
                && !object.awaits(FOREGROUND)
        })
    }

    pub fn saw_deletion_of(&self, owner: &Owner) -> bool {
        self.families.get(&owner.uid).is_some_and(|family| family.is_owner_deleted)
    }

    pub fn put(&mut self, info: &Arc<ResourceInfo>, object: Object) -> Vec<String> {
        let node = Arc::new(Node { info: info.clone(), object });
        let object = &node.object;
        let old = self.nodes.insert(node.object.uid.clone(), node.clone());
        let state =
            |object: &Object| [FOREGROUND, ORPHAN].map(|finalizer| object.awaits(finalizer));
        if old.as_ref().is_some_and(|old| {
            old.object.owners == object.owners && state(&old.object) == state(object)
        }) {
            return Vec::new();
        }
        for owner in &object.owners {
            self.families
                .entry(owner.uid.clone())
                .or_default()
                .dependents
                .insert(object.uid.clone());
        }
        let mut due = old.map(|old| self.unlink(&old.object, &object.owners)).unwrap_or_default();
        if !object.owners.is_empty() || state(object).contains(&true) {
            due.push(object.uid.clone());
        }
        if object.awaits(FOREGROUND) {
            due.extend(self.dependent_uids(&object.uid));
        }
        due
    }

    pub fn record_deletion(&mut self, uid: &str) -> Vec<String> {
        if let Some(family) = self.families.get_mut(uid) {
            family.is_owner_deleted = true;
        }
        self.remove(uid)
    }

    pub fn replace(&mut self, info: &Arc<ResourceInfo>, objects: Vec<Object>) -> Vec<String> {
        let mut due = self.prune(&info.id, &objects.iter().map(|object| &object.uid).collect());
        due.extend(objects.into_iter().flat_map(|object| self.put(info, object)));
        due
    }

    pub fn forget(&mut self, id: &ResourceType) -> Vec<String> {
        self.prune(id, &HashSet::new())
    }

    fn prune(&mut self, id: &ResourceType, kept: &HashSet<&String>) -> Vec<String> {
        let gone =
            self.nodes.iter().filter(|(uid, node)| node.info.id == *id && !kept.contains(uid));
        let gone: Vec<_> = gone.map(|(uid, _)| uid.clone()).collect();
        gone.iter().flat_map(|uid| self.remove(uid)).collect()
    }

    fn remove(&mut self, uid: &str) -> Vec<String> {
        let mut due =
            self.nodes.remove(uid).map(|old| self.unlink(&old.object, &[])).unwrap_or_default();
        due.extend(self.dependent_uids(uid));
        due
    }

    /// Takes it from its owners, other than the `kept`. Returns those of either sort that may have waited for it.
    fn unlink(&mut self, old: &Object, kept: &[Owner]) -> Vec<String> {
        for owner in old.owners.iter().filter(|owner| kept.iter().all(|kept| kept.uid != owner.uid))
        {
            if let Some(family) = self.families.get_mut(&owner.uid) {
                family.dependents.remove(&old.uid);
                if family.dependents.is_empty() {
                    self.families.remove(&owner.uid);
                }
            }
        }
        let owners = old.owners.iter().filter_map(|owner| self.nodes.get(&owner.uid));
        owners
            .filter(|owner| owner.object.awaits(FOREGROUND))
            .map(|owner| owner.object.uid.clone())
            .collect()
    }

    fn dependent_uids(&self, uid: &str) -> Vec<String> {
        self.families.get(uid).into_iter().flat_map(|family| &family.dependents).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::teardown::tests::{found, object};

    #[test]
    fn an_owner_that_a_list_lacks_brings_up_its_dependents_and_nothing_is_kept_of_what_went() {
        let mut graph = Graph::default();
        let info = found("Secret", []).info;
        let dependent = object("dependent", &[("Secret", "owner")]);
        assert_eq!(
            graph.replace(&info, vec![object("owner", &[]), dependent.clone()]),
            ["dependent"]
        );
        assert!(graph.put(&info, dependent.clone()).is_empty());

        assert_eq!(graph.replace(&info, vec![dependent.clone()]), ["dependent"]);
        assert!(!graph.saw_deletion_of(&dependent.owners[0]));
        graph.record_deletion("dependent");
        assert!(graph.nodes.is_empty() && graph.families.is_empty());
    }
}
