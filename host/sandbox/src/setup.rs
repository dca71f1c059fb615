//! What the operator decides about one plugin.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use moorline_core::units::Size;
use serde::{Deserialize, Serialize};

use crate::http_clients::HttpClients;
use crate::http_grant::HttpGrant;
use crate::stats::Stats;
use crate::world::World;

/// Everything that the operator decides about one plugin.
#[derive(Clone)]
pub struct Setup {
    pub name: String,
    /// A JSON object. It may hold secrets.
    pub settings: String,
    /// Values that are kept out of whatever the plugin says.
    pub secrets: Vec<String>,
    pub limits: Limits,
    pub grants: Grants,
    pub http_clients: HttpClients,
    pub stats: Arc<Stats>,
}

impl Setup {
    /// No settings, no grants and the default limits.
    pub fn bare(name: &str, world: World) -> Self {
        Self {
            name: name.into(),
            settings: "{}".into(),
            secrets: Vec::new(),
            limits: Limits::of(world),
            grants: Grants::default(),
            http_clients: HttpClients::default(),
            stats: Arc::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Of each instance, over all its memories.
    pub memory: Size,
    /// Of each call, waiting in the host included.
    pub time: Duration,
    /// Of what a call hands back, and of each SQL result.
    pub result: Size,
    pub log_lines_per_second: u32,
}

impl Limits {
    /// The defaults.
    pub fn of(world: World) -> Self {
        let profile = world.profile();
        Self {
            memory: Size::mebibytes(profile.memory_mebibytes),
            time: profile.time,
            result: Size::mebibytes(profile.result_mebibytes),
            log_lines_per_second: 20,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grants {
    /// Labels of databases.
    pub sql: Vec<String>,
    pub http: Vec<HttpGrant>,
    pub directory: Option<Directory>,
    #[serde(skip_serializing_if = "LookupGrant::is_empty")]
    pub lookups: LookupGrant,
}

/// The kinds that a plugin may look up, named as in `match.kinds`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LookupGrant {
    pub mirror: Vec<String>,
    pub hub: Vec<String>,
}

impl LookupGrant {
    pub fn is_empty(&self) -> bool {
        self.mirror.is_empty() && self.hub.is_empty()
    }
}

/// A folder of the host's, which the plugin sees as [`Directory::GUEST_PATH`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Directory {
    pub path: PathBuf,
    #[serde(default)]
    pub writable: bool,
}

impl Directory {
    pub const GUEST_PATH: &str = "/data";
}
