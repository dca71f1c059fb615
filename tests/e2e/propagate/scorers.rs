//! A scorer chooses among members, and moves nothing by itself.

use anyhow::Result;
use serde_json::json;

use super::rig::Rig;
use super::samples::{config_map, policy};

pub const ONE_MEMBER: &str =
    "placement: {spreadConstraints: [{spreadByField: cluster, minGroups: 1, maxGroups: 1}]}";

fn near_db(name: &str, version: usize) -> String {
    config_map(name, version)
        .replace("metadata: {", "metadata: {annotations: {example.com/near: db}, ")
}

#[test]
fn a_changed_score_moves_nothing_until_a_reschedule_and_a_failure_places_nothing() -> Result<()> {
    let mut rig = Rig::on_cluster()?;
    rig.install("examples/near-service")?;
    rig.start_with(rig.builder().members(rig.members()).sync("services"))?;
    let service = json!({"metadata": {"name": "db"}, "spec": {"type": "ExternalName", "externalName": "db.test"}});
    let move_service = |to: &moorline_tests::Cluster, from: &moorline_tests::Cluster| {
        to.create_namespace(&rig.namespace).ok();
        from.api().send("DELETE", &rig.path("Service db"), &[])?;
        to.api().create(&rig.collection("Service"), &service)?;
        rig.wait(&rig.host().cluster(to.name()), "Service db", "/metadata/name", "db")?;
        rig.host().wait_synced(from.name(), "services")?;
        rig.wait_gone(&rig.host().cluster(from.name()), "Service db")
    };
    let placed = |name: &str, member: &str| {
        let binding = format!("ResourceBinding {name}-configmap");
        rig.wait(rig.hub(), &binding, "/spec/clusters", json!([{"name": member}]))
    };
    move_service(rig.west, rig.east)?;
    rig.apply(&(policy("ConfigMap", ONE_MEMBER) + &near_db("first", 1)))?;
    let binding = placed("first", "west")?;
    assert_eq!(
        binding["metadata"]["annotations"]["moorline.io/scores"],
        r#"{"east":0,"west":100}"#
    );

    move_service(rig.east, rig.west)?;
    rig.apply(&(near_db("first", 2) + &near_db("second", 1)))?;
    placed("second", "east")?;
    rig.wait(rig.west.api(), "ConfigMap first", "/data/version", "2")?;
    placed("first", "west")?;

    let later = jiff::Timestamp::now() + std::time::Duration::from_secs(1);
    let reschedule = json!({"spec": {"rescheduleTriggeredAt": format!("{later:.0}")}});
    rig.hub().patch(&rig.path("ResourceBinding first-configmap"), &reschedule)?;
    placed("first", "east")?;

    rig.plugin("near-service.yaml", "grants: {lookups: {mirror: [pods]}}")?;
    let mut names = (0..).map(|number| format!("new-{number}"));
    rig.until("a new template is held", || {
        rig.apply(&near_db(&names.next().unwrap_or_default(), 1))?;
        let status = rig.command(&["status"])?;
        anyhow::ensure!(
            status.contains("the scorer `near-service` failed")
                && status.contains("grants.lookups")
        );
        Ok(())
    })?;
    rig.apply(&near_db("first", 3))?;
    rig.wait(rig.east.api(), "ConfigMap first", "/data/version", "3").map(drop)
}
