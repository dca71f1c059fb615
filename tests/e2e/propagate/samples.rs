//! Manifests that several tests use, and the part of a member's controllers.

use anyhow::Result;
use moorline_tests::Cluster;
use serde_json::json;

use super::rig::Rig;

pub fn config_map(name: &str, version: usize) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{version: '{version}'}}}}\n"
    )
}

/// The Deployment `web`.
pub fn deployment(replicas: u32, tag: &str) -> String {
    format!(
        "---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: web}}
spec:
  replicas: {replicas}
  selector: {{matchLabels: {{app: web}}}}
  template:
    metadata: {{labels: {{app: web}}}}
    spec:
      containers: [{{name: app, image: 'registry.example.com/web:{tag}', resources: {{requests: {{cpu: '1'}}}}}}]
"
    )
}

pub const IMAGE: &str = "/spec/template/spec/containers/0/image";

/// The policy `all`, for every object of these kinds, with more of its spec as flow YAML.
pub fn policy(kinds: &str, more: &str) -> String {
    let selector = |kind: &str| {
        let api_version = match kind {
            "Deployment" => "apps/v1",
            "Job" => "batch/v1",
            "NetworkPolicy" => "networking.k8s.io/v1",
            _ => "v1",
        };
        format!("{{apiVersion: {api_version}, kind: {kind}}}")
    };
    let selectors = kinds.split(' ').map(selector).collect::<Vec<_>>().join(", ");
    format!(
        "---\n{{apiVersion: policy.karmada.io/v1alpha1, kind: PropagationPolicy, metadata: {{name: all}}, \
         spec: {{resourceSelectors: [{selectors}], {more}}}}}\n"
    )
}

pub fn only_in(member: &str) -> String {
    format!("placement: {{clusterAffinity: {{clusterNames: [{member}]}}}}")
}

/// Reports that `web` has rolled out in a member, with all its pods available or none.
pub fn roll_out(rig: &Rig, member: &Cluster, is_available: bool) -> Result<()> {
    let path = rig.path("Deployment web");
    let web = member.api().get(&path)?;
    let replicas = &web["spec"]["replicas"];
    let available = if is_available { replicas } else { &json!(0) };
    let status = json!({
        "observedGeneration": web["metadata"]["generation"], "replicas": replicas, "updatedReplicas": replicas,
        "readyReplicas": available, "availableReplicas": available,
    });
    member.api().patch(&format!("{path}/status"), &json!({"status": status})).map(drop)
}

/// Sends a new ConfigMap through to both members. What the host had to do before, it has then done.
pub fn flush(rig: &Rig, name: &str) -> Result<()> {
    rig.apply(&config_map(name, 1))?;
    rig.wait_in_both(&format!("ConfigMap {name}"), "/data/version", "1")?;
    rig.wait_condition(&format!("ResourceBinding {name}-configmap"), "FullyApplied=True", &[])
        .map(drop)
}

/// Reports that a Job is complete.
pub fn finish_job(rig: &Rig, member: &Cluster, name: &str) -> Result<()> {
    moorline_tests::controllers::finish_job(member.api(), &rig.path(&format!("Job {name}")))
}

/// The Bundle `app`, in the rig's namespace, with more of its spec as flow YAML.
pub fn bundle(spec: &str) -> String {
    format!(
        "---\n{{apiVersion: moorline.io/v1alpha1, kind: Bundle, metadata: {{name: app}}, spec: {{namespace: $NS, {spec}}}}}\n"
    )
}

pub const CHART: &str = "{apiVersion: v2, name: app, version: 1.0.0}";
