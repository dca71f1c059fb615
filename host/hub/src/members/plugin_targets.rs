//! Tells the plugins which members and kinds the kubeconfigs, the hub and the fleet have.

use std::collections::BTreeMap;
use std::sync::Arc;

use moorline_core::resource::{ResourceInfo, built_in_types, pediaclusters};
use moorline_rules::kinds::CUSTOMIZATION;
use moorline_sdk::Member;
use moorline_store::plugins::{KnownMembers, Targets};

use super::Settings;
use crate::handle::{Following, Hub};
use crate::member_state::{Fleet, State};
use crate::view::{Selector, labels_of};

type Labels = BTreeMap<String, String>;

pub struct PluginTargets {
    /// The members of the kubeconfigs.
    fixed: BTreeMap<String, Labels>,
    fleet: Fleet,
    /// With its `PediaCluster`s.
    hub: Option<(Hub, Following)>,
    customizations: Option<Following>,
}

impl PluginTargets {
    pub fn new<'a>(
        settings: &Settings,
        fixed: impl Iterator<Item = &'a String>,
        fleet: Fleet,
        hub: Option<Hub>,
    ) -> Self {
        let labels = |name| settings.configured.get(name).map(|own| own.labels.clone());
        let follow = |hub: Hub| {
            let clusters = hub.follow(Selector::all(&pediaclusters()), &Arc::default());
            (hub, clusters)
        };
        Self {
            fixed: fixed.map(|name| (name.clone(), labels(name).unwrap_or_default())).collect(),
            fleet,
            hub: hub.map(follow),
            customizations: None,
        }
    }

    /// Also follows the hub's ResourceInterpreterCustomizations.
    #[must_use]
    pub fn propagating(self) -> Self {
        let (api_version, kind) = CUSTOMIZATION;
        let follow =
            |(hub, _): &(Hub, _)| hub.follow(Selector::of_kind(api_version, kind), &Arc::default());
        Self { customizations: self.hub.as_ref().map(follow), ..self }
    }

    /// Waits until the hub has said which members and customizations it has.
    pub async fn ready(&self) {
        for following in self.hub.iter().map(|(_, clusters)| clusters).chain(&self.customizations) {
            following.view.clone().wait_for(|view| !view.is_pending()).await.ok();
        }
    }
}

impl Targets for PluginTargets {
    fn is_pending(&self) -> bool {
        self.hub.iter().any(|(_, clusters)| clusters.view.borrow().is_pending())
    }

    fn members(&self) -> KnownMembers {
        let mut is_complete = !self.is_pending();
        let mut all = self.fixed.clone();
        if let Some((_, clusters)) = &self.hub {
            for ((_, name), object) in clusters.view.borrow().objects.iter() {
                all.entry(name.to_string()).or_insert_with(|| labels_of(object));
            }
        }
        for (name, member) in self.fleet.members().iter() {
            if member.state != State::Purging && !all.contains_key(name) {
                is_complete &= matches!(member.state, State::Healthy | State::Unhealthy(_));
                all.insert(name.clone(), member.labels.clone());
            }
        }
        let member = |(name, labels): (_, Labels)| Member { name, labels: Vec::from_iter(labels) };
        KnownMembers { members: all.into_iter().map(member).collect(), is_complete }
    }

    fn has_customizations(&self) -> bool {
        self.customizations.iter().any(|following| !following.view.borrow().objects.is_empty())
    }

    fn has_type(&self, is_wanted: &dyn Fn(&ResourceInfo) -> bool) -> bool {
        let has_it = |member: &crate::member_state::Member| {
            member.catalog.iter().flat_map(|catalog| &catalog.resources).any(is_wanted)
                || member.streams.values().any(|stream| is_wanted(&stream.info))
        };
        if built_in_types().iter().any(is_wanted) || self.fleet.members().values().any(has_it) {
            return true;
        }
        self.hub.iter().any(|(hub, _)| hub.has_type(is_wanted))
    }
}
