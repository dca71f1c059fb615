//! Gates that read the manifest, the hub and the mirror.

use anyhow::{Result, ensure};
use moorline_tests::{controllers, objects};
use serde_json::json;

use super::rig::Rig;
use super::samples::{IMAGE, bundle, config_map, deployment, policy, roll_out};

on_both_hubs!(an_approval_on_the_hub_opens_a_gate_for_the_rendered_image);

const BINDING: &str = "ResourceBinding web-deployment";
const OVERRIDE: &str = "
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata: {name: tag}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}]
  overrideRules:
    - targetCluster: {clusterNames: [west]}
      overriders: {imageOverrider: [{component: Tag, operator: replace, value: west}]}
";

fn approve(rig: &Rig, tags: &[&str]) -> Result<()> {
    let images: Vec<_> = tags.iter().map(|tag| format!("registry.example.com/web:{tag}")).collect();
    let mut approval = objects::config_map("approved-images", json!({"images": images.join("\n")}));
    (approval["apiVersion"], approval["kind"]) = ("v1".into(), "ConfigMap".into());
    rig.apply_object(approval)
}

fn an_approval_on_the_hub_opens_a_gate_for_the_rendered_image(mut rig: Rig) -> Result<()> {
    rig.install("examples/approved-images")?;
    rig.apply(OVERRIDE)?;
    rig.apply(&(policy("Deployment", "") + &deployment(1, "1")))?;
    rig.start()?;
    rig.wait_status(&["`approved-images` holds", "does not list"])?;
    approve(&rig, &["1"])?;
    rig.wait(rig.east.api(), "Deployment web", IMAGE, "registry.example.com/web:1")?;
    rig.wait_status(&["`approved-images` holds", "web:west"])?;
    assert!(!rig.has(rig.west.api(), "Deployment web")?);
    approve(&rig, &["1", "west"])?;
    rig.wait_condition(BINDING, "FullyApplied=True", &[]).map(drop)
}

#[test]
fn a_gate_reads_the_manifests_of_a_bundle() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.install("examples/approved-images")?;
    rig.save("app/web.yaml", &deployment(1, "1"))?;
    rig.apply(&bundle("path: app"))?;
    rig.start()?;
    rig.wait_status(&["approved-images", "does not list"])?;
    assert!(!rig.has(rig.east.api(), "Deployment web")?);
    approve(&rig, &["1"])?;
    rig.wait_in_both("Deployment web", IMAGE, "registry.example.com/web:1").map(drop)
}

#[test]
fn a_gate_sees_a_secrets_keys_and_not_its_values() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let rule = "manifest.data.all(key, key != 'bad' && manifest.data[key] != 'aHVudGVyMg==')";
    rig.plugin(
        "cel.yaml",
        json!({"match": {"kinds": ["Secret"]}, "settings": {"mayWrite": rule}}).to_string(),
    )?;
    let secret = |key| {
        format!(
            "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: {key}}}, data: {{{key}: aHVudGVyMg==}}}}\n"
        )
    };
    rig.apply(&(policy("Secret", "") + &secret("good") + &secret("bad")))?;
    rig.start()?;
    rig.wait_in_both("Secret good", "/data/good", "aHVudGVyMg==")?;
    rig.wait_status(&["bad", "`cel` holds"])
}

#[test]
fn a_refusal_is_asked_about_again_after_the_time_that_it_names() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.plugin("moody-gate.yaml", "settings: {member: west, mode: dither}")?;
    rig.install("tests/guests/moody-gate")?;
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1)))?;
    rig.start()?;
    rig.wait_in_both("ConfigMap one", "/data/version", "1").map(drop)
}

#[test]
fn canary_analysis_passes_a_wave_only_while_its_pods_run_well() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let settings =
        json!({"soak": "1s", "waves": [{"selector": {"matchLabels": {"stage": "canary"}}}]});
    rig.plugin("canary-analysis.yaml", json!({"settings": settings}).to_string())?;
    rig.apply(&(policy("Deployment", "") + &deployment(1, "1")))?;
    rig.start_with(rig.builder().members(rig.members()).sync("pods,events,deployments.apps"))?;
    rig.wait(rig.east.api(), "Deployment web", "/spec/replicas", 1)?;
    roll_out(&rig, rig.east, true)?;
    rig.wait_status(&["`canary-analysis` holds", "east", "none of its pods"])?;

    let east = rig.east.api();
    let create = |name| {
        east.create(
            &rig.collection("Pod"),
            &objects::labelled(objects::pod(name), json!({"app": "web"})),
        )
    };
    create("crashing")?;
    let restarts = json!({"status": {"containerStatuses": [{"name": "app", "restartCount": 2}]}});
    east.patch(&format!("{}/status", rig.path("Pod crashing")), &restarts)?;
    rig.wait_status(&["`canary-analysis` holds", "more restarts", "crashing"])?;

    let sound = create("sound")?;
    let later = jiff::Timestamp::now() + std::time::Duration::from_secs(60);
    let warning = json!({
        "metadata": {"name": "probe"}, "type": "Warning", "reason": "Unhealthy", "lastTimestamp": later.to_string(),
        "involvedObject": {"kind": "Pod", "namespace": rig.namespace, "uid": sound["metadata"]["uid"]},
    });
    east.create(&rig.collection("Event"), &warning)?;
    rig.until("the mirror has the Event", || {
        rig.host().cluster("east").get(&rig.path("Event probe"))
    })?;
    east.delete(&rig.path("Pod crashing"))?;
    rig.wait_status(&["`canary-analysis` holds", "unready", "sound"])?;
    controllers::run_pod(east, &rig.path("Pod sound"))?;
    rig.wait_status(&["`canary-analysis` holds", "Warning Events", "Unhealthy"])?;
    ensure!(!rig.has(rig.west.api(), "Deployment web")?);

    east.delete(&rig.path("Event probe"))?;
    rig.wait(rig.west.api(), "Deployment web", "/spec/replicas", 1).map(drop)
}
