//! The built-in `lua` interpreter, with Karmada's customizations and Argo CD's health scripts.

use std::fs;

use anyhow::Result;
use moorline_tests::{objects, paths};
use serde_json::{Value, json};

use super::rig::Rig;
use super::samples::{config_map, flush};
use crate::plugins::wait_plugin;

on_both_hubs!(a_customization_divides_reads_and_retains_a_custom_kind);

const BINDING: &str = "ResourceBinding one-widget";
const POLICY: &str = "
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: widgets}
spec:
  resourceSelectors:
    - {apiVersion: a.$NS.test/v1, kind: Widget}
    - {apiVersion: v1, kind: ConfigMap, labelSelector: {matchExpressions: [{key: needed, operator: DoesNotExist}]}}
  propagateDeps: true
  placement:
    replicaScheduling:
      replicaSchedulingType: Divided
      replicaDivisionPreference: Weighted
      weightPreference:
        staticWeightList:
          - {targetCluster: {clusterNames: [east]}, weight: 2}
          - {targetCluster: {clusterNames: [west]}, weight: 1}
";
const SCRIPTS: [(&str, &str); 7] = [
    ("replicaResource", "function GetReplicas(o) return o.spec.size end"),
    ("replicaRevision", "function ReviseReplica(o, n) o.spec.size = n return o end"),
    ("healthInterpretation", "function InterpretHealth(o) return o.status ~= nil and o.status.up == o.spec.size end"),
    ("statusReflection", "function ReflectStatus(o) return {up = o.status and o.status.up} end"),
    (
        "statusAggregation",
        "function AggregateStatus(o, items) o.status = {up = 0} for _, it in ipairs(items or {}) do
           o.status.up = o.status.up + (it.status and it.status.up or 0) end return o end",
    ),
    ("retention", "function Retain(o, live) o.spec.paused = live.spec.paused return o end"),
    (
        "dependencyInterpretation",
        "function GetDependencies(o) return {{apiVersion = 'v1', kind = 'ConfigMap', namespace = o.metadata.namespace,
           labelSelector = {matchLabels = {needed = o.metadata.name}}}} end",
    ),
];

fn group(rig: &Rig) -> String {
    format!("a.{}.test", rig.namespace)
}

fn install_widgets(rig: &Rig) -> Result<()> {
    let mut crd = objects::crd(&group(rig), "Widget");
    crd["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    rig.east.install_crd(&crd)?;
    rig.west.install_crd(&crd)?;
    rig.apply_object(crd)?;
    rig.apply(POLICY)
}

fn widget(rig: &Rig, size: u32) -> Result<()> {
    let mut widget = objects::custom(&group(rig), "Widget", "one");
    widget["spec"] = json!({"size": size, "paused": false, "args": [], "options": {}});
    rig.apply_object(widget)
}

fn customize(rig: &Rig, scripts: &[(&str, &str)]) -> Result<()> {
    let scripts: Value =
        scripts.iter().map(|(field, it)| (*field, json!({"luaScript": it}))).collect();
    rig.apply_object(json!({
        "apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterCustomization",
        "metadata": {"name": "widgets"},
        "spec": {"target": {"apiVersion": format!("{}/v1", group(rig)), "kind": "Widget"}, "customizations": scripts},
    }))
}

fn needed(rig: &Rig, name: &str) -> Result<()> {
    rig.apply(&config_map(name, 1).replace("metadata: {", "metadata: {labels: {needed: one}, "))
}

fn a_customization_divides_reads_and_retains_a_custom_kind(mut rig: Rig) -> Result<()> {
    install_widgets(&rig)?;
    customize(&rig, &SCRIPTS)?;
    needed(&rig, "early")?;
    widget(&rig, 6)?;
    rig.start()?;
    let spec = |size, paused| json!({"size": size, "paused": paused, "args": [], "options": {}});
    rig.wait(rig.east.api(), "Widget.a one", "/spec", spec(4, false))?;
    rig.wait(rig.west.api(), "Widget.a one", "/spec", spec(2, false))?;
    assert!(rig.has(rig.east.api(), "ConfigMap early")?);
    needed(&rig, "late")?;
    rig.wait_in_both("ConfigMap late", "/data/version", "1")?;

    let path = rig.path("Widget.a one");
    for (member, up) in [(rig.east, 4), (rig.west, 1)] {
        member
            .api()
            .patch(&format!("{path}/status"), &json!({"status": {"up": up, "noise": 1}}))?;
    }
    rig.wait(rig.hub(), "Widget.a one", "/status/up", 5)?;
    rig.wait(rig.hub(), BINDING, "/status/aggregatedStatus/0/health", "Healthy")?;
    let binding = rig.wait(rig.hub(), BINDING, "/status/aggregatedStatus/1/health", "Unhealthy")?;
    assert_eq!(binding["status"]["aggregatedStatus"][1]["status"]["noise"], Value::Null);

    rig.east.api().patch(&path, &json!({"spec": {"paused": true}}))?;
    widget(&rig, 9)?;
    rig.wait(rig.east.api(), "Widget.a one", "/spec", spec(6, true))?;
    rig.wait(rig.west.api(), "Widget.a one", "/spec", spec(3, false))?;

    flush(&rig, "before")?;
    let writes = rig.writes(rig.east)?;
    rig.host_mut().restart()?;
    flush(&rig, "after")?;
    assert_eq!(rig.writes(rig.east)?[writes.len()..], ["patch configmaps/after"]);
    Ok(())
}

#[test]
fn a_script_that_loops_or_gives_the_wrong_shape_holds_only_its_own_kind() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    install_widgets(&rig)?;
    customize(&rig, &SCRIPTS[..2])?;
    widget(&rig, 6)?;
    rig.plugin("lua.yaml", "limits: {time: 500ms}")?;
    rig.start()?;
    rig.wait(rig.east.api(), "Widget.a one", "/spec/size", 4)?;
    for (number, (script, cause)) in [
        ("function GetReplicas(o) while true do end end", "limits.time"),
        ("function GetReplicas(o) return {} end", "must be a whole number"),
        ("function GetReplicas(o", "widgets/replicaResource:1"),
    ]
    .into_iter()
    .enumerate()
    {
        customize(&rig, &[("replicaResource", script), SCRIPTS[1]])?;
        rig.wait_status(&["one", "the interpreter `lua`", "the customization `widgets`", cause])?;
        widget(&rig, 9)?;
        flush(&rig, &format!("unhindered-{number}"))?;
        rig.wait(rig.east.api(), "Widget.a one", "/spec/size", 4)?;
    }
    customize(&rig, &[SCRIPTS[0], (SCRIPTS[1].0, &SCRIPTS[1].1.replace("size", "sise"))])?;
    rig.wait_status(&["one", "to 6, and then counts 9"])?;
    rig.wait(rig.east.api(), "Widget.a one", "/spec/size", 4)?;
    assert_eq!(rig.deletes()?, [""; 0]);
    customize(&rig, &SCRIPTS[..2])?;
    rig.wait(rig.east.api(), "Widget.a one", "/spec/size", 6).map(drop)
}

#[test]
fn a_kind_that_is_to_be_divided_and_cannot_be_counted_waits_for_its_interpreter() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    install_widgets(&rig)?;
    widget(&rig, 6)?;
    rig.start()?;
    rig.wait_status(&["one", "cannot be counted", "interpreter"])?;
    flush(&rig, "unhindered")?;
    assert!(!rig.has(rig.east.api(), "Widget.a one")?);
    customize(&rig, &SCRIPTS[..2])?;
    rig.wait(rig.east.api(), "Widget.a one", "/spec/size", 4).map(drop)
}

#[test]
fn a_health_script_in_a_granted_folder_is_run_and_read_again_when_it_changes() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    install_widgets(&rig)?;
    rig.apply(POLICY.split("  placement:").next().unwrap_or_default())?;
    widget(&rig, 1)?;
    let scripts = paths::scratch("scripts")?;
    let folder = scripts.join(group(&rig)).join("Widget");
    fs::create_dir_all(&folder)?;
    let write = |status| {
        fs::write(
            folder.join("health.lua"),
            format!("return {{status = '{status}', message = obj.metadata.name}}"),
        )
    };
    write("Degraded")?;
    rig.start()?;
    rig.wait(rig.east.api(), "Widget.a one", "/spec/size", 1)?;
    rig.plugin("lua.yaml", json!({"grants": {"directory": {"path": scripts}}}).to_string())?;
    wait_plugin(rig.host(), "lua", "Running", &[])?;
    rig.wait(rig.hub(), BINDING, "/status/aggregatedStatus/0/healthMessage", "Degraded: one")?;
    write("Progressing")?;
    rig.wait(rig.hub(), BINDING, "/status/aggregatedStatus/0/healthMessage", "Progressing: one")?;
    write("Healthy")?;
    rig.wait(rig.hub(), BINDING, "/status/aggregatedStatus/0/health", "Healthy").map(drop)
}
