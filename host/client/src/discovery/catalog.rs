//! The one mapping between kinds and resources, and how a new reading follows from the last.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use moorline_core::resource::{ResourceInfo, group_and_version, group_of};

use super::crds::Crds;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Catalog {
    /// The server's `/version`, or null if it has never told us.
    pub version: serde_json::Value,
    /// Every served version, with a group's preferred one first, and no subresources.
    pub resources: Vec<ResourceInfo>,
    /// Why each of these groups could not be read. A resource that is missing from one may still exist.
    pub failed: BTreeMap<String, String>,
}

/// The numbers of the release that a server's `/version` names, such as `[1, 34, 3]`.
pub fn release(version: Option<&serde_json::Value>) -> Vec<u64> {
    let text = version.and_then(|version| version["gitVersion"].as_str()).unwrap_or_default();
    let numbers = text.split(|letter: char| !letter.is_ascii_digit());
    numbers.filter_map(|number| number.parse().ok()).take(3).collect()
}

impl Catalog {
    pub fn by_kind(&self, api_version: &str, kind: &str) -> Option<&ResourceInfo> {
        let wanted = group_and_version(api_version);
        self.resources
            .iter()
            .find(|info| info.kind == kind && (&*info.id.group, &*info.id.version) == wanted)
    }

    /// At that version if it is still served, else at the most preferred one of its group.
    pub fn by_kind_at_any_version(&self, api_version: &str, kind: &str) -> Option<&ResourceInfo> {
        let group = group_of(api_version);
        let at_another =
            || self.resources.iter().find(|info| info.kind == kind && info.id.group == group);
        self.by_kind(api_version, kind).or_else(at_another)
    }

    /// At the most preferred version that serves it.
    pub fn by_resource(&self, group: &str, plural: &str) -> Option<&ResourceInfo> {
        self.resources.iter().find(|info| info.id.group == group && info.id.plural == plural)
    }

    /// Adds to a fresh reading what it could not know.
    pub(super) fn completed(mut self, previous: Option<&Self>, crds: &Crds) -> Self {
        self.mark_lagging_groups(previous, crds);
        if let Some(previous) = previous {
            self.keep_failed_groups(previous);
            if self.version.is_null() {
                self.version = previous.version.clone();
            }
        }
        for info in &mut self.resources {
            info.columns = crds.columns(&info.id).map(<[_]>::to_vec);
        }
        self.resources.shrink_to_fit();
        self
    }

    /// An API server that has just started leaves CRDs out of its documents, which must not look like their removal.
    fn mark_lagging_groups(&mut self, previous: Option<&Self>, crds: &Crds) {
        let found: HashSet<_> = self.resources.iter().map(|info| &info.id).collect();
        for id in crds.served().filter(|id| !found.contains(id)) {
            let is_new = previous.is_some_and(|previous| {
                !previous.failed.contains_key(&id.group)
                    && previous.resources.iter().all(|info| info.id != *id)
            });
            if !is_new {
                let cause = || format!("{id} has a CRD, but discovery does not list it");
                self.failed.entry(id.group.clone()).or_insert_with(cause);
            }
        }
    }

    /// The old order stays too, so that a failure does not change which version is preferred.
    fn keep_failed_groups(&mut self, previous: &Self) {
        let has_failed = |info: &ResourceInfo| self.failed.contains_key(&info.id.group);
        let (mut fresh, sound): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.resources).into_iter().partition(has_failed);
        self.resources = sound;
        for old in previous.resources.iter().filter(|info| has_failed(info)) {
            let again = fresh.iter().position(|info| info.id == old.id);
            self.resources.push(again.map_or_else(|| old.clone(), |at| fresh.remove(at)));
        }
        self.resources.append(&mut fresh);
    }
}

/// What each member serves; none for one that cannot be reached.
pub type Catalogs = BTreeMap<String, Option<Arc<Catalog>>>;
