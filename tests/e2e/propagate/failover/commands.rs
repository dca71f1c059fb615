//! `cordon`, `drain`, `rebalance` and `plan --without`.

use std::{fs, thread};

use anyhow::{Result, ensure};
use moorline_tests::{kubeconfig, paths};
use serde_json::{Value, json};

use super::{BINDING, DIVIDED, Fleet, GRACEFULLY, IN_ORDER, WEB, failing_over, workload};
use crate::propagate::rig::Rig;
use crate::propagate::samples::only_in;

on_both_hubs!(
    a_drain_moves_what_can_move_and_names_the_rest,
    a_rebalancer_object_brings_a_workload_back,
    what_a_rehearsal_says_then_happens
);

fn a_drain_moves_what_can_move_and_names_the_rest(rig: Rig) -> Result<()> {
    let mut fleet = Fleet::new(rig)?;
    let divided = format!("placement: {{{DIVIDED}}}");
    fleet.start(&(workload("web", 6, &divided) + &workload("pinned", 1, &only_in("east"))))?;
    fleet.wait_settled(3)?;
    fleet.settle("east 2, north 2, west 2")?;
    let (code, said) = fleet.run(&["drain", "eats"])?;
    assert!(code == 1 && said.contains("eats"), "{said}");

    let (code, said) = thread::scope(|scope| {
        let drain = scope.spawn(|| fleet.run(&["drain", "east", "--timeout", "80s"]));
        fleet.settle("north 3, west 3").and(drain.join().unwrap())
    })?;
    let stuck = said.split_once("These cannot move:").unwrap_or_default().1;
    assert!(code == 1 && stuck.contains("pinned") && !stuck.contains("web"), "{said}");
    assert_eq!(fleet.copies("Deployment pinned")?, "east 1");

    fleet.restart()?;
    fleet.wait_status(&["east is being drained"])?;
    fleet.command(&["uncordon", "east"])?;
    fleet.command(&["cordon", "north"])?;
    fleet.apply(&workload("later", 2, &divided))?;
    fleet.wait_condition("ResourceBinding later-deployment", "FullyApplied=True", &[])?;
    assert_eq!(
        [fleet.copies("Deployment later")?, fleet.copies(WEB)?],
        ["east 1, west 1", "north 3, west 3"]
    );

    fleet.command(&["uncordon", "north"])?;
    fleet.command(&["rebalance", "deployment/web", "-n", &fleet.namespace])?;
    fleet.settle("east 2, north 2, west 2")?;
    fleet.wait_metric("moorline_moves_total{reason=\"Rebalance\"}", 1)
}

fn a_rebalancer_object_brings_a_workload_back(rig: Rig) -> Result<()> {
    let mut fleet = Fleet::new(rig)?;
    fleet.start(&workload("web", 6, &format!("placement: {{{IN_ORDER}}}")))?;
    fleet.settle("east 6")?;
    fleet.command(&["drain", "east", "--no-wait"])?;
    fleet.settle("west 6")?;
    fleet.command(&["uncordon", "east"])?;
    let [web, absent] = ["web", "absent"].map(|name| {
        format!("{{apiVersion: apps/v1, kind: Deployment, name: {name}, namespace: $NS}}")
    });
    let rebalancer = |more: &str| {
        format!(
            "{{apiVersion: apps.karmada.io/v1alpha1, kind: WorkloadRebalancer, metadata: {{name: back}}, spec: {{workloads: [{web}, {absent}], {more}}}}}"
        )
    };
    fleet.apply(&rebalancer(""))?;
    fleet.settle("east 6")?;
    let done = fleet.wait(
        fleet.hub(),
        "WorkloadRebalancer back",
        "/status/observedWorkloads/0/result",
        "Successful",
    )?;
    assert_eq!(done["status"]["observedWorkloads"][1]["reason"], "ReferencedBindingNotFound");
    if fleet.cluster.is_none() {
        return Ok(());
    }
    fleet.apply(&rebalancer("ttlSecondsAfterFinished: 0"))?;
    fleet.wait_gone(fleet.hub(), "WorkloadRebalancer back")
}

fn what_a_rehearsal_says_then_happens(rig: Rig) -> Result<()> {
    let mut fleet = Fleet::new(rig)?;
    let workloads = [
        ("web", 7, failing_over(DIVIDED, GRACEFULLY), "moves"),
        ("backed", 2, failing_over(IN_ORDER, GRACEFULLY), "moves"),
        (
            "pinned",
            1,
            failing_over("clusterAffinity: {clusterNames: [east]}", GRACEFULLY),
            "nowhereToGo",
        ),
        ("plain", 1, format!("placement: {{{IN_ORDER}}}"), "noFailover"),
        ("all", 1, "placement: {}".into(), "elsewhere"),
    ];
    fleet.start(&String::from_iter(
        workloads.iter().map(|(name, replicas, spec, _)| workload(name, *replicas, spec)),
    ))?;
    fleet.wait_settled(workloads.len() + 1)?;
    fleet.run_controllers()?;
    fleet.wait_condition(BINDING, "Healthy=True", &[])?;

    let dir = paths::scratch("rehearsal")?;
    let config =
        json!({"propagation": {"hubId": fleet.namespace}, "members": {"east": {"region": "eu"}}});
    fs::write(dir.join("config.yaml"), config.to_string())?;
    fs::write(dir.join("members.yaml"), kubeconfig(&fleet.members))?;
    let (flag, hub) = fleet
        .cluster
        .as_ref()
        .map_or(("--manifests", fleet.folder.clone()), |it| ("--hub", it.kubeconfig()));
    let [hub, config, members] =
        [hub, dir.join("config.yaml"), dir.join("members.yaml")].map(|it| it.display().to_string());
    let plan = |more: &[&str]| {
        fleet.run(
            &[&["plan", flag, &hub, "--config", &config, "--kubeconfig", &members], more].concat(),
        )
    };

    let (code, table) = plan(&["--without-each"])?;
    let rows = Vec::from_iter(
        table.lines().skip(1).map(|it| Vec::from_iter(it.split_whitespace()).join(" ")),
    );
    assert_eq!(
        (code, rows.join("; ").as_str()),
        (2, "east 2 1 1 1 at risk; north 1 0 0 1 survives; west 1 0 0 1 survives"),
        "{table}"
    );
    assert_eq!(plan(&["--without", "west"])?.0, 0);
    let (code, said) = plan(&["--without", "eats"])?;
    assert!(code == 1 && said.contains("did you mean `east`"), "{said}");

    let rehearsal: Value =
        serde_json::from_str(&plan(&["--without", "region=eu", "-o", "json"])?.1)?;
    fleet.proxy("east").refuse();
    fleet.wait_condition("ResourceBinding pinned-deployment", "Evicted=False", &["not moved"])?;
    for (name, _, _, outcome) in workloads {
        let mut effects = rehearsal["losses"][0]["templates"].as_array().into_iter().flatten();
        let effect = effects.find(|it| it["object"]["name"] == name).unwrap_or_default();
        ensure!(effect["outcome"] == outcome, "{name} in {rehearsal}");
        fleet.wait(
            fleet.hub(),
            &format!("ResourceBinding {name}-deployment"),
            "/spec/clusters",
            effect["after"].clone(),
        )?;
    }
    Ok(())
}
