//! Keeps the running plugins in line with the plugin folder and the config file.
//!
//! # Guarantees
//!
//! - A replacement that fails to load leaves the last good version running, also across a restart.
//! - A filter or predicate that is configured but cannot run blocks what it matches. A stray file blocks nothing.
//! - Files that change together take effect together, and a folder that cannot be read changes nothing.

mod built_in;
mod chain;
#[cfg(test)]
pub(crate) mod fixture;
mod freshness;
mod last_good;
mod matching;
mod predicates;
mod settings;
mod slot;
mod source;
mod spec;
pub mod status;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;

pub use self::built_in::{BUILT_IN, BuiltIn, built_in};
pub use self::chain::{Chain, Pipeline};
pub use self::freshness::Freshness;
use self::last_good::LastGood;
pub use self::matching::{Direction, Match};
pub use self::predicates::{Answer, Predicates, Verdict};
use self::slot::{Slot, State};
pub use self::source::read_component;
use self::source::{Configured, Sources};
pub use self::spec::Spec;
use crate::config::Config;
use crate::data_dir::DataDir;
use crate::files::{Changes, SETTLE};
use crate::own::OwnObjects;
use crate::sandbox::{Postgres, Sandbox, World};
use crate::storage::{History, Storage};
use crate::text;

/// How often the counts of calls are published.
const PUBLISH: Duration = Duration::from_secs(1);

pub struct Plugins {
    purpose: Purpose,
    sandbox: Sandbox,
    sources: Arc<Sources>,
    changes: Changes,
    last_good: LastGood,
    board: Board,
    chain: watch::Sender<Arc<Chain>>,
    storage_name: String,
    storage: Option<(Storage, History)>,
    marks: PathBuf,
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
struct Board {
    slots: Arc<Mutex<BTreeMap<String, Slot>>>,
    own: OwnObjects,
}

impl Plugins {
    fn new(config: &Config, data_dir: &DataDir, own: OwnObjects, purpose: Purpose) -> Result<Self> {
        let watched = config.plugins.clone().filter(|_| purpose != Purpose::Plan);
        Ok(Self {
            purpose,
            sandbox: Sandbox::new(
                Some(data_dir.cache()),
                data_dir.databases(),
                Postgres::new(config.database_url.clone()),
            )?,
            sources: Arc::new(Sources::new(config)),
            changes: Changes::new(watched, notify::RecursiveMode::NonRecursive),
            last_good: LastGood::new(data_dir.last_good_plugins()),
            board: Board { slots: Arc::default(), own },
            chain: watch::Sender::default(),
            storage_name: config.storage.clone(),
            storage: None,
            marks: data_dir.state(),
            indexed_fields: config.indexed_fields.clone(),
        })
    }

    /// Loads every plugin and opens storage. Only a failure of the latter is an error.
    pub async fn start(
        config: &Config,
        data_dir: &DataDir,
        own: OwnObjects,
    ) -> Result<(Self, Storage, History)> {
        own.register(status::info());
        let purpose = if config.propagate { Purpose::Propagate } else { Purpose::Mirror };
        let mut plugins = Self::new(config, data_dir, own, purpose)?;
        let mut names = plugins.sources.names()?;
        if !names.remove(&config.storage) {
            let backends = names
                .iter()
                .filter(|name| built_in(name).is_none_or(|plugin| plugin.world == World::Storage));
            let hint = text::nearest(&config.storage, backends)
                .map(|name| format!(" (did you mean `{name}`?)"))
                .unwrap_or_default();
            let name = text::printable(&config.storage);
            bail!(
                "there is no storage plugin `{name}`{hint}; use sqlite, postgres or memory, or put {name}.wasm in the --plugins folder"
            );
        }
        let slot = plugins.reload(&config.storage, Slot::default()).await;
        let Some((storage, history)) = plugins.storage.clone() else {
            bail!(
                "cannot open storage: {}",
                slot.problem.unwrap_or_default().trim_start_matches("built-in: ")
            );
        };
        announce(&config.storage, &Slot::default(), &slot);
        plugins.board.slots.lock().insert(config.storage.clone(), slot);
        plugins.apply(names, BTreeSet::new()).await;
        Ok((plugins, storage, history))
    }

    /// The predicates and outbound filters as a propagating host with a new data folder would load them.
    ///
    /// Granted databases are empty and go with the chain, and granted directories are read-only. The chain lacks
    /// the built-in inbound filters, `redact` too, so it must not be used inbound.
    pub async fn load_once(config: &Config) -> Result<Arc<Chain>> {
        let scratch = tempfile::Builder::new().prefix("moorline-").tempdir();
        let scratch = scratch.context("cannot make a scratch folder; set TMPDIR")?;
        let data_dir = DataDir::open(scratch.path())?;
        let mut plugins = Self::new(config, &data_dir, OwnObjects::default(), Purpose::Plan)?;
        let mut links = Vec::new();
        for name in plugins.sources.names()? {
            let is_inbound = plugins.sources.configuration(&name, false).is_ok_and(
                |Configured { spec, .. }| {
                    spec.world(&name) == Some(World::Transform)
                        && !spec.matching.goes(Direction::Outbound)
                },
            );
            if name != config.storage && !is_inbound {
                links.push(plugins.reload(&name, Slot::default()).await.links());
            }
        }
        Ok(Arc::new(Chain { _scratch: Some(scratch), ..Chain::new(links.into_iter()) }))
    }

    pub fn chain(&self) -> watch::Receiver<Arc<Chain>> {
        self.chain.subscribe()
    }

    /// Follows the plugin folder. Never returns.
    pub async fn run(mut self) {
        let board = self.board.clone();
        let publish = async {
            loop {
                tokio::time::sleep(PUBLISH).await;
                board.publish();
            }
        };
        let follow = async {
            let mut last_complaint = None;
            loop {
                self.changes.next().await;
                self.last_good.catch_up();
                let complaint = self.refresh().await.err().map(|error| format!("{error:#}"));
                if let Some(complaint) = complaint.as_ref().filter(|_| complaint != last_complaint)
                {
                    tracing::warn!("{complaint}; the plugins stay as they are");
                }
                last_complaint = complaint;
            }
        };
        tokio::join!(publish, follow);
    }

    async fn refresh(&mut self) -> Result<()> {
        let look = |plugins: &Self| {
            let names = plugins.sources.names()?;
            let stamps = |name: String| (plugins.sources.stamps(&name, &[]), name);
            anyhow::Ok(names.into_iter().map(stamps).collect::<Vec<_>>())
        };
        let mut seen = look(self)?;
        if self.differences(&seen) == Default::default() {
            return Ok(());
        }
        // A file that is gone may be about to come back, as when an editor saves by renaming.
        for _ in 0..5 {
            tokio::time::sleep(SETTLE).await;
            if std::mem::replace(&mut seen, look(self)?) == seen {
                break;
            }
        }
        let (changed, gone) = self.differences(&seen);
        self.apply(changed, gone).await;
        Ok(())
    }

    /// The names to load again, and those to remove.
    fn differences<T>(&self, seen: &[(T, String)]) -> (BTreeSet<String>, BTreeSet<String>) {
        let being_written: Vec<_> = self
            .changes
            .being_written()
            .iter()
            .filter_map(|path| source::plugin_name(path))
            .collect();
        let slots = self.board.slots.lock();
        let names: BTreeSet<_> =
            seen.iter().map(|(_, name)| name).chain([&self.storage_name]).collect();
        let is_changed = |name: &&&String| {
            let is_current = slots
                .get(**name)
                .is_some_and(|slot| slot.stamps == self.sources.stamps(name, &slot.settings_files));
            !is_current && !being_written.contains(name)
        };
        let changed = names.iter().filter(is_changed).map(|&name| name.clone()).collect();
        (changed, slots.keys().filter(|name| !names.contains(name)).cloned().collect())
    }

    async fn apply(&mut self, changed: BTreeSet<String>, gone: BTreeSet<String>) {
        let mut slots = self.board.slots.lock().clone();
        for name in changed {
            let held = slots.remove(&name).unwrap_or_default();
            let slot = self.reload(&name, held.clone()).await;
            announce(&name, &held, &slot);
            slots.insert(name, slot);
        }
        for name in &gone {
            slots.remove(name);
            tracing::info!(plugin = %text::printable(name), "removed");
        }
        let runs_or_may = |slot: &Slot| !matches!(slot.state, State::Unused | State::Disabled);
        self.last_good.retain(
            slots.iter().filter(|(_, slot)| runs_or_may(slot)).map(|(name, _)| name.as_str()),
        );
        {
            // Under one lock, so that the new chain never seems to be behind.
            let mut published = self.board.slots.lock();
            self.chain.send_replace(Arc::new(Chain::new(slots.values().map(Slot::links))));
            *published = slots;
        }
        gone.iter().for_each(|name| self.board.own.publish(&status::plugins(), "", name, None));
        self.board.publish();
    }
}

impl Board {
    fn publish(&self) {
        for (name, slot) in self.slots.lock().iter() {
            self.own.publish(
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
        (Some(problem), State::Loaded(_)) => {
            tracing::warn!(%plugin, "refused {problem}; the last good version runs")
        }
        (Some(problem), State::Blocking(links)) => {
            let withheld = links.withheld();
            tracing::error!(%plugin, "refused {problem}; until then, what it matches is not {withheld}")
        }
        (Some(problem), _) => tracing::warn!(%plugin, "refused {problem}"),
        (None, State::Loaded(loaded)) => {
            let (world, origin) =
                (loaded.version.world, text::printable(&loaded.version.origin.to_string()));
            tracing::info!(%plugin, "loaded {world} plugin {} ({origin})", loaded.manifest.version);
        }
        (None, State::Disabled) => tracing::info!(%plugin, "disabled"),
        (None, _) => {}
    }
}
