//! Finds the members of the kubeconfigs and of the hub, and looks at each once.

use moorline_hub::members::NoPlan;
use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::join_all;
use moorline_client::connection::Connection;
use moorline_client::discovery::Discovery;
use moorline_core::resource::pediaclusters;
use moorline_hub::member_state::State;
use moorline_hub::members::{Order, Planner, Profile};
use moorline_hub::{Hub, Selector};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::{Settings, TIMEOUT};
use crate::capacity::CapacityReader;
use crate::members::{Declared, Link, MemberList, MemberState, Members, Reachability, member_list};
use crate::setup::Setup;

pub struct Reached {
    pub members: Members,
    /// Those that could be written to now.
    pub clients: BTreeMap<String, kube::Client>,
}

type Connections = BTreeMap<String, Result<Arc<Connection>, String>>;

pub async fn reach(
    settings: &Settings<'_>,
    setup: &Setup,
    fixed: BTreeMap<String, Order>,
    hub: &Hub,
) -> Result<Reached> {
    let declared = timeout(TIMEOUT, declared_on(hub, settings, setup)).await;
    let (member_list, mut connections) =
        declared.context("the hub did not list its members in time")??;
    for (name, order) in fixed {
        match order {
            Order::Sync(plan) => connections.insert(name, Ok(plan.connection)),
            Order::Keep(State::Invalid(cause)) => connections.insert(name, Err(cause)),
            _ => None,
        };
    }
    let looks = member_list.into_iter().map(async |(name, declared)| {
        let (declared, (reachability, cluster)) = match (declared, &connections[&name]) {
            (Ok(declared), Ok(connection)) => (declared, look_at(connection, settings).await),
            (Ok(declared), Err(why)) => (declared, (Reachability::Down(why.clone()), None)),
            (Err(why), _) => {
                let blank = Declared::new(&name, BTreeMap::new(), Profile::default());
                (Arc::new(blank), (Reachability::Unknown(why), None))
            }
        };
        (name, MemberState { declared, reachability, cluster })
    });
    let members: Members = join_all(looks).await.into_iter().collect();
    let writable = members.iter().filter(|(_, member_state)| member_state.obstacle().is_none());
    let clients = writable
        .filter_map(|(name, _)| Some((name.clone(), connections[name].as_ref().ok()?.client())));
    Ok(Reached { clients: clients.collect(), members })
}

/// Every member, and the way to each that has a `PediaCluster`.
async fn declared_on(
    hub: &Hub,
    settings: &Settings<'_>,
    setup: &Setup,
) -> Result<(MemberList, Connections)> {
    let wake = Arc::new(Notify::new());
    let mut clusters = hub.follow(Selector::all(&pediaclusters()), &wake);
    let (member_list, objects) = {
        let view = clusters.view.wait_for(|view| !view.is_pending()).await?;
        let member_list =
            member_list(&setup.fixed, &view, &BTreeMap::new()).map_err(anyhow::Error::msg)?;
        (member_list, view.objects.clone())
    };
    // Which of several hosts mirrors a member makes no difference here.
    let is_trusted = settings.members.trust_hub_kubeconfigs;
    let mut planner =
        Planner::new(hub.clone(), wake.clone(), is_trusted, true, settings.tunnels.clone());
    let mut connections = Connections::new();
    for ((_, name), object) in objects.iter().filter(|((namespace, _), _)| namespace.is_empty()) {
        let connection = loop {
            match planner.plan(object, None) {
                Ok(plan) => break Ok(plan.connection),
                Err(NoPlan::Invalid(trouble)) => break Err(trouble.message),
                Err(NoPlan::Pending) => wake.notified().await,
            }
        };
        connections.insert(name.to_string(), connection);
    }
    Ok((member_list, connections))
}

/// Also returns which cluster it is.
async fn look_at(
    connection: &Connection,
    settings: &Settings<'_>,
) -> (Reachability, Option<String>) {
    if let Err(cause) = connection.probe(settings.hub.tuning.probe_timeout).await {
        return (Reachability::Down(format!("it is unhealthy: {cause}")), None);
    }
    let discovery = Discovery::new(connection.client(), settings.hub.tuning.discovery_poll);
    match futures::future::try_join(discovery.read_afresh(), discovery.cluster_uid()).await {
        Ok((catalog, cluster)) => {
            let capacity = Arc::new(CapacityReader::new(connection.client()));
            (Reachability::Up(Link { catalog, capacity }), cluster)
        }
        Err(error) => (Reachability::Down(format!("cannot read what it serves: {error}")), None),
    }
}
