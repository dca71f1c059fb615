//! The benchmarks, a module each. They print Markdown tables for `docs/performance.md`.

mod hosts;
mod idle;
mod plugins;
mod propagate;
mod search;
mod sync;
mod teardown;

use std::time::{Duration, Instant};

use anyhow::Result;
use moorline_tests::{Cluster, Database, HostBuilder, Postgres, pods};

#[derive(clap::Subcommand)]
pub enum Benchmark {
    /// The first sync of a member's pods, with the default filters
    Sync(sync::Options),
    /// A call to a filter, a load from the cache, many reloads and many plugins
    Plugins(plugins::Options),
    /// Searches of pods, in one member and in ten
    Search(search::Options),
    /// Memory at rest, the cost of each further member, and the time to restart
    Idle(idle::Options),
    /// Many templates to two members, beside a plain client; then single edits, rest and a restart
    Propagate(propagate::Options),
    /// The removal of many namespaces from a bare hub, beside kube-controller-manager
    Teardown(teardown::Options),
    /// Three hosts on PostgreSQL: the delay of a change, and the time to take members over
    Hosts(hosts::Options),
}

impl Benchmark {
    pub fn run(&self) -> Result<()> {
        match self {
            Self::Sync(options) => sync::run(options),
            Self::Plugins(options) => plugins::run(options),
            Self::Search(options) => search::run(options),
            Self::Hosts(options) => hosts::run(options),
            Self::Idle(options) => idle::run(options),
            Self::Propagate(options) => propagate::run(options),
            Self::Teardown(options) => teardown::run(options),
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
    let (cluster, start) = (Cluster::start("bench")?, Instant::now());
    for first in (0..count).step_by(STEP) {
        let end = count.min(first + STEP);
        pods::create(cluster.api(), first..end)?;
        eprintln!("Created {end} of {count} pods in {:.0?}", start.elapsed());
    }
    Ok(cluster)
}

fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}
