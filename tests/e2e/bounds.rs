//! What one caller, reader or folder can take from the host.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::{fs, thread};

use anyhow::{Result, ensure};
use moorline_tests::{Host, eventually, objects, paths, shared_pair, stdout_of};
use serde_json::json;

#[test]
fn connections_without_a_credential_give_way_to_one_with() -> Result<()> {
    let host = Host::builder().member(shared_pair()?[0]).sync("namespaces");
    let host = host.config("limits", json!({"connections": 8})).start()?;
    host.wait_synced("east", "namespaces")?;
    let mut watch = host.fleet().separate().watch("/api/v1/namespaces")?;
    // They ask for what anyone may, and so stay open.
    let idle: Vec<_> = (0..20).map(|_| host.api().separate().anonymous()).collect();
    idle.iter().try_for_each(|api| api.raw("/livez").map(drop))?;
    let address = host.api().url().replace("https://", "");
    let _silent = (0..20).map(|_| TcpStream::connect(&address)).collect::<Result<Vec<_>, _>>()?;
    host.fleet().separate().items("/api/v1/namespaces")?;
    shared_pair()?[0].create_namespace("after-the-flood")?;
    watch.until(|event| objects::name(&event.object) == "after-the-flood").map(drop)
}

#[test]
fn a_log_that_nobody_reads_costs_only_lines() -> Result<()> {
    let host = Host::builder().member(shared_pair()?[0]).sync("namespaces");
    let (reader, writer) = std::io::pipe()?;
    let data = paths::scratch("data")?;
    let _process = host.data_dir(&data).spawn_on(std::os::fd::OwnedFd::from(writer).into())?;
    let api = eventually("the host serves", || Host::client_in(&data))?;
    for _ in 0..10_000 {
        ensure!(api.raw("/apis")?.status == 200);
    }
    let mut lines = BufReader::new(reader).lines().map_while(Result::ok);
    assert!(lines.any(|line| line.contains("log lines were dropped")));
    Ok(())
}

#[test]
fn sorts_share_the_hosts_memory_for_them() -> Result<()> {
    let [east, _] = shared_pair()?;
    east.create_namespace("sorts")?;
    let maps = "/api/v1/namespaces/sorts/configmaps";
    for number in 0..30 {
        let padding = hex::encode(rand::random_iter().take(400_000).collect::<Vec<u8>>());
        let map = objects::config_map(&format!("map-{number}"), json!({"padding": padding}));
        east.api().create(maps, &map)?;
    }
    let members = json!({"east": {"namespaces": ["sorts"]}});
    let host =
        Host::builder().member(east).sync("configmaps").config("members", members).start()?;
    host.wait_synced("east", "configmaps")?;

    let before = host.process().usage()?.peak_resident_bytes;
    let sorted = format!("{maps}?orderby=.data.padding&onlyMetadata=true");
    thread::scope(|scope| {
        let callers: Vec<_> =
            (0..32).map(|_| scope.spawn(|| host.fleet().separate().items(&sorted))).collect();
        callers.into_iter().for_each(|it| assert_eq!(it.join().unwrap().unwrap().len(), 30));
    });
    let added = host.process().usage()?.peak_resident_bytes - before;
    east.api().delete(maps)?;
    // Each holds 12 MiB.
    ensure!(added < 280 << 20, "32 sorts took {} MiB", added >> 20);
    Ok(())
}

#[test]
fn a_folder_whose_objects_would_fill_the_memory_is_refused() -> Result<()> {
    let hub = paths::scratch("manifests")?;
    let save = |number: usize, uses: usize| {
        let body = format!("x: &a {}\nz: [{}]", "y".repeat(100_000), "*a,".repeat(uses));
        let head = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c{number}}}");
        fs::write(hub.join(format!("{number}.yaml")), format!("{head}\n{body}\n"))
    };
    save(0, 600)?;
    let host = Host::builder().flag("--manifests", &hub).arg("--propagate").start()?;
    let wait_said = |words: &str| {
        eventually(words, || {
            let status = stdout_of(&mut host.command(&["status"]))?;
            ensure!(status.contains(words), "it says {status}");
            Ok(())
        })
    };
    wait_said("c0 would take more than the limit of 128 MiB")?;
    (1..9).try_for_each(|number| save(number, 250))?;
    wait_said("limit of 512 MiB of memory")
}
