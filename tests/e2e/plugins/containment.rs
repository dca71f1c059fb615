//! Each misbehaviour costs its call alone.

use anyhow::Result;
use moorline_tests::stdout_of;
use serde_json::json;

use super::{Rig, wait_plugin};

#[test]
fn each_misbehaviour_holds_back_its_own_object_and_is_named() -> Result<()> {
    let rig = Rig::new("contained")?;
    rig.install("unruly", "limits: {memory: 48Mi}")?;
    let host = rig.start()?;
    for (orders, cause) in [
        ("loop", "time limit of 2s"),
        ("sleep", "time limit of 2s"),
        ("hog", "memory limit of 48 MiB"),
        ("panic", "asked to panic"),
        ("huge", "larger than its limit of 16 MiB"),
        ("garbage", "not valid JSON"),
        ("rename", "`metadata.name` was changed"),
    ] {
        rig.create(orders, "", json!({"n": 1}))?;
        rig.wait_field(&host, orders, "n", 1)?;
        rig.patch(orders, json!({"metadata": {"labels": {"do": orders}}, "n": 2}))?;
        rig.wait_reason(&host, "FilterFailed", &[&format!("default/{orders}"), "`unruly`", cause])?;
        rig.still_syncs(&host, &format!("after-{orders}"))?;
        rig.wait_field(&host, orders, "n", 1)?;
        wait_plugin(&host, "unruly", "Running", &[cause])?;

        rig.patch(orders, json!({"metadata": {"labels": {"do": ""}}}))?;
        rig.wait_field(&host, orders, "n", 2)?;
        rig.wait_reason(&host, "", &[])?;
    }
    host.process().wait_for_line(&["it trapped", "(in ", "Unruly", "apply"])?;
    assert!(!rig.names(&host)?.contains(&"other".into()));
    host.process().wait_for_line(&["asked to panic", "plugin=unruly"])?;
    assert!(!host.log().contains("is unhealthy"));

    moorline_tests::eventually("the last call has been counted", || {
        anyhow::ensure!(
            wait_plugin(&host, "unruly", "Running", &[])?["calls"].as_u64() >= Some(28)
        );
        Ok(())
    })?;
    let tables = [
        host.kubectl("moorline")?.run(&["get", "plugins"])?,
        stdout_of(&mut host.command(&["plugin", "list"]))?,
    ];
    let digest =
        wait_plugin(&host, "unruly", "Running", &[])?["digest"].as_str().unwrap_or_default()[7..19]
            .to_owned();
    for table in tables {
        let row: Vec<_> = table
            .lines()
            .find(|row| row.starts_with("unruly"))
            .unwrap_or_default()
            .split_whitespace()
            .collect();
        assert_eq!(row[1..5], ["transform", "0.1.0", &digest, "Running"], "{table}");
        assert!(
            row[5].parse::<u64>()? >= 28
                && row[6].parse::<u64>()? >= 7
                && table.contains("was changed"),
            "{table}"
        );
    }
    Ok(())
}

#[test]
fn a_log_flood_is_cut_and_cannot_forge_lines() -> Result<()> {
    let rig = Rig::new("flood")?;
    rig.install("unruly", "limits: {logLines: 5, time: 1m}")?;
    rig.create("flood", "flood", json!({"n": 1}))?;
    let host = rig.start()?;
    rig.wait_field(&host, "flood", "n", 1)?;
    let log = host.log();
    let lines = log
        .lines()
        .filter(|line| line.contains("flood ") && line.contains("plugin=unruly"))
        .count();
    assert!(
        (5..=305).contains(&lines) && log.contains("dropping log lines") && !log.contains('\x1b'),
        "{log}"
    );
    Ok(())
}

#[test]
fn a_spinning_filter_leaves_the_api_and_other_members_alone() -> Result<()> {
    let rig = Rig::new("spinning")?;
    let [_, west] = moorline_tests::shared_pair()?;
    west.install_crd(&moorline_tests::objects::crd(&rig.group, "Thing"))?;
    rig.install("unruly", "limits: {time: 1h}")?;
    // With one thread for everything, only the guest's yielding lets anything else run.
    let mut host = rig.builder().member(west).env("TOKIO_WORKER_THREADS", "1").start()?;
    host.wait_synced("east", &rig.resource())?;
    rig.create("spins", "loop", json!({}))?;
    moorline_tests::eventually("the call has begun", || {
        anyhow::ensure!(wait_plugin(&host, "unruly", "Running", &[])?["calls"] == 1);
        Ok(())
    })?;
    west.api()
        .create(&rig.things(), &moorline_tests::objects::custom(&rig.group, "Thing", "fine"))?;
    moorline_tests::eventually("west's thing arrives", || {
        host.cluster("west").get(&format!("{}/fine", rig.things()))
    })?;
    assert_eq!(rig.names(&host)?, ["fine"]);
    assert!(host.terminate()?.success());
    Ok(())
}

#[test]
fn failed_objects_are_tried_again_with_no_new_event_also_after_a_restart_and_in_numbers()
-> Result<()> {
    let rig = Rig::new("retried")?;
    std::fs::create_dir(rig.folder.join("shared"))?;
    rig.install("unruly", "grants: {directory: {path: shared}}")?;
    rig.create("early", "read", json!({"path": "/data/first"}))?;
    let mut host = rig.start()?;
    rig.wait_reason(&host, "FilterFailed", &["default/early"])?;
    host.restart()?;
    rig.wait_reason(&host, "FilterFailed", &["default/early"])?;
    assert_eq!(rig.names(&host)?, [""; 0]);
    rig.write("shared/first", "here")?;
    rig.wait_field(&host, "early", "read", "here")?;

    (0..120).try_for_each(|number| {
        rig.create(&format!("many-{number}"), "read", json!({"path": "/data/second"}))
    })?;
    rig.wait_reason(&host, "FilterFailed", &["more than 100 objects"])?;
    rig.write("shared/second", "here")?;
    rig.wait_field(&host, "many-119", "read", "here")?;
    rig.wait_reason(&host, "", &[])?;
    assert_eq!(rig.names(&host)?.len(), 121);
    Ok(())
}
