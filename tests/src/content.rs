//! The usual content of a namespace, for tests and benchmarks that remove it.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{Cluster, eventually, objects};

/// An object of a built-in kind that the API server accepts. Workloads ask for two pods.
pub fn sample(kind: &str, name: &str) -> Value {
    let labels = json!({"app": name});
    let mut template = json!({"metadata": {"labels": labels}, "spec": objects::pod(name)["spec"]});
    let (api_version, spec) = match kind {
        "Deployment" | "StatefulSet" => (
            "apps/v1",
            json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template}),
        ),
        "Job" => {
            template["spec"]["restartPolicy"] = "Never".into();
            ("batch/v1", json!({"parallelism": 2, "template": template}))
        }
        "Pod" => ("v1", template["spec"].take()),
        "Service" => ("v1", json!({"clusterIP": "None", "selector": labels})),
        "PersistentVolumeClaim" => (
            "v1",
            json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}),
        ),
        "NetworkPolicy" => ("networking.k8s.io/v1", json!({"podSelector": {}})),
        "Role" | "ClusterRole" => ("rbac.authorization.k8s.io/v1", Value::Null),
        _ => ("v1", Value::Null),
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// Creates it, and returns its path and what was stored. `namespace` is empty for a cluster-scoped object.
pub fn create(cluster: &Cluster, namespace: &str, object: &Value) -> Result<(String, Value)> {
    let text = |key: &str| object[key].as_str().with_context(|| format!("{object} has no {key}"));
    let api_version = text("apiVersion")?;
    let plural = text("kind")?.replace("Policy", "Policie").to_lowercase();
    let root = if api_version == "v1" { "api" } else { "apis" };
    let within =
        if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
    let collection = format!("/{root}/{api_version}{within}/{plural}s");
    Ok((
        format!("{collection}/{}", objects::name(object)),
        cluster.api().create(&collection, object)?,
    ))
}

/// Creates a namespace with 20 objects of nine kinds.
pub fn fill(cluster: &Cluster, namespace: &str) -> Result<()> {
    cluster.create_namespace(namespace)?;
    for (kind, count) in [
        ("ConfigMap", 6),
        ("Secret", 4),
        ("Pod", 3),
        ("Deployment", 2),
        ("Job", 1),
        ("Service", 1),
        ("ServiceAccount", 1),
        ("Role", 1),
        ("NetworkPolicy", 1),
    ] {
        for number in 0..count {
            create(
                cluster,
                namespace,
                &sample(kind, &format!("{}-{number}", kind.to_lowercase())),
            )?;
        }
    }
    Ok(())
}

pub fn wait_gone(cluster: &Cluster, path: &str) -> Result<()> {
    eventually(&format!("{path} is gone"), || {
        let answer = cluster.api().raw(path)?;
        ensure!(answer.status == 404, "{}", answer.text());
        Ok(())
    })
}
