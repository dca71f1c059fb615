//! A Deployment's family, and Events in bulk to search for it among.

use std::thread;

use anyhow::Result;
use serde_json::{Value, json};

use crate::{Cluster, objects};

pub const NAMESPACE: &str = "family";
/// Finds the one pod of [`create_family`], under a member's path.
pub const OWNER_SEARCH: &str = "/api/v1/pods?ownerName=web&ownerSeniority=1";
/// What a host must mirror for that search to meet the Events.
pub const RESOURCES: &str = "pods,replicasets.apps,deployments.apps,events";
const WRITERS: usize = 4;

/// Creates a Deployment `web`, its ReplicaSet and that one's pod.
pub fn create_family(cluster: &Cluster) -> Result<()> {
    cluster.create_namespace(NAMESPACE)?;
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": objects::pod("web")["spec"]});
    let workload = |name| json!({"metadata": {"name": name}, "spec": {"selector": {"matchLabels": labels}, "template": template}});
    let mut owner = Value::Null;
    for (root, plural, mut object) in [
        ("apis/apps", "deployments", workload("web")),
        ("apis/apps", "replicasets", workload("web-1")),
        ("api", "pods", objects::pod("web-1-a")),
    ] {
        object["metadata"]["ownerReferences"] = owner;
        let made = cluster
            .api()
            .create(&format!("/{root}/v1/namespaces/{NAMESPACE}/{plural}"), &object)?;
        let name = objects::name(&made);
        let uid = &made["metadata"]["uid"];
        owner = json!([{"apiVersion": "apps/v1", "kind": made["kind"], "name": name, "uid": uid, "controller": true}]);
    }
    Ok(())
}

/// Creates Events about other pods in the family's namespace.
pub fn create(cluster: &Cluster, count: usize) -> Result<()> {
    let api = cluster.api();
    let write = |first: usize| {
        (first..count).step_by(WRITERS).try_for_each(|number| {
            let pod = format!("gone-{}", number / 10);
            let event = json!({
                "metadata": {"name": format!("{pod}.{number:x}")}, "type": "Normal", "reason": "Pulled",
                "message": "Container image is already present on the machine",
                "involvedObject": {"kind": "Pod", "namespace": NAMESPACE, "name": pod, "uid": pod},
            });
            api.create(&format!("/api/v1/namespaces/{NAMESPACE}/events"), &event).map(drop)
        })
    };
    thread::scope(|scope| {
        let writers: Vec<_> = (0..WRITERS).map(|first| scope.spawn(move || write(first))).collect();
        writers
            .into_iter()
            .try_for_each(|writer| writer.join().expect("writers return their errors"))
    })
}
