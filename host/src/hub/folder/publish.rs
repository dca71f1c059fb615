//! Gives a folder's kinds their resource names, and serves its objects on the host's own API.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::ledger::Ledger;
use super::manifest::{Id, version_of};
use crate::fleet::status::pediaclusters;
use crate::own::OwnObjects;
use crate::resource::{ResourceInfo, ResourceType, usual_plural};

pub struct Publisher {
    own: OwnObjects,
    known: Vec<ResourceInfo>,
    /// By group and kind.
    plurals: HashMap<(String, String), String>,
    published: BTreeMap<Id, (ResourceType, Arc<Value>)>,
}

impl Publisher {
    pub fn new(own: OwnObjects, known: Vec<ResourceInfo>) -> Self {
        known.iter().for_each(|info| own.register(info.clone()));
        Self { own, known, plurals: HashMap::new(), published: BTreeMap::new() }
    }

    pub fn kind_of(&self, group: &str, plural: &str) -> Option<&str> {
        self.plurals
            .iter()
            .find(|((own, _), name)| own == group && *name == plural)
            .map(|((_, kind), _)| kind.as_str())
    }

    pub fn plural_of(&self, group: &str, kind: &str) -> Option<&str> {
        self.plurals.get(&(group.to_owned(), kind.to_owned())).map(String::as_str)
    }

    /// Serves a new state of an object that is there already.
    pub fn replace(&mut self, id: &Id, object: &Arc<Value>) {
        if let Some((resource, held)) = self.published.get_mut(id) {
            held.clone_from(object);
            self.own.publish(resource, &id.namespace, &id.name, Some(shown(id, object)));
        }
    }

    pub fn publish(&mut self, ledger: &Ledger) {
        let earlier_plurals = std::mem::take(&mut self.plurals);
        self.name_kinds(ledger);
        let is_renamed = earlier_plurals != self.plurals;
        for (id, entry) in &ledger.entries {
            let Some(object) = &entry.object else { continue };
            let is_same = |(_, held): &(_, Arc<Value>)| Arc::ptr_eq(held, object);
            if is_renamed || !self.published.get(id).is_some_and(is_same) {
                self.put(id, object);
            }
        }
        self.published.retain(|id, (resource, _)| {
            let stays = ledger.entries.get(id).is_some_and(|entry| entry.object.is_some());
            if !stays {
                self.own.publish(resource, &id.namespace, &id.name, None);
            }
            stays
        });
    }

    fn put(&mut self, id: &Id, object: &Arc<Value>) {
        let plural = &self.plurals[&(id.group.clone(), id.kind.clone())];
        let resource = ResourceType::new(&id.group, version_of(object), plural);
        if let Some((was, _)) = self.published.remove(id).filter(|(was, _)| *was != resource) {
            self.own.publish(&was, &id.namespace, &id.name, None);
        }
        // The first two hold credentials, and members are published with their own status. The third is the host's.
        if id.is_secret()
            || resource.qualified_name() == pediaclusters().qualified_name()
            || id.group == "moorline.io"
        {
            return;
        }
        let is_namespaced = !id.namespace.is_empty();
        self.own.register(ResourceInfo::plain(resource.clone(), &id.kind, is_namespaced));
        self.own.publish(&resource, &id.namespace, &id.name, Some(shown(id, object)));
        self.published.insert(id.clone(), (resource, object.clone()));
    }

    /// From what the host knows, else from a CRD in the folder, else by the usual rule.
    fn name_kinds(&mut self, ledger: &Ledger) {
        let kinds: BTreeSet<_> = ledger.entries.keys().map(|id| (&id.group, &id.kind)).collect();
        self.plurals = kinds
            .into_iter()
            .map(|(group, kind)| ((group.clone(), kind.clone()), usual_plural(kind)))
            .collect();
        let crds = ledger
            .entries
            .iter()
            .filter(|(id, _)| id.kind == "CustomResourceDefinition")
            .filter_map(|(_, entry)| entry.object.as_ref());
        self.plurals.extend(crds.filter_map(|crd| {
            let text = |pointer| Some(crd.pointer(pointer)?.as_str()?.to_owned());
            Some(((text("/spec/group")?, text("/spec/names/kind")?), text("/spec/names/plural")?))
        }));
        self.plurals.extend(
            self.known
                .iter()
                .map(|info| ((info.id.group.clone(), info.kind.clone()), info.id.plural.clone())),
        );
    }
}

/// Without what may be a credential.
fn shown(id: &Id, object: &Value) -> Value {
    let mut shown = crate::import::spec::without_credentials(&id.group, object);
    let mut selectors = object["spec"]["resourceSelectors"].as_array().into_iter().flatten();
    if id.kind.ends_with("OverridePolicy") && selectors.any(|selector| selector["kind"] == "Secret")
    {
        shown["spec"] =
            serde_json::json!({"resourceSelectors": object["spec"]["resourceSelectors"]});
        shown["metadata"].as_object_mut().map(|metadata| metadata.remove("annotations"));
    }
    shown
}
