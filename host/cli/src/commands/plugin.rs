//! The `moorline plugin` commands that need no running host.

use std::process::ExitCode;

use anyhow::Result;

use crate::authoring::{bench, build, inspect, run, scaffold, share, verify};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Make a project with a working plugin and its test
    New(scaffold::Args),
    /// Build the project in this folder, and leave NAME.wasm there
    Build(build::Args),
    /// Show a plugin's world, version and imports, and the grants that it needs
    Inspect(inspect::Args),
    /// Try a plugin on objects in YAML or JSON
    Run(run::Args),
    /// Measure a plugin's time per call and its memory
    Bench(bench::Args),
    /// Run the conformance tests on a storage backend
    Verify(verify::Args),
    /// Upload a plugin to an OCI registry
    Push(share::PushArgs),
    /// Download a plugin from an OCI registry
    Pull(share::PullArgs),
}

pub async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::New(args) => scaffold::run(args),
        Command::Build(args) => build::run(args).await,
        Command::Inspect(args) => inspect::run(args).await,
        Command::Run(args) => run::run(args).await,
        Command::Bench(args) => bench::run(args).await,
        Command::Verify(args) => verify::run(args).await,
        Command::Push(args) => share::push(args).await,
        Command::Pull(args) => share::pull(args).await,
    }?;
    Ok(ExitCode::SUCCESS)
}
