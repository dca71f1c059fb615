//! The settings of `moorline run`. A flag beats its variable, which beats the config file, which beats the default.

mod flags;

use std::collections::BTreeMap;
use std::env;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use moorline_client::teardown;
use moorline_core::paths::locate;
use moorline_core::tuning::Tuning;
use moorline_core::{text, yaml};
use moorline_hub::members::{self, MemberConfig, Selection};
use moorline_mirror::counts::NamedCount;
use moorline_mirror::ha;
use moorline_sandbox::DatabaseUrl;
use moorline_sandbox::oci::PublicKey;
use moorline_store::history;
use moorline_store::plugins::{self, Spec};
use serde::Deserialize;

pub use self::flags::{Flags, Location};

const DEFAULT_LISTEN: &str = "127.0.0.1:7443";

/// What kubectl and dashboards select by most.
const DEFAULT_INDEXED_FIELDS: [&str; 4] =
    ["spec.nodeName", "status.phase", "status.podIP", "involvedObject.uid"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct File {
    #[serde(deserialize_with = "some_kubeconfigs")]
    kubeconfig: OneOrMany,
    sync: OneOrMany,
    storage: Option<String>,
    database_url: Option<DatabaseUrl>,
    plugins: Option<PathBuf>,
    manifests: Option<PathBuf>,
    hub: Option<PathBuf>,
    hub_namespace: Option<String>,
    bare_hub: bool,
    sharding_name: Option<String>,
    trust_hub_kubeconfigs: bool,
    propagate: bool,
    data_dir: Option<PathBuf>,
    listen: Option<String>,
    advertise_address: Option<IpAddr>,
    log_format: Option<LogFormat>,
    server_names: Vec<String>,
    aggregated: bool,
    tls_cert_file: Option<PathBuf>,
    tls_key_file: Option<PathBuf>,
    members: BTreeMap<String, MemberConfig>,
    indexed_fields: Option<Vec<String>>,
    plugin_config: BTreeMap<String, Spec>,
    #[serde(deserialize_with = "some_keys")]
    plugin_keys: Vec<PathBuf>,
    agents: moorline_agent::Settings,
    history: history::Settings,
    counts: Vec<NamedCount>,
    tuning: Tuning,
    propagation: moorline_propagate::Settings,
    rendering: moorline_hub::render::Settings,
    teardown: teardown::Order,
    access: moorline_api::settings::Access,
    collections: Vec<moorline_api::settings::Collection>,
    forwarding: moorline_api::settings::Forwarding,
    limits: moorline_api::settings::Limits,
    /// The file's path, if there is nothing in it.
    #[serde(skip)]
    empty_at: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum OneOrMany {
    #[default]
    None,
    One(String),
    Many(Vec<String>),
}

/// Each part's own settings, and those that decide which parts run.
#[derive(Debug)]
pub struct Config {
    /// Whether members may be written.
    pub propagate: bool,
    pub bare_hub: bool,
    pub data_dir: PathBuf,
    pub listen: String,
    pub advertise_address: Option<IpAddr>,
    pub agents: moorline_agent::Settings,
    pub log_format: LogFormat,
    pub tuning: Tuning,
    pub history: history::Settings,
    pub counts: Vec<NamedCount>,
    pub members: members::Settings,
    pub hub: Option<moorline_hub::Settings>,
    pub plugins: plugins::Settings,
    pub hosts: ha::Settings,
    pub propagation: moorline_propagate::Settings,
    pub teardown: teardown::Order,
    pub api: moorline_api::Settings,
}

fn some_keys<'de, D: serde::Deserializer<'de>>(reader: D) -> Result<Vec<PathBuf>, D::Error> {
    // With its last entry commented out, it would let unsigned code run.
    let keys = Option::<Vec<_>>::deserialize(reader)?.filter(|keys| !keys.is_empty());
    keys.ok_or_else(|| serde::de::Error::custom("`pluginKeys` is empty; fill it, or leave it out"))
}

impl Config {
    pub fn load(flags: Flags) -> Result<Self> {
        let (mut file, base) = flags.location.read_file()?;
        let kubeconfigs = file.kubeconfigs(flags.kubeconfig, &base);
        let sync = if flags.sync.is_empty() { file.sync.to_vec() } else { flags.sync };
        let indexed_fields = file
            .indexed_fields
            .clone()
            .unwrap_or_else(|| DEFAULT_INDEXED_FIELDS.map(String::from).into());
        let indexed_fields = indexed_fields
            .iter()
            .map(|path| path.parse().with_context(|| format!("indexedFields has `{path}`")));
        for (name, spec) in &file.plugin_config {
            spec.check(name)
                .with_context(|| format!("pluginConfig has `{}`", text::printable(name)))?;
        }
        ensure!(
            file.manifests.is_none() || file.hub.is_none(),
            "the config file has both `manifests` and `hub`; keep one"
        );
        let lease = file.tuning.lease_duration;
        ensure!(
            (3..=3600).contains(&lease.as_secs()) && lease.subsec_nanos() == 0,
            "`tuning.leaseDuration` must be whole seconds, from 3s to 1h"
        );
        let hub = hub_location(flags.manifests, flags.hub, Path::new("")).or(hub_location(
            file.manifests.clone(),
            file.hub.clone(),
            &base,
        ));
        file.propagation.check()?;
        file.agents.check()?;
        NamedCount::check_names(&file.counts)?;
        for (name, member) in &file.members {
            member.profile().check().map_err(|why| {
                anyhow::anyhow!("cannot use `members.{}`: {why}", text::printable(name))
            })?;
        }
        let propagate = flags.propagate || file.propagate;
        ensure!(
            !propagate || hub.is_some(),
            "--propagate needs a hub to propagate from; add --manifests or --hub"
        );
        if let Some(path) = file.empty_at.as_ref().filter(|_| propagate) {
            bail!(
                "the config file {} is empty, and without its labels and gates members could lose objects; \
                 fill it, or leave out --config",
                path.display()
            );
        }
        let bare_hub = flags.bare_hub || file.bare_hub;
        ensure!(
            !bare_hub
                || matches!(
                    hub,
                    Some(moorline_hub::Location::Kubeconfig(_) | moorline_hub::Location::InCluster)
                ),
            "--bare-hub is for a hub that is an API server; name one with --hub, or leave it out"
        );
        let in_base = |path: &Option<PathBuf>| path.as_ref().map(|path| locate(&base, path));
        let tls_files = match (
            flags.tls_cert_file.or(in_base(&file.tls_cert_file)),
            flags.tls_key_file.or(in_base(&file.tls_key_file)),
        ) {
            (Some(certificate), Some(key)) => Some([certificate, key]),
            (None, None) => None,
            _ => bail!("--tls-cert-file and --tls-key-file go together; add the missing one"),
        };
        let database_url = flags.database_url.or(file.database_url.take());
        Ok(Self {
            propagate,
            bare_hub,
            data_dir: flags.location.choose_data_dir(&file, &base)?,
            listen: flags.listen.or(file.listen).unwrap_or_else(|| DEFAULT_LISTEN.into()),
            advertise_address: flags.advertise_address.or(file.advertise_address),
            agents: file.agents,
            log_format: flags.log_format.or(file.log_format).unwrap_or_default(),
            tuning: file.tuning,
            history: file.history,
            counts: file.counts,
            members: members::Settings {
                kubeconfigs,
                has_hub: hub.is_some(),
                sync: Selection::parse(&sync)?,
                configured: file.members,
                trust_hub_kubeconfigs: file.trust_hub_kubeconfigs,
                propagate,
            },
            hub: hub.map(|location| moorline_hub::Settings {
                location,
                namespace: flags.hub_namespace.or(file.hub_namespace),
                tuning: file.tuning,
                rendering: file.rendering,
            }),
            hosts: ha::Settings {
                sharding_name: flags.sharding_name.or(file.sharding_name).unwrap_or_default(),
                has_database_url: database_url.is_some(),
                propagate,
                bare_hub,
                tuning: file.tuning,
            },
            plugins: plugins::Settings {
                folder: flags.plugins.or(file.plugins.map(|path| locate(&base, path))),
                configured: file.plugin_config,
                keys: file
                    .plugin_keys
                    .iter()
                    .map(|it| PublicKey::read(&locate(&base, it)))
                    .collect::<Result<_>>()
                    .context("in `pluginKeys`")?,
                base: base.clone(),
                storage: flags.storage.or(file.storage).unwrap_or_else(|| "sqlite".into()),
                database_url,
                indexed_fields: indexed_fields.collect::<Result<_>>()?,
                propagate,
            },
            propagation: file.propagation,
            teardown: file.teardown,
            api: moorline_api::Settings {
                access: file.access,
                config_file: flags
                    .location
                    .config
                    .map(|path| moorline_api::settings::ConfigFile { path, read_access }),
                collections: file.collections,
                forwarding: file.forwarding,
                limits: file.limits,
                aggregated: flags.aggregated || file.aggregated,
                tls_files,
                server_names: file.server_names,
                bookmark_interval: file.tuning.bookmark_interval,
                base,
            },
        })
    }
}

fn read_access(path: &Path) -> Result<moorline_api::settings::Access> {
    let (file, _) = Location { config: Some(path.into()), data_dir: None }.read_file()?;
    Ok(file.access)
}

/// The kubeconfigs and the order for `moorline teardown`.
pub fn for_teardown(
    kubeconfigs: Vec<PathBuf>,
    config: Option<PathBuf>,
) -> Result<(Vec<PathBuf>, teardown::Order)> {
    let (file, base) = Location { config, data_dir: None }.read_file()?;
    Ok((file.kubeconfigs(kubeconfigs, &base), file.teardown))
}

impl File {
    fn kubeconfigs(&self, flagged: Vec<PathBuf>, base: &Path) -> Vec<PathBuf> {
        let own = || self.kubeconfig.to_vec().iter().map(|path| locate(base, path)).collect();
        if flagged.is_empty() { own() } else { flagged }
    }
}

fn hub_location(
    manifests: Option<PathBuf>,
    hub: Option<PathBuf>,
    base: &Path,
) -> Option<moorline_hub::Location> {
    match (manifests, hub) {
        (Some(folder), _) => Some(moorline_hub::Location::Folder(locate(base, folder))),
        (None, Some(hub)) if hub == Path::new("in-cluster") => {
            Some(moorline_hub::Location::InCluster)
        }
        (None, hub) => Some(moorline_hub::Location::Kubeconfig(locate(base, hub?))),
    }
}

impl Location {
    /// For a command that reads no config file.
    pub fn at(data_dir: Option<PathBuf>) -> Self {
        Self { data_dir, config: None }
    }

    pub fn data_dir(&self) -> Result<PathBuf> {
        let (file, base) = self.read_file()?;
        self.choose_data_dir(&file, &base)
    }

    fn read_file(&self) -> Result<(File, PathBuf)> {
        let Some(path) = &self.config else { return Ok(Default::default()) };
        let file = yaml::read(path).and_then(|text| yaml::document(&text));
        let file =
            file.with_context(|| format!("cannot use the config file {}", path.display()))?;
        let file = file.unwrap_or_else(|| File { empty_at: Some(path.clone()), ..File::default() });
        Ok((file, path.parent().map(Path::to_owned).unwrap_or_default()))
    }

    fn choose_data_dir(&self, file: &File, base: &Path) -> Result<PathBuf> {
        let shared =
            || env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let default = || {
            Some(shared().or_else(|| Some(env::home_dir()?.join(".local/share")))?.join("moorline"))
        };
        let chosen = self
            .data_dir
            .clone()
            .or_else(|| Some(locate(base, file.data_dir.as_ref()?)))
            .or_else(default);
        chosen.context("there is no home folder to keep data in; pass --data-dir")
    }
}

/// With the key left out, every context that kubectl knows would be a member.
fn some_kubeconfigs<'de, D: serde::Deserializer<'de>>(reader: D) -> Result<OneOrMany, D::Error> {
    let paths = OneOrMany::deserialize(reader)?;
    if paths.to_vec().is_empty() {
        return Err(serde::de::Error::custom(
            "`kubeconfig` is empty; name a file, or leave it out",
        ));
    }
    Ok(paths)
}

impl OneOrMany {
    fn to_vec(&self) -> Vec<String> {
        match self {
            Self::None => Vec::new(),
            Self::One(one) => vec![one.clone()],
            Self::Many(many) => many.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(text: &str, flags: Flags) -> Result<Config> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("moorline.yaml");
        std::fs::write(&path, text).unwrap();
        Config::load(Flags { location: Location { config: Some(path), ..flags.location }, ..flags })
    }

    #[test]
    fn a_flag_beats_the_file_and_the_file_beats_the_default() {
        let flags = Flags { storage: Some("memory".into()), ..Flags::default() };
        let config = load("storage: other\nlisten: 127.0.0.1:1\n", flags).unwrap();
        assert_eq!(
            (config.plugins.storage.as_str(), config.listen.as_str()),
            ("memory", "127.0.0.1:1")
        );
        assert_eq!(config.log_format, LogFormat::Text);
    }

    #[test]
    fn paths_in_the_file_are_relative_to_it() {
        let config = load("kubeconfig: fleet.yaml\ndataDir: data\n", Flags::default()).unwrap();
        assert_eq!(config.members.kubeconfigs, [config.api.base.join("fleet.yaml")]);
        assert_eq!(config.data_dir, config.api.base.join("data"));
    }

    #[test]
    fn a_leading_tilde_is_the_home_folder() {
        let text = "kubeconfig: [~/.kube/config, ~old]\ndataDir: ~/data\nplugins: a/~/b\n";
        let config = load(text, Flags::default()).unwrap();
        let home = env::home_dir().unwrap();
        assert_eq!(
            config.members.kubeconfigs,
            [home.join(".kube/config"), config.api.base.join("~old")]
        );
        assert_eq!(config.data_dir, home.join("data"));
        assert_eq!(config.plugins.folder, Some(config.api.base.join("a/~/b")));
    }

    #[test]
    fn propagation_needs_a_hub() {
        let error = load("propagate: true", Flags::default()).unwrap_err();
        assert!(error.to_string().contains("add --manifests or --hub"), "{error}");
        assert!(load("propagate: true\nmanifests: hub", Flags::default()).unwrap().propagate);
    }

    #[test]
    fn a_mistake_in_the_file_is_named() {
        for (text, named) in
            [("storge: memory", "storge"), ("tuning: {history: soon}", "`soon` is not a duration")]
        {
            let error = format!("{:#}", load(text, Flags::default()).unwrap_err());
            assert!(error.contains("moorline.yaml") && error.contains(named), "{error}");
        }
    }
}

#[cfg(test)]
mod reference;
