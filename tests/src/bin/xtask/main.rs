//! `cargo xtask`: the demo, the tests, the fault runs, the benchmarks and the release's files.

mod bench;
mod cargo;
mod clusters;
mod demo;
mod dist;
mod faults;
mod go;
mod image;
mod lua_suites;
mod soak;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use moorline_tests::comparison;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Mirror two real control planes with changing workloads and propagate to them, until Ctrl-C
    Demo(demo::Options),
    /// Run two control planes to follow the tutorial on, until Ctrl-C
    Clusters,
    /// Build the workspace and run its tests, end-to-end ones included
    Test {
        /// Add the slow tests
        #[arg(long)]
        full: bool,
        /// Passed to the test harness, such as a name to filter by
        #[arg(allow_hyphen_values = true)]
        harness: Vec<String>,
    },
    /// Run the unit tests of one of the host's crates, such as propagate
    Unit {
        #[arg(value_name = "CRATE")]
        name: String,
        /// Passed to the test harness, such as a name to filter by
        #[arg(allow_hyphen_values = true)]
        harness: Vec<String>,
    },
    /// Check the licences, sources and duplicate versions of the dependencies
    Deny,
    /// Format-check, vet and test the Go SDK and its templates
    Go,
    /// Measure a release build: beside Clusterpedia, or by the benchmark that is named
    Bench(bench::Choice),
    /// Check that nothing is lost through rounds of faults, while real clusters keep changing
    Faults(faults::Options),
    /// Check that memory, descriptors, tasks and the database stay flat while real clusters keep changing
    Soak(soak::Options),
    /// Install, upgrade, roll back and withdraw Bundles, and compare the members with a cluster that kubectl serves
    Compare {
        #[command(flatten)]
        host: cargo::HostChoice,
        /// It has two hub folders, `before` and `after`, each with its Bundles in `bundles.yaml`
        #[arg(long, value_name = "DIR")]
        folder: PathBuf,
    },
    /// Run the test cases of Karmada's and Argo CD's Lua scripts through the built-in interpreter
    LuaSuites(lua_suites::Options),
    /// Keep what this build stores, as a test that later releases must open it
    Freeze {
        #[command(flatten)]
        host: cargo::HostChoice,
        /// The new folder under tests/frozen/data
        name: String,
    },
    /// Make the release archive, with its checksum
    Dist(dist::Options),
    /// Build the container images as OCI archives, with buildah, podman or docker
    Image(image::Options),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Demo(options) => demo::run(&options),
        Task::Clusters => clusters::run(),
        Task::Test { full, harness } => cargo::test(full, &harness),
        Task::Unit { name, harness } => cargo::unit(&name, &harness),
        Task::Deny => cargo::deny(),
        Task::Go => go::check(),
        Task::Faults(options) => faults::run(&options),
        Task::LuaSuites(options) => lua_suites::run(&options),
        Task::Soak(options) => soak::run(&options),
        Task::Bench(benchmark) => benchmark.run(),
        Task::Freeze { host, name } => moorline_tests::frozen::freeze(&host.resolve()?, &name)
            .map(|folder| println!("Wrote {}", folder.display())),
        Task::Compare { host, folder } => comparison::run(&host.resolve()?, &folder),
        Task::Dist(options) => dist::run(&options),
        Task::Image(options) => image::run(&options),
    }
}
