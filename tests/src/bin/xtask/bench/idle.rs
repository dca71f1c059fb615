//! What a host costs while nothing happens, and how soon it is back after a restart.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use moorline_tests::{Cluster, Host, HostBuilder, eventually};
use serde_json::Value;

use super::mebibytes;
use crate::cargo::HostChoice;

/// How long a synced host is left alone before its memory is read.
const REST: Duration = Duration::from_secs(15);
const ONE_RESOURCE: &str = "namespaces";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    host: HostChoice,
    /// How many further members share the cost that is measured
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..))]
    members: u16,
    /// How many times to measure, each time with new data folders
    #[arg(long, default_value_t = 3)]
    runs: usize,
}

pub fn run(options: &Options) -> Result<()> {
    let builder = Host::builder().program(&options.host.resolve()?);
    let cluster = Cluster::start("bench")?;
    let single = builder.clone().member(&cluster);

    let first = single.clone().cold().start()?.quiet();
    let resources = wait_all_synced(&first, cluster.name())?;
    println!("One member with its {resources} default resources, in SQLite\n");
    println!("Idle after a first start, which compiles the plugins: {:.1} MiB\n", at_rest(&first)?);
    drop(first);

    println!("| Run | Idle | Restart until served | Until all is watched | Each further member |");
    println!("|---|---|---|---|---|");
    for run in 1..=options.runs {
        let mut host = single.start()?.quiet();
        wait_all_synced(&host, cluster.name())?;
        let idle = at_rest(&host)?;
        let [served, watched] = restart(&mut host, cluster.name())?.map(|time| time.as_secs_f64());
        drop(host);
        let further = usize::from(options.members);
        let added =
            with_members(&builder, &cluster, 1 + further)? - with_members(&builder, &cluster, 1)?;
        let each = added / further as f64;
        println!("| {run} | {idle:.1} MiB | {served:.2} s | {watched:.2} s | {each:.3} MiB |");
    }
    Ok(())
}

fn at_rest(host: &Host) -> Result<f64> {
    thread::sleep(REST);
    Ok(mebibytes(host.process().usage()?.resident_bytes))
}

/// The times until it is ready and answers from what it had stored, and until it follows the member again.
fn restart(host: &mut Host, member: &str) -> Result<[Duration; 2]> {
    ensure!(host.terminate()?.success(), "the host did not stop cleanly:\n{}", host.log());
    let start = Instant::now();
    host.restart()?;
    ensure!(host.api().raw("/readyz")?.status == 200, "the host is not ready");
    ensure!(!host.fleet().items("/api/v1/namespaces")?.is_empty(), "the host has lost its objects");
    let served = start.elapsed();
    wait_all_synced(host, member)?;
    Ok([served, start.elapsed()])
}

/// Idle memory with one cluster under `count` names, each with its own connections.
fn with_members(builder: &HostBuilder, cluster: &Cluster, count: usize) -> Result<f64> {
    let names: Vec<_> = (0..count).map(|number| format!("member-{number}")).collect();
    let members = names.iter().map(|name| cluster.member().named(name));
    let host = builder.clone().members(members).sync(ONE_RESOURCE).start()?.quiet();
    names.iter().try_for_each(|name| host.wait_synced(name, ONE_RESOURCE))?;
    at_rest(&host)
}

/// Returns the number of resources.
fn wait_all_synced(host: &Host, member: &str) -> Result<usize> {
    fn each<'a>(object: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
        object[key].as_array().into_iter().flatten()
    }
    eventually("every resource is watched", || {
        let object = host.member_status(member)?;
        let groups = each(&object["status"], "syncResources");
        let resources: Vec<_> = groups.flat_map(|group| each(group, "resources")).collect();
        ensure!(!resources.is_empty(), "none is known yet");
        for state in resources.iter().flat_map(|resource| each(resource, "syncConditions")) {
            ensure!(state["status"] == "Syncing" && state["initialListPhase"] != true, "{state}");
        }
        Ok(resources.len())
    })
}
