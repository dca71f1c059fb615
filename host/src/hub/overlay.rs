//! Makes a hub look as it would after a change, for a dry run. The hub itself is not touched.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::folder::{self, new_uid};
use super::render::{Runner, Settings};
use super::{Catalogs, Hub, Id, Kind, Selector, View};
use crate::resource::usual_plural;
use crate::vault::Vault;

/// Objects that are shown in place of the hub's own, or beside them.
#[derive(Clone, Default)]
pub struct Overlay(Arc<BTreeMap<Id, Value>>);

impl Hub {
    /// With the objects of these files and folders in its views. Of two with one identity, the later counts.
    pub fn overlaid(
        self,
        paths: &[PathBuf],
        settings: Settings,
        scratch: &Path,
        vault: &Vault,
    ) -> Result<Self> {
        let of_secrets = if self.connection().is_some() { "default" } else { self.namespace() };
        let mut objects = BTreeMap::new();
        for path in paths {
            let runner = Runner { settings, scratch: scratch.into() };
            let read = folder::read_once(path, of_secrets, runner, vault.clone());
            objects.extend(read.with_context(|| format!("cannot use {}", path.display()))?);
        }
        let has_path =
            |(id, object): (&Id, &Value)| id.is_bundle() && object["spec"].get("path").is_some();
        ensure!(
            !objects.iter().any(has_path),
            "-f cannot take a Bundle that has a path; edit a copy of the folder, and pass that as --manifests"
        );
        objects.values_mut().for_each(|object| object["metadata"]["uid"] = new_uid().into());
        Ok(Self { overlay: Overlay(objects.into()), ..self })
    }

    /// Takes a folder to be the one on record, and to stay as it is. Returns the identity that is on record.
    pub async fn suppose_stable(&self) -> Option<String> {
        match &self.kind {
            Kind::Cluster(_) => None,
            Kind::Folder(folder) => Some(folder.suppose_stable().await),
        }
    }

    /// As [`Hub::note_members`], but a folder is read again before it returns.
    pub async fn suppose_members(&self, catalogs: Catalogs) {
        if let Kind::Folder(folder) = &self.kind {
            folder.suppose_members(catalogs).await;
        }
    }

    /// Drops a folder's objects that only wait for the operator.
    pub async fn suppose_confirmed(&self) {
        if let Kind::Folder(folder) = &self.kind {
            folder.suppose_confirmed().await;
        }
    }
}

impl Overlay {
    pub(super) fn selected_by(&self, selector: &Selector) -> Self {
        let is_selected = |id: &Id| {
            let is_of_kind = |kind: &String| *kind == id.kind;
            id.group == selector.group
                && selector
                    .kind
                    .as_ref()
                    .map_or(usual_plural(&id.kind) == selector.plural, is_of_kind)
                && selector.namespace.iter().all(|namespace| *namespace == id.namespace)
                && selector.name.iter().all(|name| *name == id.name)
        };
        let selected = self.0.iter().filter(|(id, _)| is_selected(id));
        Self(Arc::new(selected.map(|(id, object)| (id.clone(), object.clone())).collect()))
    }

    /// An object that the hub has stays the same one, as it would if it were applied.
    pub(super) fn lay_over(&self, view: &mut View) {
        for (id, object) in self.0.iter() {
            let mut object = object.clone();
            if let Some(held) = view.get(&id.namespace, &id.name) {
                for key in ["uid", "generation"] {
                    object["metadata"][key] = held["metadata"][key].clone();
                }
            }
            view.objects.insert((id.namespace.clone(), id.name.clone()), Arc::new(object));
        }
    }
}
