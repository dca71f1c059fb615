//! A filter in shadow mode is asked about everything, and changes nothing.

use anyhow::{Result, ensure};
use moorline_tests::{Host, eventually, objects, stdout_of};
use serde_json::json;

use super::{Rig, wait_plugin};

fn wait_sample(host: &Host, plugin: &str, sample: &str) -> Result<()> {
    eventually(&format!("{plugin} has the sample {sample}"), || {
        let status = wait_plugin(host, plugin, "Shadow", &[])?;
        ensure!(status["samples"].to_string().contains(sample), "it is {status}");
        Ok(())
    })
}

#[test]
fn a_filter_in_shadow_mode_says_what_it_would_do_until_it_is_enforced() -> Result<()> {
    let rig = Rig::new("shadow")?;
    rig.create("stored", "", json!({"token": "hunter2"}))?;
    let host = rig.start()?;
    let revision = objects::revision(&host.fleet().get(&rig.things())?)?;
    rig.write("cel.yaml", "{mode: shadow, settings: {drop: 'true'}}")?;
    rig.install("unruly", "{mode: shadow, settings: {hide: token}}")?;
    rig.write("broken.yaml", "mode: shadow")?;
    wait_sample(&host, "cel", "Thing default/stored in east: would be dropped")?;
    wait_sample(&host, "unruly", "Thing default/stored in east: would change token")?;
    wait_plugin(&host, "broken", "Refused", &["no broken.wasm"])?;

    rig.create("panics", "panic", json!({"n": 1}))?;
    rig.wait_field(&host, "panics", "n", 1)?;
    wait_sample(&host, "unruly", "Thing default/panics in east: would fail")?;
    rig.wait_field(&host, "stored", "token", "hunter2")?;
    host.fleet()
        .get(&format!("{}?resourceVersion={revision}&resourceVersionMatch=Exact", rig.things()))?;
    assert!(!host.log().contains("listing again"), "{}", host.log());
    assert!(stdout_of(&mut host.command(&["plugin", "list"]))?.contains("dropped="));
    let metrics = host.api().raw("/metrics")?.text();
    assert!(
        metrics.contains(r#"moorline_plugin_verdicts_total{plugin="cel",verdict="dropped"}"#),
        "{metrics}"
    );

    rig.write("cel.yaml", "{mode: enforce, settings: {drop: 'true'}}")?;
    eventually("all are dropped", || {
        ensure!(rig.names(&host)?.is_empty());
        Ok(())
    })?;
    assert!(host.log().contains("listing again"));
    Ok(())
}

#[test]
fn a_filter_that_is_to_be_enforced_does_not_fall_back_to_shadow_mode() -> Result<()> {
    let rig = Rig::new("unshadowed")?;
    rig.install("unruly", "mode: shadow")?;
    let host = rig.start()?;
    wait_plugin(&host, "unruly", "Shadow", &[])?;
    rig.write("unruly.yaml", "settings: {reject: this}")?;
    wait_plugin(&host, "unruly", "Blocking", &["rejected its settings"]).map(drop)
}
