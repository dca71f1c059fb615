//! The benchmarks, a module each. They print Markdown tables for `docs/performance.md`.

mod idle;
mod plugins;
mod search;
mod sync;
mod teardown;

use std::time::Instant;

use anyhow::Result;
use moorline_tests::{Cluster, pods};

#[derive(clap::Subcommand)]
pub enum Benchmark {
    /// The first sync of a member's pods into SQLite, with the default filters
    Sync(sync::Options),
    /// A call to a filter, a load from the cache, many reloads and many plugins
    Plugins(plugins::Options),
    /// Searches of pods in SQLite, in one member and in ten
    Search(search::Options),
    /// Memory at rest, the cost of each further member, and the time to restart
    Idle(idle::Options),
    /// The removal of many namespaces from a bare hub, beside kube-controller-manager
    Teardown(teardown::Options),
}

impl Benchmark {
    pub fn run(&self) -> Result<()> {
        match self {
            Self::Sync(options) => sync::run(options),
            Self::Plugins(options) => plugins::run(options),
            Self::Search(options) => search::run(options),
            Self::Idle(options) => idle::run(options),
            Self::Teardown(options) => teardown::run(options),
        }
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
