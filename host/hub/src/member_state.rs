//! What the host knows of its members: how each is, and which of its resources are mirrored how far.
//!
//! The mirror writes here, and the API and status read. Nothing here does I/O.

mod coverage;
pub mod metrics;
pub mod status;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use moorline_core::resource::{ResourceInfo, ResourceType};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::watch;

pub use self::coverage::{Coverage, Missing};

#[derive(Clone, Default)]
pub struct Fleet(Arc<FleetInner>);

#[derive(Default)]
struct FleetInner {
    members: RwLock<BTreeMap<String, Member>>,
    /// The members whose status has yet to be published.
    touched: Mutex<BTreeSet<String>>,
    changed: watch::Sender<()>,
    /// The members that this host has purged under a claim, until the other hosts have been told.
    departures: Mutex<BTreeMap<String, u64>>,
}

#[derive(Clone, Default)]
pub struct Member {
    pub server: String,
    pub labels: BTreeMap<String, String>,
    pub state: State,
    /// What the last probe that failed has found.
    pub failure: Option<moorline_client::connection::Failure>,
    /// For reaching through to it on a caller's behalf.
    pub connection: Option<moorline_client::connection::Connection>,
    /// Its `/version`, once discovery has read it.
    pub version: Option<Value>,
    /// The UID of the `kube-system` of the cluster that was last mirrored under its name.
    pub cluster: Option<String>,
    /// What it serves, once this host's discovery has read that.
    pub catalog: Option<Arc<moorline_client::discovery::Catalog>>,
    /// Whether `streams` has been brought in line with its discovery in this run.
    pub discovered: bool,
    /// Storage has lost its objects, which clients may have seen.
    pub refilling: bool,
    /// What is asked for but cannot be had, such as a resource that it does not serve.
    pub notices: Vec<String>,
    /// What is wrong with its declaration. A sync that runs goes on under the last good one.
    pub trouble: Option<DeclarationError>,
    pub relists: u64,
    /// Why its new connection settings are not in use.
    pub refusal: Option<String>,
    /// The `metadata` and `spec` of its object on the hub, less credentials.
    pub declaration: Option<Value>,
    pub streams: BTreeMap<ResourceType, Stream>,
    pub order_kind: OrderKind,
    /// Among several hosts, its fence while this one mirrors it. Otherwise its state is what another has told.
    pub claim: Option<u64>,
    /// Among several hosts, the one that mirrors it.
    pub host: String,
    /// Rises with each update.
    pub changes: u64,
}

/// The kind of order that this host has for a member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OrderKind {
    #[default]
    Unknown,
    Sync,
    Keep,
    Purge,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeclarationError {
    pub reason: &'static str,
    pub message: String,
}

impl DeclarationError {
    pub fn new(reason: &'static str, message: &str) -> Self {
        Self { reason, message: moorline_core::text::printable(message) }
    }
}

impl Member {
    /// Which hosts it is pinned to; empty if it is not.
    pub fn sharding_name(&self) -> &str {
        self.declaration
            .as_ref()
            .and_then(|declared| declared["spec"]["shardingName"].as_str())
            .unwrap_or_default()
    }

    /// Its `spec.agent`, if it dials the host.
    pub fn agent_spec(&self) -> Option<&Value> {
        self.declaration.as_ref()?["spec"].get("agent").filter(|it| it.is_object())
    }

    /// Once all that was lost is back, a type that appears later must not hold up reads of the other members.
    pub fn note_listed(&mut self, resource: &ResourceType) {
        self.streams.get_mut(resource).into_iter().for_each(|stream| stream.listed = true);
        let is_coming = |stream: &Stream| {
            !stream.listed && matches!(stream.phase, Phase::Pending | Phase::Listing)
        };
        self.refilling &= self.streams.values().any(is_coming);
    }

    /// Enters a state in which nothing syncs.
    pub fn pause(&mut self, state: State) {
        self.state = state;
        self.streams.values_mut().for_each(|stream| {
            stream.enter(Phase::Stopped { reason: Reason::Pause, message: String::new() })
        });
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// It has stored objects, but is not among this run's members.
    #[default]
    Stale,
    /// Its configuration cannot be used.
    Invalid(String),
    /// It cannot sync because of its `trouble`.
    Held,
    Purging,
    /// No probe has settled how it is.
    Connecting,
    Healthy,
    Unhealthy(String),
}

/// The mirroring of one type of one member.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stream {
    pub info: Arc<ResourceInfo>,
    pub phase: Phase,
    pub since: Timestamp,
    /// None while it is in step with the member.
    pub behind_since: Option<Timestamp>,
    /// Whether storage holds a complete list, however old.
    pub listed: bool,
    /// How many objects its latest list has brought so far.
    pub received: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    Pending,
    Listing,
    /// Storage is equal to the member, and its watch runs.
    Syncing,
    /// It syncs, except for some objects, which the message names.
    Filtering(String),
    /// It will try again.
    Failed {
        reason: Reason,
        message: String,
    },
    /// It waits for its member, or for a plugin.
    Stopped {
        reason: Reason,
        message: String,
    },
}

/// Status shows these by their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    ResourceWatchFailed,
    StorageFailed,
    Pause,
    FilterBlocked,
    SynchroRemoved,
    CleanResourceFailed,
}

impl Stream {
    pub fn new(info: Arc<ResourceInfo>, listed: bool) -> Self {
        Self {
            info,
            phase: Phase::Pending,
            since: Timestamp::now(),
            behind_since: Some(Timestamp::now()),
            listed,
            received: 0,
        }
    }

    /// A whole second, which leaves a watch that has resumed at least one to catch up. None unless it is syncing.
    pub fn in_step_since(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.since.as_second() + 2)
            .ok()
            .filter(|_| self.phase == Phase::Syncing)
    }

    pub fn enter(&mut self, phase: Phase) {
        if std::mem::discriminant(&self.phase) != std::mem::discriminant(&phase) {
            self.since = Timestamp::now();
        }
        let is_in_step = matches!(phase, Phase::Syncing | Phase::Filtering(_));
        self.behind_since = (!is_in_step).then(|| self.behind_since.unwrap_or_else(Timestamp::now));
        self.phase = phase;
    }
}

impl Fleet {
    /// Do not hold it across an `await`.
    pub fn members(&self) -> RwLockReadGuard<'_, BTreeMap<String, Member>> {
        self.0.members.read()
    }

    pub fn names(&self) -> Vec<String> {
        self.members().keys().cloned().collect()
    }

    pub fn contains(&self, member: &str) -> bool {
        self.members().contains_key(member)
    }

    /// Every type that is mirrored from one of the admitted members, once, in order.
    pub fn resources(&self, admits: impl Fn(&str) -> bool) -> Vec<Arc<ResourceInfo>> {
        let members = self.members();
        let mut found = BTreeMap::new();
        for (id, stream) in
            members.iter().filter(|(name, _)| admits(name)).flat_map(|(_, member)| &member.streams)
        {
            found.entry(id).or_insert(&stream.info);
        }
        found.into_values().cloned().collect()
    }

    /// Whether a type can be read from the admitted members, and what the reader should know.
    pub fn coverage(
        &self,
        resource: &ResourceType,
        admits: impl Fn(&str) -> bool,
    ) -> Result<Coverage, Missing> {
        coverage::of(resource, self.members().iter().filter(|(name, _)| admits(name)))
    }

    /// Those of these members whose objects of a type may be missing from storage. None while one is about to be listed.
    pub fn unlisted(&self, resource: &ResourceType, names: &[String]) -> Option<Vec<String>> {
        let members = self.members();
        coverage::unlisted(resource, names.iter().map(|name| (name, members.get(name))))
    }

    /// Signals any change to any member.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.0.changed.subscribe()
    }

    /// Adds a member, or with none removes it.
    pub fn set(&self, name: &str, member: Option<Member>) {
        let mut members = self.0.members.write();
        match member {
            Some(member) => drop(members.insert(name.to_owned(), member)),
            None => {
                let claim = members.remove(name).and_then(|member| member.claim);
                self.0.departures.lock().extend(claim.map(|fence| (name.to_owned(), fence)));
            }
        }
        drop(members);
        self.touch(name);
    }

    pub fn add_if_missing(&self, name: &str) {
        self.0.members.write().entry(name.to_owned()).or_default();
        self.touch(name);
    }

    /// Each member that was removed while this host had a claim on it, with that claim's fence.
    pub fn departures(&self) -> BTreeMap<String, u64> {
        self.0.departures.lock().clone()
    }

    pub fn forget_departure(&self, name: &str) {
        self.0.departures.lock().remove(name);
    }

    pub fn update(&self, name: &str, change: impl FnOnce(&mut Member)) {
        if let Some(member) = self.0.members.write().get_mut(name) {
            change(member);
            member.changes += 1;
        }
        self.touch(name);
    }

    pub fn update_stream(
        &self,
        member: &str,
        resource: &ResourceType,
        change: impl FnOnce(&mut Stream),
    ) {
        self.update(member, |member| member.streams.get_mut(resource).map_or((), change));
    }

    /// Storage has lost everything, so no list may be served until it has been made again.
    pub fn forget_objects(&self) {
        for name in self.names() {
            self.update(&name, |member| {
                (member.refilling, member.discovered) = (true, false);
                member.streams.clear();
            });
        }
    }

    fn touch(&self, name: &str) {
        self.0.touched.lock().insert(name.to_owned());
        self.0.changed.send_replace(());
    }
}
