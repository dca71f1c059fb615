//! Runs discovery and an applier for each member for as long as it is healthy, so that an unhealthy one gets no request.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use moorline_client::connection::{Connection, Failure};
use moorline_client::discovery::Discovery;
use moorline_core::backoff::Backoff;
use moorline_hub::member_state::{self, State};
use moorline_hub::members::Profile;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::apply::Applier;
use crate::capacity::CapacityReader;
use crate::members::{Declared, Link, MemberList, MemberState, Members, Reachability};
use crate::propagator::Propagator;

/// Scheduling waits this long for a new member to be found healthy or not, so that replicas are divided over all.
const MAX_PENDING: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Sessions {
    running: HashMap<String, Session>,
    /// When each member was first seen; none once it has been found healthy or not.
    new_since: HashMap<String, Option<Instant>>,
    /// Which cluster each was when it was last healthy.
    clusters: HashMap<String, Option<String>>,
}

struct Session {
    connection: Connection,
    is_read_only: bool,
    discovery: Discovery,
    cluster: Arc<OnceLock<Option<String>>>,
    capacity: Arc<CapacityReader>,
    task: AbortOnDropHandle<()>,
}

impl Sessions {
    pub fn update(
        &mut self,
        shared: &Arc<Propagator>,
        member_list: MemberList,
        fleet: &BTreeMap<String, member_state::Member>,
    ) -> Members {
        self.new_since.retain(|name, _| member_list.contains_key(name));
        self.clusters.retain(|name, _| member_list.contains_key(name));
        let mut earlier = std::mem::take(&mut self.running);
        let member_states = member_list.into_iter().map(|(name, declared)| {
            let member_state = match declared {
                Ok(declared) => {
                    let reachability =
                        self.stand(shared, &declared, fleet.get(&name), earlier.remove(&name));
                    MemberState {
                        declared,
                        reachability,
                        cluster: self.clusters.get(&name).cloned().flatten(),
                    }
                }
                Err(why) => {
                    let declared =
                        Arc::new(Declared::new(&name, BTreeMap::new(), Profile::default()));
                    MemberState {
                        declared,
                        reachability: Reachability::Unknown(why),
                        cluster: None,
                    }
                }
            };
            (name, member_state)
        });
        member_states.collect()
    }

    /// Those of members that are not healthy now end at once, even if the snapshot is stale.
    pub fn end_unhealthy(&mut self, fleet: &BTreeMap<String, member_state::Member>) {
        assert!(
            !self.running.values().any(|session| session.task.is_finished()),
            "an applier has panicked"
        );
        self.running
            .retain(|name, _| fleet.get(name).is_some_and(|member| member.state == State::Healthy));
    }

    fn stand(
        &mut self,
        shared: &Arc<Propagator>,
        declared: &Declared,
        member: Option<&member_state::Member>,
        earlier: Option<Session>,
    ) -> Reachability {
        let name = &declared.traits.name;
        let new_since = self.new_since.entry(name.clone()).or_insert_with(|| Some(Instant::now()));
        let reachability = match member.map(|member| (&member.state, &member.connection)) {
            Some((State::Healthy, Some(connection))) => {
                let fits = |session: &Session| {
                    session.connection.is_same(connection)
                        && session.is_read_only == declared.is_read_only
                };
                let session = earlier
                    .filter(fits)
                    .unwrap_or_else(|| Session::start(shared, declared, connection));
                let reachability = session.reachability();
                self.clusters.extend(session.cluster.get().map(|uid| (name.clone(), uid.clone())));
                self.running.insert(name.clone(), session);
                reachability
            }
            Some((State::Unhealthy(_), _)) => Reachability::Down("it is unhealthy".into()),
            Some((State::Invalid(_) | State::Held, _)) => {
                Reachability::Down("it cannot be used as it is declared".into())
            }
            _ => Reachability::Pending,
        };
        // An agent takes a while to dial a host that has just started, and its absence says nothing of its member.
        let is_unsettled = reachability == Reachability::Pending
            || member.is_some_and(|it| {
                matches!(it.state, State::Unhealthy(_)) && it.failure == Some(Failure::Disconnected)
            });
        if is_unsettled && new_since.is_some_and(|since| since.elapsed() < MAX_PENDING) {
            return Reachability::Pending;
        }
        *new_since = None;
        if reachability == Reachability::Pending {
            Reachability::Down("it is not ready yet".into())
        } else {
            reachability
        }
    }
}

impl Session {
    fn start(shared: &Arc<Propagator>, declared: &Declared, connection: &Connection) -> Self {
        let discovery = Discovery::new(connection.client(), shared.setup.discovery_poll);
        let applier = (!declared.is_read_only).then(|| {
            Applier::new(shared.clone(), &declared.traits.name, connection, discovery.clone())
        });
        let wake = shared.wake.clone();
        let followed = discovery.clone();
        let cluster = Arc::new(OnceLock::new());
        let identified = cluster.clone();
        let task = tokio::spawn(async move {
            let identify = async {
                identified.set(cluster_uid(&followed).await).ok();
                wake.notify_one();
            };
            let mut catalog = followed.catalog();
            let mut failure = followed.failure();
            let pass_on = async {
                loop {
                    tokio::select! {
                        _ = catalog.changed() => wake.notify_one(),
                        _ = failure.changed() => wake.notify_one(),
                    }
                }
            };
            let apply = futures::future::OptionFuture::from(applier.map(Applier::run));
            tokio::join!(followed.run(), identify, apply, pass_on).3
        });
        let capacity = Arc::new(CapacityReader::new(connection.client()));
        Self {
            connection: connection.clone(),
            is_read_only: declared.is_read_only,
            discovery,
            cluster,
            capacity,
            task: AbortOnDropHandle::new(task),
        }
    }

    fn reachability(&self) -> Reachability {
        match (self.discovery.current(), self.discovery.failure().borrow().clone()) {
            (Some(_), _) if self.cluster.get().is_none() => Reachability::Pending,
            (Some(catalog), _) => {
                Reachability::Up(Link { catalog, capacity: self.capacity.clone() })
            }
            (None, Some(failure)) => Reachability::Down(failure),
            (None, None) => Reachability::Pending,
        }
    }
}

async fn cluster_uid(discovery: &Discovery) -> Option<String> {
    let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(10));
    loop {
        match discovery.cluster_uid().await {
            Ok(uid) => return uid,
            Err(_) => backoff.wait().await,
        }
    }
}
