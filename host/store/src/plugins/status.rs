//! Each plugin as a `Plugin` object on the host's own API.

use std::collections::BTreeMap;

use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_core::text;
use moorline_sandbox::World;
use serde::{Deserialize, Serialize};

use super::built_in;
use super::slot::{Slot, State};
use crate::local_objects::column;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub world: String,
    pub version: String,
    pub description: String,
    pub source: String,
    pub digest: String,
    /// As much of the digest as a table has room for.
    pub short_digest: String,
    pub state: String,
    pub calls: u64,
    pub call_seconds: f64,
    pub failures: u64,
    pub traps: u64,
    pub peak_memory_bytes: usize,
    /// How often it has given each answer.
    pub verdicts: BTreeMap<String, u64>,
    /// The plugin's own.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counters: BTreeMap<String, u64>,
    /// For a sink: how long it has been behind the mirror.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub behind_seconds: Option<u64>,
    /// In shadow mode: the latest things that it would have done.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<String>,
    /// Why it was refused, or else why its last failed call failed.
    pub last_error: String,
}

pub fn plugins() -> ResourceType {
    ResourceType::new("moorline.io", "v1alpha1", "plugins")
}

pub(super) fn info() -> ResourceInfo {
    let columns = vec![
        column("World", "string", ".status.world", false),
        column("Version", "string", ".status.version", false),
        column("Digest", "string", ".status.shortDigest", false),
        column("State", "string", ".status.state", false),
        column("Calls", "integer", ".status.calls", false),
        column("Failures", "integer", ".status.failures", false),
        column("Source", "string", ".status.source", true),
        column("Last Error", "string", ".status.lastError", false),
    ];
    ResourceInfo { columns: Some(columns), ..ResourceInfo::plain(plugins(), "Plugin", false) }
}

impl Status {
    /// Whether what is in place is not what runs.
    pub fn is_refused(&self) -> bool {
        ["Refused", "Blocking", "LastGood"].contains(&self.state.as_str())
    }

    pub(super) fn of(name: &str, slot: &Slot) -> Self {
        let state = match &slot.state {
            State::Disabled => "Disabled",
            State::Refused => "Refused",
            State::Blocking(_) => "Blocking",
            State::Loaded(_) if slot.problem.is_some() => "LastGood",
            State::Loaded(loaded) if loaded.in_use && loaded.version.is_shadow() => "Shadow",
            State::Loaded(loaded) if loaded.in_use => "Running",
            State::Loaded(_) | State::Unused => "Idle",
        };
        let status = Self {
            world: slot.world.map(|world| world.to_string()).unwrap_or_default(),
            state: state.into(),
            calls: slot.stats.calls(),
            call_seconds: slot.stats.time_in_calls().as_secs_f64(),
            failures: slot.stats.failures(),
            traps: slot.stats.traps(),
            verdicts: slot.stats.verdicts(),
            counters: slot.stats.counters(),
            behind_seconds: (slot.world == Some(World::Sink))
                .then(|| slot.links().behind_seconds()),
            samples: slot.links().samples(),
            peak_memory_bytes: slot.stats.peak_memory(),
            last_error: slot
                .problem
                .clone()
                .or_else(|| slot.stats.last_error())
                .unwrap_or_default(),
            ..Self::default()
        };
        match (&slot.state, built_in(name)) {
            (State::Loaded(loaded), _) => Self {
                world: loaded.version.world.to_string(),
                version: loaded.manifest.version.clone(),
                description: loaded.manifest.description.clone(),
                source: text::printable(&loaded.version.origin.to_string()),
                digest: loaded.version.digest.clone(),
                short_digest: loaded
                    .version
                    .digest
                    .trim_start_matches("sha256:")
                    .chars()
                    .take(12)
                    .collect(),
                ..status
            },
            (State::Unused | State::Disabled, Some(plugin)) => Self {
                world: slot.world.unwrap_or(plugin.world).to_string(),
                version: env!("CARGO_PKG_VERSION").into(),
                source: "built-in".into(),
                ..status
            },
            _ => status,
        }
    }
}
