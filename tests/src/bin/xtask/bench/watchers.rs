//! Many watchers under a steady rate of changes from a scripted member. Each watches the pods of one namespace.

use std::io::{BufRead, BufReader, Read};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use moorline_tests::{Host, objects, pods};

use super::scripted::Scripted;
use super::{allow_many_files, mebibytes, percentile};
use crate::cargo::HostChoice;

const PODS: usize = 5000;
/// Its value is when the change was due, in microseconds from the first.
const DUE: &str = "example.com/due";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    host: HostChoice,
    /// How many watches are open, each on a connection of its own
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    watchers: u32,
    /// How many namespaces the watchers and the changes are spread over
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=50))]
    namespaces: u32,
    /// Changes a second
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u32).range(50..))]
    rate: u32,
    /// For how many seconds
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

pub fn run(options: &Options) -> Result<()> {
    let program = options.host.resolve()?;
    let namespaces = options.namespaces as usize;
    allow_many_files()?;
    let server = Scripted::start(PODS)?;
    let host = Host::builder().program(&program).member(server.member("bench")).sync("pods");
    let host = host.start()?.quiet();
    host.wait_synced("bench", "pods")?;
    let fleet = host.fleet();
    let each = (options.rate * options.seconds) as usize / namespaces;
    let revision = objects::revision(&fleet.get("/api/v1/pods?limit=1")?)?;
    let watches = (0..options.watchers as usize).map(|watcher| {
        let namespace = pods::namespace(watcher % namespaces * pods::REPLICAS);
        let path =
            format!("/api/v1/namespaces/{namespace}/pods?watch=true&resourceVersion={revision}");
        let response = fleet.open("GET", &path, &[])?;
        ensure!(response.status() == 200, "watch {watcher} answered {}", response.status());
        Ok(response.into_body().into_reader())
    });
    let watches = watches.collect::<Result<Vec<_>>>()?;

    // Late enough for every reader to have started.
    let start = Instant::now() + Duration::from_secs(2);
    let cpu_before = host.process().usage()?.cpu;
    let mut delays = thread::scope(|scope| {
        let readers: Vec<_> = watches
            .into_iter()
            .map(|watch| scope.spawn(move || delays(watch, each, start)))
            .collect();
        for change in 0..each * namespaces {
            let due = Duration::from_secs(change as u64) / options.rate;
            thread::sleep((start + due).saturating_duration_since(Instant::now()));
            let pod = change % namespaces * pods::REPLICAS + change / namespaces % pods::REPLICAS;
            server.annotate(pod, DUE, &due.as_micros().to_string())?;
        }
        let read = readers
            .into_iter()
            .map(|reader| reader.join().map_err(|_| anyhow!("a reader panicked"))?);
        anyhow::Ok(read.collect::<Result<Vec<_>>>()?.concat())
    })?;
    let usage = host.process().usage()?;
    let [median, p99, longest] = [50, 99, 100].map(|rank| percentile(&mut delays, rank));
    let Options { watchers, rate, seconds, .. } = options;
    println!(
        "| {watchers} watchers in {namespaces} namespaces, {rate} changes a second for {seconds} s | |\n|---|---|"
    );
    println!("| Events delivered, with none missing | {} |", delays.len());
    println!("| Delay: median, p99, longest | {median:.1?}, {p99:.1?}, {longest:.0?} |");
    println!("| Host CPU | {:.1?} |", usage.cpu - cpu_before);
    println!("| Peak memory | {:.0} MiB |", mebibytes(usage.peak_resident_bytes));
    Ok(())
}

/// Events are searched and not parsed, which would take the processor from the host.
fn delays(watch: impl Read, count: usize, start: Instant) -> Result<Vec<Duration>> {
    let key = format!("\"{DUE}\":\"");
    let mut last = None;
    let delays = BufReader::new(watch).lines().take(count).map(|line| {
        let line = line?;
        let due = line.split_once(&key).and_then(|(_, rest)| rest.split_once('"')?.0.parse().ok());
        ensure!(due > last, "an event is out of place: {line}");
        last = due;
        Ok((start + Duration::from_micros(due.context("no time")?)).elapsed())
    });
    let delays = delays.collect::<Result<Vec<_>>>()?;
    ensure!(delays.len() == count, "a watch ended after {} of {count} events", delays.len());
    Ok(delays)
}
