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
mod queue;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{AbortHandle, abortable};
use futures::stream::{FuturesUnordered, StreamExt};
use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_core::text::printable;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use self::graph::Graph;
use self::queue::Queue;
use super::remaining::name_of;
use super::{Cluster, Error};
use crate::listwatch::Change;

const WORKERS: usize = 32;
/// Lets the lists of the owners' kinds arrive, so that a start does not ask after every owner.
const AFTER_A_LIST: Duration = Duration::from_secs(1);

struct Collector<'a> {
    cluster: &'a Cluster,
    graph: Mutex<Graph>,
    queue: Mutex<Queue>,
    wake: Notify,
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
        queue: Mutex::default(),
        wake: Notify::new(),
    };
    let mut catalogs = cluster.0.discovery.catalog();
    let mut followed = HashMap::<ResourceType, AbortHandle>::new();
    let mut followers = FuturesUnordered::new();
    let mut workers = FuturesUnordered::new();
    catalogs.mark_changed();
    loop {
        while workers.len() < WORKERS {
            let Some(uid) = collector.queue.lock().take_due(Instant::now()) else { break };
            workers.push(collector.work(uid));
        }
        let next = collector.queue.lock().next_due().filter(|_| workers.len() < WORKERS);
        tokio::select! {
            Ok(()) = catalogs.changed() => {
                let served = cluster.0.served.of(catalogs.borrow_and_update().clone().unwrap_or_default());
                let wanted: Vec<_> = served.deletable.iter().filter(|info| is_collected(info)).collect();
                for (id, follower) in followed.extract_if(|id, _| wanted.iter().all(|info| info.id != *id)) {
                    follower.abort();
                    let due = collector.graph.lock().forget(&id);
                    collector.enqueue(due, AFTER_A_LIST);
                }
                for info in wanted {
                    followed.entry(info.id.clone()).or_insert_with(|| {
                        let (follower, handle) = abortable(collector.follow(info.clone()));
                        followers.push(follower);
                        handle
                    });
                }
                collector.queue.lock().hurry(Instant::now() + AFTER_A_LIST);
            }
            Some(_) = followers.next() => {}
            Some(()) = workers.next() => {}
            () = collector.wake.notified() => {}
            () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
        }
    }
}

impl Collector<'_> {
    async fn follow(&self, info: Arc<ResourceInfo>) {
        let on = |change| {
            let mut graph = self.graph.lock();
            match change {
                Change::Listed(objects, _) => {
                    self.enqueue(graph.replace(&info, objects), AFTER_A_LIST)
                }
                Change::Put(object) => self.enqueue(graph.put(&info, object), Duration::ZERO),
                Change::Deleted(object) => {
                    self.enqueue(graph.record_deletion(&object.uid), Duration::ZERO)
                }
            }
        };
        self.cluster.follow(&info.id, on).await;
    }

    fn enqueue(&self, uids: Vec<String>, delay: Duration) {
        let mut queue = self.queue.lock();
        let at = Instant::now() + delay;
        uids.into_iter().for_each(|uid| queue.add(uid, at));
        self.wake.notify_one();
    }

    async fn work(&self, uid: String) {
        let node = self.graph.lock().get(&uid);
        let Some(node) = node else { return self.queue.lock().settle(&uid) };
        match self.process(&node).await {
            Ok(true) => self.queue.lock().settle(&uid),
            // The graph is behind, and nothing has failed.
            Ok(false) | Err(Error::Conflict(_)) => {
                self.queue.lock().retry(uid, |delay| Instant::now() + delay)
            }
            Err(error) => {
                let name = name_of(&node.info, &node.object);
                let namespace = &node.object.namespace;
                tracing::warn!(
                    namespace,
                    "the garbage collector cannot attend to {}: {error}",
                    printable(&name)
                );
                self.queue.lock().retry(uid, |delay| self.cluster.retry_at(delay));
            }
        }
    }
}
