//! Loads a plugin as the host would, except that what it stores goes to a scratch folder or schema.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use moorline_core::resource::ResourceInfo;
use moorline_sandbox::wit::Header;
use moorline_sandbox::{Compiled, LoadError, Manifest, Sandbox, Scratch, Setup, World};
use moorline_store::plugins::{self, Match, Spec};
use tempfile::TempDir;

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
    _schema: Scratch,
}

/// A compiled plugin with its configuration.
pub struct Trial {
    pub setup: Setup,
    pub matching: Match,
    plugin: Loaded,
}

impl Loaded {
    pub async fn open(plugin: &Path, cache: Cache) -> Result<Self> {
        let usual = plugins::built_in(&plugin.to_string_lossy()).map(|plugin| plugin.world);
        Self::open_as(plugin, usual, cache).await
    }

    async fn open_as(plugin: &Path, chosen: Option<World>, cache: Cache) -> Result<Self> {
        let origin = plugin.display().to_string();
        let wasm = match plugins::built_in(&origin) {
            Some(built_in) => built_in.wasm(),
            None => {
                ensure!(
                    plugin.try_exists().unwrap_or(true),
                    "there is no file {origin}; name the one that `moorline plugin build` makes, or a built-in plugin: {}",
                    Vec::from_iter(plugins::BUILT_IN.iter().map(|plugin| plugin.name)).join(", ")
                );
                plugins::read_component(plugin).context(origin.clone())?
            }
        };
        Self::compile(&name_of(plugin), origin, wasm, chosen, cache).await
    }

    pub async fn compile(
        name: &str,
        origin: String,
        wasm: Bytes,
        chosen: Option<World>,
        cache: Cache,
    ) -> Result<Self> {
        let scratch = tempfile::Builder::new()
            .prefix("moorline-")
            .tempdir()
            .context("cannot make a scratch folder; set TMPDIR")?;
        let cache = match cache {
            Cache::Users => users_cache(),
            Cache::Empty => Some(scratch.path().join("cache")),
        };
        let schema = Scratch::from_environment();
        let sandbox = Sandbox::new(cache, scratch.path().join("data/sql"), schema.0.clone())?;
        let compiled = sandbox
            .compile_as(wasm.clone(), chosen)
            .await
            .map_err(|error| refusal(&origin, error))?;
        Ok(Self { name: name.into(), wasm, compiled, origin, sandbox, scratch, _schema: schema })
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
        let beside = ["yaml", "yml"].map(|extension| args.plugin.with_extension(extension));
        let file = args
            .config
            .clone()
            .or_else(|| beside.into_iter().find(|file| file.is_symlink() || file.exists()));
        let place = || file.as_ref().unwrap_or(&args.plugin).display().to_string();
        let spec = file.as_ref().map(|file| Spec::read(file, &name_of(&args.plugin)));
        let spec = spec.transpose().with_context(place)?.unwrap_or_default();
        let built_in = plugins::built_in(&args.plugin.to_string_lossy());
        let chosen = built_in
            .map(|plugin| plugin.world_for(&spec.settings))
            .transpose()
            .with_context(place)?;
        let plugin = Loaded::open_as(&args.plugin, chosen, cache).await?;
        let world = plugin.compiled.world();
        let base = file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let mut setup = spec.setup(&plugin.name, world, base).with_context(place)?;
        let directory = plugin.data().join("directory");
        fs::create_dir_all(&directory)?;
        if let (World::Storage, Some(granted)) = (world, &mut setup.grants.directory) {
            granted.path = directory;
        }
        let mut matching = spec.matching;
        matching.fit_directions(plugin.describe().await?.directions).with_context(place)?;
        Ok(Self { setup, matching, plugin })
    }

    pub fn world(&self) -> World {
        self.plugin.compiled.world()
    }

    /// Holds all that a storage plugin has written.
    pub fn data(&self) -> PathBuf {
        self.plugin.data()
    }

    /// Starts it as the plugin of its world.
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
        let Loaded { sandbox, wasm, .. } = &self.plugin;
        let began = Instant::now();
        let started = self
            .start(async |_, setup| {
                start(sandbox.compile_as(wasm.clone(), Some(self.world())).await?, setup).await
            })
            .await?;
        Ok((started, began.elapsed()))
    }

    /// Whether the plugin and its configuration match the type and namespace of an object or template.
    pub fn matches(
        &self,
        manifest: &Manifest,
        Header { group, kind, namespace, .. }: &Header,
    ) -> bool {
        self.matching.covers_type(&ResourceInfo::usual(group, "", kind), &manifest.matches)
            && self.matching.covers_namespace(namespace)
    }
}

fn name_of(plugin: &Path) -> String {
    plugin.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn refusal(origin: &str, error: LoadError) -> anyhow::Error {
    anyhow::anyhow!("{origin}: {error}")
}

fn users_cache() -> Option<PathBuf> {
    let shared = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(shared.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("moorline/cache"))
}
