//! Loads a plugin as the host would, except that what it stores goes to a scratch folder.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use tempfile::TempDir;

use crate::object::Object;
use crate::plugins::{self, Direction, Match, Spec};
use crate::resource::usual_plural;
use crate::sandbox::wit::lifecycle::Manifest;
use crate::sandbox::wit::{Header, Member};
use crate::sandbox::{Compiled, LoadError, Sandbox, Setup, World};

#[derive(Debug, clap::Args)]
pub struct PluginArgs {
    /// A .wasm file, or the name of a built-in plugin
    plugin: PathBuf,
    /// Its settings, limits and grants [default: the NAME.yaml beside NAME.wasm, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Clone, Copy)]
pub enum Cache {
    /// It lasts from one command to the next.
    Users,
    Empty,
}

/// A compiled plugin.
pub struct Loaded {
    pub name: String,
    pub wasm: Bytes,
    pub compiled: Compiled,
    /// Where it came from, for messages.
    origin: String,
    sandbox: Sandbox,
    scratch: TempDir,
}

/// A compiled plugin with its configuration.
pub struct Trial {
    pub setup: Setup,
    plugin: Loaded,
    matching: Match,
}

impl Loaded {
    pub async fn open(plugin: &Path, cache: Cache) -> Result<Self> {
        let origin = plugin.display().to_string();
        let wasm = match plugins::built_in(&origin) {
            Some(built_in) => Bytes::from_static(built_in.wasm),
            None => {
                ensure!(
                    plugin.try_exists().unwrap_or(true),
                    "there is no file {origin}; name the one that `moorline plugin build` makes, or a built-in plugin: {}",
                    Vec::from_iter(plugins::BUILT_IN.iter().map(|plugin| plugin.name)).join(", ")
                );
                plugins::read_component(plugin).context(origin.clone())?
            }
        };
        Self::compile(
            &plugin.file_stem().unwrap_or_default().to_string_lossy(),
            origin,
            wasm,
            cache,
        )
        .await
    }

    pub async fn compile(name: &str, origin: String, wasm: Bytes, cache: Cache) -> Result<Self> {
        let scratch = tempfile::Builder::new()
            .prefix("moorline-")
            .tempdir()
            .context("cannot make a scratch folder; set TMPDIR")?;
        let cache = match cache {
            Cache::Users => users_cache(),
            Cache::Empty => Some(scratch.path().join("cache")),
        };
        let sandbox = Sandbox::new(cache, scratch.path().join("data/sql"))?;
        let compiled =
            sandbox.compile(wasm.clone()).await.map_err(|error| refusal(&origin, error))?;
        Ok(Self { name: name.into(), wasm, compiled, origin, sandbox, scratch })
    }

    pub async fn describe(&self) -> Result<Manifest> {
        self.compiled.describe(&self.name).await.map_err(|error| refusal(&self.origin, error))
    }

    /// The folder of its scratch databases and directory.
    fn data(&self) -> PathBuf {
        self.scratch.path().join("data")
    }
}

impl Trial {
    pub async fn load(args: &PluginArgs, cache: Cache) -> Result<Self> {
        let plugin = Loaded::open(&args.plugin, cache).await?;
        let (name, world) = (&plugin.name, plugin.compiled.world());
        let beside = ["yaml", "yml"].map(|extension| args.plugin.with_extension(extension));
        let file = args
            .config
            .clone()
            .or_else(|| beside.into_iter().find(|file| file.is_symlink() || file.exists()));
        let configure =
            |spec: Spec, base: &Path| anyhow::Ok((spec.setup(name, world, base)?, spec.matching));
        let (mut setup, matching) = match &file {
            Some(file) => Spec::read(file, name)
                .and_then(|spec| configure(spec, file.parent().unwrap_or(file)))
                .with_context(|| file.display().to_string())?,
            None => configure(Spec::default(), Path::new(""))?,
        };
        let directory = plugin.data().join("directory");
        fs::create_dir_all(&directory)?;
        if let (World::Storage, Some(granted)) = (world, &mut setup.grants.directory) {
            granted.path = directory;
        }
        Ok(Self { setup, plugin, matching })
    }

    pub fn world(&self) -> World {
        self.plugin.compiled.world()
    }

    /// Holds all that a storage plugin has written.
    pub fn data(&self) -> PathBuf {
        self.plugin.data()
    }

    /// Starts it as a filter, a gate or a backend.
    pub async fn start<T>(
        &self,
        start: impl AsyncFn(Compiled, Setup) -> Result<T, LoadError>,
    ) -> Result<T> {
        start(self.plugin.compiled.clone(), self.setup.clone())
            .await
            .map_err(|error| refusal(&self.plugin.origin, error))
    }

    /// Starts it as a restarted host does, from the file's bytes and the cache, and says how long that took.
    pub async fn time_cached_start<T>(
        &self,
        start: impl AsyncFn(Compiled, Setup) -> Result<T, LoadError>,
    ) -> Result<(T, Duration)> {
        let (Loaded { sandbox, wasm, .. }, began) = (&self.plugin, Instant::now());
        let started = self
            .start(async |_, setup| start(sandbox.compile(wasm.clone()).await?, setup).await)
            .await?;
        Ok((started, began.elapsed()))
    }

    /// Whether the host would hand this object to the filter.
    pub fn matches(
        &self,
        manifest: &Manifest,
        object: &Object,
        member: &Member,
        direction: Direction,
    ) -> bool {
        let Header { group, kind, namespace, .. } = object.identity().into();
        self.matching.goes(direction)
            && self.matching.covers_member(&member.name)
            && self.matching.covers_type(&group, &[&kind, &usual_plural(&kind)], &manifest.matches)
            && self.matching.covers_namespace(&namespace)
    }
}

fn refusal(origin: &str, error: LoadError) -> anyhow::Error {
    anyhow::anyhow!("{origin}: {error}")
}

fn users_cache() -> Option<PathBuf> {
    let shared = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(shared.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("moorline/cache"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plurals_are_as_kubernetes_has_them() {
        let plurals = ["Pod", "Ingress", "NetworkPolicy", "Gateway", "Endpoints"].map(usual_plural);
        assert_eq!(plurals, ["pods", "ingresses", "networkpolicies", "gateways", "endpoints"]);
    }
}
