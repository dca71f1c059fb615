//! Keeps the running plugins in line with the plugin folder and the config file.
//!
//! # Guarantees
//!
//! - A replacement that fails to load leaves the last good version running, also across a restart.
//! - A filter or predicate that is configured but cannot run blocks what it matches. A stray file blocks nothing.
//! - A filter or predicate whose files go stays in force until the folder has settled, and across a restart until the
//!   operator confirms.
//! - Files that change together take effect together, and a folder that cannot be read changes nothing.

mod built_in;
mod call_counts;
mod chain;
mod directory;
#[cfg(any(test, feature = "testing"))]
pub mod fixture;
mod freshness;
mod last_good;
mod link;
mod matching;
pub mod metrics;
mod predicates;
mod reload;
mod requirements;
mod scorers;
mod settings;
mod shadow;
mod sinks;
mod slot;
mod source;
mod spec;
pub mod status;
mod targets;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use moorline_core::data_dir::DataDir;
use moorline_core::files::Changes;
use moorline_core::id::Id;
use moorline_core::text;
use moorline_sandbox::oci::PublicKey;
use moorline_sandbox::{DatabaseUrl, Postgres, Sandbox, World};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;

pub use self::built_in::{BUILT_IN, BuiltIn, Embedded, built_in, install_embedded};
pub use self::chain::{Chain, Pipeline};
pub use self::freshness::Freshness;
use self::last_good::LastGood;
pub use self::link::Link;
pub use self::matching::{Direction, Match, Question, check_lookup_grant, names_kind};
pub use self::predicates::{Answer, PredicateResult, Predicates, Rendering, Subject};
pub use self::requirements::UNMATCHED_FIX;
pub use self::sinks::SinkLink;
use self::slot::{Slot, State};
pub use self::source::read_component;
use self::source::{Configured, Loss, Sources};
pub use self::spec::Spec;
pub use self::targets::{KnownMembers, Targets};
use crate::deletion_guard::{DeletionGuard, GuardDecision, Limits, Scope};
use crate::local_objects::LocalObjects;
use crate::state_store::StateStore;
use crate::storage::{Continuity, Storage};

const ENDED: &str = "removed: its files are gone, so it is no longer in force";

/// What the flags and the config file say about plugins and storage.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub folder: Option<PathBuf>,
    /// The config file's `pluginConfig`.
    pub configured: BTreeMap<String, Spec>,
    /// If there are any, one of them must have signed each plugin from a registry.
    pub keys: Vec<PublicKey>,
    /// What the paths in `configured` are relative to.
    pub base: PathBuf,
    /// The name of the storage plugin.
    pub storage: String,
    pub database_url: Option<DatabaseUrl>,
    pub indexed_fields: Vec<moorline_query::Path>,
    /// Whether the plugins of propagation are needed.
    pub propagate: bool,
}

pub struct Plugins {
    purpose: Purpose,
    sandbox: Sandbox,
    sources: Arc<Sources>,
    /// None once [`Self::run`] has taken it.
    changes: Option<Changes>,
    targets: Arc<dyn Targets>,
    last_good: LastGood,
    /// Those whose files went while the host was not running.
    missing: BTreeSet<String>,
    guard: Arc<DeletionGuard>,
    table: SlotTable,
    chain: watch::Sender<Arc<Chain>>,
    storage_name: String,
    storage: Option<(Storage, Continuity)>,
    reservation: PathBuf,
    indexed_fields: Vec<moorline_query::Path>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Mirror,
    Propagate,
    /// As for propagation, but nothing may be written that lasts.
    Plan,
}

/// The slots, and their status.
#[derive(Clone)]
struct SlotTable {
    slots: Arc<Mutex<BTreeMap<String, Slot>>>,
    /// What the folder's changes wait for, if that may last.
    activity: Arc<Mutex<Option<String>>>,
    local_objects: LocalObjects,
}

impl Plugins {
    async fn new(
        settings: &Settings,
        data_dir: &DataDir,
        local_objects: LocalObjects,
        targets: Arc<dyn Targets>,
        purpose: Purpose,
    ) -> Result<Self> {
        let store = StateStore::Folder(data_dir.pending());
        let watched = settings.folder.clone().filter(|_| purpose != Purpose::Plan);
        Ok(Self {
            purpose,
            sandbox: Sandbox::new(
                Some(data_dir.cache()),
                data_dir.databases(),
                Postgres::new(settings.database_url.clone()),
            )?,
            sources: Arc::new(Sources::new(settings)),
            changes: Some(Changes::new(watched, notify::RecursiveMode::NonRecursive)),
            targets,
            missing: BTreeSet::new(),
            guard: Arc::new(DeletionGuard::open(store, "plugins", Limits::default()).await?),
            last_good: LastGood::new(data_dir.last_good_plugins()),
            table: SlotTable { slots: Arc::default(), activity: Arc::default(), local_objects },
            chain: watch::Sender::default(),
            storage_name: settings.storage.clone(),
            storage: None,
            reservation: data_dir.state(),
            indexed_fields: settings.indexed_fields.clone(),
        })
    }

    /// Loads every plugin and opens storage. Only a failure of the latter is an error.
    pub async fn start(
        settings: &Settings,
        data_dir: &DataDir,
        local_objects: LocalObjects,
        targets: Arc<dyn Targets>,
    ) -> Result<(Self, Storage, Continuity)> {
        local_objects.register(status::info());
        let purpose = if settings.propagate { Purpose::Propagate } else { Purpose::Mirror };
        let mut plugins = Self::new(settings, data_dir, local_objects, targets, purpose).await?;
        let mut names = plugins.sources.names()?;
        if !names.remove(&settings.storage) {
            let backends = names
                .iter()
                .filter(|name| built_in(name).is_none_or(|plugin| plugin.world == World::Storage));
            let hint = text::nearest(&settings.storage, backends)
                .map(|name| format!(" (did you mean `{name}`?)"))
                .unwrap_or_default();
            let name = text::printable(&settings.storage);
            bail!(
                "there is no storage plugin `{name}`{hint}; use sqlite, postgres or memory, or put {name}.wasm in the --plugins folder"
            );
        }
        let slot = plugins.reload(&settings.storage, Slot::default()).await;
        let Some((storage, continuity)) = plugins.storage.clone() else {
            bail!(
                "cannot open storage: {}",
                slot.problem.unwrap_or_default().trim_start_matches("built-in: ")
            );
        };
        announce(&settings.storage, &Slot::default(), &slot);
        plugins.table.slots.lock().insert(settings.storage.clone(), slot);
        plugins.missing = plugins.last_good.names().collect();
        plugins.review_missing();
        names.extend(plugins.missing.clone());
        plugins.apply(names, BTreeSet::new()).await;
        Ok((plugins, storage, continuity))
    }

    /// The plugins of propagation as a propagating host with a new data folder would load them.
    ///
    /// Granted databases are empty and go with the chain, and granted directories are read-only. The chain lacks
    /// the built-in inbound filters, `redact` too, so it must not be used inbound.
    pub async fn load_once(settings: &Settings, targets: Arc<dyn Targets>) -> Result<Arc<Chain>> {
        let scratch = tempfile::Builder::new().prefix("moorline-").tempdir();
        let scratch = scratch.context("cannot make a scratch folder; set TMPDIR")?;
        let data_dir = DataDir::open(scratch.path())?;

        let mut plugins =
            Self::new(settings, &data_dir, LocalObjects::default(), targets, Purpose::Plan).await?;
        let mut links = Vec::new();
        for name in plugins.sources.names()? {
            let is_inbound = plugins.sources.configuration(&name, false).is_ok_and(
                |Configured { spec, .. }| {
                    spec.world(&name) == Some(World::Transform)
                        && !spec.matching.goes(Direction::Outbound)
                },
            );
            if name != settings.storage && !is_inbound {
                links.push(plugins.reload(&name, Slot::default()).await.links());
            }
        }
        Ok(Arc::new(Chain::new(links.into_iter(), Some(scratch))))
    }

    pub fn chain(&self) -> watch::Receiver<Arc<Chain>> {
        self.chain.subscribe()
    }

    /// Keeps among the missing those whose files are still gone, and has each wait for the operator. Returns those
    /// that the operator has let go.
    fn review_missing(&mut self) -> BTreeSet<String> {
        let mut guard = self.guard.state();
        let mut confirmed = BTreeSet::new();
        self.missing.retain(|name| {
            let version = self.last_good.newest(name);
            if version.and_then(|it| self.sources.loss(name, &it)) != Some(Loss::Files) {
                return false;
            }
            let why = "its files went while the host was not running";
            let verdict = guard.hold(&Scope::Plugins, &Id::named("plugin", name), "", why);
            !(matches!(verdict, GuardDecision::Approved(_)) && confirmed.insert(name.clone()))
        });
        guard.retain_in(&Scope::Plugins, |id| self.missing.contains(&*id.name));
        confirmed
    }

    async fn apply(&mut self, changed: BTreeSet<String>, gone: BTreeSet<String>) {
        let mut slots = self.table.slots.lock().clone();
        for name in changed {
            let held = slots.remove(&name).unwrap_or_default();
            let slot = self.reload(&name, held.clone()).await;
            announce(&name, &held, &slot);
            slots.insert(name, slot);
        }
        for name in &gone {
            slots.remove(name);
            tracing::warn!(plugin = %text::printable(name), "{ENDED}");
        }
        // A run without --propagate must not forget a predicate that is still configured.
        let runs_or_may = |(name, slot): &(&String, &Slot)| match slot.state {
            State::Disabled => false,
            State::Unused => {
                self.sources.configuration(name, false).is_ok_and(|it| it.place.is_some())
            }
            _ => true,
        };
        self.last_good.retain(slots.iter().filter(runs_or_may).map(|(name, _)| name.as_str()));
        {
            // Under one lock, so that the new chain never seems to be behind.
            let mut published = self.table.slots.lock();
            self.chain.send_replace(Arc::new(Chain::new(slots.values().map(Slot::links), None)));
            *published = slots;
        }
        gone.iter()
            .for_each(|name| self.table.local_objects.publish(&status::plugins(), "", name, None));
        self.table.publish();
    }
}

impl SlotTable {
    fn publish(&self) {
        for (name, slot) in self.slots.lock().iter() {
            self.local_objects.publish(
                &status::plugins(),
                "",
                name,
                Some(json!({"status": status::Status::of(name, slot)})),
            );
        }
    }
}

fn announce(name: &str, before: &Slot, after: &Slot) {
    let plugin = text::printable(name);
    match (&after.problem, &after.state) {
        (Some(_), _) if after.problem == before.problem => {}
        (Some(problem), _) if after.is_too_early() => tracing::info!(%plugin, "{problem}"),
        (Some(problem), State::Loaded(_)) => {
            tracing::warn!(%plugin, "refused {problem}; the last good version runs")
        }
        (Some(problem), State::Blocking(links)) => {
            let withheld = links.withheld();
            tracing::error!(%plugin, "refused {problem}; until then, what it matches is not {withheld}")
        }
        (Some(problem), _) => tracing::warn!(%plugin, "refused {problem}"),
        (None, State::Loaded(loaded)) => {
            let world = loaded.version.world;
            let origin = text::printable(&loaded.version.origin.to_string());
            tracing::info!(%plugin, "loaded {world} plugin {} ({origin})", loaded.manifest.version);
        }
        (None, State::Disabled) => tracing::info!(%plugin, "disabled"),
        (None, _) if matches!(before.state, State::Loaded(_) | State::Blocking(_)) => {
            tracing::warn!(%plugin, "{ENDED}")
        }
        (None, _) => {}
    }
}
