//! The members and kinds that a plugin's configuration can name.

use std::collections::BTreeMap;
use std::sync::Arc;

use moorline_sdk::Member;

use crate::config::Config;
use crate::fleet::status::pediaclusters;
use crate::fleet::{Fleet, State};
use crate::hub::{Following, Hub, Selector, labels_of};
use crate::resource::{ResourceInfo, built_in_types};

type Labels = BTreeMap<String, String>;

#[derive(Clone, Default)]
pub struct Targets {
    /// The members of the kubeconfigs.
    fixed: BTreeMap<String, Labels>,
    fleet: Fleet,
    /// With its `PediaCluster`s.
    hub: Option<(Hub, Following)>,
}

pub struct KnownMembers {
    pub members: Vec<Member>,
    /// False while some member, or its labels, may be missing.
    pub is_complete: bool,
}

impl Targets {
    pub fn new<'a>(
        config: &Config,
        fixed: impl Iterator<Item = &'a String>,
        fleet: Fleet,
        hub: Option<Hub>,
    ) -> Self {
        let labels = |name| config.members.get(name).map(|own| own.labels.clone());
        let follow = |hub: Hub| {
            let clusters = hub.follow(Selector::all(&pediaclusters()), &Arc::default());
            (hub, clusters)
        };
        Self {
            fixed: fixed.map(|name| (name.clone(), labels(name).unwrap_or_default())).collect(),
            fleet,
            hub: hub.map(follow),
        }
    }

    /// Whether the hub has yet to say which members it has.
    pub fn is_pending(&self) -> bool {
        self.hub.iter().any(|(_, clusters)| clusters.view.borrow().is_pending())
    }

    pub async fn ready(&self) {
        if let Some((_, clusters)) = &self.hub {
            clusters.view.clone().wait_for(|view| !view.is_pending()).await.ok();
        }
    }

    pub fn members(&self) -> KnownMembers {
        let mut is_complete = !self.is_pending();
        let mut all = self.fixed.clone();
        if let Some((_, clusters)) = &self.hub {
            for ((_, name), object) in &clusters.view.borrow().objects {
                all.entry(name.clone()).or_insert_with(|| labels_of(object));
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

    /// Whether Kubernetes itself, the hub or any member has such a type.
    pub fn has_type(&self, is_wanted: impl Fn(&ResourceInfo) -> bool) -> bool {
        let has_it = |member: &crate::fleet::Member| {
            member.catalog.iter().flat_map(|catalog| &catalog.resources).any(&is_wanted)
                || member.streams.values().any(|stream| is_wanted(&stream.info))
        };
        if built_in_types().iter().any(&is_wanted) || self.fleet.members().values().any(has_it) {
            return true;
        }
        self.hub.iter().any(|(hub, _)| hub.has_type(&is_wanted))
    }
}
