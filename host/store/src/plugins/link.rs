//! One version of one plugin, with where it applies.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use jiff::Timestamp;
use moorline_core::resource::ResourceInfo;
use moorline_core::text;
use moorline_sandbox::{LookupGrant, OfWorld, Plugin, World};
use parking_lot::Mutex;

use super::call_counts::{CallCounts, Export};
use super::requirements::Requirements;
use super::shadow::Shadow;
use super::{Direction, Match, Spec};

pub struct Link {
    /// Printable.
    pub name: String,
    pub(super) world: World,
    pub(super) place: i64,
    pub(super) requirements: Requirements,
    pub(super) evicts: bool,
    pub(super) lookups: LookupGrant,
    /// Of all that decides its verdicts: its code, settings and grants.
    pub(super) digest: String,
    /// An error for a plugin that is configured but cannot run.
    plugin: Result<Plugin, String>,
    pub(super) tally: CallCounts,
    /// None if its answers are enforced.
    pub(super) shadow: Option<Shadow>,
    /// For a sink that has yet to take some events: since when.
    pub(super) behind_since: Mutex<Option<Timestamp>>,
    /// For a predicate: it has asked for a manifest of a Bundle before that was rendered.
    pub(super) needs_rendered: AtomicBool,
}

/// What one plugin adds to the chain. One that cannot run, and whose world is unknown, stands in as a filter and as a
/// predicate.
#[derive(Clone, Default)]
pub struct Links(pub Vec<Arc<Link>>);

impl Link {
    pub(super) fn new(
        name: &str,
        world: World,
        spec: &Spec,
        requirements: Requirements,
        digest: String,
        plugin: Result<Plugin, String>,
    ) -> Arc<Self> {
        Arc::new(Self {
            name: text::printable(name),
            world,
            place: spec.place(name),
            requirements,
            evicts: spec.evict,
            lookups: spec.grants.lookups.clone(),
            digest,
            plugin,
            tally: CallCounts::default(),
            shadow: spec.is_shadow().then(Shadow::default),
            behind_since: Mutex::default(),
            needs_rendered: AtomicBool::new(false),
        })
    }

    /// The error says why it cannot run.
    pub fn plugin<P: OfWorld>(&self) -> Result<&P, &str> {
        P::of(self.plugin.as_ref().map_err(String::as_str)?).ok_or("it is of another world")
    }

    pub fn can_run(&self) -> bool {
        self.plugin.is_ok()
    }

    pub fn has_lookups(&self) -> bool {
        !self.lookups.is_empty()
    }

    pub fn matching(&self) -> &Match {
        &self.requirements.matching
    }

    pub fn covers_type(&self, info: &ResourceInfo) -> bool {
        self.matching().covers_type(info, &self.requirements.wanted)
    }

    /// Whether it covers any mirrored object of the type.
    pub fn covers_mirrored(&self, info: &ResourceInfo) -> bool {
        self.covers_type(info) && (info.namespaced || self.matching().covers_namespace(""))
    }

    /// A version that has only ever failed does not become the last good one.
    pub fn note_call(&self, has_answered: bool) {
        self.tally.note(Export::Last, has_answered);
    }

    /// Whether it has a say in what members get.
    pub(super) fn is_outbound(&self) -> bool {
        match self.world {
            World::Transform => self.matching().goes(Direction::Outbound),
            world => world.profile().stage == moorline_sandbox::Stage::Propagation,
        }
    }
}

impl Links {
    pub fn samples(&self) -> Vec<String> {
        self.0.iter().flat_map(|link| &link.shadow).flat_map(Shadow::samples).collect()
    }

    /// See [`CallCounts::works`].
    pub fn work(&self) -> Option<bool> {
        self.0.iter().find_map(|link| link.tally.works())
    }

    pub fn behind_seconds(&self) -> u64 {
        let since = self.0.iter().find_map(|link| *link.behind_since.lock());
        since.map_or(0, |since| {
            Timestamp::now().duration_since(since).as_secs().max(0).unsigned_abs()
        })
    }

    /// What does not happen to an object that these links block.
    pub fn withheld(&self) -> String {
        let mut words = Vec::new();
        for link in &self.0 {
            let is_filter = link.world == World::Transform;
            if !is_filter || link.matching().goes(Direction::Inbound) {
                words.push(link.world.profile().withheld);
            }
            if is_filter && link.is_outbound() {
                words.push(World::Predicate.profile().withheld);
            }
        }
        words.dedup();
        words.join(" or ")
    }
}
