//! Workloads that are degraded in a healthy member.

use anyhow::Result;
use serde_json::{Value, json};

use super::{BINDING, Fleet, IN_ORDER, WEB, bundled_web, web};
use crate::propagate::rig::Rig;
use crate::propagate::samples::{IMAGE, deployment};

const AT_ONCE: &str = "decisionConditions: {tolerationSeconds: 0}";

/// Reports that none of the pods is available.
fn report(fleet: &Fleet, member: &str, conditions: Value) -> Result<()> {
    let generation =
        fleet.wait(fleet.api(member), WEB, "/kind", "Deployment")?["metadata"]["generation"].take();
    let status = json!({
        "observedGeneration": generation, "replicas": 6, "updatedReplicas": 6, "readyReplicas": 0,
        "availableReplicas": 0, "unavailableReplicas": 6, "conditions": conditions,
    });
    fleet
        .api(member)
        .patch(&format!("{}/status", fleet.path(WEB)), &json!({"status": status}))
        .map(drop)
}

fn given_up() -> Value {
    json!([{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}])
}

#[test]
fn a_workload_that_breaks_moves_with_its_state_and_may_leave_its_old_copy() -> Result<()> {
    let mut fleet = Fleet::new(Rig::on_cluster()?)?;
    let state = "statePreservation: {rules: [{aliasLabelName: example.com/down, jsonPath: '{.unavailableReplicas}'}]}";
    fleet
        .start(&web(IN_ORDER, &format!("application: {{{AT_ONCE}, purgeMode: Never, {state}}}")))?;
    fleet.roll_out("east")?;
    fleet.wait_condition(BINDING, "Healthy=True", &[])?;
    report(&fleet, "east", Value::Null)?;
    assert_eq!(fleet.roll_out("west")?["metadata"]["labels"]["example.com/down"], "6");
    fleet.wait(
        fleet.hub(),
        BINDING,
        "/spec/gracefulEvictionTasks/0/reason",
        "ApplicationFailure",
    )?;
    fleet.wait_condition(BINDING, "Healthy=True", &[])?;
    assert_eq!(fleet.copies(WEB)?, "east 6, west 6");
    fleet.confirm(&["Never"])?;
    fleet.settle("west 6")?;

    fleet.command(&["cordon", "north"])?;
    fleet.command(&["drain", "west", "--no-wait"])?;
    fleet.wait_obstacle(
        "NoReplacement",
        &["east: this version has failed there", "north: it is cordoned"],
    )?;
    fleet.proxy("west").refuse();
    fleet.roll_out("east").map(drop)
}

#[test]
fn in_a_bundle_the_state_goes_to_the_object_that_has_it() -> Result<()> {
    let mut fleet = Fleet::new(Rig::on_folder()?)?;
    let with_state = |path| {
        let rule = format!("{{aliasLabelName: example.com/ready, jsonPath: '{{.{path}}}'}}");
        bundled_web(&format!("cluster: {{statePreservation: {{rules: [{rule}]}}}}"))
    };
    fleet.start(&with_state("jobId"))?;
    fleet.settle("east 6")?;
    fleet.wait_condition(BINDING, "Healthy=True", &[])?;
    fleet.command(&["drain", "east", "--no-wait"])?;
    fleet.wait_status(&["no value at {.jobId}"])?;
    fleet.apply(&with_state("readyReplicas"))?;
    assert_eq!(fleet.roll_out("west")?["metadata"]["labels"]["example.com/ready"], "6");
    let settings = fleet.api("west").get(&fleet.path("ConfigMap settings"))?;
    assert!(settings["metadata"]["labels"]["example.com/ready"].is_null());
    fleet.settle("west 6")
}

#[test]
fn a_rollout_stays_and_a_version_that_fails_everywhere_stops_moving() -> Result<()> {
    let mut fleet = Fleet::new(Rig::on_folder()?)?;
    fleet.start(&web(IN_ORDER, &format!("application: {{{AT_ONCE}}}")))?;
    report(&fleet, "east", Value::Null)?;
    let binding = fleet.wait(
        fleet.hub(),
        BINDING,
        "/status/aggregatedStatus/0/status/unavailableReplicas",
        6,
    )?;
    assert_eq!(binding["spec"]["clusters"][0]["name"], "east");

    report(&fleet, "east", given_up())?;
    report(&fleet, "west", given_up())?;
    fleet.wait_obstacle("FailsEverywhere", &["failed in 2 members", "release a fix"])?;
    assert_eq!(fleet.copies(WEB)?, "east 6, west 6");

    fleet.apply(&deployment(6, "2"))?;
    fleet.wait(fleet.api("west"), WEB, IMAGE, "registry.example.com/web:2")?;
    fleet.settle("west 6")
}

#[test]
fn an_old_copy_that_serves_nothing_goes_after_its_grace_period() -> Result<()> {
    let mut fleet = Fleet::new(Rig::on_folder()?)?;
    fleet.start(&web(IN_ORDER, &format!("application: {{{AT_ONCE}, gracePeriodSeconds: 1}}")))?;
    report(&fleet, "east", given_up())?;
    fleet.wait_gone(fleet.api("east"), WEB)?;
    assert_eq!(fleet.copies(WEB)?, "west 6");
    Ok(())
}

#[test]
fn lifting_the_suppression_in_its_task_lets_the_old_copy_go() -> Result<()> {
    let mut fleet = Fleet::new(Rig::on_cluster()?)?;
    fleet.start(&web(IN_ORDER, &format!("application: {{{AT_ONCE}, purgeMode: Never}}")))?;
    report(&fleet, "east", given_up())?;
    fleet.roll_out("west")?;
    fleet.wait_group(&["Never"])?;
    let mut tasks = fleet.hub().get(&fleet.path(BINDING))?["spec"]["gracefulEvictionTasks"].take();
    tasks[0]["suppressDeletion"] = false.into();
    fleet.hub().patch(&fleet.path(BINDING), &json!({"spec": {"gracefulEvictionTasks": tasks}}))?;
    fleet.settle("west 6")
}

#[test]
fn a_bundle_moves_when_one_of_its_workloads_is_degraded() -> Result<()> {
    let mut fleet = Fleet::new(Rig::on_folder()?)?;
    fleet.start(&bundled_web(&format!("application: {{{AT_ONCE}}}")))?;
    report(&fleet, "east", given_up())?;
    fleet.roll_out("west")?;
    fleet.wait_gone(fleet.api("east"), WEB)?;
    fleet.wait_gone(fleet.api("east"), "ConfigMap settings")?;
    assert!(fleet.has(fleet.api("west"), "ConfigMap settings")?);
    Ok(())
}
