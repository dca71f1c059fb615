//! Carries out the latest order for one member: above all, probes it, and runs a session for as long as it is healthy.

mod shard_ownership;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use moorline_client::connection::{Connection, Monitor};
use moorline_core::backoff::Backoff;
use moorline_core::resource::ResourceType;
use moorline_hub::member_state::{self, Phase, State};
use moorline_hub::members::{Order, Plan};
use moorline_store::storage::Continuity;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::shard_ownership::ShardOwnership;
use crate::checkpoint::Checkpoint;
use crate::context::Context;
use crate::session::Session;
use crate::writer::SavedCheckpoint;
use crate::{refilter, retire};

pub struct Supervisor {
    member: Member,
    saved: HashMap<ResourceType, SavedCheckpoint>,
    /// Among several hosts, the fence under which `saved` was read.
    claim: Option<u64>,
    continuity: Continuity,
}

struct Member {
    context: Arc<Context>,
    name: String,
    orders: watch::Receiver<Order>,
    /// Under which the present order is carried out.
    ownership: ShardOwnership,
}

impl Supervisor {
    pub fn new(
        context: Arc<Context>,
        name: &str,
        orders: watch::Receiver<Order>,
        checkpoints: Vec<Checkpoint>,
        continuity: Continuity,
    ) -> Self {
        let member =
            Member { context, name: name.to_owned(), orders, ownership: ShardOwnership::Alone };
        Self { member, saved: saved(checkpoints), claim: None, continuity }
    }

    /// Returns when told to stop, once its last commit has ended.
    pub async fn run(mut self) {
        loop {
            let order = self.member.orders.borrow_and_update().clone();
            if order != Order::Stop && !self.take_ownership(&order).await {
                continue;
            }
            match &order {
                Order::Stop => break,
                Order::Sync(plan) => self.sync(plan).await,
                Order::Keep(state) => {
                    self.member.pause(state.clone());
                    tokio::select! {
                        () = self.member.another_order(&order) => {}
                        () = self.refilter() => {}
                    }
                }
                Order::Purge => {
                    self.member.pause(State::Purging);
                    let purge = async {
                        retire::member(
                            &self.member.context.services,
                            &self.member.name,
                            &self.saved,
                        )
                        .await;
                        std::future::pending().await
                    };
                    tokio::select! {
                        () = self.member.another_order(&order) => {}
                        () = purge => {}
                    }
                }
            }
        }
        self.let_go().await;
    }

    /// For as long as the member cannot be listed. Never returns.
    async fn refilter(&self) {
        let Member { context, name, .. } = &self.member;
        Box::pin(refilter::follow(&context.services, name, self.saved.values().cloned().collect()))
            .await
    }

    /// Returns once its last commit has ended.
    async fn let_go(&mut self) {
        for (_, saved) in self.saved.drain() {
            drop(saved.lock().await);
        }
        if self.claim.take().is_some() {
            self.member.update(|member| member.claim = None);
        }
    }

    /// Returns when another order is to be carried out.
    async fn sync(&mut self, plan: &Plan) {
        let member = &self.member;
        let order = Order::Sync(plan.clone());
        member.adopt(plan);
        member.update(|held| {
            held.refusal = None;
            if !matches!(held.state, State::Healthy | State::Unhealthy(_)) {
                held.state = State::Connecting;
                held.streams.values_mut().for_each(|stream| stream.enter(Phase::Pending));
            }
        });
        let mut monitor = Monitor::new(Connection::clone(&plan.connection), member.context.tuning);
        loop {
            tokio::select! {
                biased;
                () = member.another_order(&order) => return,
                () = member.until_healthy(&mut monitor) => {}
                () = self.refilter() => {}
            }
            let session = Session::new(member.context.clone(), &member.name, plan);
            let end = CancellationToken::new();
            let watch_over = async {
                let _end = end.clone().drop_guard();
                tokio::select! {
                    cause = monitor.until_unhealthy() => Some(cause),
                    () = member.fit_successor(plan) => None,
                }
            };
            let ((), Some(cause)) = tokio::join!(session.run(&mut self.saved, &end), watch_over)
            else {
                return;
            };
            member.give_up(&monitor, cause);
        }
    }
}

fn saved(checkpoints: Vec<Checkpoint>) -> HashMap<ResourceType, SavedCheckpoint> {
    checkpoints
        .into_iter()
        .map(|checkpoint| (checkpoint.info.id.clone(), Arc::new(Some(checkpoint).into())))
        .collect()
}

impl Member {
    /// Also completes when the member changes hands.
    async fn another_order(&self, present: &Order) {
        let mut orders = self.orders.clone();
        tokio::select! {
            true = async { orders.wait_for(|order| order != present).await.is_ok() } => {}
            () = self.ownership_change() => {}
        }
    }

    /// Waits for another order. A new credential must first be accepted, so that a bad one leaves the sync alone.
    async fn fit_successor(&self, running: &Plan) {
        loop {
            self.another_order(&Order::Sync(running.clone())).await;
            let order = self.orders.borrow().clone();
            let Order::Sync(Plan { connection, .. }) = &order else { return };
            if Arc::ptr_eq(connection, &running.connection)
                || self.present_ownership() != self.ownership
            {
                return;
            }
            tokio::select! {
                () = self.until_accepted(connection) => return,
                () = self.another_order(&order) => self.update(|member| member.refusal = None),
            }
        }
    }

    async fn until_accepted(&self, connection: &Connection) {
        let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(10));
        while let Err(cause) = connection.probe(self.context.tuning.probe_timeout).await {
            let refusal = format!(
                "its new connection settings do not work, so the earlier ones stay in use: {cause}"
            );
            self.update(|member| {
                if member.refusal.replace(refusal.clone()).is_none() {
                    tracing::warn!(member = %self.name, "{refusal}");
                }
            });
            backoff.wait().await;
        }
    }

    async fn until_healthy(&self, monitor: &mut Monitor) {
        while let Err(cause) = monitor.next().await {
            self.give_up(monitor, cause);
        }
        self.update(|member| match std::mem::replace(&mut member.state, State::Healthy) {
            State::Healthy => {}
            State::Unhealthy(_) => tracing::info!("member {} is healthy again", self.name),
            _ => tracing::info!("member {} is connected", self.name),
        });
    }

    fn give_up(&self, monitor: &Monitor, cause: moorline_client::connection::ProbeError) {
        self.update(|member| {
            if !matches!(member.state, State::Unhealthy(_)) {
                tracing::warn!(
                    "member {} is unhealthy: {cause}; only probes go to it until it recovers",
                    self.name
                );
                monitor.connection.disconnect();
            }
            member.failure = Some(cause.failure);
            member.pause(State::Unhealthy(cause.message));
        });
    }

    fn adopt(&self, plan: &Plan) {
        self.update(|held| {
            (held.server, held.labels) = (plan.server.clone(), plan.labels.clone());
            held.connection = Some(Connection::clone(&plan.connection));
        });
    }

    fn pause(&self, state: State) {
        self.update(|member| {
            member.pause(state);
            (member.connection, member.refusal) = (None, None);
        });
    }

    fn update(&self, change: impl FnOnce(&mut member_state::Member)) {
        self.context.services.fleet.update(&self.name, change);
    }
}
