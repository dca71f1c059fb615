//! The last version of each plugin that worked, kept in the data folder so that it outlives a restart.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::source::{Configured, Origin, read_component};
use crate::data_dir;
use crate::sandbox::World;

#[derive(Clone)]
pub struct LastGood(pub PathBuf);

/// All that it takes to start a plugin, but its code.
#[derive(Clone, Serialize, Deserialize)]
pub struct Version {
    pub world: World,
    pub origin: Origin,
    pub digest: String,
    pub configured: Configured,
}

impl LastGood {
    pub fn version(&self, name: &str) -> Option<Version> {
        data_dir::load(&self.record(name))
            .inspect_err(|error| tracing::warn!("{error:#}"))
            .ok()
            .flatten()
    }

    pub async fn code(&self, name: &str, version: &Version) -> Result<Bytes> {
        match version.origin {
            Origin::BuiltIn => version.origin.fetch(version.configured.spec.code_name(name)).await,
            _ => read_component(&self.component(&version.digest)),
        }
    }

    /// The code goes first, under its digest, so that a crash leaves the old version or the new.
    pub fn save(&self, name: &str, version: &Version, wasm: &[u8]) -> Result<()> {
        let (component, held) = (self.component(&version.digest), self.version(name));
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
    pub fn retain<'a>(&self, names: impl Iterator<Item = &'a str>) {
        let mut needed = BTreeSet::new();
        for name in names {
            needed.insert(self.record(name));
            needed.extend(self.version(name).map(|version| self.component(&version.digest)));
        }
        for entry in fs::read_dir(&self.0)
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| !needed.contains(&entry.path()))
        {
            fs::remove_file(entry.path()).ok();
        }
    }

    fn record(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.json"))
    }

    fn component(&self, digest: &str) -> PathBuf {
        self.0.join(format!("{}.wasm", digest.trim_start_matches("sha256:")))
    }
}
