//! A short run of `cargo xtask faults`, and the proof that its checks can fail.

use std::fs;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use moorline_tests::faults::{self, Check, MIRRORED, OPERATED, PROPAGATED, World};
use moorline_tests::{eventually, objects, paths};
use serde_json::json;

#[test]
fn nothing_is_lost_through_one_fault_of_each_kind() -> Result<()> {
    faults::run(&paths::moorline()?, 1, faults::ROUNDS_WITH_EVERY_FAULT, false)
}

#[test]
#[ignore = "slow: a second run of every fault"]
fn nothing_is_lost_through_an_agent_either() -> Result<()> {
    faults::run(&paths::moorline()?, 2, faults::ROUNDS_WITH_EVERY_FAULT, true)
}

/// Shows that `check` passes before `plant` and then comes to fail with these words.
fn notices(
    world: &World,
    check: Check,
    words: &str,
    plant: impl FnOnce() -> Result<()>,
) -> Result<()> {
    eventually("the check passes", || world.check(check))?;
    plant()?;
    complains(world, check, words)
}

fn complains(world: &World, check: Check, words: &str) -> Result<()> {
    eventually(&format!("{check:?} fails with {words:?}"), || {
        let complaint = format!("{:#}", world.check(check).err().context("it passes")?);
        ensure!(complaint.contains(words), "{complaint}");
        Ok(())
    })
}

/// Changes the host's database behind its back.
fn tamper(world: &World, statement: &str) -> Result<()> {
    let database = rusqlite::Connection::open(world.host().data_dir().join("sql/mirror.db"))?;
    ensure!(database.execute(statement, [])? == 1, "{statement} did not change one row");
    Ok(())
}

/// Does by hand, in the members, what the operator's host must never do.
fn plant_faults_for_the_operator(world: &World) -> Result<()> {
    let [east, west] = &world.members;
    let web = format!("/apis/apps/v1/namespaces/{OPERATED}/deployments/web");
    let map = |name| format!("/api/v1/namespaces/{OPERATED}/configmaps/{name}");

    // The host repairs each of these at once, so a look at the end of the round would find nothing.
    notices(world, Check::Availability, "left 2 of 8 available", || {
        east.api.patch(&web, &json!({"spec": {"replicas": 0}})).map(drop)
    })?;
    notices(world, Check::Manifests, "no whole snapshot asks for", || {
        let without_override = json!({"metadata": {"labels": {"site": null}}});
        east.api.patch(&map("settings"), &without_override).map(drop)
    })?;
    notices(world, Check::Holds, "spare-0 in east was deleted", || {
        east.api.delete(&map("spare-0")).map(drop)
    })?;
    world.operator()?.close_gate("west")?;
    west.api.patch(&web, &json!({"spec": {"replicas": 3}}))?;
    complains(world, Check::Holds, "with 3 replicas, though the member is held")
}

#[test]
fn each_check_notices_a_fault_that_is_planted() -> Result<()> {
    let program = paths::moorline()?;
    let world = &World::start(&program, 1)?.with_operator(&program, 1)?;
    let [east, west] = &world.members;
    let maps = |namespace| format!("/api/v1/namespaces/{namespace}/configmaps");

    eventually("history has begun", || {
        let answer =
            world.host().fleet().raw(&format!("{}?at={}", maps(MIRRORED), Timestamp::now()))?;
        ensure!(answer.status == 200 && answer.header("warning").is_none(), "{}", answer.text());
        Ok(())
    })?;
    world.verify()?;
    east.api.create(&maps(MIRRORED), &objects::config_map("later", json!({})))?;
    eventually("it is stored", || world.check(Check::Storage))?;
    notices(world, Check::Past, "later", || {
        tamper(
            world,
            "DELETE FROM history_entries WHERE revision IN (SELECT revision FROM versions WHERE name = 'later')",
        )
    })?;

    // The first of two changes leaves no trace in the end state.
    let changed = format!("{}/changed", maps(MIRRORED));
    for version in ["1", "2"] {
        east.api.apply(&changed, &objects::config_map("changed", json!({"version": version})))?;
        eventually("the watchers have the change", || {
            world.check(Check::Storage)?;
            world.check(Check::Sink)?;
            world.check(Check::Watchers)
        })?;
    }
    notices(world, Check::History, "a gap", || {
        tamper(
            world,
            "DELETE FROM log WHERE revision = (SELECT min(revision) FROM versions WHERE name = 'changed')",
        )
    })?;

    world.check(Check::Watchers)?;
    notices(world, Check::Storage, "is absent", || {
        tamper(world, "DELETE FROM versions WHERE member = 'west' AND name = 'taken'")
    })?;
    complains(world, Check::Watchers, "west/shop/taken")?;
    complains(world, Check::Sink, "west/shop/taken")?;

    notices(world, Check::Bystanders, "asked to delete", || {
        let kubectl = east.cluster().kubectl()?;
        kubectl.run(&["delete", "configmap", "changed", "-n", MIRRORED]).map(drop)
    })?;
    east.api.patch(&format!("{}/foreign", maps(PROPAGATED)), &json!({"data": {"version": "2"}}))?;
    complains(world, Check::Bystanders, "foreign in east has changed")?;

    notices(world, Check::Policies, "pinned is absent", || {
        let disowned = json!({"metadata": {"labels": {"moorline.io/hub": null}}});
        west.api.patch(&format!("{}/pinned", maps(PROPAGATED)), &disowned).map(drop)
    })?;

    // It passes only until the next list, which adds the row that was deleted above a second time.
    world.check(Check::Conduct)?;
    let redact = world.plugin_folder().join("redact.yaml");
    notices(world, Check::Disk, "a compressed object", || {
        Ok(fs::write(&redact, "enabled: false")?)
    })?;
    fs::remove_file(redact)?;
    eventually("the values are erased again", || world.check(Check::Disk))?;

    plant_faults_for_the_operator(world)?;

    world.host().kill();
    complains(world, Check::Conduct, "the host has ended")
}
