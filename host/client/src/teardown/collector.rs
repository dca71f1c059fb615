//! The garbage collector: deletes objects whose owners are gone, and completes foreground and orphan deletions.
//!
//! Watches on every resource fill a graph, which only says where to look.
//!
//! # Guarantees
//!
//! - A dependent is deleted only after the server has denied each owner's UID, and only if it has not changed since.
//!   An owner whose kind is no longer served counts as gone only if its deletion was seen.
//! - An `orphan` finalizer is removed only after fresh lists have been searched for dependents.

mod actions;
mod decision;
mod graph;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{AbortHandle, abortable};
use futures::stream::{FuturesUnordered, StreamExt};
use moorline_core::backoff::Backoff;
use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_core::text::printable;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::graph::Graph;
use super::Cluster;
use super::remaining::name_of;
use crate::error::RequestError;
use crate::listwatch::Change;
use crate::queue::Queue;

const WORKERS: usize = 32;
/// Lets the lists of the owners' kinds arrive, so that a start does not ask after every owner.
const AFTER_A_LIST: Duration = Duration::from_secs(1);

struct Collector<'a> {
    cluster: &'a Cluster,
    graph: Mutex<Graph>,
    queue: Queue<String>,
    /// Of the objects whose last turn failed, by UID.
    backoffs: Mutex<HashMap<String, Backoff>>,
}

/// Events are many, and neither own nor are owned.
fn is_collected(info: &ResourceInfo) -> bool {
    info.supports("list")
        && info.supports("watch")
        && !(info.id.group.is_empty() && info.kind == "Event")
}

/// Never returns.
pub async fn run(cluster: &Cluster) {
    let collector = Collector {
        cluster,
        graph: Mutex::default(),
        queue: Queue::new(|_| false),
        backoffs: Mutex::default(),
    };
    tokio::join!(collector.follow_all(), collector.queue.drive(WORKERS, |uid| collector.work(uid)));
}

impl Collector<'_> {
    /// Keeps a watch on each resource that is served. Never returns.
    async fn follow_all(&self) {
        let mut catalogs = self.cluster.0.resources.discovery.catalog();
        let mut followed = HashMap::<ResourceType, AbortHandle>::new();
        let mut followers = FuturesUnordered::new();
        catalogs.mark_changed();
        loop {
            tokio::select! {
                Some(_) = followers.next() => continue,
                Ok(()) = catalogs.changed() => {}
                else => return std::future::pending().await,
            }
            let served = self
                .cluster
                .0
                .resources
                .of(catalogs.borrow_and_update().clone().unwrap_or_default());
            let wanted: Vec<_> =
                served.deletable.iter().filter(|info| is_collected(info)).collect();
            for (id, follower) in
                followed.extract_if(|id, _| wanted.iter().all(|info| info.id != *id))
            {
                follower.abort();
                let due = self.graph.lock().forget(&id);
                self.queue.extend_after(due, AFTER_A_LIST);
            }
            for info in wanted {
                followed.entry(info.id.clone()).or_insert_with(|| {
                    let (follower, handle) = abortable(self.follow(info.clone()));
                    followers.push(follower);
                    handle
                });
            }
            // What has failed may have waited for this very type.
            let failed: Vec<_> = self.backoffs.lock().keys().cloned().collect();
            self.queue.extend_after(failed, AFTER_A_LIST);
        }
    }

    async fn follow(&self, info: Arc<ResourceInfo>) {
        let on = |change| {
            let mut graph = self.graph.lock();
            match change {
                Change::Listed(objects, _) => {
                    self.queue.extend_after(graph.replace(&info, objects), AFTER_A_LIST)
                }
                Change::Put(object) => {
                    self.queue.extend_after(graph.put(&info, object), Duration::ZERO)
                }
                Change::Deleted(object) => {
                    self.queue.extend_after(graph.record_deletion(&object.uid), Duration::ZERO)
                }
            }
        };
        self.cluster.follow(&info.id, on).await;
    }

    /// Returns after how long to try again.
    async fn work(&self, uid: String) -> Option<Duration> {
        let backoff = self.backoffs.lock().remove(&uid);
        let node = self.graph.lock().get(&uid)?;
        let mut backoff = backoff
            .unwrap_or_else(|| Backoff::new(Duration::from_millis(250), Duration::from_secs(60)));
        let delay = match self.process(&node).await {
            Ok(true) => return None,
            // The graph is behind, and nothing has failed.
            Ok(false) | Err(RequestError::Conflict(_)) => backoff.next_delay(),
            Err(error) => {
                let name = printable(&name_of(&node.info, &node.object));
                tracing::warn!(
                    namespace = node.object.namespace,
                    "the garbage collector cannot process {name}: {error}"
                );
                self.cluster.0.throttle.retry_at(backoff.next_delay()) - Instant::now()
            }
        };
        self.backoffs.lock().insert(uid, backoff);
        Some(delay)
    }
}
