//! What outbound filters add, and say.

use anyhow::Result;
use moorline_tests::guest;
use serde_json::json;

use super::rig::Rig;
use super::samples::{config_map, flush, policy};

on_both_hubs!(a_filter_runs_once_for_each_edit_and_what_it_adds_or_quotes_stays_hidden);

fn a_filter_runs_once_for_each_edit_and_what_it_adds_or_quotes_stays_hidden(
    mut rig: Rig,
) -> Result<()> {
    let ordered = |name: &str, orders: &str, version| {
        config_map(name, version)
            .replace("metadata: {", &format!("metadata: {{labels: {{do: {orders}}}, "))
    };
    rig.plugin("unruly.wasm", std::fs::read(guest::build("tests/guests/unruly")?)?)?;
    rig.plugin("unruly.yaml", "match: {directions: [outbound], kinds: [cm, Secret]}")?;
    rig.apply(&(policy("ConfigMap Secret", "") + &ordered("one", "stamp", 1)))?;
    rig.start()?;
    rig.wait_settled(2)?;
    let first = rig.east.api().get(&rig.path("ConfigMap one"))?;
    let stamp = first["data"]["stamp"].as_str().unwrap();
    rig.host_mut().restart()?;
    flush(&rig, "marker")?;
    rig.wait_settled(3)?;
    assert_eq!(rig.east.api().get(&rig.path("ConfigMap one"))?, first);
    rig.east.api().patch(&rig.path("ConfigMap one"), &json!({"data": {"stamp": "by hand"}}))?;
    rig.wait(rig.east.api(), "ConfigMap one", "/data/stamp", stamp)?;

    rig.apply(&ordered("cost", "mislabel", 1))?;
    rig.wait_status(&["cost", "`unruly` failed", "labels"])?;
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: key, labels: {do: quote}}, data: {a: aHVudGVyMg==}}";
    rig.apply(secret)?;
    rig.wait_status(&["key", "`unruly` failed", "[hidden]"])?;
    let shown = json!([
        rig.works("east")?,
        rig.hub().items(&rig.collection("ResourceBinding"))?,
        rig.hub().items(&rig.collection("Event"))?,
        rig.host().log(),
    ]);
    for value in [stamp, "aHVudGVyMg"] {
        assert!(!shown.to_string().contains(value), "{value} is in {shown}");
    }
    Ok(())
}

#[test]
fn a_password_in_a_template_reaches_the_member_and_shows_nowhere_else() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let job = |tag: u8| {
        let env = json!([{"name": "DB_PASSWORD", "value": "hunter2"}]);
        let container = json!({"name": "a", "image": format!("a:{tag}"), "env": env});
        let pod = json!({"spec": {"restartPolicy": "Never", "containers": [container]}});
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "once"}, "spec": {"template": pod}})
    };
    rig.apply(&policy("Job", ""))?;
    rig.apply_object(job(1))?;
    rig.start()?;
    rig.wait_settled(2)?;
    rig.apply_object(job(2))?;
    rig.wait_status(&["once", "immutable"])?;
    let password = "/spec/template/spec/containers/0/env/0/value";
    rig.wait(rig.east.api(), "Job once", password, "hunter2")?;
    let shown = json!([
        rig.command(&["status"])?,
        rig.host().log(),
        rig.works("east")?,
        rig.hub().get(&rig.path("Job once"))?,
    ]);
    assert!(!shown.to_string().contains("hunter2"), "{shown}");
    Ok(())
}

#[test]
fn a_password_that_an_override_sets_shows_only_in_the_member() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let edit = json!({"path": "/data/DB_PASSWORD", "operator": "add", "value": "hunter2"});
    let labels = json!({"operator": "add", "value": {"tier": "gold"}});
    let overriders = json!({"plaintext": [edit], "labelsOverrider": [labels]});
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1)))?;
    rig.apply_object(json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "db"},
        "spec": {"overrideRules": [{"overriders": overriders}]},
    }))?;
    rig.start()?;
    rig.wait(rig.east.api(), "ConfigMap one", "/data/DB_PASSWORD", "hunter2")?;
    let shown = json!([
        rig.hub().get(&rig.path("OverridePolicy db"))?,
        rig.command(&["explain", "configmap/one", "--namespace", &rig.namespace])?,
        rig.works("east")?,
        rig.host().log(),
    ]);
    assert!(
        shown[0].to_string().contains("gold") && !shown.to_string().contains("hunter2"),
        "{shown}"
    );
    Ok(())
}
