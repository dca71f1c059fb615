//! Changes that server-side apply refuses.

use anyhow::Result;
use serde_json::json;

use super::rig::Rig;
use super::samples::{deployment, policy};

const ENV: &str = "/spec/template/spec/containers/0/env";

fn with_env(env: &str) -> String {
    deployment(1, "1").replace("name: app,", &format!("name: app, env: {env},"))
}

#[test]
fn a_strategy_changes_in_place_and_leaves_the_fields_of_others() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let web = deployment(1, "1").replace("  replicas: 1\n", "");
    rig.apply(&(policy("Deployment", "") + &web))?;
    rig.start()?;
    rig.wait_settled(2)?;
    rig.east.api().patch(&rig.path("Deployment web"), &json!({"spec": {"replicas": 7}}))?;
    rig.apply(&(web.clone() + "  minReadySeconds: 5\n  strategy: {type: Recreate}\n"))?;
    let changed = rig.wait(rig.east.api(), "Deployment web", "/spec/strategy/type", "Recreate")?;
    assert_eq!(changed["spec"]["replicas"], 7);
    // What came that way is ours like any other field.
    rig.apply(&(web + "  strategy: {type: Recreate}\n"))?;
    rig.wait_in_both("Deployment web", "/spec/minReadySeconds", ())?;
    assert_eq!(rig.deletes()?, [""; 0]);
    Ok(())
}

#[test]
fn an_entry_that_was_edited_in_the_member_is_put_back() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let service = "---\n{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{name: http, port: 80}]}}";
    rig.apply(&(policy("Deployment Service", "") + &with_env("[{name: A, value: a}]") + service))?;
    rig.start()?;
    rig.wait_settled(3)?;
    let east = rig.east.api();
    east.patch(
        &rig.path("Service web"),
        &json!({"spec": {"ports": [{"name": "http", "port": 81}]}}),
    )?;
    let mut web = east.get(&rig.path("Deployment web"))?;
    let source = json!({"fieldRef": {"fieldPath": "metadata.name"}});
    *web.pointer_mut(ENV).unwrap() = json!([{"name": "A", "valueFrom": source}]);
    east.patch(&rig.path("Deployment web"), &json!({"spec": web["spec"]}))?;
    let service = rig.wait(east, "Service web", "/spec/ports/0/port", 80)?;
    assert_eq!(service["spec"]["ports"].as_array().unwrap().len(), 1);
    rig.wait(east, "Deployment web", ENV, json!([{"name": "A", "value": "a"}]))?;
    rig.wait_settled(3)
}

#[test]
fn a_repeated_env_name_arrives_changes_and_is_repaired() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let env = |last: &str| json!([{"name": "A", "value": "a"}, {"name": "A", "value": last}]);
    rig.apply(&(policy("Deployment", "") + &with_env(&env("$(A):b").to_string())))?;
    rig.start()?;
    rig.wait_in_both("Deployment web", ENV, env("$(A):b"))?;
    rig.apply(&with_env(&env("c").to_string()))?;
    rig.wait_in_both("Deployment web", ENV, env("c"))?;
    rig.wait_settled(2)?;
    rig.east.api().patch(&rig.path("Deployment web"), &json!({"spec": {"replicas": 7}}))?;
    rig.wait(rig.east.api(), "Deployment web", "/spec/replicas", 1).map(drop)
}

#[test]
fn an_immutable_field_changes_only_on_request_and_only_to_a_valid_object() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.apply(&(policy("Deployment", "") + &deployment(1, "1")))?;
    rig.start()?;
    rig.wait_settled(2)?;
    let relabelled = deployment(1, "1").replace("app: web", "app: other");
    rig.apply(&relabelled)?;
    rig.wait_status(&["spec.selector is immutable", "moorline.io/replace"])?;
    let asked = relabelled
        .replace("{name: web}", "{name: web, annotations: {moorline.io/replace: 'true'}}");
    rig.apply(&asked.replace("replicas: 1", "minReadySeconds: -1"))?;
    rig.wait_status(&["not replaced", "minReadySeconds"])?;
    assert_eq!(rig.deletes()?, [""; 0]);
    rig.apply(&asked)?;
    rig.wait_in_both("Deployment web", "/spec/selector/matchLabels/app", "other").map(drop)
}
