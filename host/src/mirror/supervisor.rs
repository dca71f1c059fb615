//! Probes one member, and runs a session for as long as it is healthy.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::Context;
use super::checkpoint::Checkpoint;
use super::session::Session;
use super::writer::Saved;
use crate::fleet::{Phase, State};
use crate::member::Connection;
use crate::member::health::Health;
use crate::resource::ResourceType;
use crate::sandbox::wit;

pub struct Supervisor {
    probe: Probe,
    saved: HashMap<ResourceType, Saved>,
}

struct Probe {
    context: Arc<Context>,
    member: Arc<wit::Member>,
    connection: Connection,
    health: Health,
}

impl Supervisor {
    pub fn new(
        context: Arc<Context>,
        name: &str,
        labels: BTreeMap<String, String>,
        connection: Connection,
        checkpoints: Vec<Checkpoint>,
    ) -> Self {
        let member =
            Arc::new(wit::Member { name: name.to_owned(), labels: labels.into_iter().collect() });
        let saved = checkpoints
            .into_iter()
            .map(|checkpoint| (checkpoint.info.id.clone(), Arc::new(Some(checkpoint).into())));
        Self {
            probe: Probe { context, member, connection, health: Health::Unknown },
            saved: saved.collect(),
        }
    }

    /// Returns after `stop`, once its last commit has ended.
    pub async fn run(self, stop: CancellationToken) {
        let Self { mut probe, mut saved } = self;
        while stop.run_until_cancelled(probe.until_healthy()).await.is_some() {
            let session = Session::new(
                probe.context.clone(),
                probe.member.clone(),
                probe.connection.client(),
            );
            let end = stop.child_token();
            let watch_over = async {
                let cause = end.run_until_cancelled(probe.until_unhealthy()).await;
                end.cancel();
                cause
            };
            if let ((), Some(cause)) = tokio::join!(session.run(&mut saved, &end), watch_over) {
                probe.give_up(cause);
            }
        }
        for saved in saved.values() {
            drop(saved.lock().await);
        }
    }
}

impl Probe {
    async fn next(&mut self) -> Result<(), String> {
        let tuning = &self.context.tuning;
        tokio::time::sleep(self.health.next_probe(tuning.probe_interval)).await;
        let answer = self.connection.probe(tuning.probe_timeout).await;
        self.health = self.health.after(answer.is_ok());
        answer
    }

    async fn until_healthy(&mut self) {
        let mut was_unhealthy = self.health != Health::Unknown;
        while let Err(cause) = self.next().await {
            if std::mem::replace(&mut was_unhealthy, true) {
                self.set(State::Unhealthy(cause));
            } else {
                self.give_up(cause);
            }
        }
        let name = &self.member.name;
        tracing::info!(
            "member {name} is {}",
            if was_unhealthy { "healthy again" } else { "connected" }
        );
        self.set(State::Healthy);
    }

    async fn until_unhealthy(&mut self) -> String {
        loop {
            if let Err(cause) = self.next().await
                && !self.health.syncs()
            {
                return cause;
            }
        }
    }

    fn give_up(&self, cause: String) {
        let name = &self.member.name;
        tracing::warn!(
            "member {name} is unhealthy: {cause}; only probes go to it until it recovers"
        );
        self.connection.disconnect();
        self.context.services.fleet.update(name, |member| {
            member.state = State::Unhealthy(cause);
            member.streams.values_mut().for_each(|stream| stream.enter(Phase::paused()));
        });
    }

    fn set(&self, state: State) {
        self.context.services.fleet.update(&self.member.name, |member| member.state = state);
    }
}
