//! Predicates, built in and dropped in.

use anyhow::{Context, Result};
use moorline_tests::guest;
use serde_json::json;

use super::rig::Rig;
use super::samples::{IMAGE, config_map, deployment, only_in, policy, roll_out};

on_both_hubs!(
    an_unscheduled_binding_makes_no_work_says_why_and_then_proceeds,
    a_failure_to_schedule_names_each_member_and_deletes_nothing,
    a_staged_rollout_stops_at_an_unhealthy_wave_also_across_a_kill,
    a_dropped_in_predicate_holds_refuses_and_traps_and_deletes_nothing,
);

const ROLE: &str = "
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}
---
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterPropagationPolicy
metadata: {name: roles}
spec:
  resourceSelectors: [{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: $NS}]
";

fn an_unscheduled_binding_makes_no_work_says_why_and_then_proceeds(mut rig: Rig) -> Result<()> {
    let bindings = ["ResourceBinding one-configmap", "ClusterResourceBinding $NS-clusterrole"];
    rig.apply(&(policy("ConfigMap", "schedulerName: absent") + &config_map("one", 1)))?;
    rig.apply(&format!("{ROLE}  schedulerName: absent\n"))?;
    rig.start()?;
    for binding in bindings {
        rig.wait_condition(binding, "Synced=False", &["`scheduled` holds it", "absent"])?;
        rig.wait_condition(binding, "FullyApplied=False", &[])?;
    }
    rig.wait_status(&["one", "`scheduled` holds it", "absent"])?;
    rig.wait_status(&["0 of 2 templates are fully applied, and 2 wait"])?;
    let event = rig.until("there is an Event", || {
        rig.hub().items(&rig.collection("Event"))?.pop().context("there is none")
    })?;
    assert!(
        event["type"] == "Warning" && event["message"].to_string().contains("absent"),
        "{event}"
    );
    let metrics = rig.host().api().raw("/metrics")?.text();
    assert!(
        ["moorline_member_writes_total 0", "moorline_bindings_applied 0"]
            .iter()
            .all(|line| metrics.contains(line)),
        "{metrics}"
    );
    assert_eq!((rig.works("east")?, rig.writes(rig.east)?), (vec![], vec![]));

    if rig.cluster.is_none() {
        rig.apply(&(policy("ConfigMap", &only_in("east")) + "---" + ROLE))?;
    }
    for binding in bindings.iter().filter(|_| rig.cluster.is_some()) {
        // The other scheduler's choice is not enough. Its write of the status alone is.
        let placed = rig
            .hub()
            .patch(&rig.path(binding), &json!({"spec": {"clusters": [{"name": "east"}]}}))?;
        rig.wait(rig.hub(), binding, "/status/aggregatedStatus/0/applied", false)?;
        assert!(
            !json!(rig.works("east")?)
                .to_string()
                .contains(&placed["spec"]["resource"]["uid"].to_string())
        );
        let caught_up =
            json!({"status": {"schedulerObservedGeneration": placed["metadata"]["generation"]}});
        rig.hub().patch(&format!("{}/status", rig.path(binding)), &caught_up)?;
    }
    rig.wait_settled(3)?;
    assert!(
        rig.has(rig.east.api(), "ConfigMap one")?
            && rig.has(rig.east.api(), "ClusterRole $NS")?
            && !rig.has(rig.west.api(), "ConfigMap one")?
    );

    // A deletion does not wait for a scheduler.
    rig.apply(&(policy("ConfigMap", "schedulerName: absent") + &config_map("one", 2)))?;
    rig.wait_condition(bindings[0], "Synced=False", &["absent"])?;
    rig.delete("ConfigMap one")?;
    rig.wait_gone(rig.east.api(), "ConfigMap one")
}

fn a_failure_to_schedule_names_each_member_and_deletes_nothing(mut rig: Rig) -> Result<()> {
    let user = deployment(1, "1")
        .replace("resources:", "envFrom: [configMapRef: {name: one}], resources:");
    let needing = policy("Deployment", &format!("propagateDeps: true, {}", only_in("west")))
        .replace("name: all", "name: web");
    rig.apply(&(policy("ConfigMap", &only_in("east")) + &config_map("one", 1)))?;
    rig.start()?;
    rig.wait_settled(2)?;

    rig.apply(
        &(policy(
            "ConfigMap",
            "placement: {clusterAffinity: {labelSelector: {matchLabels: {stage: none}}}}",
        ) + &config_map("one", 2)),
    )?;
    let binding = rig.wait_condition(
        "ResourceBinding one-configmap",
        "Scheduled=False",
        &["east: ", "west: "],
    )?;
    assert_eq!(
        (&binding["spec"]["clusters"], &binding["status"]["ruledOut"][1]["clusterName"]),
        (&json!([{"name": "east"}]), &json!("west"))
    );
    rig.wait_status(&["one", "east: ", "west: "])?;

    // What another template needs goes there all the same.
    rig.apply(&(needing + &user))?;
    rig.wait(rig.west.api(), "Deployment web", "/spec/replicas", 1)?;
    assert_eq!(rig.west.api().get(&rig.path("ConfigMap one"))?["data"]["version"], "2");
    assert_eq!(
        (rig.east.api().get(&rig.path("ConfigMap one"))?["data"]["version"].take(), rig.deletes()?),
        (json!("1"), vec![])
    );
    Ok(())
}

fn a_staged_rollout_stops_at_an_unhealthy_wave_also_across_a_kill(mut rig: Rig) -> Result<()> {
    const BINDING: &str = "ResourceBinding web-deployment";
    let image = |tag| format!("registry.example.com/web:{tag}");
    rig.plugin(
        "staged-rollout.yaml",
        "settings: {label: stage, soak: 2s, waves: [values: [canary]]}",
    )?;
    rig.apply(&(policy("Deployment", "") + &deployment(2, "1")))?;
    rig.start()?;
    rig.wait(rig.east.api(), "Deployment web", IMAGE, image(1))?;
    rig.wait_condition(BINDING, "Synced=False", &["west: `staged-rollout` holds it", "east"])?;
    assert!(!rig.has(rig.west.api(), "Deployment web")?);
    let healthy_at = jiff::Timestamp::now().as_second();
    roll_out(&rig, rig.east, true)?;
    let web = rig.wait(rig.west.api(), "Deployment web", IMAGE, image(1))?;
    let made_at: jiff::Timestamp =
        web["metadata"]["creationTimestamp"].as_str().unwrap_or_default().parse()?;
    assert!(made_at.as_second() >= healthy_at + 2, "it did not soak");

    // The old version's health must not count for the new one.
    rig.apply(&deployment(2, "2"))?;
    rig.wait(rig.east.api(), "Deployment web", IMAGE, image(2))?;
    roll_out(&rig, rig.east, false)?;
    rig.wait(rig.hub(), BINDING, "/status/aggregatedStatus/0/health", "Unhealthy")?;
    rig.host_mut().kill();
    rig.west.api().patch(&rig.path("Deployment web"), &json!({"spec": {"replicas": 9}}))?;
    rig.host_mut().restart()?;
    let repaired = rig.wait(rig.west.api(), "Deployment web", "/spec/replicas", 2)?;
    assert_eq!(
        repaired.pointer(IMAGE),
        Some(&json!(image(1))),
        "drift is repaired to what was last released"
    );
    rig.wait_status(&["web", "west: `staged-rollout` holds it"])?;

    rig.apply(&deployment(2, "3"))?;
    rig.wait(rig.east.api(), "Deployment web", IMAGE, image(3))?;
    roll_out(&rig, rig.east, true)?;
    let web = rig.wait(rig.west.api(), "Deployment web", IMAGE, image(3))?;
    assert_eq!(
        web["metadata"]["generation"], 4,
        "made, drifted, repaired and updated: it never had the bad version"
    );
    Ok(())
}

fn a_dropped_in_predicate_holds_refuses_and_traps_and_deletes_nothing(mut rig: Rig) -> Result<()> {
    const BINDING: &str = "ResourceBinding one-configmap";
    let mood = |rig: &Rig, mode: &str, more: &str| {
        rig.plugin("moody.yaml", format!("{{settings: {{member: west, mode: {mode}}}, {more}}}"))
    };
    let in_west = |rig: &Rig, name: &str| {
        anyhow::Ok(rig.west.api().get(&rig.path(name))?["data"]["version"].take())
    };
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1) + &config_map("two", 1)))?;
    rig.start()?;
    rig.wait_settled(3)?;

    mood(&rig, "hold", "")?;
    rig.plugin("moody.wasm", std::fs::read(guest::build("tests/guests/moody-gate")?)?)?;
    crate::plugins::wait_plugin(rig.host(), "moody", "Running", &[])?;
    rig.apply(&config_map("one", 2))?;
    rig.wait(rig.east.api(), "ConfigMap one", "/data/version", "2")?;
    rig.wait_condition(BINDING, "Synced=False", &["west: `moody` holds it"])?;
    assert_eq!(in_west(&rig, "ConfigMap one")?, "1");

    // A refusal bars new placements only.
    mood(&rig, "refuse", "")?;
    rig.wait(rig.west.api(), "ConfigMap one", "/data/version", "2")?;
    rig.apply(&config_map("new", 1))?;
    let binding = rig.wait_condition("ResourceBinding new-configmap", "FullyApplied=True", &[])?;
    assert!(
        binding["status"]["ruledOut"].to_string().contains("`moody` refuses it")
            && !rig.has(rig.west.api(), "ConfigMap new")?,
        "{binding}"
    );

    mood(&rig, "trap", "")?;
    rig.wait_condition(BINDING, "Synced=False", &["`moody` failed"])?;
    rig.apply(&config_map("one", 3))?;
    rig.delete("ConfigMap two")?;
    rig.wait_status(&["two", "west", "to be withdrawn", "`moody` failed"])?;
    assert_eq!((in_west(&rig, "ConfigMap one")?, rig.deletes()?), (json!("2"), vec![]));

    // Only the operator can let it evict.
    mood(&rig, "refuse", "evict: true")?;
    rig.wait(rig.east.api(), "ConfigMap one", "/data/version", "3")?;
    rig.wait_gone(rig.west.api(), "ConfigMap one")
}

#[test]
fn a_closed_window_and_an_expression_hold_until_their_settings_change() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let hour = |ahead: i64| {
        (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(9 + ahead))
            .strftime("%H:00")
            .to_string()
    };
    let window = |from, to| {
        format!(
            "settings: {{windows: [{{members: {{names: [west]}}, from: '{}', to: '{}', timeZone: Asia/Tokyo}}]}}",
            hour(from),
            hour(to)
        )
    };
    rig.plugin("change-window.yaml", window(3, 4))?;
    rig.plugin("cel.yaml", "settings: {maySync: \"!('paused' in template.labels)\"}")?;
    let paused =
        config_map("paused", 1).replace("name: paused", "name: paused, labels: {paused: 'yes'}");
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1) + &paused))?;
    rig.start()?;
    rig.wait(rig.east.api(), "ConfigMap one", "/data/version", "1")?;
    rig.wait_status(&["one", "west: `change-window` holds it"])?;
    rig.wait_status(&["paused", "`cel` holds it"])?;
    assert_eq!(
        (rig.writes(rig.west)?, rig.has(rig.east.api(), "ConfigMap paused")?),
        (vec![], false)
    );

    rig.plugin("change-window.yaml", window(-1, 2))?;
    rig.apply(&config_map("paused", 1))?;
    rig.wait_settled(3)
}

#[test]
fn gates_and_outbound_filters_in_shadow_mode_hold_nothing_and_write_nothing() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    rig.plugin("cel.yaml", "{mode: shadow, settings: {mayWrite: 'false'}}")?;
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1)))?;
    rig.start()?;
    rig.wait_settled(2)?;
    let writes = rig.writes(rig.east)?;
    rig.plugin(
        "out.yaml",
        "{builtIn: cel, mode: shadow, match: {directions: [outbound]}, settings: {drop: 'true'}}",
    )?;
    for (plugin, sample) in
        [("cel", "/one in east: would be held"), ("out", "/one in west: would be dropped")]
    {
        rig.until(sample, || {
            let status = crate::plugins::wait_plugin(rig.host(), plugin, "Shadow", &[])?;
            anyhow::ensure!(status["samples"].to_string().contains(sample), "it is {status}");
            Ok(())
        })?;
    }
    rig.wait_settled(2)?;
    assert_eq!(rig.writes(rig.east)?, writes);
    Ok(())
}
