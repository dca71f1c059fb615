//! Mirrors members into storage.
//!
//! Each member has a supervisor, which probes it. While it is healthy a session follows its discovery, and runs a
//! stream for each selected type. Objects pass through the filters and are written in batches. This module knows
//! neither wasm nor SQL.
//!
//! # Guarantees
//!
//! - A checkpoint is saved together with the writes it covers, so a crash repeats work but loses none.
//! - Objects are swept only after a complete list, and a type is removed only on the member's or the operator's word.
//! - When storage is slow, the member is read more slowly. No queue grows without a limit.
//! - An unhealthy member gets nothing but probes, and no member waits for another.

mod audit;
mod checkpoint;
mod failures;
mod follow;
mod relist;
mod retire;
mod selection;
mod session;
mod stream;
mod supervisor;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::checkpoint::Checkpoint;
pub use self::selection::Selection;
use self::supervisor::Supervisor;
use crate::config::{Config, Tuning};
use crate::feed::Feed;
use crate::fleet::{self, Fleet, Phase, State};
use crate::member::Definition;
use crate::plugins::Chain;
use crate::storage::{History, Storage};

/// What the mirror reads from and writes to.
#[derive(Clone)]
pub struct Services {
    pub storage: Storage,
    pub feed: Feed,
    pub fleet: Fleet,
    pub chain: watch::Receiver<Arc<Chain>>,
}

pub struct Mirror(Vec<Supervisor>);

struct Context {
    services: Services,
    selection: Selection,
    tuning: Tuning,
}

impl Mirror {
    /// Tells the fleet what storage holds, so that it can be served before any member has answered.
    pub async fn restore(
        services: Services,
        config: &Config,
        members: &[Definition],
        history: History,
    ) -> Result<Self> {
        let mut stored: BTreeMap<String, Vec<Checkpoint>> = BTreeMap::new();
        for (member, resource, text) in services.storage.checkpoints().await? {
            stored.entry(member).or_default().extend(Checkpoint::read(&text, &resource)?);
        }
        let fleet = services.fleet.clone();
        let context =
            Arc::new(Context { services, selection: config.sync.clone(), tuning: config.tuning });
        let mut supervisors = Vec::new();
        for Definition { name, server, connection } in members {
            let checkpoints = stored.remove(name).unwrap_or_default();
            let labels =
                config.members.get(name).map(|member| member.labels.clone()).unwrap_or_default();
            let (state, phase) = match connection {
                Ok(_) => (State::Connecting, Phase::Pending),
                Err(cause) => (State::Invalid(cause.clone()), Phase::paused()),
            };
            let member = fleet::Member {
                server: server.clone(),
                labels: labels.clone(),
                state,
                connection: connection.clone().ok(),
                refilling: history == History::Lost,
                ..holding(&checkpoints, phase)
            };
            fleet.set(name, Some(member));
            if let Ok(connection) = connection {
                supervisors.push(Supervisor::new(
                    context.clone(),
                    name,
                    labels,
                    connection.clone(),
                    checkpoints,
                ));
            }
        }
        for (name, checkpoints) in stored {
            tracing::warn!(member = %name, "it is not among this run's members; its stored objects are served as they are");
            fleet.set(&name, Some(holding(&checkpoints, Phase::paused())));
        }
        Ok(Self(supervisors))
    }

    /// Returns after `stop`, once nothing is being written any more.
    pub async fn run(self, stop: CancellationToken) {
        let supervisors = self.0.into_iter().map(|supervisor| supervisor.run(stop.clone()));
        supervisors.collect::<tokio::task::JoinSet<()>>().join_all().await;
        stop.cancelled().await;
    }
}

fn holding(checkpoints: &[Checkpoint], phase: Phase) -> fleet::Member {
    let stream = |checkpoint: &Checkpoint| {
        (
            checkpoint.info.id.clone(),
            fleet::Stream {
                phase: phase.clone(),
                ..fleet::Stream::new(checkpoint.info.clone(), checkpoint.listed)
            },
        )
    };
    fleet::Member { streams: checkpoints.iter().map(stream).collect(), ..fleet::Member::default() }
}
