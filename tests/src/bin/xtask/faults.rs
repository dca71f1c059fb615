//! Rounds of faults against a release build.

use anyhow::Result;
use moorline_tests::faults;

use crate::cargo::HostChoice;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    host: HostChoice,
    /// Fixes the faults and the changes
    #[arg(long)]
    seed: u64,
    /// How many rounds to run; the default has every kind of fault
    #[arg(long, default_value_t = faults::ROUNDS_WITH_EVERY_FAULT)]
    rounds: usize,
    /// Lets the host dial both members; otherwise one has an agent
    #[arg(long)]
    direct: bool,
    /// Runs only this harm of the operator's, with no other fault
    #[arg(long, value_name = "NAME")]
    harm: Option<faults::OperatorHarm>,
}

pub fn run(Options { host, seed, rounds, direct, harm }: &Options) -> Result<()> {
    let program = host.resolve()?;
    match harm {
        Some(harm) => faults::run_operator(&program, *seed, *rounds, *harm)?,
        None => faults::run(&program, *seed, *rounds, !direct)?,
    }
    println!("All {rounds} rounds of seed {seed} passed every check.");
    Ok(())
}
