//! Gives a custom object a namespace, or takes it away, by the scope of its kind.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use moorline_client::discovery::Catalogs;
use moorline_core::data_dir;
use moorline_core::id::Id;
use moorline_core::json_text::JsonText;
use moorline_core::resource::is_built_in_group;
use moorline_rules::annotations::VARIANTS;
use moorline_rules::policy::is_own_group;
use serde::{Deserialize, Serialize};

use super::declarations::owner;
use super::manifest::{Namespaces, set_scope};
use super::tree::Reading;

/// What the members have said of the folder's kinds. It is stored, so that no object changes its identity at a restart.
pub struct Scopes {
    path: PathBuf,
    known: Known,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Known {
    /// By `KIND.GROUP`.
    namespaced: BTreeMap<String, bool>,
}

impl Scopes {
    pub fn open(path: PathBuf) -> Result<Self> {
        let known = data_dir::load(&path)?.unwrap_or_default();
        Ok(Self { path, known })
    }

    /// The members' word wins over a CRD in the folder, since a scope cannot change. `namespaces` are those of the Bundles.
    pub fn apply(
        &mut self,
        reading: &mut Reading,
        catalogs: Option<&Catalogs>,
        namespaces: &BTreeMap<String, String>,
    ) -> Result<()> {
        let objects =
            || reading.files.values().flat_map(|file| file.objects.iter().flat_map(|it| &**it));
        let custom = objects().map(|(id, _)| id).filter(|id| is_custom(id));
        let kinds: BTreeMap<_, _> = custom.map(|id| (key(&id.kind, &id.group), id)).collect();
        let mut known = self.known.clone();
        known.namespaced.extend(
            kinds.iter().filter_map(|(key, id)| Some((key.clone(), agreed(id, catalogs?)?))),
        );
        let mut scopes: BTreeMap<_, _> =
            objects().filter(|_| !kinds.is_empty()).filter_map(defined).collect();
        scopes.extend(known.namespaced.clone());
        if known != self.known {
            data_dir::save(&self.path, &known)?;
            self.known = known;
        }
        let is_misplaced = |id: &Id| {
            is_custom(id) && scopes.get(&key(&id.kind, &id.group)) == Some(&id.namespace.is_empty())
        };
        for objects in reading.files.values_mut().flat_map(|file| &mut file.objects) {
            if objects.iter().any(|(id, _)| is_misplaced(id)) {
                reading.rescoped.extend(
                    objects.iter().map(|(id, _)| id).filter(|id| is_misplaced(id)).cloned(),
                );
                let settled = objects.iter().map(|(id, object)| match is_misplaced(id) {
                    true => rescoped(id, object, namespaces),
                    false => (id.clone(), object.clone()),
                });
                *objects = settled.collect();
            }
        }
        Ok(())
    }
}

fn is_custom(id: &Id) -> bool {
    !is_built_in_group(&id.group) && !is_own_group(&id.group)
}

fn key(kind: &str, group: &str) -> String {
    format!("{kind}.{group}")
}

/// None if no member serves the kind, or they disagree.
fn agreed(id: &Id, catalogs: &Catalogs) -> Option<bool> {
    let mut scopes = catalogs.values().flatten().filter_map(|catalog| {
        let info =
            catalog.resources.iter().find(|it| it.kind == id.kind && it.id.group == id.group);
        Some(info?.namespaced)
    });
    scopes.next().filter(|first| scopes.all(|other| other == *first))
}

fn defined((id, crd): &(Id, JsonText)) -> Option<(String, bool)> {
    let spec = (id.kind == "CustomResourceDefinition").then(|| crd.as_json().get("spec"))??;
    let is_namespaced = match &*spec.str("scope")? {
        "Namespaced" => true,
        "Cluster" => false,
        _ => return None,
    };
    Some((key(&spec.get("names")?.str("kind")?, &spec.str("group")?), is_namespaced))
}

fn rescoped(id: &Id, text: &JsonText, namespaces: &BTreeMap<String, String>) -> (Id, JsonText) {
    let of_bundle = owner(text).and_then(|bundle| namespaces.get(&bundle));
    let default = Namespaces::only(of_bundle.map_or("", String::as_str)).usual;
    let default = id.namespace.is_empty().then_some(default);
    let mut object = text.parse();
    let variants = object.get_mut(VARIANTS).and_then(|it| it.as_object_mut()).into_iter().flatten();
    for (_, variant) in variants.filter(|(_, variant)| variant.is_object()) {
        set_scope(&mut id.clone(), variant, default);
    }
    let mut id = id.clone();
    set_scope(&mut id, &mut object, default);
    (id, JsonText::of(&object))
}
