//! The benchmarks, a module each. They print Markdown tables for `docs/performance.md`.

mod agent;
mod chart;
mod console;
mod deliver;
mod failover;
mod fleet;
mod history;
mod hosts;
mod idle;
mod karmada;
mod peer;
mod plugins;
mod propagate;
mod scripted;
mod search;
mod sync;
mod teardown;
mod watchers;

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Result, ensure};
use moorline_tests::{
    Api, Cluster, Database, HostBuilder, Postgres, eventually_within, paths, pods,
};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Choice {
    #[command(subcommand)]
    named: Option<Benchmark>,
    #[command(flatten)]
    side_by_side: peer::Options,
}

#[derive(clap::Subcommand)]
enum Benchmark {
    /// The first sync of a member's pods, with the default filters
    Sync(sync::Options),
    /// A call to a filter, a load from the cache, many reloads and many plugins
    Plugins(plugins::Options),
    /// Searches of pods, in one member and in ten
    Search(search::Options),
    /// What history costs, and how fast it answers, with scripted members
    History(history::Options),
    /// Memory at rest, the cost of each further member, and the time to restart
    Idle(idle::Options),
    /// Many templates to two members, beside a plain client; then single edits, rest and a restart
    Propagate(propagate::Options),
    /// Many templates to many scripted members; then single edits and a restart
    Deliver(deliver::Options),
    /// Many templates from a cluster hub to two members, beside Karmada
    Karmada(karmada::Options),
    /// Many workloads leaving a lost member, beside their first placement and beside Karmada
    Failover(failover::Options),
    /// The removal of many namespaces from a bare hub, beside kube-controller-manager
    Teardown(teardown::Options),
    /// Three hosts on PostgreSQL: the delay of a change, and the time to take members over
    Hosts(hosts::Options),
    /// A thousand watchers under a steady rate of changes, from a scripted member
    Watchers(watchers::Options),
    /// The first sync of a thousand scripted members
    Fleet(fleet::Options),
    /// Each screen of the console in a browser, with a thousand scripted members
    Console(console::Options),
    /// The first sync through an agent beside a direct one, and the memory that idle agents take
    Agent(agent::Options),
}

impl Choice {
    pub fn run(&self) -> Result<()> {
        self.named.as_ref().map_or_else(|| peer::run(&self.side_by_side), Benchmark::run)
    }
}

impl Benchmark {
    fn run(&self) -> Result<()> {
        match self {
            Self::Sync(options) => sync::run(options),
            Self::Plugins(options) => plugins::run(options),
            Self::Search(options) => search::run(options),
            Self::History(options) => history::run(options),
            Self::Hosts(options) => hosts::run(options),
            Self::Idle(options) => idle::run(options),
            Self::Propagate(options) => propagate::run(options),
            Self::Deliver(options) => deliver::run(options),
            Self::Karmada(options) => karmada::run(options),
            Self::Failover(options) => failover::run(options),
            Self::Teardown(options) => teardown::run(options),
            Self::Watchers(options) => watchers::run(options),
            Self::Console(options) => console::run(options),
            Self::Agent(options) => agent::run(options),
            Self::Fleet(options) => fleet::run(options),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Storage {
    Sqlite,
    Postgres,
}

/// New, empty storage for one host.
enum Store {
    Sqlite,
    Postgres(Box<Postgres>, Database),
}

impl Store {
    fn new(storage: Storage) -> Result<Self> {
        if storage == Storage::Sqlite {
            return Ok(Self::Sqlite);
        }
        let server = Postgres::start_durable()?;
        let database = server.database()?;
        Ok(Self::Postgres(server.into(), database))
    }

    fn under(&self, host: HostBuilder) -> HostBuilder {
        match self {
            Self::Sqlite => host,
            Self::Postgres(_, database) => host.database(&database.url()),
        }
    }

    /// What is spent outside the host.
    fn cpu(&self) -> Result<Duration> {
        match self {
            Self::Sqlite => Ok(Duration::ZERO),
            Self::Postgres(server, _) => server.cpu(),
        }
    }

    /// Does now what the server would do within minutes of a sync.
    fn settle(&self) -> Result<()> {
        let Self::Postgres(server, database) = self else { return Ok(()) };
        ["VACUUM ANALYZE", "CHECKPOINT"]
            .into_iter()
            .try_for_each(|chore| server.sql(&database.name, chore).map(drop))
    }
}

/// A cluster named `bench` that holds generated pods `0..count`.
fn cluster_with_pods(count: usize) -> Result<Cluster> {
    const STEP: usize = 5000;
    // As kubeadm's etcd does. Without it, a cache cannot show that it is current.
    let cluster = Cluster::builder("bench").reporting_progress().start()?;
    let start = Instant::now();
    for first in (0..count).step_by(STEP) {
        let end = count.min(first + STEP);
        pods::create(cluster.api(), first..end)?;
        eprintln!("Created {end} of {count} pods in {:.0?}", start.elapsed());
    }
    Ok(cluster)
}

/// Garbage left by earlier work would be counted as the member's cost, and flatter the host.
fn wait_until_idle(cluster: &Cluster) -> Result<()> {
    eventually_within(Duration::from_secs(300), "the member is idle", || {
        let before = cluster.usage()?.cpu;
        thread::sleep(Duration::from_secs(2));
        let spent = cluster.usage()?.cpu - before;
        ensure!(spent < Duration::from_millis(100), "it used {spent:?} of CPU in 2 s");
        Ok(())
    })
}

/// The time until the whole answer to a GET has been read, and its size.
fn read(fleet: &Api, path: &str) -> Result<(Duration, u64)> {
    let start = Instant::now();
    let response = fleet.open("GET", path, &[])?;
    ensure!(response.status() == 200, "{path} answered {}", response.status());
    let bytes = io::copy(&mut response.into_body().into_reader(), &mut io::sink())?;
    Ok((start.elapsed(), bytes))
}

fn size_of_files(dir: &Path) -> Result<u64> {
    paths::files_under(dir)?.iter().map(|file| Ok(fs::metadata(file)?.len())).sum()
}

/// The host inherits the limit.
fn allow_many_files() -> Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, most, most)?)
}

/// Of at least one time, by nearest rank.
fn percentile(times: &mut [Duration], rank: usize) -> Duration {
    times.sort_unstable();
    times[(times.len() * rank).div_ceil(100) - 1]
}

fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}
