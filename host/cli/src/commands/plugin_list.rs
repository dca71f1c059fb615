//! `moorline plugin list`.

use std::process::ExitCode;

use anyhow::Result;
use moorline_store::plugins::status::{Status, plugins};

use crate::config::Location;
use crate::{client, output};

#[derive(clap::Args)]
pub struct Args {
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "table", value_parser = ["table", "json"])]
    output: String,

    #[command(flatten)]
    location: Location,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let list = client::local_objects(&args.location, &plugins()).await?;
    if args.output == "json" {
        output::line(format_args!("{list:#}"))?;
    } else {
        let rows = client::statuses(&list)?.into_iter().map(|(name, status)| {
            let Status {
                world,
                version,
                short_digest,
                state,
                calls,
                failures,
                verdicts,
                last_error,
                ..
            } = status;
            let verdicts = verdicts.iter().map(|(verdict, count)| format!("{verdict}={count}"));
            [
                name,
                world,
                version,
                short_digest,
                state,
                calls.to_string(),
                failures.to_string(),
                Vec::from_iter(verdicts).join(","),
                last_error,
            ]
        });
        output::table(
            [
                "NAME",
                "WORLD",
                "VERSION",
                "DIGEST",
                "STATE",
                "CALLS",
                "FAILURES",
                "VERDICTS",
                "LAST ERROR",
            ],
            rows,
        )?;
    }
    Ok(ExitCode::SUCCESS)
}
