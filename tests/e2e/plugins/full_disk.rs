//! The host runs out of space.

use anyhow::{Result, ensure};
use moorline_tests::{Host, eventually};
use serde_json::json;

use super::{Rig, wait_plugin};
use crate::hub::data_dir_holds;

#[test]
fn a_full_disk_pauses_the_mirror_and_loses_nothing() -> Result<()> {
    let rig = Rig::new("paused")?;
    let host = rig.start()?;
    let mut watch = rig.watch_from_now(&host)?;
    host.process().limit_file_size(Some(0))?;
    rig.create("thing", "", json!({}))?;
    rig.wait_reason(&host, "StorageFailed", &["mirror.db"])?;
    host.process().limit_file_size(None)?;
    assert_eq!(watch.event()?.summary(), "ADDED thing");
    Ok(())
}

#[test]
fn a_filter_that_was_replaced_on_a_full_disk_never_runs_again() -> Result<()> {
    let rig = Rig::new("unsaved")?;
    rig.install("marker", "settings: {mark: first}")?;
    let mut host = rig.start()?;
    // The list that a new filter brings cannot be stored, which shows that it runs.
    let replace_on_a_full_disk = |host: &Host, mark: &str| {
        host.process().limit_file_size(Some(0))?;
        rig.write("marker.yaml", format!("settings: {{mark: {mark}}}"))?;
        rig.wait_reason(host, "StorageFailed", &[]).map(drop)
    };
    let restart_without_code = |host: &mut Host| {
        host.kill();
        rig.write("marker.wasm", "junk")?;
        host.restart()
    };

    replace_on_a_full_disk(&host, "saved-late")?;
    host.process().limit_file_size(None)?;
    eventually("the new version is saved after all", || {
        ensure!(data_dir_holds(&host, "saved-late")?);
        Ok(())
    })?;
    restart_without_code(&mut host)?;
    wait_plugin(&host, "marker", "LastGood", &[])?;
    rig.create("thing", "", json!({}))?;
    rig.wait_field(&host, "thing", "marks", "saved-late")?;

    rig.install("marker", "settings: {mark: saved-late}")?;
    wait_plugin(&host, "marker", "Running", &[])?;
    replace_on_a_full_disk(&host, "never-saved")?;
    restart_without_code(&mut host)?;
    wait_plugin(&host, "marker", "Blocking", &[]).map(drop)
}
