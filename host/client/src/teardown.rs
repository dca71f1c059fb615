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
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

pub use self::delete_if_unused::DeleteOutcome;
pub use self::namespace::Namespace;
pub use self::namespace_deleter::Role;
pub use self::object::Object;
pub use self::order::{Order, Stage};
pub use self::preview::Preview;
pub use self::withdraw::{Item, Withdrawal};
use crate::discovery::Discovery;

/// Requests at once for one namespace.
const CONCURRENT_REQUESTS: usize = 8;
/// Namespaces that make requests at once.
const CONCURRENT_NAMESPACES: usize = 16;
const MAX_TURN: Duration = Duration::from_secs(3);
/// Between any two retries in one cluster, however many things fail.
const RETRY_SPACING: Duration = Duration::from_millis(100);

/// The engine for one cluster. Clones share what it has learnt, and its limits.
#[derive(Clone)]
pub struct Cluster(Arc<ClusterInner>);

struct ClusterInner {
    client: kube::Client,
    discovery: Discovery,
    order: Order,
    served: served::Cache,
    rounds: shared_list::Rounds,
    turns: Semaphore,
    last_retry: Mutex<Instant>,
}

impl Cluster {
    pub fn new(client: kube::Client, discovery: Discovery, order: Order) -> Self {
        Self(Arc::new(ClusterInner {
            client,
            discovery,
            order,
            served: served::Cache::default(),
            rounds: shared_list::Rounds::default(),
            turns: Semaphore::new(CONCURRENT_NAMESPACES),
            last_retry: Mutex::new(Instant::now()),
        }))
    }

    /// Runs `work` once it is its turn. Work that hangs, as on a dead webhook, goes on but makes room for the next.
    async fn in_turn<T>(&self, work: impl Future<Output = T>) -> T {
        let turn = self.0.turns.acquire().await;
        let mut work = std::pin::pin!(work);
        if let Ok(done) = timeout(MAX_TURN, &mut work).await {
            return done;
        }
        drop(turn);
        work.await
    }

    /// When to try again: after one's own `delay`, and after the retries that others have booked.
    fn retry_at(&self, delay: Duration) -> Instant {
        let mut last = self.0.last_retry.lock();
        let now = Instant::now();
        *last = now.max(*last + RETRY_SPACING);
        (now + delay).max(*last)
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
