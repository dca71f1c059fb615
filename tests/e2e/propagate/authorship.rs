//! What the author wrote arrives, and nothing else.

use anyhow::Result;
use serde_json::json;

use super::rig::Rig;
use super::samples::{deployment, policy};

#[test]
fn a_fixed_address_and_a_role_in_kube_system_arrive_from_a_folder() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let name = rig.namespace.clone();
    let rbac = "rbac.authorization.k8s.io/v1";
    let role = json!({"apiVersion": rbac, "kind": "Role", "metadata": {"name": name, "namespace": "kube-system"}});
    std::fs::write(rig.folder.join("role.json"), role.to_string())?;
    let address = rig.east.api().get("/api/v1/namespaces/default/services/kubernetes")?;
    let address = format!("{}3", address["spec"]["clusterIP"].as_str().unwrap());
    rig.apply(&format!(
        "{{apiVersion: v1, kind: Service, metadata: {{name: dns}}, spec: {{clusterIP: {address}, ports: [{{port: 53}}]}}}}
---
{{apiVersion: policy.karmada.io/v1alpha1, kind: ClusterPropagationPolicy, metadata: {{name: all}},
  spec: {{resourceSelectors: [{{apiVersion: v1, kind: Service}}, {{apiVersion: {rbac}, kind: Role}}]}}}}"
    ))?;
    rig.start()?;
    rig.wait_settled(3)?;
    rig.wait_in_both("Service dns", "/spec/clusterIP", address)?;
    rig.east.api().get(&format!("/apis/{rbac}/namespaces/kube-system/roles/{name}"))?;
    let system = rig.east.api().get("/api/v1/namespaces/kube-system")?;
    assert!(!system.to_string().contains("moorline"), "{system}");
    Ok(())
}

#[test]
fn what_a_cluster_hub_has_filled_in_is_not_sent() -> Result<()> {
    let mut rig = Rig::on_cluster()?;
    let ports = "[{name: a, port: 80}, {name: b, port: 81, nodePort: 30011}]";
    rig.apply(
        &(policy("Deployment Service", "") + &deployment(1, "1").replace("  replicas: 1\n", "")),
    )?;
    rig.apply(&format!("{{apiVersion: v1, kind: Service, metadata: {{name: web}}, spec: {{type: NodePort, ports: {ports}}}}}"))?;
    rig.start()?;
    rig.wait_settled(3)?;
    let works = rig.works("east")?;
    let sent = |kind: &str| {
        let work = works.iter().find(|work| work["spec"]["template"]["kind"] == kind).unwrap();
        work["spec"]["workload"]["manifests"][0]["spec"].clone()
    };
    let ports = json!([{"name": "a", "port": 80}, {"name": "b", "port": 81, "nodePort": 30011}]);
    assert_eq!(sent("Service"), json!({"type": "NodePort", "ports": ports}));
    assert!(sent("Deployment").as_object().unwrap().keys().eq(["selector", "template"]));
    Ok(())
}

#[test]
fn an_object_that_sops_has_encrypted_is_held() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.apply(&policy("Secret", ""))?;
    rig.apply("{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: 'ENC[x]'}, sops: {mac: 'ENC[y]'}}")?;
    rig.start()?;
    rig.wait_status(&["Secret", "encrypted with SOPS", "outbound filter"])?;
    assert_eq!(rig.writes(rig.east)?, [""; 0]);
    Ok(())
}
