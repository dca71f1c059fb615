//! The members as propagation sees them: what their declarations say, and whether each can be written to now.

use moorline_client::cache::StaleReason;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use moorline_client::discovery::{Catalog, Catalogs};
use moorline_hub::member_state::{self, State};
use moorline_hub::members::Profile;
use moorline_hub::{View, is_deleting, labels_of};
use moorline_rules::member::Traits;
use moorline_sandbox::wit;
use serde::Deserialize;
use serde_json::Value;

use crate::capacity::CapacityReader;

pub type Members = BTreeMap<String, MemberState>;

#[derive(Clone, PartialEq)]
pub struct MemberState {
    pub declared: Arc<Declared>,
    pub reachability: Reachability,
    /// The UID of its `kube-system`, if that has been read.
    pub cluster: Option<String>,
}

/// What the operator says about a member.
#[derive(PartialEq)]
pub struct Declared {
    pub traits: Traits,
    pub is_read_only: bool,
    /// It has an agent, whose loss does not count as the member's failure.
    pub outlasts_its_agent: bool,
    /// As plugins are shown it.
    pub shown: Arc<wit::Member>,
}

#[derive(Clone, PartialEq)]
pub enum Reachability {
    /// It has just joined, or the host has just started.
    Pending,
    Up(Link),
    Down(String),
    /// Nothing reliable is known of it, so what is placed on it is not scheduled again.
    Unknown(String),
}

#[derive(Clone)]
pub struct Link {
    pub catalog: Arc<Catalog>,
    pub capacity: Arc<CapacityReader>,
}

impl PartialEq for Link {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.catalog, &other.catalog) && Arc::ptr_eq(&self.capacity, &other.capacity)
    }
}

impl Declared {
    pub fn new(name: &str, labels: BTreeMap<String, String>, profile: Profile) -> Self {
        let shown = Arc::new(wit::Member {
            name: name.into(),
            labels: labels.clone().into_iter().collect(),
        });
        let Profile { provider, region, zones, taints, read_only } = profile;
        let traits = Traits {
            name: name.into(),
            labels,
            provider,
            region,
            zones: zones.unwrap_or_default(),
            taints: taints.unwrap_or_default(),
        };
        Self { traits, is_read_only: read_only == Some(true), outlasts_its_agent: false, shown }
    }

    pub fn of(name: &str, pedia_cluster: &Value) -> Result<Self, String> {
        // An unknown field may be a mistyped `readOnly`.
        let spec =
            moorline_hub::members::spec_of(pedia_cluster).map_err(|error| format!("{error:#}"))?;
        let profile =
            Profile::deserialize(&pedia_cluster["spec"]).map_err(|error| error.to_string())?;
        profile.check()?;
        let outlasts_its_agent =
            spec.agent.is_some_and(|it| it.failover_when_disconnected != Some(true));
        Ok(Self { outlasts_its_agent, ..Self::new(name, labels_of(pedia_cluster), profile) })
    }
}

impl MemberState {
    /// Why it is not to be written to now.
    pub fn obstacle(&self) -> Option<&str> {
        match &self.reachability {
            _ if self.declared.is_read_only => Some("it is read-only"),
            Reachability::Up(_) => None,
            Reachability::Pending => Some("it is connecting"),
            Reachability::Down(why) | Reachability::Unknown(why) => Some(why),
        }
    }
}

/// Of those that can be placed on.
pub fn catalogs(members: &Members) -> Catalogs {
    let writable = members.iter().filter(|(_, member_state)| !member_state.declared.is_read_only);
    let catalogs = writable.map(|(name, member_state)| match &member_state.reachability {
        Reachability::Up(link) => (name.clone(), Some(link.catalog.clone())),
        _ => (name.clone(), None),
    });
    catalogs.collect()
}

/// The names of each cluster that has several.
pub fn aliases(members: &Members) -> Vec<Vec<&str>> {
    let mut names = BTreeMap::<_, Vec<_>>::new();
    for (name, member_state) in members {
        member_state
            .cluster
            .iter()
            .for_each(|cluster| names.entry(cluster).or_default().push(&**name));
    }
    names.into_values().filter(|names| names.len() > 1).collect()
}

/// Every member by name, with what is declared of it or why that is not known.
pub type MemberList = BTreeMap<String, Result<Arc<Declared>, String>>;

/// `fixed` are the members of the kubeconfigs. The error says why it is not known which members there are.
pub fn member_list(
    fixed: &BTreeMap<String, Arc<Declared>>,
    clusters: &View,
    fleet: &BTreeMap<String, member_state::Member>,
) -> Result<MemberList, StaleReason> {
    let is_from_hub = |(name, member): (&String, &member_state::Member)| {
        !fixed.contains_key(name) && !matches!(member.state, State::Stale | State::Purging)
    };
    if let Some(stale_reason) = clusters
        .stale_reason
        .as_ref()
        .filter(|_| clusters.is_pending() || clusters.is_read() || fleet.iter().any(is_from_hub))
    {
        return Err(stale_reason.clone());
    }
    let declared = clusters
        .objects
        .iter()
        .filter(|((namespace, _), object)| namespace.is_empty() && !is_deleting(object));
    let declared: BTreeMap<_, _> =
        declared.map(|((_, name), object)| (name.as_str(), object)).collect();
    let staying = fleet.iter().filter(|(_, member)| member.state != State::Purging);
    let known = fixed.keys().chain(staying.map(|(name, _)| name)).map(String::as_str);
    let names: BTreeSet<_> = known.chain(declared.keys().copied()).collect();
    let describe = |name: &str| match (fixed.get(name), declared.get(name)) {
        (Some(fixed), _) => Ok(fixed.clone()),
        (None, Some(object)) => Declared::of(name, object)
            .map(Arc::new)
            .map_err(|why| format!("its PediaCluster is invalid: {why}")),
        (None, None) => Err(format!(
            "it is no longer declared; bring it back, or remove it with `moorline purge {name}`"
        )),
    };
    Ok(names.into_iter().map(|name| (name.to_owned(), describe(name))).collect())
}
