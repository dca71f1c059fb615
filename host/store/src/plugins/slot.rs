//! What runs under one name, and how it is replaced.
//!
//! A candidate takes traffic only once it has compiled, accepted its settings and, if it is the storage plugin, opened
//! the data. Until then the last good version runs.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use moorline_core::files::Stamp;
use moorline_core::text;
use moorline_sandbox::wit::declarations::Directions;
use moorline_sandbox::{Backend, LoadError, Manifest, Plugin, Setup, Stage, Stats, World};

use super::directory::DirectoryStamp;
use super::link::{Link, Links};
use super::requirements::{Requirements, Unmatched};
use super::source::{Code, Configured, Loss, Origin, Version};
use super::{Direction, Plugins, Purpose, Spec, Targets, built_in};
use crate::storage::Storage;

#[derive(Clone, Default)]
pub struct Slot {
    /// Of the files that it was last loaded from. Empty while a failure may pass by itself.
    pub stamps: Vec<Option<Stamp>>,
    pub settings_files: Vec<PathBuf>,
    /// Of a directory that it may only read.
    pub directory: Option<DirectoryStamp>,
    pub state: State,
    /// None while nothing tells.
    pub world: Option<World>,
    /// Why what is in place is not what runs.
    pub problem: Option<String>,
    pub stats: Arc<Stats>,
    /// What its versions were found to need of the fleet, each with what was lacking.
    pub checks: Vec<(Requirements, Option<Unmatched>)>,
    /// What the last good version was last told of the running one's calls.
    pub works: Option<bool>,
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
    Blocking(Links),
    Loaded(Arc<Loaded>),
}

pub struct Loaded {
    pub version: Version,
    pub manifest: Manifest,
    /// False for a sound plugin that this host has no use for.
    pub in_use: bool,
    pub links: Links,
    /// None for a plugin that is not in use, and for storage.
    requirements: Option<Requirements>,
}

impl Slot {
    /// Whether the fleet has come to have what it lacked, or has lost what it needs.
    pub fn is_outdated(&self, targets: &dyn Targets) -> bool {
        (self.awaits_customizations() && targets.has_customizations())
            || self.checks.iter().any(|(needs, lacking)| needs.check(targets).err() != *lacking)
    }

    /// `lua` starts only once there is a script for it.
    pub fn awaits_customizations(&self) -> bool {
        matches!(self.state, State::Unused) && self.world == Some(World::Interpreter)
    }

    pub fn is_too_early(&self) -> bool {
        self.checks.iter().any(|(_, lacking)| *lacking == Some(Unmatched::TooEarly))
    }

    pub fn links(&self) -> Links {
        match &self.state {
            State::Blocking(links) => links.clone(),
            State::Loaded(loaded) => loaded.links.clone(),
            _ => Links::default(),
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
    /// Those that its code declares, so that a filter which cannot start blocks the right ones.
    directions: Directions,
    /// The last good version, if the fleet had all that it names.
    matched: Option<Version>,
    checks: Vec<(Requirements, Option<Unmatched>)>,
}

impl Attempt<'_> {
    fn check(&mut self, needs: &Requirements, targets: &dyn Targets) -> Result<(), Unmatched> {
        let outcome = needs.check(targets);
        let were_met = needs.were_met || outcome.is_ok();
        self.checks.push((Requirements { were_met, ..needs.clone() }, outcome.clone().err()));
        outcome
    }
}

impl Plugins {
    /// What the slot becomes, given what is in place now.
    pub(super) async fn reload(&mut self, name: &str, held: Slot) -> Slot {
        // Taken before the files are read, so that a change in between is not missed.
        let mut stamps = self.sources.stamps(name, &[]);
        let last_good = self.last_good.version(name);
        let newest = self.last_good.newest(name);
        let had_settings = newest.as_ref().is_some_and(|it| !it.configured.spec.says_nothing());
        let configured = match newest.as_ref().and_then(|it| self.sources.loss(name, it)) {
            Some(Loss::Direction) => Err(anyhow!(
                "{name}.wasm: it is an outbound filter, and without {name}.yaml it would run inbound; put that back, or remove both"
            )),
            Some(Loss::Files) if self.missing.contains(name) => Err(anyhow!(
                "the end of `{name}`: its files went while the host was not running; put them back, or run `moorline confirm`"
            )),
            _ => self.sources.configuration(name, had_settings),
        };
        let settings_files = configured.as_ref().map(Configured::files).unwrap_or_default();
        stamps.extend(settings_files.iter().map(|path| Some(Stamp::of(path))));
        let directory = configured.as_ref().ok().and_then(Configured::read_only_directory);
        let directory = directory.filter(|_| name != self.storage_name).map(DirectoryStamp::of);
        let world = match &configured {
            _ if name == self.storage_name => Some(World::Storage),
            Ok(configured) => configured.spec.world(name),
            Err(_) => newest.map(|it| it.world).or(Spec::default().world(name)),
        };
        let mut world = world.or(last_good.as_ref().map(|version| version.world));
        // A plugin of no known world blocks the mirror, in case it is a filter.
        if world.is_none()
            && configured.is_err()
            && let Some(wasm) = self.sources.intended_code(name)
            && let Ok(compiled) = self.sandbox.compile(wasm).await
        {
            let in_doubt = [World::Transform, World::Predicate, World::Storage];
            world = Some(compiled.world()).filter(|world| !in_doubt.contains(world));
        }
        // A guard that is to be enforced from now on must not fall back to changing nothing.
        let is_enforced = configured.as_ref().is_ok_and(|it| !it.spec.is_shadow());
        let may_run = |version: &Version| !(is_enforced && version.is_shadow());
        let last_good = last_good.filter(|it| may_run(it) && self.sources.trusts(it));
        let matched = last_good.clone().filter(|version| version.was_matched);
        let mut attempt = Attempt {
            name,
            stats: &held.stats,
            world,
            may_pass: false,
            directions: Directions::empty(),
            matched,
            checks: Vec::new(),
        };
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
                    State::Loaded(loaded)
                        if may_run(&loaded.version)
                            && self.may_keep(&mut attempt, loaded, &last_good) =>
                    {
                        held.state
                    }
                    State::Blocking(_)
                        if held.problem.as_ref() == Some(&problem)
                            && stamps == held.stamps
                            && !held.is_outdated(&*self.targets) =>
                    {
                        attempt.checks = held.checks;
                        held.state
                    }
                    _ => self.fall_back(&mut attempt, configured.ok(), last_good, &problem).await,
                };
                (state, Some(problem))
            }
        };
        let Attempt { world, checks, .. } = attempt;
        let stats = held.stats;
        Slot {
            stamps,
            settings_files,
            directory,
            state,
            world,
            problem,
            stats,
            checks,
            works: None,
        }
    }

    /// Whether what runs can go on in place of a version that was refused.
    fn may_keep(&self, attempt: &mut Attempt, running: &Loaded, good: &Option<Version>) -> bool {
        attempt.world.is_none_or(|world| world == running.version.world)
            && good.as_ref().is_none_or(|good| good.is_same(&running.version))
            && running.requirements.iter().all(|it| attempt.check(it, &*self.targets).is_ok())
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
        let code = configured.spec.code_name(name);
        if let (Origin::BuiltIn, Some(plugin)) = (&origin, built_in(code)) {
            if !self.is_asked_for(name, configured) {
                return Ok(State::Unused);
            }
            plugin
                .world_for(&configured.spec.settings)
                .with_context(|| configured.place.clone().unwrap_or_default())?;
        }
        // A pinned reference always means the same bytes, so a restart needs no registry.
        let pulled = match last_good
            .filter(|version| matches!(origin, Origin::Registry(_)) && version.origin == origin)
        {
            Some(version) => self.last_good.code(name, version).ok(),
            None => None,
        };
        let wasm = match pulled {
            Some(wasm) => Ok(wasm),
            None => self.sources.fetch(&origin, code).await,
        };
        attempt.may_pass = wasm.is_err() && matches!(origin, Origin::Registry(_));
        let place = match (&origin, &configured.place) {
            (Origin::BuiltIn, Some(place)) => place.clone(),
            (_, Some(place)) => format!("{origin} with {place}"),
            (_, None) => origin.to_string(),
        };
        let code = wasm.with_context(|| origin.to_string())?;
        let loaded = self
            .start_version(attempt, origin, code.clone(), configured.clone())
            .await
            .context(place)?;
        if let Err(error) = self.last_good.save(name, &loaded.version, code.wasm) {
            tracing::warn!(plugin = %text::printable(name), "until it can be saved, a restart would leave it with no last good version: {error:#}");
        }
        Ok(State::Loaded(loaded))
    }

    fn is_asked_for(&self, name: &str, configured: &Configured) -> bool {
        let world = configured.spec.world(name);
        let is_chosen = built_in::is_default(name)
            || configured.place.is_some()
            || (world == Some(World::Interpreter) && self.targets.has_customizations());
        name == self.storage_name || (is_chosen && world.is_none_or(|world| self.calls(world)))
    }

    /// Whether this host calls plugins of the world through the chain.
    fn calls(&self, world: World) -> bool {
        match world.profile().stage {
            Stage::Both => true,
            Stage::Propagation => self.purpose != Purpose::Mirror,
            Stage::Mirror => self.purpose != Purpose::Plan,
            Stage::Storage => false,
        }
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
        let is_lost = self.missing.contains(name);
        let last_spec = last_good.as_ref().filter(|_| is_lost).map(|it| it.configured.spec.clone());
        if let Some(version) = last_good.filter(|version| attempt.world == Some(version.world))
            && let Ok(wasm) = self.last_good.code(name, &version)
        {
            candidates.push((version.origin, wasm, version.configured));
        }
        // A stray file must not switch a built-in plugin off, but one with a configuration was meant to replace it.
        if let Some(plugin) = built_in(name)
            && let Some(bare) = configured.as_ref().filter(|configured| {
                configured.place.is_none() && self.is_asked_for(name, configured)
            })
        {
            candidates.push((
                Origin::BuiltIn,
                Code { wasm: plugin.wasm(), signer: None },
                bare.clone(),
            ));
        }
        let had_run = !candidates.is_empty();
        for (origin, wasm, configured) in candidates {
            if let Ok(loaded) = self.start_version(attempt, origin, wasm, configured).await {
                return State::Loaded(loaded);
            }
        }
        let is_stray =
            !had_run && configured.as_ref().is_some_and(|configured| configured.place.is_none());
        if is_stray {
            return State::Refused;
        }
        self.block(attempt, configured.map(|configured| configured.spec).or(last_spec), problem)
    }

    /// Stands in wherever the plugin might have run. `spec` is none if it cannot be read.
    fn block(&self, attempt: &mut Attempt, spec: Option<Spec>, problem: &str) -> State {
        let Attempt { name, world, .. } = *attempt;
        let mut worlds = world.map_or(vec![World::Transform, World::Predicate], |it| vec![it]);
        worlds.retain(|&it| {
            self.calls(it) && (world.is_some() || spec.as_ref().is_none_or(|spec| spec.suits(it)))
        });
        if worlds.is_empty() || spec.as_ref().is_some_and(Spec::is_shadow) {
            return State::Refused;
        }
        let mut spec = spec.unwrap_or_else(|| {
            let mut spec = Spec::default();
            spec.matching.directions = (!built_in::is_inbound_only(name))
                .then(|| vec![Direction::Inbound, Direction::Outbound]);
            spec
        });
        spec.matching.fit_directions(attempt.directions).ok();
        let checked = attempt.checks.first().filter(|(_, lacking)| lacking.is_some());
        let needs = checked.map(|(needs, _)| needs.clone());
        let needs = needs.unwrap_or_else(|| Requirements::new(name, &spec, Vec::new()));
        // Noted, so that the block narrows once the fleet has what it names.
        attempt.check(&needs, &*self.targets).ok();
        let blocked = needs.widened(&*self.targets);
        let link = |world| {
            Link::new(name, world, &spec, blocked.clone(), String::new(), Err(problem.to_owned()))
        };
        State::Blocking(Links(worlds.into_iter().map(link).collect()))
    }

    async fn start_version(
        &mut self,
        attempt: &mut Attempt<'_>,
        origin: Origin,
        Code { wasm, signer }: Code,
        configured: Configured,
    ) -> Result<Arc<Loaded>> {
        let chosen = attempt.world.filter(|_| origin == Origin::BuiltIn);
        let name = attempt.name;
        let compiled = self.sandbox.compile_as(wasm, chosen).await?;
        let found = compiled.world();
        let digest = compiled.digest().to_owned();
        let wanted = *attempt.world.get_or_insert(found);
        anyhow::ensure!(found == wanted, LoadError::WrongWorld { found, wanted });
        let described = compiled.describe(name).await;
        attempt.directions |= described.as_ref().map_or(Directions::empty(), |it| it.directions);
        let mut setup = Setup {
            stats: attempt.stats.clone(),
            ..configured.spec.setup(name, found, &configured.base)?
        };
        if let Some(directory) = &mut setup.grants.directory {
            directory.writable &= self.purpose != Purpose::Plan;
        }
        if origin == Origin::BuiltIn {
            built_in::check_grants(configured.spec.code_name(name), &setup)?;
        }
        let spec = &configured.spec;
        let inputs = spec.digest_of_inputs(&digest, found, &setup);
        let mut judge = |error: LoadError| {
            attempt.may_pass |= matches!(error, LoadError::Start(_));
            anyhow!("{error}")
        };
        let were_met = attempt.matched.as_ref().is_some_and(|it| it.has_spec_of(&configured));
        let plugin = match found == World::Storage && name != self.storage_name {
            true => None,
            false => Some(Plugin::start(compiled, setup).await.map_err(&mut judge)?),
        };
        let manifest = described.map_err(judge)?;
        let mut in_use = self.calls(found);
        let mut links = Links::default();
        let mut requirements = None;
        match plugin {
            Some(Plugin::Storage(backend)) => {
                self.store_with(*backend).await?;
                in_use = true;
            }
            Some(plugin) if in_use => {
                let mut needs = Requirements::new(name, spec, manifest.matches.clone());
                needs.were_met = were_met;
                needs.matching.fit_directions(manifest.directions)?;
                if origin == Origin::BuiltIn && needs.matching.questions.is_none() {
                    needs.matching.questions = built_in::questions(spec.code_name(name));
                }
                attempt.check(&needs, &*self.targets)?;
                links.0.push(Link::new(name, found, spec, needs.clone(), inputs, Ok(plugin)));
                requirements = Some(Requirements { were_met: true, ..needs });
            }
            _ => {}
        }
        let was_matched = were_met || requirements.is_some();
        Ok(Arc::new(Loaded {
            version: Version { world: found, origin, digest, signer, configured, was_matched },
            manifest,
            in_use,
            links,
            requirements,
        }))
    }

    async fn store_with(&mut self, backend: Backend) -> Result<()> {
        match &self.storage {
            Some((storage, _)) => storage.swap(backend).await.map_err(anyhow::Error::msg)?,
            None => {
                self.storage = Some(
                    Storage::open(backend, &self.reservation, self.indexed_fields.clone()).await?,
                )
            }
        }
        Ok(())
    }
}
