//! `moorline plan`: what propagation would change, with no running host.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use moorline_propagate::plan::{self, Losses};

use crate::config::{Config, Flags};
use crate::{client, output};

const HAS_CHANGES: u8 = 2;

/// It takes all of `run`'s flags, so that a host's own command line will do, but only these matter.
const IN_HELP: [&str; 12] = [
    "without",
    "without_each",
    "summary",
    "filename",
    "output",
    "kubeconfig",
    "plugins",
    "manifests",
    "hub",
    "hub_namespace",
    "data_dir",
    "config",
];

#[derive(clap::Args)]
#[command(
    after_help = "Exit code: 0 if there is nothing to do, 2 if there are changes, 1 on any error. With --without or --without-each, 2 means that a workload would not survive.",
    mut_args = |arg| { let is_shown = IN_HELP.contains(&arg.get_id().as_str()); arg.hide(!is_shown) },
)]
pub struct Args {
    /// Plan as if this file or folder of manifests had been applied to the hub; may be repeated
    #[arg(long, short, value_name = "FILE|DIR")]
    filename: Vec<PathBuf>,

    /// How to print the plan
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,

    /// Name each change, and leave out its diff
    #[arg(long)]
    summary: bool,

    /// Rehearse the loss of this member, or of those with a region, zone, provider or label; may be repeated
    #[arg(long, value_name = "MEMBER|KEY=VALUE")]
    without: Vec<String>,

    /// Rehearse the loss of each member in turn
    #[arg(long, conflicts_with = "without")]
    without_each: bool,

    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let config = Config::load(args.flags)?;
    let settings = plan::Settings {
        data_dir: &config.data_dir,
        hub: config
            .hub
            .as_ref()
            .context("there is no hub to plan for; add --manifests or --hub")?,
        members: &config.members,
        plugins: &config.plugins,
        propagation: &config.propagation,
        teardown: &config.teardown,
        tunnels: client::tunnels(&config.data_dir),
    };
    let (printed, has_errors, has_findings) = if args.without_each || !args.without.is_empty() {
        let losses = if args.without_each { Losses::Each } else { Losses::Together(args.without) };
        let rehearsal = plan::rehearse(&settings, &args.filename, losses).await?;
        (print(&rehearsal, args.output), !rehearsal.errors.is_empty(), rehearsal.has_risks())
    } else {
        let plan = plan::make(&settings, &args.filename).await?;
        let plan = if args.summary { plan.without_diffs() } else { plan };
        (print(&plan, args.output), plan.has_errors(), plan.has_changes())
    };
    match printed {
        Err(error) if !output::is_closed(&error) => Err(error),
        _ if has_errors => Ok(ExitCode::FAILURE),
        _ if has_findings => Ok(HAS_CHANGES.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn print(result: &(impl std::fmt::Display + serde::Serialize), format: Format) -> Result<()> {
    match format {
        Format::Text => output::line(result),
        Format::Json => output::line(escaped(&serde_json::to_string_pretty(result)?)),
    }
}

/// JSON need not escape the upper control characters, which a terminal obeys too.
fn escaped(json: &str) -> String {
    let escape = |letter| match letter {
        '\u{7f}'..='\u{9f}' => format!("\\u{:04x}", u32::from(letter)),
        _ => letter.into(),
    };
    json.chars().map(escape).collect()
}
