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

mod lineage;
mod namespace;
mod object;
mod order;
mod pass;
mod remains;
mod request;
mod served;
mod survey;
mod vacancy;
mod withdraw;

use std::sync::Arc;

use tokio::sync::Semaphore;

pub use self::object::Object;
pub use self::order::{Order, Stage};
pub use self::request::Error;
pub use self::vacancy::Vacancy;
pub use self::withdraw::{Item, Withdrawal};
use crate::discovery::Discovery;

/// Requests at once for one namespace.
const CONCURRENT_REQUESTS: usize = 8;
/// Namespaces that make requests at once.
const CONCURRENT_NAMESPACES: usize = 16;

/// The engine for one cluster. Clones share what it has learnt, and its limits.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    client: kube::Client,
    discovery: Discovery,
    order: Order,
    served: served::Cache,
    turns: Semaphore,
}

impl Cluster {
    pub fn new(client: kube::Client, discovery: Discovery, order: Order) -> Self {
        Self(Arc::new(Shared {
            client,
            discovery,
            order,
            served: served::Cache::default(),
            turns: Semaphore::new(CONCURRENT_NAMESPACES),
        }))
    }

    /// Runs `work` once it is its turn. Work that hangs, as on a dead webhook, goes on but makes room for the next.
    async fn in_turn<T>(&self, work: impl Future<Output = T>) -> T {
        const LONGEST_TURN: std::time::Duration = std::time::Duration::from_secs(3);
        let turn = self.0.turns.acquire().await;
        let mut work = std::pin::pin!(work);
        if let Ok(done) = tokio::time::timeout(LONGEST_TURN, &mut work).await {
            return done;
        }
        drop(turn);
        work.await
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
