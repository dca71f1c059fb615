//! Fields that another writer changes.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::rig::Rig;
use super::samples::{IMAGE, deployment, policy};

fn scale(rig: &Rig, replicas: u32) -> Result<()> {
    let path = rig.path("Deployment web") + "?fieldManager=scaler";
    rig.east.api().patch(&path, &json!({"spec": {"replicas": replicas}})).map(drop)
}

#[test]
fn a_field_that_is_fought_over_is_named_and_can_be_ceded() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.apply(&(policy("Deployment", "") + &deployment(1, "1")))?;
    rig.start()?;
    rig.wait_settled(2)?;
    let said = "`scaler` changed spec.replicas";
    rig.until("status names the field", || {
        scale(&rig, 5)?;
        let status = rig.command(&["status"])?;
        (status.contains(said) && status.contains("moorline.io/ignore-fields"))
            .then_some(())
            .context(status)
    })?;
    assert!(rig.host().log().contains(said));
    assert!(json!(rig.hub().items(&rig.collection("Event"))?).to_string().contains(said));
    let metrics = rig.host().api().raw("/metrics")?.text();
    assert!(
        metrics.contains(r#"drift_repairs_total{kind="Deployment",manager="scaler"}"#),
        "{metrics}"
    );

    let ceding = |tag| {
        deployment(1, tag).replace(
            "{name: web}",
            "{name: web, annotations: {moorline.io/ignore-fields: spec.replicas}}",
        )
    };
    rig.apply(&ceding("2"))?;
    rig.wait(rig.east.api(), "Deployment web", IMAGE, "registry.example.com/web:2")?;
    scale(&rig, 6)?;
    rig.apply(&ceding("3"))?;
    let web = rig.wait(rig.east.api(), "Deployment web", IMAGE, "registry.example.com/web:3")?;
    assert_eq!(web["spec"]["replicas"], 6);
    Ok(())
}

#[test]
fn a_placeholder_does_not_wipe_an_injected_authority() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let api_version = "admissionregistration.k8s.io/v1";
    let kind = "ValidatingWebhookConfiguration";
    let name = rig.namespace.clone();
    let webhooks = |authority: &str, seconds: u8| {
        let client =
            json!({"service": {"name": "guard", "namespace": name}, "caBundle": authority});
        json!([{"name": "guard.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "timeoutSeconds": seconds, "clientConfig": client}])
    };
    let guard = |seconds| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "webhooks": webhooks("Cg==", seconds)});
    rig.apply_object(guard(1))?;
    rig.apply_object(json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "ClusterPropagationPolicy",
        "metadata": {"name": "all"}, "spec": {"resourceSelectors": [{"apiVersion": api_version, "kind": kind}]}}))?;
    rig.start()?;
    rig.wait_settled(1)?;
    let path = format!("/apis/{api_version}/validatingwebhookconfigurations/{name}");
    let authority =
        BASE64_STANDARD.encode("-----BEGIN CERTIFICATE-----\nAA==\n-----END CERTIFICATE-----\n");
    rig.east.api().patch(&path, &json!({"webhooks": webhooks(&authority, 1)}))?;
    rig.apply_object(guard(2))?;
    let webhook = rig.until("the next version arrives", || {
        let webhook = rig.east.api().get(&path)?["webhooks"][0].take();
        Some(webhook).filter(|webhook| webhook["timeoutSeconds"] == 2).context("it has not")
    })?;
    assert_eq!(webhook["clientConfig"]["caBundle"], authority);
    Ok(())
}
