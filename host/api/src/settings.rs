//! The keys of the config file that belong to the API.

use std::path::{Path, PathBuf};
use std::time::Duration;

use moorline_core::units;
use serde::Deserialize;

use crate::access::Rule;
pub use crate::collection_definition::Collection;

#[derive(Debug, Default)]
pub struct Settings {
    pub access: Access,
    /// Where `access` came from.
    pub config_file: Option<ConfigFile>,
    pub collections: Vec<Collection>,
    pub forwarding: Forwarding,
    pub limits: Limits,
    /// Takes the hub's word on who callers are and whether they may ask.
    pub aggregated: bool,
    /// A serving certificate and its key.
    pub tls_files: Option<[PathBuf; 2]>,
    /// More names for the generated certificate.
    pub server_names: Vec<String>,
    pub bookmark_interval: Duration,
    /// What the paths in `access` are relative to.
    pub base: PathBuf,
}

#[derive(Clone, Debug)]
pub struct ConfigFile {
    pub path: PathBuf,
    pub read_access: fn(&Path) -> anyhow::Result<Access>,
}

/// Who may call besides the administrator, and what they may read.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Access {
    /// The authorities whose client certificates are accepted.
    pub client_ca_file: Option<PathBuf>,
    pub users: Vec<User>,
    pub rules: Vec<Rule>,
    pub oidc: Option<Oidc>,
    /// How long a sign-in to the console lasts.
    #[serde(deserialize_with = "units::duration")]
    pub session_lifetime: Duration,
}

impl Default for Access {
    fn default() -> Self {
        Self {
            client_ca_file: None,
            users: Vec::new(),
            rules: Vec::new(),
            oidc: None,
            session_lifetime: Duration::from_secs(8 * 3600),
        }
    }
}

impl Access {
    /// The files that are read again when they change.
    pub(super) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let of_oidc = self.oidc.iter().flat_map(|it| [&it.client_secret_file, &it.ca_file]);
        self.users.iter().map(|user| &user.token_file).chain(of_oidc).flatten()
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Oidc {
    pub issuer: String,
    pub client_id: String,
    pub client_secret_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    /// For a proxy that changes the `Host` header.
    pub redirect_url: Option<String>,
    /// More clients whose tokens the API takes, such as kubectl's.
    #[serde(default)]
    pub audiences: Vec<String>,
    pub scopes: Option<Vec<String>>,
    pub username_claim: Option<String>,
    pub groups_claim: Option<String>,
    /// Goes before each user's and group's name.
    #[serde(default)]
    pub prefix: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct User {
    pub name: String,
    #[serde(default)]
    pub groups: Vec<String>,
    pub token: Option<String>,
    pub token_file: Option<PathBuf>,
}

impl std::fmt::Debug for User {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("User").field("name", &self.name).finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Forwarding {
    pub enabled: bool,
    /// Lends the host's credentials to callers who bring none.
    pub host_credentials: bool,
    pub unsynced_resources: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Limits {
    pub connections: usize,
    /// Requests other than watches that run at once. More wait their turn.
    pub requests: usize,
    /// Requests other than watches that one caller has running or waiting.
    pub requests_per_caller: usize,
    pub watches_per_caller: usize,
    #[serde(deserialize_with = "units::duration")]
    pub query_time: Duration,
    /// How long a watcher may leave its events unread.
    #[serde(deserialize_with = "units::duration")]
    pub slow_watcher: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 4096,
            requests: 64,
            requests_per_caller: 256,
            watches_per_caller: 1000,
            query_time: Duration::from_secs(60),
            slow_watcher: Duration::from_secs(30),
        }
    }
}

impl Limits {
    pub(super) fn check(&self) -> anyhow::Result<()> {
        for (key, count) in [
            ("connections", self.connections),
            ("requests", self.requests),
            ("requestsPerCaller", self.requests_per_caller),
            ("watchesPerCaller", self.watches_per_caller),
        ] {
            anyhow::ensure!(
                (1..=1_000_000).contains(&count),
                "limits.{key} is {count}; give a number from 1 to 1000000"
            );
        }
        Ok(())
    }
}
