//! Makes a hub look as it would after a change. The hub itself is not touched.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use moorline_client::discovery::Catalogs;
use moorline_core::id::{Id, new_uid};
use moorline_core::sealing::Sealer;
use serde_json::Value;

use crate::folder;
use crate::handle::{Hub, Kind};
use crate::overlay::Overlay;
use crate::render::{Runner, Settings};

impl Hub {
    /// With the objects of these files and folders in its views. Of two with one identity, the later counts.
    pub fn overlaid(
        self,
        paths: &[PathBuf],
        settings: Settings,
        scratch: &Path,
        sealer: &Sealer,
    ) -> Result<Self> {
        let of_secrets = if self.connection().is_some() { "default" } else { self.namespace() };
        let mut objects = BTreeMap::new();
        for path in paths {
            let runner = Runner { settings, scratch: scratch.into() };
            let read = folder::read_once(path, of_secrets, runner, sealer.clone());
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
