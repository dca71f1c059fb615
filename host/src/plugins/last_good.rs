//! The last version of each plugin that worked, kept in the data folder so that it outlives a restart.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::source::{Configured, Origin, read_component};
use crate::data_dir;
use crate::sandbox::World;

pub struct LastGood {
    folder: PathBuf,
    /// What could not be written yet, as on a full disk, with its code.
    unsaved: BTreeMap<String, (Version, Bytes)>,
}

/// All that it takes to start a plugin, but its code.
#[derive(Clone, Serialize, Deserialize)]
pub struct Version {
    pub world: World,
    pub origin: Origin,
    pub digest: String,
    pub configured: Configured,
}

impl LastGood {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, unsaved: BTreeMap::new() }
    }

    pub fn version(&self, name: &str) -> Option<Version> {
        self.unsaved.get(name).map(|(version, _)| version.clone()).or_else(|| self.saved(name))
    }

    fn saved(&self, name: &str) -> Option<Version> {
        data_dir::load(&self.record(name))
            .inspect_err(|error| tracing::warn!("{error:#}"))
            .ok()
            .flatten()
    }

    pub async fn code(&self, name: &str, version: &Version) -> Result<Bytes> {
        if let Some((_, wasm)) =
            self.unsaved.get(name).filter(|(held, _)| held.digest == version.digest)
        {
            return Ok(wasm.clone());
        }
        match version.origin {
            Origin::BuiltIn => version.origin.fetch(version.configured.spec.code_name(name)).await,
            _ => read_component(&self.component(&version.digest)),
        }
    }

    /// After a failure no version is on disk, since an earlier filter may let through what this one hides.
    pub fn save(&mut self, name: &str, version: &Version, wasm: Bytes) -> Result<()> {
        self.unsaved.remove(name);
        self.write(name, version, &wasm).inspect_err(|_| {
            fs::remove_file(self.record(name)).ok();
            self.unsaved.insert(name.to_owned(), (version.clone(), wasm));
        })
    }

    /// Tries again what [`Self::save`] has failed on.
    pub fn catch_up(&mut self) {
        for (name, (version, wasm)) in std::mem::take(&mut self.unsaved) {
            self.save(&name, &version, wasm).ok();
        }
    }

    /// The code goes first, under its digest, so that a crash leaves the old version or the new.
    fn write(&self, name: &str, version: &Version, wasm: &[u8]) -> Result<()> {
        let (component, held) = (self.component(&version.digest), self.saved(name));
        if version.origin != Origin::BuiltIn && !component.exists() {
            data_dir::replace(&component, wasm)
                .with_context(|| format!("cannot write {}", component.display()))?;
        }
        if serde_json::to_value(held)? != serde_json::to_value(version)? {
            data_dir::save(&self.record(name), version)?;
        }
        Ok(())
    }

    /// Forgets every plugin but these, and all code that they do not need.
    pub fn retain<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        let names: BTreeSet<_> = names.collect();
        self.unsaved.retain(|name, _| names.contains(name.as_str()));
        let mut needed = BTreeSet::new();
        for name in names {
            needed.insert(self.record(name));
            needed.extend(self.version(name).map(|version| self.component(&version.digest)));
        }
        for entry in fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| !needed.contains(&entry.path()))
        {
            fs::remove_file(entry.path()).ok();
        }
    }

    fn record(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.json"))
    }

    fn component(&self, digest: &str) -> PathBuf {
        self.folder.join(format!("{}.wasm", digest.trim_start_matches("sha256:")))
    }
}
