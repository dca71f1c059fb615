//! The last version of each plugin that worked, kept in the data folder so that it outlives a restart.
//!
//! A version counts as good once it has loaded, since it may not be called before the host stops. The one before it is
//! kept until it has answered, and counts again for as long as the new one has only failed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bytes::Bytes;
use moorline_core::data_dir;
use moorline_sandbox::World;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::built_in;
use super::source::{Code, Origin, Version, read_component};

pub struct LastGood {
    folder: PathBuf,
    /// What could not be written yet, as on a full disk, with its code.
    unsaved: BTreeMap<String, (Record, Bytes)>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    #[serde(flatten)]
    newest: Version,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    previous: Option<Version>,
    /// Whether `newest` has only ever failed.
    #[serde(default)]
    is_failing: bool,
}

impl Record {
    fn last_good(self) -> Version {
        self.previous.filter(|_| self.is_failing).unwrap_or(self.newest)
    }
}

impl LastGood {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, unsaved: BTreeMap::new() }
    }

    /// The plugins that have one on disk.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".json")?.to_owned()))
    }

    pub fn version(&self, name: &str) -> Option<Version> {
        self.held(name).map(Record::last_good)
    }

    /// The one that was last in place, good or not.
    pub fn newest(&self, name: &str) -> Option<Version> {
        self.held(name).map(|record| record.newest)
    }

    fn held(&self, name: &str) -> Option<Record> {
        self.unsaved.get(name).map(|(record, _)| record.clone()).or_else(|| self.saved(name))
    }

    fn saved(&self, name: &str) -> Option<Record> {
        let read = || {
            let Some(mut record) = data_dir::load::<Value>(&self.record(name))? else {
                return Ok(None);
            };
            // Format 1 may have a null for a list that is left out. In the operator's files that is an empty one.
            if let Some(Value::Object(lists)) = record.pointer_mut("/configured/spec/match") {
                lists.retain(|_, list| !list.is_null());
            }
            let damaged = || format!("{} is damaged", self.record(name).display());
            Record::deserialize(record).ok().with_context(damaged).map(Some)
        };
        read().inspect_err(|error| tracing::warn!("{error:#}")).ok().flatten()
    }

    pub fn code(&self, name: &str, version: &Version) -> Result<Code> {
        let unsaved = self.unsaved.get(name);
        let wasm = match unsaved
            .filter(|(held, wasm)| held.newest.digest == version.digest && !wasm.is_empty())
        {
            Some((_, wasm)) => wasm.clone(),
            None if version.origin == Origin::BuiltIn => {
                let plugin = built_in(version.configured.spec.code_name(name));
                plugin.context("this version has no such plugin")?.wasm()
            }
            None => read_component(&self.component(&version.digest))?,
        };
        Ok(Code { wasm, signer: version.signer.clone() })
    }

    /// Notes a version that has just loaded.
    pub fn save(&mut self, name: &str, version: &Version, wasm: Bytes) -> Result<()> {
        let newest = version.clone();
        let record = match self.held(name) {
            Some(held) if held.newest.is_same(version) => Record { newest, ..held },
            held => {
                let previous = held.map(Record::last_good).filter(|it| it.world != World::Storage);
                Record { newest, previous, is_failing: false }
            }
        };
        self.put(name, record, wasm)
    }

    /// Notes that a version has answered, or has only ever failed.
    pub fn judge(&mut self, name: &str, version: &Version, works: bool) -> Result<()> {
        let is_on_trial = |held: &Record| held.previous.is_some() && held.newest.is_same(version);
        let Some(held) = self.held(name).filter(is_on_trial) else { return Ok(()) };
        let previous = held.previous.filter(|_| !works);
        let record = Record { newest: held.newest, previous, is_failing: !works };
        let wasm = self.unsaved.remove(name).map(|(_, wasm)| wasm).unwrap_or_default();
        self.put(name, record, wasm)
    }

    /// Tries again what could not be written.
    pub fn catch_up(&mut self) {
        for (name, (record, wasm)) in std::mem::take(&mut self.unsaved) {
            self.put(&name, record, wasm).ok();
        }
    }

    /// After a failure no version is on disk, since an earlier filter may let through what this one hides.
    fn put(&mut self, name: &str, record: Record, wasm: Bytes) -> Result<()> {
        self.unsaved.remove(name);
        self.write(name, &record, &wasm).inspect_err(|_| {
            fs::remove_file(self.record(name)).ok();
            self.unsaved.insert(name.to_owned(), (record, wasm));
        })
    }

    /// The code goes first, under its digest, so that a crash leaves the old version or the new.
    fn write(&self, name: &str, record: &Record, wasm: &[u8]) -> Result<()> {
        let component = self.component(&record.newest.digest);
        if record.newest.origin != Origin::BuiltIn && !component.exists() {
            data_dir::replace(&component, wasm)
                .with_context(|| format!("cannot write {}", component.display()))?;
        }
        if json!(self.saved(name)) != json!(record) {
            data_dir::save(&self.record(name), record)?;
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
            let versions = self.held(name).map(|held| [Some(held.newest), held.previous]);
            let versions = versions.into_iter().flatten().flatten();
            needed.extend(versions.map(|version| self.component(&version.digest)));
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
