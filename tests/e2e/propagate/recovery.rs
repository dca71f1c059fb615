//! Records that are behind the members, and requests that are.

use std::fs;

use anyhow::{Context, Result};
use moorline_tests::{Proxy, paths};
use serde_json::json;

use super::rig::{Rig, new_hub};
use super::samples::{config_map, deployment, only_in, policy};

#[test]
fn a_restored_backup_takes_no_member_back_and_creates_nothing_that_has_gone() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let archive = paths::scratch("backup")?.join("backup.tar.gz").display().to_string();
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1) + &config_map("gone", 1)))?;
    rig.start()?;
    rig.wait_settled(3)?;
    rig.command(&["backup", &archive])?;
    rig.apply(&config_map("one", 2))?;
    rig.delete("ConfigMap gone")?;
    rig.wait_settled(2)?;
    let before = rig.wait_in_both("ConfigMap one", "/data/version", "2")?;
    let writes = rig.writes(rig.east)?;

    rig.host_mut().terminate()?;
    rig.command(&["restore", "--force", &archive])?;
    rig.plugin("cel.yaml", "settings: {mayWrite: 'false'}")?;
    rig.apply(&config_map("one", 3))?;
    rig.host_mut().restart()?;
    rig.wait_status(&["one", "`cel` holds it"])?;
    rig.wait_group(&["gone", "from east", "before a restore"])?;
    assert_eq!(rig.wait_in_both("ConfigMap one", "/data/version", "2")?, before);
    assert_eq!(rig.writes(rig.east)?, writes);

    rig.plugin("cel.yaml", "enabled: false")?;
    rig.wait_in_both("ConfigMap one", "/data/version", "3").map(drop)
}

#[test]
fn a_member_that_answers_late_after_a_restore_gets_a_newer_template_unasked() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let archive = paths::scratch("backup")?.join("backup.tar.gz").display().to_string();
    let proxy = Proxy::to(rig.east.port())?;
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1)))?;
    let members = [rig.east.member().via(&proxy), rig.west.member()];
    rig.start_with(rig.builder().members(members).tuning("probeInterval", "200ms"))?;
    rig.wait_settled(2)?;
    rig.command(&["backup", &archive])?;
    rig.apply(&config_map("one", 2))?;
    rig.wait_in_both("ConfigMap one", "/data/version", "2")?;

    rig.host_mut().terminate()?;
    rig.command(&["restore", "--force", &archive])?;
    rig.apply(&config_map("one", 3))?;
    proxy.refuse();
    rig.host_mut().restart()?;
    rig.wait(rig.west.api(), "ConfigMap one", "/data/version", "3")?;
    proxy.resume();
    rig.wait(rig.east.api(), "ConfigMap one", "/data/version", "3").map(drop)
}

#[test]
fn without_its_data_the_host_adopts_the_placement_that_the_members_have() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let placement = "placement: {spreadConstraints: [{spreadByField: cluster, maxGroups: 1}]}";
    rig.apply(&(policy("Deployment", placement) + &deployment(1, "1")))?;
    rig.start_with(rig.builder().config("members", json!({})).member(rig.west))?;
    rig.wait_settled(2)?;
    let before = rig.west.api().get(&rig.path("Deployment web"))?;

    // Afresh, the first by name would be chosen.
    rig.start()?;
    rig.wait_settled(2)?;
    assert_eq!(rig.west.api().get(&rig.path("Deployment web"))?, before);
    assert_eq!(rig.writes(rig.east)?, [""; 0]);
    rig.west.api().patch(&rig.path("Deployment web"), &json!({"spec": {"replicas": 7}}))?;
    rig.wait(rig.west.api(), "Deployment web", "/spec/replicas", 1).map(drop)
}

#[test]
fn a_hub_that_is_restored_under_the_host_takes_a_member_back_only_when_confirmed() -> Result<()> {
    let mut rig = Rig::on(new_hub()?)?;
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1)))?;
    rig.start_with(rig.builder().members(rig.members()).tuning("probeInterval", "200ms"))?;
    rig.wait_settled(2)?;
    let backup = rig.cluster.as_ref().context("the hub is a cluster")?.snapshot()?;
    rig.apply(&config_map("one", 2))?;
    let before = rig.wait_in_both("ConfigMap one", "/data/version", "2")?;

    rig.cluster.iter_mut().try_for_each(|hub| hub.restore(&backup))?;
    rig.wait_group(&["taking ConfigMap", "back in west"])?;
    assert_eq!(rig.wait_in_both("ConfigMap one", "/data/version", "2")?, before);
    rig.confirm(&["taking ConfigMap", "back in east"])?;
    rig.wait(rig.east.api(), "ConfigMap one", "/data/version", "1")?;
    assert_eq!(rig.west.api().get(&rig.path("ConfigMap one"))?, before[1]);
    rig.apply(&config_map("one", 3))?;
    rig.wait_in_both("ConfigMap one", "/data/version", "3").map(drop)
}

#[test]
fn a_hub_that_is_restored_to_before_a_move_starts_no_second_copy() -> Result<()> {
    let mut rig = Rig::on(new_hub()?)?;
    rig.apply(&(policy("ConfigMap", &only_in("east")) + &config_map("one", 1)))?;
    rig.start_with(rig.builder().members(rig.members()).tuning("probeInterval", "200ms"))?;
    rig.wait_settled(2)?;
    let backup = rig.cluster.as_ref().context("the hub is a cluster")?.snapshot()?;
    rig.apply(&(policy("ConfigMap", &only_in("west")) + &config_map("one", 2)))?;
    rig.wait_gone(rig.east.api(), "ConfigMap one")?;

    rig.host_mut().terminate()?;
    rig.cluster.iter_mut().try_for_each(|hub| hub.restore(&backup))?;
    rig.host_mut().restart()?;
    rig.wait_group(&["withdrawing ConfigMap", "from west"])?;
    let id = rig.wait_group(&["taking ConfigMap", "back in east", "another member"])?;
    assert!(!rig.has(rig.east.api(), "ConfigMap one")?);
    rig.command(&["confirm", &id])?;
    rig.wait(rig.east.api(), "ConfigMap one", "/data/version", "1").map(drop)
}

#[test]
fn the_late_write_of_a_host_that_has_been_replaced_fails() -> Result<()> {
    let mut rig = Rig::on_cluster()?;
    let proxy = Proxy::to(rig.east.port())?;
    rig.apply(&(policy("ConfigMap", &only_in("east")) + &config_map("one", 1)))?;
    let former =
        rig.builder().members([rig.east.member().via(&proxy), rig.west.member()]).start()?;
    moorline_tests::eventually("it is there", || rig.east.api().get(&rig.path("ConfigMap one")))?;
    let request = proxy.hold_request_over(4000);
    let padded = format!("version: '2', padding: {}", "x".repeat(8000));
    rig.apply(&config_map("one", 2).replace("version: '2'", &padded))?;
    request.wait_until_held()?;
    former.freeze()?;

    // The member has this content already, so only a new revision can make the late write fail.
    rig.apply(&config_map("one", 1))?;
    rig.start()?;
    rig.wait_settled(2)?;
    let before = rig.east.api().get(&rig.path("ConfigMap one"))?;
    let delivered = proxy.delivered();
    drop(request);
    // Nothing else of that size comes to a host that is frozen.
    rig.until("the late write is answered", || {
        (proxy.delivered() > delivered + 300).then_some(()).context("not yet")
    })?;
    assert_eq!(rig.east.api().get(&rig.path("ConfigMap one"))?, before);
    Ok(())
}

#[test]
fn the_late_create_of_a_host_that_has_been_replaced_is_undone() -> Result<()> {
    let mut rig = Rig::on_cluster()?;
    let proxy = Proxy::to(rig.east.port())?;
    let kinds = policy("ConfigMap ServiceAccount", &only_in("east"));
    rig.apply(&(kinds + "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: stays}}"))?;
    let former =
        rig.builder().members([rig.east.member().via(&proxy), rig.west.member()]).start()?;
    moorline_tests::eventually("the namespace is there", || {
        rig.east.api().get(&rig.path("ServiceAccount stays"))
    })?;
    let request = proxy.hold_request_over(4000);
    let padded = format!("version: '1', padding: {}", "x".repeat(8000));
    rig.apply(&config_map("one", 1).replace("version: '1'", &padded))?;
    request.wait_until_held()?;
    former.freeze()?;

    rig.delete("ConfigMap one")?;
    rig.start()?;
    rig.confirm(&["withdrawing ConfigMap"])?;
    rig.wait_gone(rig.hub(), "ResourceBinding one-configmap")?;
    drop(request);
    rig.host().process().wait_for_line(&["a delayed request has created", "one"])?;
    rig.wait_gone(rig.east.api(), "ConfigMap one")?;
    rig.wait_settled(2)
}

#[test]
fn a_member_whose_kubeconfig_cannot_be_read_keeps_its_share_where_storage_forgets() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let file = paths::scratch("west")?.join("kubeconfig");
    fs::copy(rig.west.kubeconfig(), &file)?;
    rig.apply(
        &(policy("Deployment", "placement: {replicaScheduling: {}}") + &deployment(10, "1")),
    )?;
    rig.start_with(rig.builder().storage("memory").member(rig.east).flag("--kubeconfig", &file))?;
    rig.wait_in_both("Deployment web", "/spec/replicas", 5)?;
    fs::write(&file, "clusters: [")?;
    rig.host_mut().restart()?;
    rig.wait_status(&["web", "west", "no longer declared"])?;
    rig.wait_in_both("Deployment web", "/spec/replicas", 5).map(drop)
}
