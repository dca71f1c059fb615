//! Gives a folder's kinds their resource names, and serves its objects on the host's own API.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::take;
use std::sync::Arc;

use moorline_core::id::Id;
use moorline_core::resource::{
    IMPORT_GROUP, ResourceInfo, ResourceType, pediaclusters, short_names_of, usual_plural,
};
use moorline_rules::annotations::{CONTENTS, VARIANTS};
use moorline_store::local_objects::LocalObjects;
use serde_json::Value;

use super::manifest::version_of;
use super::object_table::ObjectTable;

/// Of an override policy.
const HARMLESS_PARTS: [&str; 4] =
    ["resourceSelectors", "targetCluster", "imageOverrider", "labelsOverrider"];

pub struct Publisher {
    local_objects: LocalObjects,
    known: Vec<ResourceInfo>,
    /// By group and kind.
    plurals: HashMap<(String, String), String>,
    /// By group and plural.
    kinds: HashMap<(String, String), String>,
    /// From the folder's CRDs, by group and kind.
    short_names: HashMap<(String, String), Vec<String>>,
    published: BTreeMap<Id, (ResourceType, Arc<Value>)>,
}

impl Publisher {
    pub fn new(local_objects: LocalObjects, known: Vec<ResourceInfo>) -> Self {
        known.iter().for_each(|info| local_objects.register(info.clone()));
        Self {
            local_objects,
            known,
            plurals: HashMap::new(),
            kinds: HashMap::new(),
            short_names: HashMap::new(),
            published: BTreeMap::new(),
        }
    }

    pub fn kind_of(&self, group: &str, plural: &str) -> Option<&str> {
        self.kinds.get(&(group.to_owned(), plural.to_owned())).map(String::as_str)
    }

    pub fn plural_of(&self, group: &str, kind: &str) -> Option<&str> {
        self.plurals.get(&(group.to_owned(), kind.to_owned())).map(String::as_str)
    }

    /// The kinds that the folder has or defines, with their names only.
    pub fn types(&self) -> impl Iterator<Item = ResourceInfo> {
        self.plurals.iter().map(|(key @ (group, kind), plural)| ResourceInfo {
            short_names: self.short_names.get(key).cloned().unwrap_or_default(),
            ..ResourceInfo::plain(ResourceType::new(group, "", plural), kind, true)
        })
    }

    /// Serves a new state of an object that is there already.
    pub fn replace(&mut self, id: &Id, object: &Arc<Value>) {
        if let Some((resource, held)) = self.published.get_mut(id) {
            held.clone_from(object);
            self.local_objects.publish(resource, &id.namespace, &id.name, Some(shown(id, object)));
        }
    }

    pub fn publish(&mut self, object_table: &ObjectTable) {
        let earlier = (take(&mut self.plurals), take(&mut self.kinds));
        self.name_kinds(object_table);
        let is_renamed = earlier.0 != self.plurals || earlier.1 != self.kinds;
        let mut published = take(&mut self.published);
        published.retain(|id, (resource, _)| {
            let stays = object_table.entries.get(id).is_some_and(|entry| entry.object.is_some())
                && (!is_renamed || self.has_its_plural(id));
            if !stays {
                self.local_objects.publish(resource, &id.namespace, &id.name, None);
            }
            stays
        });
        self.published = published;
        for (id, entry) in &object_table.entries {
            let Some(object) = &entry.object else { continue };
            let is_same = |(_, held): &(_, Arc<Value>)| Arc::ptr_eq(held, object);
            if (is_renamed || !self.published.get(id).is_some_and(is_same))
                && self.has_its_plural(id)
            {
                self.put(id, object);
            }
        }
    }

    fn put(&mut self, id: &Id, object: &Arc<Value>) {
        let plural = &self.plurals[&(id.group.to_string(), id.kind.to_string())];
        let resource = ResourceType::new(&id.group, version_of(object), plural);
        if let Some((was, _)) = self.published.remove(id).filter(|(was, _)| *was != resource) {
            self.local_objects.publish(&was, &id.namespace, &id.name, None);
        }
        // The first two hold credentials, and members are published with their own status. The third is the host's.
        if id.is_secret()
            || resource.qualified_name() == pediaclusters().qualified_name()
            || (id.group == "moorline.io" && !id.is_bundle())
        {
            return;
        }
        let is_namespaced = !id.namespace.is_empty();
        self.local_objects.register(ResourceInfo::plain(resource.clone(), &id.kind, is_namespaced));
        self.local_objects.publish(&resource, &id.namespace, &id.name, Some(shown(id, object)));
        self.published.insert(id.clone(), (resource, object.clone()));
    }

    /// From what the host knows, else from a CRD in the folder, else by the usual rule.
    ///
    /// Kinds that differ only in case have one plural, which stays with the one that was there first.
    fn name_kinds(&mut self, object_table: &ObjectTable) {
        let mut oldest = BTreeMap::new();
        for (id, entry) in &object_table.entries {
            let since = oldest.entry((&id.group, &id.kind)).or_insert(&entry.created);
            *since = (*since).min(&entry.created);
        }
        let by_age: BTreeSet<_> = oldest.into_iter().map(|(kind, since)| (since, kind)).collect();
        let usual = by_age
            .into_iter()
            .rev()
            .map(|(_, (group, kind))| (group.to_string(), kind.to_string(), usual_plural(kind)));
        let crds = object_table
            .entries
            .iter()
            .filter(|(id, _)| id.kind == "CustomResourceDefinition")
            .filter_map(|(_, entry)| entry.object.as_ref());
        self.short_names.clear();
        let defined = crds.filter_map(|crd| {
            let text = |pointer| Some(crd.pointer(pointer)?.as_str()?.to_owned());
            let group = text("/spec/group")?;
            let kind = text("/spec/names/kind")?;
            self.short_names.insert((group.clone(), kind.clone()), short_names_of(crd));
            Some((group, kind, text("/spec/names/plural")?))
        });
        let known = self
            .known
            .iter()
            .map(|info| (info.id.group.clone(), info.kind.clone(), info.id.plural.clone()));
        for (group, kind, plural) in usual.chain(defined).chain(known) {
            self.plurals.insert((group.clone(), kind.clone()), plural.clone());
            self.kinds.insert((group, plural), kind);
        }
    }

    fn has_its_plural(&self, id: &Id) -> bool {
        let plural = self.plural_of(&id.group, &id.kind);
        plural.and_then(|plural| self.kind_of(&id.group, plural)) == Some(&id.kind)
    }
}

/// Without what may be a credential.
fn shown(id: &Id, object: &Value) -> Value {
    let mut shown = object.clone();
    if id.group == IMPORT_GROUP {
        // A template may have a credential written into it, and kubectl repeats the whole object in an annotation.
        for (part, key) in [("spec", "template"), ("metadata", "annotations")] {
            if let Some(Value::Object(part)) = shown.get_mut(part) {
                part.remove(key);
            }
        }
    }
    if id.group == "policy.karmada.io" && !id.kind.ends_with("PropagationPolicy") {
        hide_values(&mut shown["spec"]);
        shown["metadata"].as_object_mut().map(|metadata| metadata.remove("annotations"));
    }
    let mut remove = |pointer, key| shown.pointer_mut(pointer)?.as_object_mut()?.remove(key);
    remove("", VARIANTS);
    if id.is_bundle() {
        remove("/spec", "values");
        remove("/metadata/annotations", CONTENTS);
    }
    moorline_core::credentials::hidden(&shown).unwrap_or(shown)
}

/// Only the template tells whether a value that an override puts into it is a password.
fn hide_values(part: &mut Value) {
    match part {
        Value::Array(items) => items.iter_mut().for_each(hide_values),
        Value::Object(fields) => {
            fields.remove("value");
            let others =
                fields.iter_mut().filter(|(key, _)| !HARMLESS_PARTS.contains(&key.as_str()));
            others.for_each(|(_, field)| hide_values(field));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_kind_in_another_case_does_not_take_the_plural_from_the_one_that_has_it() {
        for (first, later) in
            [("Cluster", "CLUSTER"), ("Cluster", "cluster"), ("cluster", "Cluster")]
        {
            let mut object_table = ObjectTable::new("/hub".into());
            for kind in [first, later] {
                let object =
                    json!({"apiVersion": "a.io/v1", "kind": kind, "metadata": {"name": "a"}});
                object_table.create(object, Value::to_string).unwrap();
            }
            let entry = object_table.entries.iter_mut().find(|(id, _)| id.kind == first).unwrap().1;
            entry.created = "2000-01-01T00:00:00Z".into();
            let mut publisher = Publisher::new(LocalObjects::default(), Vec::new());
            publisher.publish(&object_table);
            assert_eq!(publisher.kind_of("a.io", "clusters"), Some(first));
            assert!(publisher.published.keys().map(|id| &id.kind).eq([first]));
        }
    }
}
