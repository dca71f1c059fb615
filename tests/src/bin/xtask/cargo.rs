//! Runs cargo.

use std::path::{self, PathBuf};
use std::process::Command;
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use moorline_tests::{guest, paths, tools};

/// Most tests spend most of their time waiting for a server.
const TEST_THREADS_PER_CORE: usize = 3;
/// Each test thread may run control planes of its own, at 400 MB each.
const MAX_TEST_THREADS: usize = 8;

/// Which host to run.
#[derive(clap::Args)]
pub struct HostChoice {
    /// Use this binary, and build nothing
    #[arg(long, value_name = "PATH")]
    moorline: Option<PathBuf>,
}

impl HostChoice {
    /// The given binary, or else a fresh release build.
    pub fn resolve(&self) -> Result<PathBuf> {
        if let Some(path) = &self.moorline {
            ensure!(path.is_file(), "--moorline names {}, which is not a file", path.display());
            return Ok(path::absolute(path)?);
        }
        guest::ensure_target()?;
        run(guest::cargo().args(["build", "--locked", "--release", "--package", "moorline"]))?;
        Ok(paths::target_dir()?.join("release/moorline"))
    }
}

pub fn test(full: bool, harness: &[String]) -> Result<()> {
    guest::ensure_target()?;
    tools::kubernetes()?;
    // Both commands select the whole workspace, so they resolve the same features and share every artifact.
    run(guest::cargo().args(["build", "--locked", "--workspace", "--all-targets"]))?;
    let threads = thread::available_parallelism()?.get() * TEST_THREADS_PER_CORE;
    // The end-to-end tests come last, so that the end of the output has their failures.
    let [examples, others] = ["--doc", "--tests"].map(|targets| {
        let mut test = guest::cargo();
        test.args(["test", "--locked", "--workspace", targets, "--no-fail-fast", "--"]);
        test.args(harness).args(full.then_some("--include-ignored"));
        if env::var_os("RUST_TEST_THREADS").is_none() {
            test.env("RUST_TEST_THREADS", threads.min(MAX_TEST_THREADS).to_string());
        }
        run(&mut test)
    });
    others.and(examples)
}

pub fn unit(name: &str, harness: &[String]) -> Result<()> {
    guest::ensure_target()?;
    let mut test = guest::cargo();
    test.args(["test", "--locked", "--package", &format!("moorline-{name}"), "--"]).args(harness);
    if harness.is_empty() {
        // It takes longer than all other unit tests together.
        test.args(["--skip", "simulation::"]);
    }
    run(&mut test)
}

pub fn deny() -> Result<()> {
    let mut deny = Command::new(tools::program("cargo-deny", "cargo-deny")?);
    run(deny
        .current_dir(paths::workspace())
        .args(["--locked", "check", "licenses", "sources", "bans"]))
}

fn run(cargo: &mut Command) -> Result<()> {
    let status = cargo.status().context("starting cargo")?;
    let args: Vec<_> = cargo.get_args().map(|arg| arg.to_string_lossy()).collect();
    ensure!(status.success(), "`cargo {}` failed ({status})", args.join(" "));
    Ok(())
}
