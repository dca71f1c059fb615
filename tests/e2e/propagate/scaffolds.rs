//! Each kind of plugin is made by `moorline plugin new`, built, dropped into a running host and seen to work.

use std::fs;

use anyhow::{Result, ensure};
use moorline_tests::{Author, objects, stdout_of, tools};
use serde_json::json;

use super::rig::Rig;
use super::samples::{config_map, policy};
use super::scorers::ONE_MEMBER;
use crate::plugins::wait_plugin;

const DIVIDED: &str = "
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: caches}
spec:
  resourceSelectors: [{apiVersion: example.com/v1, kind: Cache}]
  placement:
    replicaScheduling: {replicaSchedulingType: Divided, replicaDivisionPreference: Weighted}
";

fn running() -> Result<Rig> {
    let mut rig = Rig::on_folder()?;
    let members = json!({"east": {"labels": {"cost": "30"}}, "west": {"labels": {"cost": "20", "frozen": "yes"}}});
    rig.start_with(
        rig.builder().config("members", members).members(rig.members()).sync("configmaps"),
    )?;
    rig.host().wait_synced("east", "configmaps")?;
    Ok(rig)
}

/// The plugin has the name of its world.
fn drop_in(rig: &Rig, language: &str, world: &str, more: &str) -> Result<()> {
    let author = Author::new()?;
    author.run(&format!("new {world} my-{world} --lang {language}"))?;
    let mut build = author.command(&format!("build my-{world}"))?;
    if language == "go" {
        tools::with_go(&mut build)?;
    }
    stdout_of(&mut build)?;
    let read =
        |extension| fs::read(author.home().join(format!("my-{world}/my-{world}.{extension}")));
    let config = if more.is_empty() { read("yaml")? } else { more.into() };
    rig.plugin(&format!("{world}.yaml"), config)?;
    rig.plugin(&format!("{world}.wasm"), read("wasm")?)?;
    wait_plugin(rig.host(), world, "Running", &[]).map(drop)
}

fn interprets_caches(rig: &Rig, language: &str) -> Result<()> {
    let crd = objects::crd("example.com", "Cache");
    for member in [rig.east, rig.west] {
        member.api().apply(&rig.path("CustomResourceDefinition caches.example.com"), &crd)?;
    }
    drop_in(rig, language, "interpreter", "")?;
    rig.apply_object(crd)?;
    rig.apply(&format!("{DIVIDED}---\n{{apiVersion: example.com/v1, kind: Cache, metadata: {{name: one}}, spec: {{size: 6}}}}"))?;
    rig.wait_in_both("Cache one", "/spec/size", 3)?;
    for (member, ready) in [(rig.east, 3), (rig.west, 1)] {
        member.api().patch(&rig.path("Cache one"), &json!({"status": {"ready": ready}}))?;
    }
    rig.wait(rig.hub(), "Cache one", "/status/ready", 4)?;
    let health = "/status/aggregatedStatus/1/healthMessage";
    rig.wait(rig.hub(), "ResourceBinding one-cache", health, "Progressing: 1 of 3 are ready")
        .map(drop)
}

#[test]
#[ignore = "slow: compiles three new projects"]
fn an_interpreter_a_scorer_and_an_audit_in_rust() -> Result<()> {
    let rig = running()?;
    interprets_caches(&rig, "rust")?;

    drop_in(&rig, "rust", "scorer", "")?;
    rig.apply(&policy("ConfigMap", ONE_MEMBER))?;
    for name in ["a", "b", "c", "d"] {
        rig.apply(&config_map(name, 1))?;
        rig.wait(rig.west.api(), &format!("ConfigMap {name}"), "/data/version", "1")?;
    }

    drop_in(&rig, "rust", "audit", "match: {kinds: [ConfigMap]}")?;
    rig.until("each has a finding", || {
        let table = rig.command(&["findings", "-n", &rig.namespace])?;
        ensure!(table.matches("it lacks the label team").count() == 4, "it is {table}");
        Ok(())
    })
}

#[test]
#[ignore = "slow: installs Go, and compiles its runtime four times"]
fn an_interpreter_a_gate_a_filter_and_a_sink_in_go() -> Result<()> {
    let rig = running()?;
    interprets_caches(&rig, "go")?;

    drop_in(&rig, "go", "predicate", "match: {kinds: [ConfigMap]}")?;
    drop_in(&rig, "go", "transform", "")?;
    drop_in(&rig, "go", "sink", "match: {kinds: [ConfigMap]}")?;
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1)))?;
    rig.wait(
        rig.hub(),
        "ResourceBinding one-configmap",
        "/spec/clusters",
        json!([{"name": "east"}]),
    )?;
    rig.wait(&rig.host().cluster("east"), "ConfigMap one", "/metadata/labels/greeting", "hello")?;

    // Enough for Go's collector to run many times, also while the host writes arguments.
    let path = rig.path("ConfigMap large");
    for round in 0..40 {
        let large = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "large"}, "data": {"text": "ü".repeat(round * 10_000)}});
        rig.east.api().apply(&path, &large)?;
    }
    rig.east.api().delete(&path)?;
    rig.host().process().wait_for_line(&["news: large was deleted in east"])?;
    for world in ["transform", "sink"] {
        assert_eq!(wait_plugin(rig.host(), world, "Running", &[])?["failures"], 0);
    }
    Ok(())
}
