//! Several hosts on PostgreSQL: how soon a change reaches another host's watcher, and how soon members change hands.
//!
//! One cluster is joined under several names, so one change there is a change in every member.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use moorline_tests::{Api, Cluster, Host, Installation, Postgres, Watch, objects};
use serde_json::json;

use super::percentile;
use crate::cargo::HostChoice;

const MAPS: &str = "/api/v1/namespaces/bench/configmaps";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    host: HostChoice,
    /// How many members the three hosts share
    #[arg(long, default_value_t = 6, value_parser = clap::value_parser!(u32).range(3..))]
    members: u32,
    /// How many changes to time
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    changes: u32,
    /// How many times to kill a host, and to stop one
    #[arg(long, default_value_t = 3)]
    runs: usize,
}

pub fn run(options: &Options) -> Result<()> {
    let program = options.host.resolve()?;
    let server = Postgres::start_durable()?;
    let cluster = Cluster::start("bench")?;
    let installation = Installation::new(&program, &server.database()?.url())?;
    let members = options.members as usize;
    cluster.create_namespace("bench")?;
    cluster.api().create(MAPS, &objects::config_map("probe", json!({})))?;
    (0..members).try_for_each(|number| {
        installation.declare(&format!("m{number}"), &cluster.member(), "bench")
    })?;
    let start = || anyhow::Ok(installation.host.start()?.quiet());
    let observer = start()?;
    let bystander = start()?;
    let mut third = start()?;
    let owners = Installation::wait_spread(&[&observer, &bystander, &third], members)?;
    let own = observer.name()?;
    let others: BTreeSet<_> =
        owners.into_iter().filter(|(_, owner)| *owner != own).map(|(member, _)| member).collect();

    let mut watch = watch_from_now(&observer.fleet())?;
    let mut delays = Vec::new();
    for _ in 0..options.changes {
        let arrivals = change_and_wait(&cluster, &mut watch, members)?;
        delays.extend(
            arrivals
                .into_iter()
                .filter(|(member, _)| others.contains(member))
                .map(|(_, delay)| delay),
        );
        thread::sleep(Duration::from_millis(50));
    }
    println!("Three hosts, {members} members\n\n| | |\n|---|---|");
    println!(
        "| From sending a change to a member until a watcher on another host has it | median {:.1?}, 99th percentile {:.1?} |",
        percentile(&mut delays, 50),
        percentile(&mut delays, 99)
    );

    for (what, is_clean) in [("`kill -9`", false), ("SIGTERM", true)] {
        let mut times = Vec::new();
        for _ in 0..options.runs {
            let mut watch = watch_from_now(&observer.fleet())?;
            let ended = Instant::now();
            end(&mut third, is_clean)?;
            change_and_wait(&cluster, &mut watch, members)?;
            times.push(format!("{:.2?}", ended.elapsed()));
            third = start()?;
            Installation::wait_spread(&[&observer, &bystander, &third], members)?;
        }
        println!(
            "| From {what} of a host until a later change has come from every member | {} |",
            times.join(", ")
        );
    }
    Ok(())
}

fn end(host: &mut Host, is_clean: bool) -> Result<()> {
    ensure!(
        !is_clean || host.terminate()?.success(),
        "the host did not stop cleanly:\n{}",
        host.log()
    );
    host.kill();
    Ok(())
}

fn watch_from_now(fleet: &Api) -> Result<Watch> {
    fleet.watch(&format!("{MAPS}?resourceVersion={}", objects::revision(&fleet.get(MAPS)?)?))
}

/// For each member, the time from sending the change until the watch had it.
fn change_and_wait(
    cluster: &Cluster,
    watch: &mut Watch,
    members: usize,
) -> Result<Vec<(String, Duration)>> {
    let data = json!({"value": rand::random::<u64>().to_string()});
    let sent = Instant::now();
    cluster.api().patch(&format!("{MAPS}/probe"), &json!({"data": data}))?;
    let arrival = |_| {
        let event = watch.event()?;
        ensure!(event.object["data"] == data, "another event came: {event:?}");
        Ok((objects::member(&event.object).to_owned(), sent.elapsed()))
    };
    (0..members).map(arrival).collect()
}
