//! Predicates are loaded, replaced and kept like filters, but only by a host that propagates.

use std::fs;

use anyhow::Result;
use moorline_tests::{HostBuilder, guest, paths};

use super::{Rig, wait_plugin};

fn propagating(rig: &Rig) -> Result<HostBuilder> {
    Ok(rig.builder().flag("--manifests", paths::scratch("hub")?).arg("--propagate"))
}

fn with_moody_gate(name: &str) -> Result<Rig> {
    let rig = Rig::new(name)?;
    rig.write("moody.wasm", fs::read(guest::build("tests/guests/moody-gate")?)?)?;
    rig.write("moody.yaml", "settings: {member: east, mode: hold}")?;
    Ok(rig)
}

#[test]
fn a_host_that_only_mirrors_runs_no_predicate_and_waits_for_none() -> Result<()> {
    let rig = with_moody_gate("ungated")?;
    rig.write("change-window.yaml", "settings: {windows: []}")?;
    rig.write("missing.yaml", "evict: true")?;
    let host = rig.start()?;
    wait_plugin(&host, "moody", "Idle", &[])?;
    wait_plugin(&host, "missing", "Refused", &["no missing.wasm"])?;
    for name in ["scheduled", "change-window"] {
        assert_eq!(wait_plugin(&host, name, "Idle", &[])?["digest"], "", "{name} is not loaded");
    }
    let refusal = rig.builder().arg("--propagate").refusal()?;
    assert!(refusal.contains("--propagate needs a hub"), "{refusal}");
    Ok(())
}

#[test]
fn a_predicate_is_reloaded_and_keeps_its_last_good_version_across_a_restart() -> Result<()> {
    let rig = with_moody_gate("gated")?;
    let mut host = propagating(&rig)?.start()?;
    wait_plugin(&host, "scheduled", "Running", &[])?;
    wait_plugin(&host, "moody", "Running", &[])?;

    rig.write("moody.yaml", "settings: {member: east, mode: sulk}")?;
    rig.write("rollout.yaml", "builtIn: staged-rollout\nsettings: {waves: []}")?;
    rig.write("scheduled.yaml", "enabled: false")?;
    wait_plugin(&host, "moody", "LastGood", &["`sulk`"])?;
    wait_plugin(&host, "scheduled", "Disabled", &[])?;
    let blocking =
        wait_plugin(&host, "rollout", "Blocking", &["rollout.yaml", "`waves` is empty"])?;
    assert_eq!(blocking["world"], "predicate");
    host.process().wait_for_line(&["rollout.yaml", "what it matches is not propagated"])?;
    rig.still_syncs(&host, "meanwhile")?;

    rig.write("rollout.yaml", "builtIn: staged-rollout\nsettings: {waves: [selector: {}]}")?;
    wait_plugin(&host, "rollout", "Running", &[])?;
    rig.write("rollout.yaml", "builtIn: staged-rollout\nsettings: {waves: [")?;
    host.restart()?;
    wait_plugin(&host, "moody", "LastGood", &["`sulk`"])?;
    wait_plugin(&host, "rollout", "LastGood", &["rollout.yaml"]).map(drop)
}

#[test]
fn cel_is_a_filter_and_a_predicate_at_once_under_two_names() -> Result<()> {
    let rig = Rig::new("twice")?;
    rig.write("cel.yaml", "settings: {drop: object.metadata.name == 'dropped'}")?;
    rig.write(
        "approval.yaml",
        "builtIn: cel\nsettings: {maySync: \"'approved' in template.labels\"}",
    )?;
    rig.create("dropped", "", serde_json::json!({}))?;
    let host = propagating(&rig)?.start()?;
    let filter = wait_plugin(&host, "cel", "Running", &[])?;
    let gate = wait_plugin(&host, "approval", "Running", &[])?;
    assert_eq!([&filter["world"], &gate["world"]], ["transform", "predicate"]);
    assert_eq!(filter["digest"], gate["digest"]);
    rig.still_syncs(&host, "kept")?;
    assert_eq!(rig.names(&host)?, ["kept"]);
    Ok(())
}
