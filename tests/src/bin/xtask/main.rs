//! `cargo xtask`: the demo, the tests and the benchmarks.

mod bench;
mod cargo;
mod demo;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Mirror two real control planes with changing workloads, until Ctrl-C
    Demo(demo::Options),
    /// Build the workspace and run its tests, end-to-end ones included
    Test {
        /// Add the slow tests
        #[arg(long)]
        full: bool,
        /// Passed to the test harness, such as a name to filter by
        #[arg(allow_hyphen_values = true)]
        harness: Vec<String>,
    },
    /// Measure a release build
    #[command(subcommand)]
    Bench(bench::Benchmark),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Demo(options) => demo::run(&options),
        Task::Test { full, harness } => cargo::test(full, &harness),
        Task::Bench(benchmark) => benchmark.run(),
    }
}
