//! A hub that is a folder, with all that happens to folders.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use moorline_tests::{Cluster, Host, eventually, paths, shared_pair, stdout_of};
use serde_json::{Value, json};

use super::{
    API_VERSION, confirm, create_map, pedia_cluster, secret, wait_gone, wait_maps, wait_status,
};

/// A member with one ConfigMap, and an empty folder.
fn set_up(namespace: &str) -> Result<(&'static Cluster, PathBuf)> {
    let [east, _] = shared_pair()?;
    east.create_namespace(namespace)?;
    create_map(east, namespace, "map")?;
    Ok((east, paths::scratch("manifests")?))
}

fn start(folder: &Path) -> Result<Host> {
    Host::builder().flag("--manifests", folder).start()
}

/// Adds an object and waits for it, which shows that the host has read the folder as it is now.
fn wait_read(host: &Host, folder: &Path, marker: &str) -> Result<Value> {
    fs::write(
        folder.join(format!("{marker}.yaml")),
        format!("apiVersion: test.io/v1\nkind: Marker\nmetadata: {{name: {marker}}}\n"),
    )?;
    eventually("the marker is served", || {
        host.api().get(&format!("/apis/test.io/v1/markers/{marker}"))
    })
}

#[test]
fn files_are_read_however_they_were_saved_and_served_with_stable_uids() -> Result<()> {
    let (east, folder) = set_up("saved")?;
    let [a, b, c] = ["a", "b", "c"].map(|name| pedia_cluster(name, east, "saved"));
    fs::create_dir_all(folder.join("deep/er"))?;
    fs::create_dir(folder.join(".git"))?;
    fs::write(folder.join(".git/junk.yaml"), ": [")?;
    fs::write(folder.join("README.md"), ": [")?;
    let utf16: Vec<u8> = format!("\u{feff}# a\r\n---\r\n---\r\n{a}\r\n---\r\n")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    fs::write(folder.join("a.yml"), utf16)?;
    fs::write(
        folder.join("deep/er/list.json"),
        format!("\u{feff}{:#}", json!({"apiVersion": "v1", "kind": "List", "items": [b, c]})),
    )?;
    fs::write(folder.join("secret.yaml"), secret("s", json!({"token": "hunter2"})).to_string())?;
    let list = |resources: &str| {
        let text = format!(
            "apiVersion: {API_VERSION}\nkind: ClusterSyncResources\nmetadata: {{name: list}}\nspec:\n  syncResources:\n  - {{group: '', resources: [{resources}]}}\n"
        );
        fs::write(folder.join("list.yaml"), text)
    };
    list("pods")?;
    let mut host = start(&folder)?;
    wait_maps(&host, &["a/map", "b/map", "c/map"])?;

    let lists = format!("/apis/{API_VERSION}/clustersyncresources");
    let mut watch = host.api().watch(&lists)?;
    let first = watch.event()?.object;
    list("nodes")?;
    let second = watch.event()?.object;
    assert_eq!(
        (&second["metadata"]["uid"], &second["metadata"]["generation"]),
        (&first["metadata"]["uid"], &json!(2))
    );
    assert!(
        host.kubectl("moorline")?
            .run(&["get", "clustersyncresources,pediaclusters"])?
            .contains("list")
    );
    assert_eq!(host.api().raw("/api/v1/secrets")?.status, 404);

    let uid = host.member_status("a")?["metadata"]["uid"].clone();
    host.restart()?;
    let third = host.api().get(&format!("{lists}/list"))?;
    assert_eq!(
        (&third["metadata"]["uid"], &third["metadata"]["generation"]),
        (&first["metadata"]["uid"], &json!(2))
    );
    host.wait_synced("a", "configmaps")?;
    assert!(uid.is_string() && host.member_status("a")?["metadata"]["uid"] == uid);
    Ok(())
}

#[test]
fn a_broken_file_keeps_its_objects_across_a_restart_and_no_absence_counts_meanwhile() -> Result<()>
{
    let (east, folder) = set_up("broken")?;
    let write = |file: &str, name: &str| {
        fs::write(folder.join(file), pedia_cluster(name, east, "broken").to_string())
    };
    write("a.yaml", "a")?;
    write("b.yaml", "b")?;
    let mut host = start(&folder)?;
    wait_maps(&host, &["a/map", "b/map"])?;

    fs::write(folder.join("a.yaml"), "kind: PediaCluster\nspec: [\n  tokenData: hunter2\n")?;
    fs::remove_file(folder.join("b.yaml"))?;
    wait_status(&host, &["a.yaml", "line"])?;
    host.process().wait_for_line(&["a.yaml", "line"])?;
    assert!(!host.log().contains("hunter2"));
    host.restart()?;
    create_map(east, "broken", "new")?;
    wait_maps(&host, &["a/map", "a/new", "b/map", "b/new"])?;

    fs::write(folder.join("a.yaml"), "")?;
    wait_status(&host, &["a.yaml is empty"])?;
    write("a.yaml", "a")?;
    write("again.yaml", "a")?;
    wait_status(&host, &["PediaCluster a", "a.yaml", "again.yaml"])?;
    fs::File::create(folder.join("again.yaml"))?.set_len(17 << 20)?;
    wait_status(&host, &["again.yaml", "limit of 16 MiB"])?;
    wait_maps(&host, &["a/map", "a/new", "b/map", "b/new"])?;
    assert!(!host.log().contains("hunter2"));

    fs::remove_file(folder.join("again.yaml"))?;
    wait_maps(&host, &["a/map", "a/new"])
}

#[test]
fn a_missing_subfolder_a_mass_removal_and_another_folder_wait_for_confirmation() -> Result<()> {
    let (east, folder) = set_up("confirmed")?;
    fs::create_dir(folder.join("sub"))?;
    for (file, name) in [("sub/a", "a"), ("b", "b"), ("c", "c"), ("d", "d"), ("e", "e")] {
        fs::write(
            folder.join(format!("{file}.yaml")),
            pedia_cluster(name, east, "confirmed").to_string(),
        )?;
    }
    let mut host = start(&folder)?;
    wait_maps(&host, &["a/map", "b/map", "c/map", "d/map", "e/map"])?;
    assert!(confirm(&host)?.contains("Nothing waits"));

    fs::remove_dir_all(folder.join("sub"))?;
    wait_status(&host, &["moorline confirm", "PediaCluster a", "subfolder"])?;
    assert!(stdout_of(&mut host.command(&["confirm", "--dry-run"]))?.contains("PediaCluster a"));
    wait_maps(&host, &["a/map", "b/map", "c/map", "d/map", "e/map"])?;
    confirm(&host)?;
    wait_gone(&host, "a")?;

    ["b", "c", "d"]
        .iter()
        .try_for_each(|name| fs::remove_file(folder.join(format!("{name}.yaml"))))?;
    wait_status(&host, &["moorline confirm", "member d", "3 of 4"])?;
    host.restart()?;
    wait_status(&host, &["moorline confirm", "member d", "3 of 4"])?;
    wait_maps(&host, &["b/map", "c/map", "d/map", "e/map"])?;
    confirm(&host)?;
    wait_maps(&host, &["e/map"])?;
    host.terminate()?;

    let other = paths::scratch("manifests")?;
    let wrong = Host::builder().flag("--manifests", &other).data_dir(host.data_dir()).start()?;
    wait_read(&wrong, &other, "something")?;
    wait_status(&wrong, &["moorline confirm", "PediaCluster e", "another folder"])?;
    wait_maps(&wrong, &["e/map"])
}

#[test]
fn a_swapped_link_is_followed_and_a_checkout_in_progress_removes_nothing() -> Result<()> {
    let (east, base) = set_up("swapped")?;
    let link = base.join("current");
    let lock = base.join("second/.git/index.lock");
    let check_out = |revision: &str, names: &[&str]| {
        fs::create_dir_all(base.join(revision).join(".git"))?;
        for name in names {
            fs::write(
                base.join(revision).join(format!("{name}.yaml")),
                pedia_cluster(name, east, "swapped").to_string(),
            )?;
        }
        symlink(revision, base.join("next"))?;
        fs::rename(base.join("next"), &link)
    };
    check_out("first", &["a"])?;
    let host = start(&link)?;
    wait_maps(&host, &["a/map"])?;
    check_out("second", &["a", "b"])?;
    fs::remove_dir_all(base.join("first"))?;
    wait_maps(&host, &["a/map", "b/map"])?;

    fs::write(&lock, "")?;
    fs::remove_file(link.join("b.yaml"))?;
    wait_status(&host, &["index.lock"])?;
    wait_read(&host, &link, "meanwhile")?;
    ensure!(host.member_status("b")?["metadata"]["uid"].is_string());
    fs::remove_file(&lock)?;
    wait_maps(&host, &["a/map"])
}
