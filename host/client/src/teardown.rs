//! Deletes things in an order that does no harm, and says what it waits for.
//!
//! One engine serves withdrawal from members, the controllers of a bare hub and `moorline teardown`. It knows a client
//! and its discovery, not a member or a hub.
//!
//! # Guarantees
//!
//! - What makes pods goes first, then other content, then pods. Guards stay until the pods are gone.
//! - One object is deleted only by its UID, and a collection only just after its namespace's UID was checked.
//! - No grace period is shortened, and no finalizer is removed but the one whose work was done here.
//! - A namespace is finalized only after a fresh, whole discovery and lists that all came back empty.

pub mod bare_hub;
mod collector;
mod conditions;
mod delete_if_unused;
mod deletion_round;
mod throttle;

mod inventory;
pub mod metrics;
mod namespace;
mod namespace_deleter;
mod object;
mod order;
mod owner_graph;
mod preview;
mod remaining;
mod request;
mod served;
mod shared_list;
mod watch;
mod withdraw;

use std::sync::Arc;

use tokio::sync::Semaphore;

pub use self::delete_if_unused::DeleteOutcome;
pub use self::namespace::Namespace;
pub use self::namespace_deleter::Role;
pub use self::object::Object;
pub use self::order::{Order, Stage};
pub use self::preview::Preview;
pub use self::request::Requests;
use self::served::Resources;
use self::throttle::Throttle;
pub use self::withdraw::{Item, Withdrawal};
use crate::discovery::Discovery;

/// Requests at once for one namespace.
const CONCURRENT_REQUESTS: usize = 8;

/// The engine for one cluster. Clones share what it has learnt, and its limits.
#[derive(Clone)]
pub struct Cluster(Arc<ClusterInner>);

struct ClusterInner {
    requests: Requests,
    resources: Resources,
    throttle: Throttle,
    rounds: shared_list::Rounds,
    order: Order,
}

impl Cluster {
    pub fn new(client: kube::Client, discovery: Discovery, order: Order) -> Self {
        Self(Arc::new(ClusterInner {
            requests: Requests::new(client),
            resources: Resources::new(discovery),
            throttle: Throttle::default(),
            rounds: shared_list::Rounds::default(),
            order,
        }))
    }

    pub fn requests(&self) -> &Requests {
        &self.0.requests
    }
}

/// Runs these a few at a time, and keeps their order.
async fn concurrently<F: Future>(all: Vec<F>) -> Vec<F::Output> {
    let slots = &Semaphore::new(CONCURRENT_REQUESTS);
    let mut limited = Vec::new();
    for work in all {
        limited.push(async move {
            let _slot = slots.acquire().await;
            Box::pin(work).await
        });
    }
    futures::future::join_all(limited).await
}

#[cfg(test)]
mod tests;
