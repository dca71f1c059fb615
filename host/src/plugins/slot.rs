//! What runs under one name, and how it is replaced.
//!
//! A candidate takes traffic only once it has compiled, accepted its settings and, if it is the storage plugin, opened
//! the data. Until then the last good version runs.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;

use super::chain::Link;

use super::last_good::Version;
use super::source::{Configured, Origin};
use super::{Match, Plugins, built_in};
use crate::files::Stamp;
use crate::sandbox::wit::lifecycle::Manifest;
use crate::sandbox::{self, Backend, Filter, Gate, LoadError, Setup, Stats, World};
use crate::storage::Storage;
use crate::text;

#[derive(Clone, Default)]
pub struct Slot {
    /// Of the files that it was last loaded from. Empty while a failure may pass by itself.
    pub stamps: Vec<Option<Stamp>>,
    pub settings_files: Vec<PathBuf>,
    pub state: State,
    /// Why what is in place is not what runs.
    pub problem: Option<String>,
    pub stats: Arc<Stats>,
}

#[derive(Clone, Default)]
pub enum State {
    /// Built in, and not asked for.
    #[default]
    Unused,
    Disabled,
    /// It cannot run, and nothing depends on it.
    Refused,
    /// It cannot run, and what it matches waits.
    Blocking(Arc<Link>),
    Loaded(Arc<Loaded>),
}

pub struct Loaded {
    pub version: Version,
    pub manifest: Manifest,
    /// False for a sound plugin that this host has no use for.
    pub in_use: bool,
    pub link: Option<Arc<Link>>,
}

impl Slot {
    pub fn link(&self) -> Option<Arc<Link>> {
        match &self.state {
            State::Blocking(link) => Some(link.clone()),
            State::Loaded(loaded) => loaded.link.clone(),
            _ => None,
        }
    }
}

/// One try at loading a plugin.
struct Attempt<'a> {
    name: &'a str,
    stats: &'a Arc<Stats>,
    /// A plugin keeps its world, or a wrong file could take a filter out of the chain. Set once it is known.
    world: Option<World>,
    may_pass: bool,
}

impl Plugins {
    /// What the slot becomes, given what is in place now.
    pub(super) async fn reload(&mut self, name: &str, held: Slot) -> Slot {
        // Taken before the files are read, so that a change in between is not missed.
        let mut stamps = self.sources.stamps(name, &[]);
        let last_good = self.last_good.version(name);
        let had_settings =
            last_good.as_ref().is_some_and(|version| !version.configured.spec.says_nothing());
        let configured = self.sources.configuration(name, had_settings);
        let settings_files = configured.as_ref().map(Configured::files).unwrap_or_default();
        stamps.extend(settings_files.iter().map(|path| Some(Stamp::of(path))));
        let world = (name == self.storage_name)
            .then_some(World::Storage)
            .or(built_in(name).map(|plugin| plugin.world));
        let world = world.or(last_good.as_ref().map(|version| version.world));
        let mut attempt = Attempt { name, stats: &held.stats, world, may_pass: false };
        let loaded = match &configured {
            Ok(configured) => self.load(&mut attempt, configured, last_good.as_ref()).await,
            Err(error) => Err(anyhow!("{error:#}")),
        };
        if attempt.may_pass {
            stamps.clear();
        }
        let (state, problem) = match loaded {
            Ok(state) => (state, None),
            Err(error) => {
                let problem = text::printable(&format!("{error:#}"));
                let state = match &held.state {
                    State::Loaded(_) => held.state,
                    State::Blocking(_)
                        if held.problem.as_ref() == Some(&problem) && stamps == held.stamps =>
                    {
                        held.state
                    }
                    _ => self.fall_back(&mut attempt, configured.ok(), last_good, &problem).await,
                };
                (state, Some(problem))
            }
        };
        Slot { stamps, settings_files, state, problem, stats: held.stats }
    }

    async fn load(
        &mut self,
        attempt: &mut Attempt<'_>,
        configured: &Configured,
        last_good: Option<&Version>,
    ) -> Result<State> {
        let name = attempt.name;
        if configured.spec.enabled == Some(false) {
            anyhow::ensure!(
                name != self.storage_name,
                "it is the storage plugin, so it cannot be disabled; pass another --storage"
            );
            return Ok(State::Disabled);
        }
        let origin = self.sources.origin(name, configured)?;
        if origin == Origin::BuiltIn && !self.is_asked_for(name, configured) {
            return Ok(State::Unused);
        }
        // A pinned reference always means the same bytes, so a restart needs no registry.
        let pulled = match last_good
            .filter(|version| matches!(origin, Origin::Registry(_)) && version.origin == origin)
        {
            Some(version) => self.last_good.code(name, version).await.ok(),
            None => None,
        };
        let wasm = match pulled {
            Some(wasm) => Ok(wasm),
            None => origin.fetch(name).await,
        };
        attempt.may_pass = wasm.is_err() && matches!(origin, Origin::Registry(_));
        let place = match (&origin, &configured.place) {
            (Origin::BuiltIn, Some(place)) => place.clone(),
            (_, Some(place)) => format!("{origin} with {place}"),
            (_, None) => origin.to_string(),
        };
        let wasm = wasm.with_context(|| origin.to_string())?;
        let loaded = self
            .start_version(attempt, origin, wasm.clone(), configured.clone())
            .await
            .context(place)?;
        if let Err(error) = self.last_good.save(name, &loaded.version, &wasm) {
            tracing::warn!(plugin = %text::printable(name), "it will have no last good version after a restart: {error:#}");
        }
        Ok(State::Loaded(loaded))
    }

    fn is_asked_for(&self, name: &str, configured: &Configured) -> bool {
        let is_filter = built_in(name).is_some_and(|plugin| plugin.world == World::Transform);
        name == self.storage_name
            || built_in::is_default_filter(name)
            || (is_filter && configured.place.is_some())
    }

    /// `configured` is none if the configuration itself cannot be read.
    async fn fall_back(
        &mut self,
        attempt: &mut Attempt<'_>,
        configured: Option<Configured>,
        last_good: Option<Version>,
        problem: &str,
    ) -> State {
        let name = attempt.name;
        let mut candidates = Vec::new();
        if let Some(version) = last_good
            && let Ok(wasm) = self.last_good.code(name, &version).await
        {
            candidates.push((version.origin, wasm, version.configured));
        }
        // A stray file must not switch a built-in plugin off, but one with a configuration was meant to replace it.
        if let Some(plugin) = built_in(name)
            && let Some(bare) = configured.as_ref().filter(|configured| {
                configured.place.is_none() && self.is_asked_for(name, configured)
            })
        {
            candidates.push((Origin::BuiltIn, Bytes::from_static(plugin.wasm), bare.clone()));
        }
        let had_run = !candidates.is_empty();
        for (origin, wasm, configured) in candidates {
            if let Ok(loaded) = self.start_version(attempt, origin, wasm, configured).await {
                return State::Loaded(loaded);
            }
        }
        let is_stray =
            !had_run && configured.as_ref().is_some_and(|configured| configured.place.is_none());
        if is_stray || attempt.world.is_some_and(|world| world != World::Transform) {
            return State::Refused;
        }
        let spec = configured.unwrap_or_default().spec;
        let (place, matching): (_, Match) = (spec.place(name), spec.matching);
        State::Blocking(Arc::new(Link {
            name: text::printable(name),
            place,
            matching,
            digest: String::new(),
            filter: Err(problem.to_owned()),
        }))
    }

    async fn start_version(
        &mut self,
        attempt: &mut Attempt<'_>,
        origin: Origin,
        wasm: Bytes,
        configured: Configured,
    ) -> Result<Arc<Loaded>> {
        let (name, compiled) = (attempt.name, self.sandbox.compile(wasm).await?);
        let (found, digest) = (compiled.world(), compiled.digest().to_owned());
        let wanted = *attempt.world.get_or_insert(found);
        anyhow::ensure!(found == wanted, LoadError::WrongWorld { found, wanted });
        let setup = Setup {
            stats: attempt.stats.clone(),
            ..configured.spec.setup(name, found, &configured.base)?
        };
        let mut judge = |error: LoadError| {
            attempt.may_pass |= matches!(error, LoadError::Start(_));
            anyhow!("{error}")
        };
        let (manifest, in_use, link) = match found {
            World::Transform => {
                let digest = sandbox::digest(
                    serde_json::json!([digest, setup.settings, setup.grants])
                        .to_string()
                        .as_bytes(),
                );
                let filter = Filter::start(compiled, setup).await.map_err(judge)?;
                let (manifest, spec) = (filter.manifest().clone(), &configured.spec);
                let link = Link {
                    name: text::printable(name),
                    place: spec.place(name),
                    matching: spec.matching.clone(),
                    digest,
                    filter: Ok(filter),
                };
                (manifest, true, Some(Arc::new(link)))
            }
            World::Predicate => {
                (Gate::start(compiled, setup).await.map_err(judge)?.manifest().clone(), false, None)
            }
            World::Storage if name == self.storage_name => {
                let backend = Backend::start(compiled, setup).await.map_err(&mut judge)?;
                self.store_with(backend.clone()).await?;
                (backend.manifest().clone(), true, None)
            }
            World::Storage => (compiled.describe(name).await.map_err(judge)?, false, None),
        };
        Ok(Arc::new(Loaded {
            version: Version { world: found, origin, digest, configured },
            manifest,
            in_use,
            link,
        }))
    }

    async fn store_with(&mut self, backend: Backend) -> Result<()> {
        match &self.storage {
            Some((storage, _)) => storage.swap(backend).await.map_err(anyhow::Error::msg)?,
            None => {
                self.storage =
                    Some(Storage::open(backend, &self.marks, self.indexed_fields.clone()).await?)
            }
        }
        Ok(())
    }
}
