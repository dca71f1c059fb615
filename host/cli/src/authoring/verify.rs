//! `moorline plugin verify`: the storage conformance suite.
//!
//! A backend and a simple [`model`] get the same seeded random history, and every answer of the backend must be one
//! that `wit/storage.wit` allows. The suite runs on scratch databases and a scratch directory, never the operator's.

mod generate;
mod grouping;
mod history;
mod model;
mod reads;
mod searches;
mod suite;
mod writes;

use anyhow::{Result, bail};
use moorline_sandbox::Backend;

pub(super) use self::suite::everything;
use self::suite::{CASES, Suite};
use super::trial::{Cache, PluginArgs, Trial};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    plugin: PluginArgs,
    /// The seed of the random writes and queries; the same seed repeats a run [default: a random one]
    #[arg(long)]
    seed: Option<u64>,
    /// How many random steps each case takes
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    steps: u32,
    /// How many objects the large case stores
    #[arg(long, default_value_t = 6000, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    objects: u32,
}

pub async fn run(args: Args) -> Result<()> {
    let trial = Trial::load(&args.plugin, Cache::Users).await?;
    let backend = trial.start(Backend::start).await?;
    let seed = args.seed.unwrap_or_else(|| rand::random::<u32>().into());
    say!("Verifying {} with --seed {seed}", trial.setup.name)?;
    let mut suite = Suite::new(backend, &trial.data(), seed, args.steps, args.objects);
    // False stands for an interface that the backend does not have.
    let conclude = |title: &str, outcome: Result<bool>| {
        let verdict =
            outcome.as_ref().map_or("FAILED", |has_run| if *has_run { "ok    " } else { "absent" });
        say!("{verdict} {title}")?;
        let Err(error) = outcome else { return Ok(()) };
        let causes: Vec<_> = error.chain().map(ToString::to_string).collect();
        bail!(
            "{} breaks the storage contract (repeat with --seed {seed}):\n{}",
            trial.setup.name,
            causes.join(":\n")
        )
    };
    for (title, case) in CASES {
        // Every case builds on the store that the last one left, so the first failure ends the run.
        conclude(title, case(&mut suite).await.map(|()| true))?;
    }
    conclude("the optional `grouping` agrees with counts", grouping::check(&suite.backend).await)?;
    let past = history::check(&suite.backend, &mut suite.random, args.steps).await;
    conclude("the optional `history` agrees with the model", past)?;
    say!("{} passed, in {} calls", trial.setup.name, trial.setup.stats.calls())
}
