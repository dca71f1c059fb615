//! The running plugins in their order, and the filters that one type of one member goes through.

use std::ops::ControlFlow;
use std::sync::Arc;

use moorline_core::object::Object;
use moorline_core::resource::ResourceInfo;
use moorline_sandbox::wit::{Member, filter};
use moorline_sandbox::{Filter, GuestOutput, World};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::Direction;
use super::link::{Link, Links};
use super::matching::names_kind;

#[derive(Default)]
pub struct Chain {
    links: Vec<Arc<Link>>,
    /// Holds the plugins' databases where there is no data folder.
    _scratch: Option<TempDir>,
}

/// The filters of one type of one member, in one direction.
#[derive(Clone)]
pub struct Pipeline {
    member: Arc<Member>,
    direction: Direction,
    links: Vec<Arc<Link>>,
    shadows: Vec<Arc<Link>>,
}

impl Chain {
    pub(super) fn new(plugins: impl Iterator<Item = Links>, scratch: Option<TempDir>) -> Self {
        let mut links: Vec<_> = plugins.flat_map(|links| links.0).collect();
        links.sort_by(|left, right| (left.place, &left.name).cmp(&(right.place, &right.name)));
        Self { links, _scratch: scratch }
    }

    /// In their order, with those in shadow mode.
    pub fn of(&self, world: World) -> impl Iterator<Item = &Arc<Link>> {
        self.links.iter().filter(move |link| link.world == world)
    }

    pub(super) fn enforced(&self, world: World) -> impl Iterator<Item = &Arc<Link>> {
        self.of(world).filter(|link| link.shadow.is_none())
    }

    /// All that decides what the inbound filters do, in their order.
    pub fn inbound_filters(&self) -> serde_json::Value {
        let filters = self.enforced(World::Transform);
        let inbound = filters.filter(|link| link.matching().goes(Direction::Inbound));
        inbound.map(|link| serde_json::json!([link.digest, link.matching()])).collect()
    }

    /// Why a plugin that decides what members get would be refused among these members, if one would.
    pub fn unmatched(&self, members: &[moorline_sdk::Member]) -> Option<String> {
        self.outbound_links().filter(|link| link.can_run()).find_map(|link| {
            let problem = link.requirements.check_members(members).err()?;
            Some(format!("plugin `{}`: {problem}", link.name))
        })
    }

    /// The namespaces that such plugins are confined to, each with its plugin's name.
    pub fn required_namespaces(&self) -> impl Iterator<Item = (&String, &String)> {
        self.outbound_links().filter(|link| !link.matching().allow_unmatched).flat_map(|link| {
            link.matching().namespaces.iter().flatten().map(|namespace| (&link.name, namespace))
        })
    }

    fn outbound_links(&self) -> impl Iterator<Item = &Arc<Link>> {
        self.links.iter().filter(|link| link.shadow.is_none() && link.is_outbound())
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
        let applies = |link: &&Arc<Link>| {
            link.matching().goes(direction)
                && link.matching().covers_member(&member.name)
                && link.covers_mirrored(info)
        };
        let filters = self.of(World::Transform).filter(applies).cloned();
        let (shadows, links) = filters.partition(|link| link.shadow.is_some());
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

    pub fn has_lookups(&self) -> bool {
        self.links.iter().any(|link| link.has_lookups())
    }

    /// Whether a filter may look up this type in the mirror.
    pub fn may_look_up(&self, info: &ResourceInfo) -> bool {
        let mut granted = self.links.iter().flat_map(|link| &link.lookups.mirror);
        granted.any(|pattern| names_kind(pattern, info))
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
            let (Ok(plugin), Some(shadow)) = (link.plugin::<Filter>(), &link.shadow) else {
                continue;
            };
            if !shadow.is_paused() {
                let mut after = object.clone();
                let outcome =
                    plugin.apply(&mut after, self.direction.into(), &self.member, words).await;
                link.note_call(outcome.is_ok());
                shadow.note_filtering(&self.member.name, [object, &after], outcome);
            }
        }
    }

    /// Why no object at all can get through, if that is so.
    pub fn blockage(&self) -> Option<String> {
        let mut everywhere = self.links.iter().filter(|link| link.matching().namespaces.is_none());
        everywhere.find_map(|link| Some(cannot_run(link, link.plugin::<Filter>().err()?)))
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
        self.links.iter().map(|link| mark(link)).collect()
    }

    /// Only the filters whose name and mark `is_wanted`.
    pub fn filtered(&self, is_wanted: impl Fn(&str, &String) -> bool) -> Self {
        let links = self.links.iter().filter(|link| is_wanted(&link.name, &mark(link)));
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
            let plugin = link.plugin::<Filter>().map_err(|cause| cannot_run(link, cause))?;
            let words = if is_confidential { GuestOutput::Withheld } else { GuestOutput::Shown };
            let before = (self.direction == Direction::Outbound).then(|| object.clone());
            let flow = plugin.apply(object, self.direction.into(), &self.member, words).await;
            link.note_call(flow.is_ok());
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

fn cannot_run(link: &Link, cause: &str) -> String {
    format!("filter `{}` cannot run: {cause}", link.name)
}

fn mark(link: &Link) -> String {
    let inputs = serde_json::json!([link.digest, link.matching().namespaces]);
    hex::encode(&Sha256::digest(inputs.to_string())[..8])
}
