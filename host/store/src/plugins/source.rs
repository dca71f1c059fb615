//! Finds what the operator has put in place for one name: its configuration and its code.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use moorline_core::files::{Stamp, Writers, git, require_regular};
use moorline_core::{text, yaml};
use moorline_sandbox::oci::{self, PublicKey, Pulled};
use moorline_sandbox::{LoadError, MAX_COMPONENT_BYTES, World};
use serde::{Deserialize, Serialize};
use serde_json::{Map, json};

use super::{BUILT_IN, Direction, Settings, Spec, built_in, settings};

const MAX_PLUGINS: usize = 256;
const EXTENSIONS: [&str; 3] = ["wasm", "yaml", "yml"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    Files,
    /// Only an outbound filter's configuration, without which it would run inbound.
    Direction,
}

pub struct Sources {
    pub folder: Option<PathBuf>,
    configured: BTreeMap<String, Spec>,
    base: PathBuf,
    keys: Vec<PublicKey>,
}

/// A plugin's configuration.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Configured {
    pub spec: Spec,
    /// What its paths are relative to.
    pub base: PathBuf,
    /// Where it stands, for messages; none if the operator has said nothing.
    pub place: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    BuiltIn,
    File(PathBuf),
    Registry(String),
}

#[derive(Clone)]
pub struct Code {
    pub wasm: Bytes,
    /// The digest of the key that was found to have signed it.
    pub signer: Option<String>,
}

impl Sources {
    pub fn new(Settings { folder, configured, base, keys, .. }: &Settings) -> Self {
        Self {
            folder: folder.clone(),
            configured: configured.clone(),
            base: base.clone(),
            keys: keys.clone(),
        }
    }

    /// Whether it has the signature that is required now.
    pub fn trusts(&self, version: &Version) -> bool {
        let is_signer = |key: &PublicKey| Some(key.digest()) == version.signer;
        self.keys.is_empty()
            || !matches!(version.origin, Origin::Registry(_))
            || self.keys.iter().any(is_signer)
    }

    /// `name` is the one that it would have among the built-in plugins.
    pub async fn fetch(&self, origin: &Origin, name: &str) -> Result<Code> {
        let wasm = match origin {
            Origin::BuiltIn => built_in(name).context("this version has no such plugin")?.wasm(),
            Origin::File(path) => {
                let path = path.clone();
                tokio::task::spawn_blocking(move || read_component(&path)).await??
            }
            Origin::Registry(reference) => {
                let Pulled { wasm, signer, .. } = oci::pull_pinned(reference, &self.keys).await?;
                return Ok(Code { wasm: wasm.into(), signer });
            }
        };
        Ok(Code { wasm, signer: None })
    }

    pub fn names(&self) -> Result<BTreeSet<String>> {
        let mut names: BTreeSet<_> = BUILT_IN
            .iter()
            .map(|plugin| plugin.name.to_owned())
            .chain(self.configured.keys().cloned())
            .collect();
        if let Some(path) = &self.folder {
            let unreadable = |error| {
                anyhow!(
                    "cannot read the plugin folder {}: {error}; create it, or pass another --plugins",
                    path.display()
                )
            };
            names.extend(names_in(path).map_err(unreadable)?);
        }
        Ok(names)
    }

    /// A dangling link counts: it is a broken file, not a removed one.
    fn file(&self, name: &str, extension: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(format!("{name}.{extension}")))
            .filter(|path| path.symlink_metadata().is_ok())
    }

    /// The stamps of the plugin's own files, and then of `more`.
    pub fn stamps(&self, name: &str, more: &[PathBuf]) -> Vec<Option<Stamp>> {
        let own = EXTENSIONS.map(|extension| self.file(name, extension));
        own.iter()
            .map(Option::as_ref)
            .chain(more.iter().map(Some))
            .map(|path| Some(Stamp::of(path?)))
            .collect()
    }

    /// A file in the folder replaces an entry in the config file.
    pub fn configuration(&self, name: &str, had_settings: bool) -> Result<Configured> {
        let path = match (self.file(name, "yaml"), self.file(name, "yml")) {
            (Some(one), Some(other)) => bail!(
                "{} and {} configure the same plugin; remove one",
                one.display(),
                other.display()
            ),
            (one, other) => one.or(other),
        };
        let Some(path) = path else {
            let entry = |spec: &Spec| Configured {
                spec: spec.clone(),
                base: self.base.clone(),
                place: Some(format!("pluginConfig.{name}")),
            };
            return Ok(self.configured.get(name).map(entry).unwrap_or_default());
        };
        let spec = require_regular(&path).and_then(|()| Spec::read_unless_empty(&path, name));
        let spec = spec.with_context(|| path.display().to_string())?;
        // That is what a failed save leaves, and the defaults might let through what the settings hid.
        ensure!(
            spec.is_some() || !had_settings,
            "{}: it is empty; fill it again, or write {{}} in it to have the defaults",
            path.display()
        );
        Ok(Configured {
            spec: spec.unwrap_or_default(),
            base: self.folder.clone().unwrap_or_default(),
            place: Some(path.display().to_string()),
        })
    }

    /// What has gone of the files that a filter or predicate last ran from, if it would now end, or run as another.
    pub fn loss(&self, name: &str, version: &Version) -> Option<Loss> {
        let present = self.configuration(name, false).ok()?;
        if version.world == World::Storage || present.spec.enabled == Some(false) {
            return None;
        }
        let has_code = self.file(name, "wasm").is_some();
        if version.configured.place.is_some() && present.place.is_none() {
            let is_outbound = version.configured.spec.matching.goes(Direction::Outbound);
            return Some(if has_code && is_outbound { Loss::Direction } else { Loss::Files });
        }
        // With a configuration and no code, it is refused like any other broken plugin.
        let is_refused = present.place.is_some() && built_in(name).is_none();
        let lacks_code = matches!(version.origin, Origin::File(_)) && !has_code;
        (lacks_code && !is_refused && present.spec.source.is_none()).then_some(Loss::Files)
    }

    /// What git or rsync is doing to the folder.
    pub fn operation(&self, writers: &Writers) -> Option<String> {
        let folder = self.folder.as_ref()?.canonicalize().ok()?;
        let mut paths = fs::read_dir(&folder).ok()?.flatten().map(|entry| entry.path());
        let transfer = |path: PathBuf| writers.transfer(&path, |it| plugin_name(it).is_some());
        git::operation_around(&folder).or_else(|| paths.find_map(transfer))
    }

    /// The code that a plugin is meant to run, where that shows although its configuration is broken.
    pub fn intended_code(&self, name: &str) -> Option<Bytes> {
        if let Some(file) = self.file(name, "wasm") {
            return read_component(&file).ok();
        }
        let path = self.file(name, "yaml").or(self.file(name, "yml"))?;
        let text = require_regular(&path).and_then(|()| yaml::read(&path)).ok()?;
        let lines = text.lines().filter(|line| line.starts_with(['b', 'B']));
        let mut entries =
            lines.chain([&*text]).filter_map(|it| yaml::document::<Map<_, _>>(it).ok()?).flatten();
        let (_, code) = entries.find(|(key, _)| key.eq_ignore_ascii_case("builtIn"))?;
        Some(built_in(code.as_str()?)?.wasm())
    }

    pub fn is_being_written(&self, name: &str, writers: &Writers) -> bool {
        let files = EXTENSIONS.iter().filter_map(|extension| self.file(name, extension));
        files.filter_map(|file| file.canonicalize().ok()).any(|it| writers.is_open_for_writing(&it))
    }

    pub fn origin(&self, name: &str, configured: &Configured) -> Result<Origin> {
        let place = configured.place.as_deref().unwrap_or(name);
        match (&configured.spec.source, self.file(name, "wasm")) {
            (Some(_), Some(file)) => {
                bail!("{place} names a `source`, and there is also {}; remove one", file.display())
            }
            (Some(reference), None) => Ok(Origin::Registry(reference.clone())),
            (None, Some(file)) if configured.spec.built_in.is_some() => {
                bail!("{place} names a `builtIn`, and there is also {}; remove one", file.display())
            }
            (None, Some(file)) => Ok(Origin::File(file)),
            (None, None) if built_in(configured.spec.code_name(name)).is_some() => {
                Ok(Origin::BuiltIn)
            }
            (None, None) => {
                let hint = text::nearest(name, BUILT_IN.iter().map(|plugin| plugin.name))
                    .map(|name| format!(" (did you mean the built-in `{name}`?)"))
                    .unwrap_or_default();
                bail!(
                    "{place}: there is no {name}.wasm in the plugin folder{hint}; add it, name a built-in plugin with `builtIn`, or remove this configuration"
                )
            }
        }
    }
}

impl Configured {
    pub fn read_only_directory(&self) -> Option<PathBuf> {
        let granted = self.spec.grants.directory.as_ref().filter(|it| !it.writable)?;
        Some(moorline_core::paths::locate(&self.base, &granted.path))
    }

    pub fn files(&self) -> Vec<PathBuf> {
        let certificates = self.spec.grants.http.iter().flat_map(|grant| grant.files(&self.base));
        settings::files(&self.spec.settings, &self.base).into_iter().chain(certificates).collect()
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::BuiltIn => formatter.write_str("built-in"),
            Self::File(path) => path.display().fmt(formatter),
            Self::Registry(reference) => formatter.write_str(reference),
        }
    }
}

/// Refuses an oversized file without reading it.
pub fn read_component(path: &Path) -> Result<Bytes> {
    require_regular(path)?;
    let file = File::open(path).context("it cannot be read")?;
    let mut wasm = Vec::new();
    ensure!(file.metadata()?.len() <= MAX_COMPONENT_BYTES as u64, LoadError::TooLarge);
    file.take(MAX_COMPONENT_BYTES as u64 + 1).read_to_end(&mut wasm)?;
    Ok(wasm.into())
}

fn plugin_name(path: &Path) -> Option<String> {
    let name = path.file_stem()?.to_str().filter(|name| !name.starts_with('.'))?;
    EXTENSIONS.contains(&path.extension()?.to_str()?).then(|| name.to_owned())
}

fn names_in(folder: &Path) -> io::Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for entry in fs::read_dir(folder)? {
        names.extend(plugin_name(&entry?.path()));
        if names.len() > MAX_PLUGINS {
            return Err(io::Error::other(format!(
                "it holds more than the limit of {MAX_PLUGINS} plugins"
            )));
        }
    }
    Ok(names)
}

/// All that it takes to start a plugin, but its code.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Version {
    pub world: World,
    pub origin: Origin,
    pub digest: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signer: Option<String>,
    pub configured: Configured,
    /// Whether the fleet had all that its configuration names.
    #[serde(default)]
    pub was_matched: bool,
}

impl Version {
    pub fn is_shadow(&self) -> bool {
        self.configured.spec.is_shadow()
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.digest == other.digest && self.has_spec_of(&other.configured)
    }

    pub fn has_spec_of(&self, configured: &Configured) -> bool {
        json!(self.configured.spec) == json!(configured.spec)
    }
}
