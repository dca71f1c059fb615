//! What cannot be loaded is refused with the file, the cause and the fix, and the host carries on.

use std::fs;

use anyhow::Result;
use moorline_tests::{guest, objects};
use serde_json::json;

use super::{Rig, unruly, wait_plugin};

/// The same component, as if it had been built against another version of the WIT.
fn with_wit_version(version: &[u8; 5]) -> Result<Vec<u8>> {
    let mut wasm = unruly()?;
    let name = b"moorline:plugin/filter@";
    let starts: Vec<_> = wasm
        .windows(name.len())
        .enumerate()
        .filter(|(_, window)| window == name)
        .map(|(at, _)| at + name.len())
        .collect();
    starts.into_iter().for_each(|at| wasm[at..at + 5].copy_from_slice(version));
    Ok(wasm)
}

#[test]
fn a_stray_file_is_refused_by_name_and_blocks_nothing() -> Result<()> {
    let rig = Rig::new("stray")?;
    let host = rig.start()?;
    rig.write("notes.txt", "not ours")?;
    rig.write(".hidden.wasm", "an editor's")?;
    fs::File::create(rig.folder.join("oversized.wasm"))?.set_len(200 << 20)?;
    fs::create_dir(rig.folder.join("folder.wasm"))?;
    let cases = [
        ("core", Some(b"\0asm\x01\0\0\0".to_vec()), ["core wasm module", "wasm32-wasip2"]),
        ("truncated", Some(unruly()?[..5000].to_vec()), ["truncated", "copy it again"]),
        ("empty", Some(Vec::new()), ["not WebAssembly", "moorline plugin build"]),
        ("worldless", Some(b"\0asm\x0d\0\x01\0".to_vec()), ["unknown world", "rebuild"]),
        ("newer", Some(with_wit_version(b"1.9.0")?), ["filter@1.9.0", "upgrade Moorline"]),
        (
            "ungranted",
            Some(fs::read(guest::build("tests/guests/sql-user")?)?),
            ["moorline:plugin/sql", "grants.sql"],
        ),
        ("oversized", None, ["limit of 128 MiB", "release mode"]),
        ("folder", None, ["not a regular file", "remove it"]),
    ];
    for (name, content, _) in &cases {
        content.iter().try_for_each(|content| rig.write(&format!("{name}.wasm"), content))?;
    }
    for (name, _, [cause, fix]) in cases {
        let words = [&format!("{name}.wasm"), cause, fix];
        wait_plugin(&host, name, "Refused", &words)?;
        host.process().wait_for_line(&[&words[..], &["refused"]].concat())?;
    }
    rig.still_syncs(&host, "afterwards")?;
    assert!(!host.log().contains("notes.txt") && !host.log().contains("hidden"));
    Ok(())
}

#[test]
#[ignore = "slow: hashes 128 MiB"]
fn a_component_of_the_largest_size_runs_and_one_byte_more_is_refused() -> Result<()> {
    let rig = Rig::new("largest")?;
    for (name, size) in [("largest", 128 << 20), ("larger", (128 << 20) + 1)] {
        // A custom section with no name, whose length is five bytes of LEB128.
        let mut wasm = unruly()?;
        let length = size - wasm.len() - 6;
        let group = |at: usize| (length >> (7 * at)) as u8 & 0x7f;
        wasm.extend([0, group(0) | 0x80, group(1) | 0x80, group(2) | 0x80, group(3) | 0x80, 0]);
        wasm.resize(size, 0);
        rig.write(&format!("{name}.wasm"), wasm)?;
    }
    let host = rig.start()?;
    wait_plugin(&host, "largest", "Running", &[])?;
    wait_plugin(&host, "larger", "Refused", &["limit of 128 MiB"])?;
    rig.still_syncs(&host, "afterwards")
}

#[test]
fn a_configured_filter_that_cannot_run_blocks_what_it_matches_and_no_more() -> Result<()> {
    let rig = Rig::new("blocked")?;
    rig.create("secret", "", json!({"password": "hunter2"}))?;
    rig.write("hider.yaml", "match: {kinds: [Thing]}\nsettings: {hide: password}")?;
    let host = rig.builder().sync("namespaces").start()?;
    host.wait_synced("east", "namespaces")?;
    rig.wait_reason(&host, "FilterBlocked", &["`hider`", "no hider.wasm"])?;
    assert_eq!(host.fleet().raw(&rig.things())?.status, 503);

    rig.write("hider.wasm", "junk")?;
    rig.wait_reason(&host, "FilterBlocked", &["not WebAssembly"])?;
    rig.install("hider", "match: {kinds: [Thing]}\nsettings: {hdie: password}")?;
    wait_plugin(&host, "hider", "Blocking", &["hider.yaml", "rejected its settings", "hdie"])?;

    rig.write("hider.yaml", "match: {kinds: [Thing]}\nsetings: {}")?;
    host.process().wait_for_line(&["hider.yaml", "setings", "line 2"])?;
    moorline_tests::eventually("an unreadable file blocks everything", || {
        anyhow::ensure!(
            host.sync_conditions("east", "namespaces")?[0]["reason"] == "FilterBlocked"
        );
        Ok(())
    })?;
    assert_eq!(host.fleet().raw(&rig.things())?.status, 503);

    rig.write("hider.yaml", "match: {kinds: [Thing]}\nsettings: {hide: password}")?;
    host.wait_synced("east", &format!("namespaces,{}", rig.resource()))?;
    let things = host.fleet().items(&rig.things())?;
    assert_eq!((things.len(), things[0].get("password")), (1, None));
    Ok(())
}

#[test]
fn a_block_on_one_namespace_lets_the_others_through() -> Result<()> {
    let rig = Rig::new("partly")?;
    rig.write("missing.yaml", "match: {namespaces: [kube-*]}")?;
    rig.member
        .api()
        .create(&rig.path("kube-public"), &objects::custom(&rig.group, "Thing", "held"))?;
    let host = rig.start()?;
    rig.still_syncs(&host, "free")?;
    rig.wait_reason(&host, "FilterFailed", &["kube-public/held", "no missing.wasm"])?;
    assert!(host.fleet().items(&rig.path("kube-public"))?.is_empty());
    Ok(())
}

#[test]
fn junk_in_place_of_a_built_in_filter_leaves_that_running() -> Result<()> {
    let rig = Rig::new("junk")?;
    rig.write("prune.wasm", "junk")?;
    rig.create("a", "", json!({}))?;
    let host = rig.start()?;
    wait_plugin(&host, "prune", "LastGood", &["prune.wasm", "not WebAssembly"])?;
    assert_eq!(host.fleet().items(&rig.things())?[0]["metadata"].get("managedFields"), None);
    Ok(())
}

#[test]
fn the_host_does_not_start_without_its_plugin_folder_or_storage() -> Result<()> {
    let rig = Rig::new("unstarted")?;
    let refusal = rig.builder().storage("sqlit").refusal()?;
    assert!(refusal.contains("did you mean `sqlite`"), "{refusal}");
    rig.write("filter.wasm", unruly()?)?;
    let refusal = rig.builder().storage("filter").refusal()?;
    assert!(
        refusal.contains("filter.wasm") && refusal.contains("not a storage plugin"),
        "{refusal}"
    );
    fs::remove_dir_all(&rig.folder)?;
    let refusal = rig.builder().refusal()?;
    assert!(refusal.contains("cannot read the plugin folder"), "{refusal}");
    Ok(())
}
