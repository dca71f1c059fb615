//! Files that change under a running host.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;

use anyhow::{Result, ensure};
use moorline_tests::{Host, eventually, guest, objects};
use serde_json::json;

use super::{Rig, unruly, wait_plugin};
use crate::hub::data_dir_holds;

#[test]
fn adding_changing_and_removing_a_filter_reaches_stored_objects_and_their_watchers() -> Result<()> {
    for storage in ["sqlite", "memory"] {
        let rig = Rig::new(&format!("reloaded-{storage}"))?;
        rig.create("thing", "", json!({}))?;
        let host = rig.builder().storage(storage).start()?;
        host.wait_synced("east", &rig.resource())?;
        let mut watch = rig.watch_from_now(&host)?;
        let mut next_marks = || {
            anyhow::Ok(watch.event().map(|event| (event.summary(), event.object["marks"].clone()))?)
        };
        let modified = |marks| ("MODIFIED thing".to_owned(), marks);

        rig.install("marker", "settings: {mark: one}")?;
        assert_eq!(next_marks()?, modified(json!("one")));
        // As an editor saves: the old file is renamed away, and a new one written.
        fs::rename(rig.folder.join("marker.yaml"), rig.folder.join("marker.yaml~"))?;
        rig.write("marker.yaml", "settings: {mark: two}")?;
        assert_eq!(next_marks()?, modified(json!("two")));
        rig.remove("marker.wasm")?;
        rig.remove("marker.yaml")?;
        assert_eq!(next_marks()?, modified(json!(null)));
        eventually("the plugin is gone", || {
            ensure!(host.api().raw("/apis/moorline.io/v1alpha1/plugins/marker")?.status == 404);
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn no_event_is_lost_while_filters_change() -> Result<()> {
    let rig = Rig::new("busy")?;
    rig.install("marker", "settings: {mark: '0'}")?;
    let host = rig.start()?;
    let mut watch = rig.watch_from_now(&host)?;
    let mut created = 0;
    let reader = std::thread::spawn(move || watch.until(|event| event.summary() == "ADDED last"));
    for round in 1..=3 {
        rig.write("marker.yaml", format!("settings: {{mark: '{round}'}}"))?;
        eventually("the new settings apply", || {
            rig.create(&format!("thing-{created}"), "", json!({}))?;
            created += 1;
            ensure!(
                host.cluster("east").get(&format!("{}/thing-0", rig.things()))?["marks"]
                    == *round.to_string()
            );
            Ok(())
        })?;
    }
    rig.wait_field(&host, &format!("thing-{}", created - 1), "marks", "3")?;
    rig.create("last", "", json!({}))?;
    let events = reader.join().expect("the reader does not panic")?;
    assert_eq!(events.iter().filter(|event| event.kind == "ADDED").count(), created + 1);
    assert!(
        events.iter().all(|event| event.kind != "DELETED" && event.object["marks"].is_string())
    );
    assert!(host.fleet().items(&rig.things())?.iter().all(|thing| thing["marks"] == "3"));
    Ok(())
}

#[test]
fn what_a_new_filter_hides_is_erased_from_history_and_from_disk() -> Result<()> {
    // The index holds labels as plain text, which can be looked for on disk.
    const SECRET: &str = "zq8Xv3kP0wLm7Rt2";
    let rig = Rig::new("erased")?;
    rig.create("thing", "", json!({}))?;
    rig.patch("thing", json!({"metadata": {"labels": {"token": SECRET}}}))?;
    let host = rig.start()?;
    rig.patch("thing", json!({"n": 2}))?;
    rig.wait_field(&host, "thing", "n", 2)?;
    let before = objects::revision(&host.fleet().get(&rig.things())?)?;
    let then = format!("{}?resourceVersion={before}&resourceVersionMatch=Exact", rig.things());
    assert!(host.fleet().raw(&then)?.text().contains(SECRET) && data_dir_holds(&host, SECRET)?);

    rig.write("prune.yaml", "settings: {paths: [metadata.labels.token]}")?;
    eventually("no trace is left", || {
        ensure!(host.fleet().raw(&then)?.status == 410 && !data_dir_holds(&host, SECRET)?);
        Ok(())
    })?;
    assert_eq!(host.fleet().items(&rig.things())?[0]["metadata"]["labels"], json!({"do": ""}));
    Ok(())
}

#[test]
fn a_config_map_volume_is_followed_through_its_symlink_swap() -> Result<()> {
    let rig = Rig::new("mounted")?;
    let publish = |generation: &str| {
        fs::create_dir(rig.folder.join(format!("..{generation}")))?;
        rig.install(
            &format!("..{generation}/marker"),
            &format!("settings: {{mark: {generation}}}"),
        )?;
        symlink(format!("..{generation}"), rig.folder.join("..data_tmp"))?;
        anyhow::Ok(fs::rename(rig.folder.join("..data_tmp"), rig.folder.join("..data"))?)
    };
    publish("first")?;
    for file in ["marker.wasm", "marker.yaml"] {
        symlink(format!("..data/{file}"), rig.folder.join(file))?;
    }
    rig.create("thing", "", json!({}))?;
    let host = rig.start()?;
    rig.wait_field(&host, "thing", "marks", "first")?;
    publish("second")?;
    fs::remove_dir_all(rig.folder.join("..first"))?;
    rig.wait_field(&host, "thing", "marks", "second")?;
    assert!(!host.log().contains("refused"));
    Ok(())
}

#[test]
fn a_file_that_is_still_being_written_is_left_alone() -> Result<()> {
    let rig = Rig::new("unfinished")?;
    rig.install("marker", "settings:\n  mark: old")?;
    rig.create("thing", "", json!({}))?;
    let host = rig.start()?;
    let mut watch = rig.watch_from_now(&host)?;
    let mut file = fs::File::create(rig.folder.join("marker.yaml"))?;
    file.write_all(b"settings:\n  mark: ha")?;
    // By the time that this one is refused, the host has looked at the folder.
    rig.write("bystander.wasm", "junk")?;
    wait_plugin(&host, "bystander", "Refused", &[])?;
    file.write_all(b"lves")?;
    drop(file);
    assert_eq!(watch.event()?.object["marks"], "halves");
    Ok(())
}

#[test]
fn the_last_good_version_outlives_a_broken_replacement_a_lost_folder_and_a_restart() -> Result<()> {
    let rig = Rig::new("lastgood")?;
    rig.install("marker", "settings: {mark: good}")?;
    let mut host = rig.start()?;
    let is_marked = |host: &Host, name| {
        rig.create(name, "", json!({})).and_then(|()| rig.wait_field(host, name, "marks", "good"))
    };

    let away = rig.folder.with_extension("away");
    fs::rename(&rig.folder, &away)?;
    host.process().wait_for_line(&["cannot read the plugin folder", "stay as they are"])?;
    is_marked(&host, "without-folder")?;
    fs::rename(&away, &rig.folder)?;

    rig.write("marker.yaml", "")?;
    wait_plugin(&host, "marker", "LastGood", &["marker.yaml", "is empty"])?;
    rig.write("marker.yaml", "settings: {reject: now}")?;
    wait_plugin(&host, "marker", "LastGood", &["rejected its settings"])?;
    rig.write("marker.wasm", &unruly()?[..5000])?;
    wait_plugin(&host, "marker", "LastGood", &["truncated"])?;
    is_marked(&host, "before-restart")?;
    host.restart()?;
    wait_plugin(&host, "marker", "LastGood", &["truncated"])?;
    is_marked(&host, "after-restart")
}

#[test]
fn a_storage_plugin_is_swapped_only_for_one_that_opens_the_same_data() -> Result<()> {
    let rig = Rig::new("swapped")?;
    let host = rig.start()?;
    let mut watch = rig.watch_from_now(&host)?;
    rig.still_syncs(&host, "first")?;

    rig.write("sqlite.wasm", fs::read(guest::build("plugins/memory")?)?)?;
    wait_plugin(&host, "sqlite", "LastGood", &["sqlite.wasm", "does not hold the existing data"])?;
    rig.still_syncs(&host, "second")?;

    rig.write("sqlite.wasm", fs::read(guest::build("plugins/sqlite")?)?)?;
    let status = wait_plugin(&host, "sqlite", "Running", &[])?;
    assert!(
        status["source"].as_str().is_some_and(|source| source.ends_with("sqlite.wasm")),
        "{status}"
    );
    rig.still_syncs(&host, "third")?;
    let events = watch.until(|event| event.summary() == "ADDED third")?;
    assert_eq!(
        events.iter().map(|event| event.summary()).collect::<Vec<_>>(),
        ["ADDED first", "ADDED second", "ADDED third"]
    );
    assert!(!host.log().contains("listing again"));
    Ok(())
}
