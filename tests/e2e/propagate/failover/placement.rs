//! Room, affinity between workloads, and priority, when workloads move.

use anyhow::{Result, ensure};
use moorline_tests::{Cluster, objects};
use serde_json::json;

use super::{DIVIDED, Fleet, GRACEFULLY, IN_ORDER, WEB, failing_over, workload};
use crate::propagate::rig::Rig;
use crate::propagate::samples::{bundle, deployment};

const ONE_MEMBER: &str = "spreadConstraints: [{maxGroups: 1}]";

#[test]
fn groups_of_workloads_stay_together_or_apart() -> Result<()> {
    let mut fleet = Fleet::new(Rig::on_folder()?)?;
    let grouped = |name: &str, part: &str| {
        let placement =
            format!("{ONE_MEMBER}, workloadAffinity: {{{part}: {{groupByLabelKey: {part}}}}}");
        let labelled = format!("kind: Deployment\nmetadata: {{labels: {{{part}: shop}}, ");
        workload(name, 1, &failing_over(&placement, GRACEFULLY))
            .replace("kind: Deployment\nmetadata: {", &labelled)
    };
    let [together, apart] = [["t1", "t2", "t3"], ["a1", "a2", "a3"]];
    fleet.start(
        &[together.map(|it| grouped(it, "affinity")), apart.map(|it| grouped(it, "antiAffinity"))]
            .concat()
            .concat(),
    )?;
    fleet.wait_settled(7)?;
    let places = |names: [&str; 3]| {
        let copies = names.iter().map(|name| fleet.copies(&format!("Deployment {name}")));
        copies.collect::<Result<std::collections::BTreeSet<_>>>()
    };
    assert_eq!([places(together)?.len(), places(apart)?.len()], [1, 3]);

    let first = places(together)?.pop_first().unwrap_or_default();
    let member = first.trim_end_matches(" 1");
    fleet.command(&["drain", member, "--no-wait"])?;
    fleet.until("the group has moved", || {
        fleet.run_controllers()?;
        let now = places(together)?;
        anyhow::ensure!(
            now.len() == 1 && now.iter().all(|it| !it.contains(member) && !it.contains(',')),
            "{now:?}"
        );
        Ok(())
    })?;
    fleet.wait_status(&["not moved", "workloadAffinity keeps it from"])
}

#[test]
fn workloads_that_move_share_the_room_by_priority_and_unschedulable_replicas_move_on() -> Result<()>
{
    // Nodes of its own, which no other test's pods use up.
    let [east, west] = [Cluster::start("east")?, Cluster::start("west")?];
    let mut fleet = Fleet::with_east(Rig::on_folder()?, &east)?;
    (fleet.members[2], fleet.apis[2]) = (west.member(), west.api().clone());
    add_node(&east, "20")?;
    add_node(&west, "5")?;
    let spec = failing_over(
        "replicaScheduling: {replicaDivisionPreference: Aggregated}, clusterAffinity: {exclude: [north]}",
        GRACEFULLY,
    );
    let class = "---\n{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 9}\n";
    let high =
        workload("web", 4, &format!("{spec}, schedulePriority: {{priorityClassName: high}}"));
    fleet.start(&[class.into(), high, workload("batch", 4, &spec)].concat())?;
    fleet.settle("east 4")?;
    fleet.wait(east.api(), "Deployment batch", "/spec/replicas", 4)?;

    fleet.proxy("east").refuse();
    fleet.wait_condition("ResourceBinding batch-deployment", "Evicted=False", &["not moved"])?;
    fleet.roll_out("west")?;
    fleet.proxy("east").resume();
    fleet.settle("west 4")?;
    assert_eq!(fleet.copies("Deployment batch")?, "east 4");

    leave_one_unschedulable(&fleet, &west, 3)?;
    fleet.settle("east 1, west 3")
}

#[test]
fn fixed_weights_prefer_members_with_room_and_unschedulable_replicas_move_on() -> Result<()> {
    let [east, west] = [Cluster::start("east")?, Cluster::start("west")?];
    let mut fleet = Fleet::with_east(Rig::on_folder()?, &east)?;
    (fleet.members[2], fleet.apis[2]) = (west.member(), west.api().clone());
    add_node(&east, "20")?;
    add_node(&west, "20")?;
    fleet.start(&workload("web", 6, &failing_over(DIVIDED, GRACEFULLY)))?;
    fleet.settle("east 2, north 2, west 2")?;
    fleet.command(&["drain", "east", "--no-wait"])?;
    fleet.settle("north 2, west 4")?;

    fleet.command(&["uncordon", "east"])?;
    leave_one_unschedulable(&fleet, &west, 3)?;
    fleet.settle("east 1, north 2, west 3")
}

#[test]
fn a_bundle_moves_to_where_all_its_workloads_have_room_or_else_stays() -> Result<()> {
    let [east, west] = [Cluster::start("east")?, Cluster::start("west")?];
    let mut fleet = Fleet::with_east(Rig::on_folder()?, &east)?;
    (fleet.members[2], fleet.apis[2]) = (west.member(), west.api().clone());
    add_node(&east, "20")?;
    add_node(&west, "5")?;
    let aggregated = "replicaScheduling: {replicaDivisionPreference: Aggregated}";
    let spec = failing_over(&format!("{IN_ORDER}, {aggregated}"), GRACEFULLY);
    let bundle_of = |name: &str, replicas| {
        let selectors = ["", "-helper"]
            .map(|end| format!("{{apiVersion: apps/v1, kind: Deployment, name: {name}{end}}}"));
        let own = bundle(&format!("resourceSelectors: [{}], {spec}", selectors.join(", ")));
        deployment(replicas, "1").replace("web", name)
            + &deployment(1, "1").replace("web", &format!("{name}-helper"))
            + &own.replace("name: app", &format!("name: {name}"))
    };
    // West has room for either of the first two, and for each workload of the third alone. North has none.
    let names = ["web", "batch", "large"];
    fleet.start(&[bundle_of("web", 2), bundle_of("batch", 2), bundle_of("large", 5)].concat())?;
    let wait_for = |want: [&str; 3]| {
        fleet.until(&format!("the Bundles are in {want:?}"), || {
            let copies = names.map(|it| fleet.copies(&format!("Deployment {it}-helper")));
            fleet.run_controllers()?;
            let mut copies = copies.into_iter().collect::<Result<Vec<_>>>()?;
            copies[..2].sort();
            ensure!(copies == want, "they are in {copies:?}");
            Ok(())
        })
    };
    wait_for(["east 1"; 3])?;
    fleet.command(&["drain", "east", "--no-wait"])?;
    wait_for(["east 1", "west 1", "east 1"])?;
    fleet.wait_metric("moorline_bindings_stuck", 2)?;
    fleet.wait_status(&["large", "it is not moved", "no room"])
}

fn add_node(member: &Cluster, cpus: &str) -> Result<()> {
    let status = json!({"allocatable": {"cpu": cpus, "pods": "100"}, "conditions": [{"type": "Ready", "status": "True"}]});
    let node = json!({"metadata": {"name": "only"}, "status": status});
    member.api().create("/api/v1/nodes", &node).map(drop)
}

fn leave_one_unschedulable(fleet: &Fleet, member: &Cluster, available: u32) -> Result<()> {
    let pods = fleet.collection("Pod");
    member
        .api()
        .create(&pods, &objects::labelled(objects::pod("waiting"), json!({"app": "web"})))?;
    let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    member
        .api()
        .patch(&format!("{pods}/waiting/status"), &json!({"status": {"conditions": [refusal]}}))?;
    let generation = member.api().get(&fleet.path(WEB))?["metadata"]["generation"].take();
    let status = json!({"observedGeneration": generation, "readyReplicas": available, "availableReplicas": available});
    member.api().patch(&format!("{}/status", fleet.path(WEB)), &json!({"status": status}))?;
    Ok(())
}
