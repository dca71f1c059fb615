//! Removing namespaces and dependents: on a bare hub, and by `moorline teardown`.

mod aggregated;
mod bare_hub;
mod collector;
mod command;
mod faults;

use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
use moorline_tests::{AuditEvent, Cluster, Host, Process, content, eventually};
use serde_json::{Value, json};

const HOLD: &str = "example.com/hold";

fn bare_host(hub: &Cluster) -> Result<Host> {
    Host::builder().flag("--hub", hub.kubeconfig()).storage("memory").arg("--bare-hub").start()
}

/// A hub whose only controllers are the host's, for the tests that do it no harm.
fn shared_bare_hub() -> Result<&'static (Cluster, Host)> {
    static HUB: OnceLock<Result<(Cluster, Host)>> = OnceLock::new();
    let hub = HUB.get_or_init(|| {
        let hub = Cluster::start("bare")?;
        bare_host(&hub).map(|host| (hub, host))
    });
    hub.as_ref().map_err(|error| anyhow!("starting the bare hub: {error:#}"))
}

/// A cluster with all of kube-controller-manager's default controllers.
fn shared_managed_cluster() -> Result<&'static Cluster> {
    static CLUSTER: OnceLock<Result<(Cluster, Process)>> = OnceLock::new();
    let started = CLUSTER.get_or_init(|| {
        let cluster = Cluster::start("managed")?;
        let mut manager = cluster.controller_manager(&[])?;
        let account = "/api/v1/namespaces/default/serviceaccounts/default";
        manager.wait_until("the controllers run", || cluster.api().get(account))?;
        Ok((cluster, manager))
    });
    started
        .as_ref()
        .map(|(cluster, _)| cluster)
        .map_err(|error| anyhow!("starting the controllers: {error:#}"))
}

fn namespace_path(name: &str) -> String {
    format!("/api/v1/namespaces/{name}")
}

fn held(mut object: Value) -> Value {
    object["metadata"]["finalizers"] = json!([HOLD]);
    object
}

fn release(cluster: &Cluster, path: &str) -> Result<()> {
    cluster.api().patch(path, &json!({"metadata": {"finalizers": null}})).map(drop)
}

/// Adds a reference to an owner, as the server returned that. It blocks a deletion in the foreground.
fn owned(mut object: Value, owner: &Value) -> Value {
    let mut owners = object["metadata"]["ownerReferences"].as_array().cloned().unwrap_or_default();
    let name = &owner["metadata"]["name"];
    let uid = &owner["metadata"]["uid"];
    owners.push(json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "blockOwnerDeletion": true}));
    object["metadata"]["ownerReferences"] = owners.into();
    object
}

/// Creates a [`content::sample`], and returns its path.
fn add(cluster: &Cluster, namespace: &str, kind: &str, name: &str) -> Result<String> {
    Ok(content::create(cluster, namespace, &content::sample(kind, name))?.0)
}

fn stands(cluster: &Cluster, path: &str) -> Result<bool> {
    let answer = cluster.api().raw(path)?;
    Ok(answer.status == 200 && answer.json()?["metadata"]["deletionTimestamp"].is_null())
}

/// Waits until, of the five conditions, just these are true, each with these words in its message.
fn wait_troubles(hub: &Cluster, namespace: &str, want: &[(&str, &[&str])]) -> Result<()> {
    eventually("the conditions say what holds the namespace", || {
        let status = hub.api().get(&namespace_path(namespace))?["status"].take();
        let conditions = status["conditions"].as_array().context("there are no conditions")?;
        let troubles: Vec<_> = conditions.iter().filter(|each| each["status"] == "True").collect();
        ensure!(conditions.len() == 5 && troubles.len() == want.len(), "{status:#}");
        for (trouble, (reason, words)) in troubles.iter().zip(want) {
            let message = trouble["message"].as_str().unwrap_or_default();
            ensure!(
                trouble["reason"] == *reason && words.iter().all(|word| message.contains(word)),
                "{status:#}"
            );
        }
        Ok(())
    })
}

/// The requests about a namespace or its content.
fn requests_in(cluster: &Cluster, namespace: &str) -> Result<Vec<AuditEvent>> {
    let is_within = |event: &AuditEvent| {
        let rest = event.uri.split_once(&format!("/namespaces/{namespace}"));
        rest.is_some_and(|(_, rest)| rest.is_empty() || rest.starts_with(['/', '?']))
    };
    Ok(cluster.audit_log()?.into_iter().filter(is_within).collect())
}
