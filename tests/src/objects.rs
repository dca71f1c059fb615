//! Small Kubernetes objects to create, and readers for the fields that tests look at most.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::{Value, json};

pub fn pod(name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name},
        "spec": {"containers": [{"name": "app", "image": "registry.example.com/app:1"}]},
    })
}

pub fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

pub fn labelled(mut object: Value, labels: Value) -> Value {
    object["metadata"]["labels"] = labels;
    object
}

/// A namespaced CRD at `v1` that keeps any field. Its plural is `kind` in lower case, plus `s`.
pub fn crd(group: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

/// An object of a [`crd`].
pub fn custom(group: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": name}})
}

/// `metadata.name`, or the empty string.
pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// The member that a mirrored object came from, or the empty string.
pub fn member(object: &Value) -> &str {
    object["metadata"]["annotations"]["shadow.clusterpedia.io/cluster-name"]
        .as_str()
        .unwrap_or_default()
}

/// `metadata.resourceVersion` of an object or a list.
pub fn revision(object: &Value) -> Result<u64> {
    let version = object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok());
    version.with_context(|| format!("no decimal resourceVersion in {}", object["metadata"]))
}

/// The objects by namespace and name, less what mirroring is meant to add or remove.
pub fn comparable(objects: Vec<Value>) -> BTreeMap<String, Value> {
    let remove = |from: &mut Value, keys: &[&str]| {
        from.as_object_mut()
            .into_iter()
            .for_each(|map| map.retain(|key, _| !keys.contains(&key.as_str())));
    };
    let comparable = |mut object: Value| {
        remove(&mut object, &["apiVersion", "kind"]);
        let metadata = &mut object["metadata"];
        remove(metadata, &["resourceVersion", "managedFields"]);
        remove(
            &mut metadata["annotations"],
            &["shadow.clusterpedia.io/cluster-name", "moorline.io/source-resource-version"],
        );
        if metadata["annotations"] == json!({}) {
            metadata["annotations"] = Value::Null;
        }
        (format!("{}/{}", metadata["namespace"], metadata["name"]), object)
    };
    objects.into_iter().map(comparable).collect()
}

/// The status of a Deployment whose replicas are all available.
pub fn rolled_out(generation: impl Into<Value>, replicas: impl Into<Value>) -> Value {
    let replicas = replicas.into();
    json!({
        "observedGeneration": generation.into(),
        "replicas": replicas,
        "updatedReplicas": replicas,
        "readyReplicas": replicas,
        "availableReplicas": replicas,
    })
}
