//! The running plugins in their order, and the filters that one type of one member goes through.

use std::ops::ControlFlow;
use std::sync::Arc;

use jiff::Timestamp;
use moorline_core::object::Object;
use moorline_core::resource::ResourceInfo;
use moorline_core::text;
use moorline_sandbox::wit::{Member, filter};
use moorline_sandbox::{Filter, Gate, GuestOutput, Sink};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::call_counts::{CallCounts, Export};
use super::requirements::Requirements;
use super::shadow::Shadow;
use super::{Direction, Match, Spec};

#[derive(Default)]
pub struct Chain {
    pub(super) filters: Vec<Arc<Link<Filter>>>,
    /// The filters in shadow mode.
    pub(super) shadows: Vec<Arc<Link<Filter>>>,
    pub(super) gates: Vec<Arc<Link<Gate>>>,
    pub(super) sinks: Vec<Arc<Link<Sink>>>,
    /// Holds the plugins' databases where there is no data folder.
    pub(super) _scratch: Option<TempDir>,
}

/// What one plugin adds to the chain. One that cannot run, and whose world is unknown, stands in as
/// a filter and as a predicate.
#[derive(Clone, Default)]
pub struct Links {
    pub filter: Option<Arc<Link<Filter>>>,
    pub gate: Option<Arc<Link<Gate>>>,
    pub sink: Option<Arc<Link<Sink>>>,
}

pub struct Link<P> {
    pub name: String,
    pub place: i64,
    pub requirements: Requirements,
    pub evicts: bool,
    /// Of all that decides its verdicts: its code, settings and grants.
    pub digest: String,
    /// An error for a plugin that is configured but cannot run.
    pub plugin: Result<P, String>,
    pub tally: CallCounts,
    /// None if its answers are enforced.
    pub shadow: Option<Shadow>,
    /// For a sink that has yet to take some events: since when.
    pub behind_since: Mutex<Option<Timestamp>>,
}

/// The filters of one type of one member, in one direction.
#[derive(Clone)]
pub struct Pipeline {
    member: Arc<Member>,
    direction: Direction,
    links: Vec<Arc<Link<Filter>>>,
    shadows: Vec<Arc<Link<Filter>>>,
}

impl Chain {
    pub(super) fn new(plugins: impl Iterator<Item = Links>) -> Self {
        fn in_order<P>(links: Vec<Option<Arc<Link<P>>>>) -> Vec<Arc<Link<P>>> {
            let mut links: Vec<_> = links.into_iter().flatten().collect();
            links.sort_by(|left, right| (left.place, &left.name).cmp(&(right.place, &right.name)));
            links
        }
        let (filters, gates, sinks) = plugins.map(|it| (it.filter, it.gate, it.sink)).collect();
        let (shadows, filters) = in_order(filters).into_iter().partition(|it| it.shadow.is_some());
        Self { filters, shadows, gates: in_order(gates), sinks: in_order(sinks), _scratch: None }
    }

    /// All that decides what the inbound filters do, in their order.
    pub fn inbound_filters(&self) -> serde_json::Value {
        let inbound = self.filters.iter().filter(|link| link.matching().goes(Direction::Inbound));
        inbound.map(|link| serde_json::json!([link.digest, link.matching()])).collect()
    }

    /// Why a plugin that decides what members get would be refused among these members, if one would.
    pub fn unmatched(&self, members: &[moorline_sdk::Member]) -> Option<String> {
        let outbound = self.filters.iter().filter(|link| link.matching().goes(Direction::Outbound));
        let filters = outbound.filter_map(|link| link.unmatched(members));
        filters.chain(self.enforced_gates().filter_map(|link| link.unmatched(members))).next()
    }

    /// The namespaces that such plugins are confined to, each with its plugin's name.
    pub fn required_namespaces(&self) -> impl Iterator<Item = (&String, &String)> {
        let outbound = self.filters.iter().filter(|link| link.matching().goes(Direction::Outbound));
        let filters = outbound.map(|link| (&link.name, link.matching()));
        let all = filters.chain(self.enforced_gates().map(|link| (&link.name, link.matching())));
        all.filter(|(_, matching)| !matching.allow_unmatched).flat_map(|(name, matching)| {
            matching.namespaces.iter().flatten().map(move |namespace| (name, namespace))
        })
    }

    pub(super) fn enforced_gates(&self) -> impl Iterator<Item = &Arc<Link<Gate>>> {
        self.gates.iter().filter(|link| link.shadow.is_none())
    }

    pub fn inbound(&self, member: &Arc<Member>, info: &ResourceInfo) -> Pipeline {
        self.pipeline(Direction::Inbound, member, info)
    }

    pub fn outbound(&self, member: &Arc<Member>, info: &ResourceInfo) -> Pipeline {
        self.pipeline(Direction::Outbound, member, info)
    }

    fn pipeline(
        &self,
        direction: Direction,
        member: &Arc<Member>,
        info: &ResourceInfo,
    ) -> Pipeline {
        let applies = |link: &&Arc<Link<Filter>>| {
            link.matching().goes(direction)
                && link.matching().covers_member(&member.name)
                && (info.namespaced || link.matching().covers_namespace(""))
                && link.covers_type(info)
        };
        let [links, shadows] =
            [&self.filters, &self.shadows].map(|all| all.iter().filter(applies).cloned().collect());
        Pipeline { member: member.clone(), direction, links, shadows }
    }
}

impl Pipeline {
    pub fn member(&self) -> &str {
        &self.member.name
    }

    /// Filters in shadow mode do not count, here or in a digest or a mark.
    pub fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    pub fn has_shadows(&self) -> bool {
        !self.shadows.is_empty()
    }

    /// Asks the filters in shadow mode about what [`Self::apply`] has left of an object.
    pub async fn observe(&self, object: &Object) {
        let identity = object.identity();
        let is_confidential = (identity.api_version == "v1" && identity.kind == "Secret")
            || (self.direction == Direction::Outbound && !self.is_empty());
        let words = if is_confidential { GuestOutput::Withheld } else { GuestOutput::Shown };
        for link in
            self.shadows.iter().filter(|it| it.matching().covers_namespace(&identity.namespace))
        {
            let (Ok(plugin), Some(shadow)) = (&link.plugin, &link.shadow) else { continue };
            if !shadow.is_paused() {
                let mut after = object.clone();
                let outcome =
                    plugin.apply(&mut after, self.direction.into(), &self.member, words).await;
                link.tally.note(Export::Last, outcome.is_ok());
                shadow.note_filtering(&self.member.name, [object, &after], outcome);
            }
        }
    }

    /// Why no object at all can get through, if that is so.
    pub fn blockage(&self) -> Option<String> {
        let mut everywhere = self.links.iter().filter(|link| link.matching().namespaces.is_none());
        everywhere.find_map(|link| link.plugin.as_ref().err().map(|cause| link.cannot_run(cause)))
    }

    /// Changes whenever an object might be filtered differently. `more` is whatever else shapes stored objects.
    pub fn digest(&self, more: &serde_json::Value) -> String {
        let links: Vec<_> =
            self.links.iter().map(|link| (&link.digest, &link.matching().namespaces)).collect();
        let inputs = serde_json::json!([links, self.member.labels, more]);
        hex::encode(&Sha256::digest(inputs.to_string())[..16])
    }

    /// A mark for each filter, which changes with all that decides its verdicts.
    pub fn marks(&self) -> Vec<String> {
        self.links.iter().map(|link| link.mark()).collect()
    }

    /// Only the filters whose name and mark `is_wanted`.
    pub fn filtered(&self, is_wanted: impl Fn(&str, &String) -> bool) -> Self {
        let links = self.links.iter().filter(|link| is_wanted(&link.name, &link.mark()));
        Self { links: links.cloned().collect(), ..self.clone() }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        let [own, its] =
            [self, other].map(|it| it.links.iter().chain(&it.shadows).map(Arc::as_ptr));
        own.eq(its)
    }

    /// Filters `object` in place, and breaks if a filter drops it.
    pub async fn apply(&self, object: &mut Object) -> Result<ControlFlow<()>, String> {
        let identity = object.identity();
        let is_secret = identity.api_version == "v1" && identity.kind == "Secret";
        let mut is_confidential = is_secret;
        for link in &self.links {
            if !link.matching().covers_namespace(&object.identity().namespace) {
                continue;
            }
            let plugin = link.plugin.as_ref().map_err(|cause| link.cannot_run(cause))?;
            let words = if is_confidential { GuestOutput::Withheld } else { GuestOutput::Shown };
            let before = (self.direction == Direction::Outbound).then(|| object.clone());
            let flow = plugin.apply(object, self.direction.into(), &self.member, words).await;
            link.tally.note(Export::Last, flow.is_ok());
            if flow.map_err(|error| format!("filter `{}` failed: {error}", link.name))?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
            is_confidential = match before {
                // What an outbound filter has added may be decrypted.
                Some(before) => is_confidential || before.json() != object.json(),
                None => is_confidential && link.name != "redact",
            };
        }
        Ok(ControlFlow::Continue(()))
    }
}

impl From<Direction> for filter::Direction {
    fn from(direction: Direction) -> Self {
        match direction {
            Direction::Inbound => Self::Inbound,
            Direction::Outbound => Self::Outbound,
        }
    }
}

impl Links {
    pub fn samples(&self) -> Vec<String> {
        let of_filter = self.filter.as_ref().and_then(|link| link.shadow.as_ref());
        of_filter
            .or_else(|| self.gate.as_ref()?.shadow.as_ref())
            .map(Shadow::samples)
            .unwrap_or_default()
    }

    /// See [`CallCounts::works`].
    pub fn work(&self) -> Option<bool> {
        let filter = self.filter.as_ref().and_then(|link| link.tally.works());
        let sink = || self.sink.as_ref()?.tally.works();
        filter.or_else(|| self.gate.as_ref()?.tally.works()).or_else(sink)
    }

    pub fn behind_seconds(&self) -> u64 {
        let since = self.sink.as_ref().and_then(|link| *link.behind_since.lock());
        since.map_or(0, |since| {
            Timestamp::now().duration_since(since).as_secs().max(0).unsigned_abs()
        })
    }

    /// What does not happen to an object that these links block.
    pub fn withheld(&self) -> &'static str {
        let goes =
            |direction| self.filter.as_ref().is_some_and(|link| link.matching().goes(direction));
        match (goes(Direction::Inbound), goes(Direction::Outbound) || self.gate.is_some()) {
            _ if self.sink.is_some() => "delivered",
            (true, true) => "mirrored or propagated",
            (true, false) => "mirrored",
            (false, _) => "propagated",
        }
    }
}

impl<P> Link<P> {
    pub fn new(
        name: &str,
        spec: &Spec,
        requirements: Requirements,
        digest: String,
        plugin: Result<P, String>,
    ) -> Arc<Self> {
        Arc::new(Self {
            name: text::printable(name),
            place: spec.place(name),
            requirements,
            evicts: spec.evict,
            digest,
            plugin,
            tally: CallCounts::default(),
            shadow: spec.is_shadow().then(Shadow::default),
            behind_since: Mutex::default(),
        })
    }

    pub fn covers_type(&self, info: &ResourceInfo) -> bool {
        self.matching().covers_type(info, &self.requirements.wanted)
    }

    pub fn matching(&self) -> &Match {
        &self.requirements.matching
    }

    fn unmatched(&self, members: &[moorline_sdk::Member]) -> Option<String> {
        let problem = self.requirements.check_members(members).err();
        problem.filter(|_| self.plugin.is_ok()).map(|it| format!("plugin `{}`: {it}", self.name))
    }
}

impl Link<Filter> {
    fn cannot_run(&self, cause: &str) -> String {
        format!("filter `{}` cannot run: {cause}", self.name)
    }

    fn mark(&self) -> String {
        let inputs = serde_json::json!([self.digest, self.matching().namespaces]);
        hex::encode(&Sha256::digest(inputs.to_string())[..8])
    }
}
