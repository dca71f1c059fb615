//! Starts a supervisor for each member, and passes on its orders.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use moorline_core::tuning::Tuning;
use moorline_hub::member_state::{self, OrderKind, State};
use moorline_hub::members::Order;
use moorline_store::storage::Continuity;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::checkpoint::Checkpoint;
use crate::context::{Context, Services};
use crate::list_limiter::ListLimiter;
use crate::supervisor::Supervisor;

pub struct Mirror {
    context: Arc<Context>,
    /// The checkpoints of the members that have had no order yet.
    stored: BTreeMap<String, Vec<Checkpoint>>,
    orders: BTreeMap<String, watch::Sender<Order>>,
    supervisors: JoinSet<()>,
    continuity: Continuity,
}

impl Mirror {
    /// Tells the fleet what storage holds, so that it can be served before any member has answered.
    pub async fn restore(
        services: Services,
        tuning: Tuning,
        continuity: Continuity,
    ) -> Result<Self> {
        let mut stored: BTreeMap<String, Vec<Checkpoint>> = BTreeMap::new();
        for (member, resource, text) in services.storage.checkpoints().await? {
            let checkpoint = Checkpoint::read(&text, &resource)?;
            stored
                .entry(member)
                .or_default()
                .extend(checkpoint.map(|found| found.after(continuity)));
        }
        for (name, checkpoints) in &stored {
            let stream = |checkpoint: &Checkpoint| {
                (
                    checkpoint.info.id.clone(),
                    member_state::Stream::new(checkpoint.info.clone(), checkpoint.listed),
                )
            };
            services.fleet.add_if_missing(name);
            services.fleet.update(name, |member| {
                (member.streams, member.refilling) =
                    (checkpoints.iter().map(stream).collect(), false);
                member.cluster = checkpoints.iter().find_map(|it| it.cluster.clone());
                if member.state == State::Stale {
                    member.pause(State::Stale);
                }
            });
        }
        Ok(Self {
            context: Arc::new(Context { services, tuning, list_limiter: ListLimiter::default() }),
            stored,
            orders: BTreeMap::new(),
            supervisors: JoinSet::new(),
            continuity,
        })
    }

    /// Giving the same order again does nothing.
    pub fn order(&mut self, name: &str, order: Order) {
        let fleet = &self.context.services.fleet;
        if !fleet.contains(name) && order != Order::Purge {
            fleet.set(
                name,
                Some(member_state::Member {
                    refilling: self.continuity == Continuity::Lost,
                    ..Default::default()
                }),
            );
        }
        let order_kind = match order {
            Order::Sync(_) => OrderKind::Sync,
            Order::Keep(_) | Order::Stop => OrderKind::Keep,
            Order::Purge => OrderKind::Purge,
        };
        if fleet.members().get(name).is_some_and(|member| member.order_kind != order_kind) {
            fleet.update(name, |member| member.order_kind = order_kind);
        }
        if let Some(orders) = self.orders.get(name) {
            orders.send_if_modified(|held| std::mem::replace(held, order) != *held);
            return;
        }
        // Until its supervisor gets to run, it must not pass for stale.
        fleet.update(name, |member| {
            if member.state == State::Stale {
                member.state = State::Connecting;
            }
        });
        self.supervise(name, order);
    }

    fn supervise(&mut self, name: &str, order: Order) {
        let (sender, orders) = watch::channel(order);
        self.supervisors.spawn(
            Supervisor::new(
                self.context.clone(),
                name,
                orders,
                self.stored.remove(name).unwrap_or_default(),
                self.continuity,
            )
            .run(),
        );
        self.orders.insert(name.to_owned(), sender);
    }

    /// Members that join from now on had nothing in storage to lose.
    pub fn first_orders_given(&mut self) {
        // A stale member's objects must follow the filters too. Among several hosts, nobody may write them.
        if self.context.services.owned_members.is_none() {
            for name in self.stored.keys().cloned().collect::<Vec<_>>() {
                self.supervise(&name, Order::Keep(State::Stale));
            }
        }
        self.continuity = Continuity::Kept;
    }

    pub fn is_syncing(&self, name: &str) -> bool {
        self.orders.get(name).is_some_and(|orders| matches!(*orders.borrow(), Order::Sync(_)))
    }

    /// Ends the supervisors of the members that have left the fleet.
    pub fn forget_purged(&mut self) {
        let fleet = &self.context.services.fleet;
        for (_, orders) in self.orders.extract_if(.., |name, _| !fleet.contains(name)) {
            orders.send_replace(Order::Stop);
        }
    }

    /// Passes a supervisor's panic on, since a host without it would go on looking sound. Cancel-safe.
    pub async fn watch_over(&mut self) -> std::convert::Infallible {
        while let Some(outcome) = self.supervisors.join_next().await {
            if let Err(error) = outcome {
                std::panic::resume_unwind(error.into_panic());
            }
        }
        std::future::pending().await
    }

    /// Returns once nothing is being written any more.
    pub async fn stop(self) {
        self.orders.values().for_each(|orders| _ = orders.send_replace(Order::Stop));
        self.supervisors.join_all().await;
    }
}
