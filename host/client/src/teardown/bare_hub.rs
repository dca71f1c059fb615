//! The two controllers without which a hub of only etcd and kube-apiserver never finishes a deletion.

use std::collections::{HashMap, HashSet};

use moorline_core::text::printable;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::namespace::namespaces;
use super::{Cluster, Object, Role, collector, metrics};
use crate::listwatch::Change;

/// Runs the namespace controller and the garbage collector until `stop`. They keep nothing, so another host may take
/// over at any moment. The cluster's discovery must be running.
pub async fn run(hub: Cluster, stop: CancellationToken) {
    stop.run_until_cancelled(async {
        tokio::join!(control_namespaces(&hub), collector::run(&hub))
    })
    .await;
}

/// Each terminating namespace has one task, which sets its own pace: a change to the namespace does not hurry it.
async fn control_namespaces(hub: &Cluster) {
    let mut tasks = HashMap::<String, AbortOnDropHandle<()>>::new();
    let on = |change: Change<Object>| {
        let changed = match change {
            Change::Listed(all, _) => {
                let uids: HashSet<_> = all.iter().map(|namespace| &namespace.uid).collect();
                tasks.retain(|uid, _| uids.contains(uid));
                all
            }
            Change::Put(namespace) => vec![namespace],
            Change::Deleted(namespace) => return drop(tasks.remove(&namespace.uid)),
        };
        for namespace in changed.into_iter().filter(Object::is_deleting) {
            if tasks.get(&namespace.uid).is_none_or(AbortOnDropHandle::is_finished) {
                let uid = namespace.uid.clone();
                tasks.insert(
                    uid,
                    AbortOnDropHandle::new(tokio::spawn(finish(hub.clone(), namespace))),
                );
            }
        }
    };
    hub.follow(&namespaces(), on).await;
}

async fn finish(hub: Cluster, Object { name, uid, .. }: Object) {
    let _counted = metrics::Terminating::count();
    let report = |causes: &[String]| {
        if !causes.is_empty() {
            tracing::info!(
                "{}",
                printable(&format!("namespace {name} is held: {}", causes.join("; ")))
            );
        }
    };
    hub.tear_down(&name, &uid, Role::Controller, report).await;
}
