//! `moorline diff`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::Value;

use super::filters::Filters;
use super::moment;
use super::report::{self, Format, Question, list, print_fields, text, title};
use super::subject::each;
use crate::config::Location;
use crate::output;

/// As for `moorline plan`.
const DIFFERS: u8 = 2;

#[derive(clap::Args)]
#[command(after_help = "Exit code: 0 if all are alike, 2 if some differ, and 1 on an error.")]
pub struct Args {
    /// A type such as deploy, or KIND/NAME; several types, with commas [default: all that is in --namespace]
    what: Option<String>,

    /// Only objects with exactly one of these names
    names: Vec<String>,

    #[command(flatten)]
    filters: Filters,

    /// Compare each object with what it was at this time, such as 03:00 or 2h, and not with other members
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    at: Option<Timestamp>,

    /// Also compare status
    #[arg(long)]
    status: bool,

    /// Show at most this many objects
    #[arg(long, value_name = "COUNT", default_value_t = 200, value_parser = clap::value_parser!(u64).range(1..))]
    limit: u64,

    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    location: Location,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let (what, names) = report::split_object(args.what, args.names);
    ensure!(
        what.is_some() || !args.filters.namespace.is_empty(),
        "name what to compare, as in `moorline diff deployment web`, or a whole namespace with --namespace"
    );
    let (question, _) =
        Question::about(&args.location, what.as_deref(), &names, &args.filters).await?;
    args.at.into_iter().for_each(|at| eprintln!("From {} to now.", moment::with_zone(at)));
    let question = question.with("at", args.at).with("status", args.status.then_some(true));
    let answer = question.with("limit", Some(args.limit)).ask("/differences").await?;
    let differing = each(&answer["items"]).count();
    ensure!(
        differing > 0 || answer["alike"] != 0,
        "nothing matches, so nothing was compared; check the names"
    );
    if args.output == Format::Json {
        output::line(format_args!("{answer:#}"))?;
    } else {
        each(&answer["items"]).try_for_each(if args.at.is_some() {
            print_change
        } else {
            print_variants
        })?;
        match answer["more"] == true {
            true => eprintln!("More objects differ; raise --limit, or narrow the question."),
            false => eprintln!("Differing: {differing}. Alike: {}.", answer["alike"]),
        }
    }
    Ok(if differing > 0 { ExitCode::from(DIFFERS) } else { ExitCode::SUCCESS })
}

fn print_change(item: &Value) -> Result<()> {
    output::line(format_args!(
        "{}  {} {}",
        text(&item["member"]),
        title(item),
        text(&item["action"])
    ))?;
    print_fields(item, "    ", true)
}

fn print_variants(item: &Value) -> Result<()> {
    output::line(title(item))?;
    for (place, variant) in each(&item["variants"]).enumerate() {
        let heading = if place == 0 { "as in" } else { "differs in" };
        output::line(format_args!("  {heading} {}", list(&variant["members"])))?;
        print_fields(variant, "    ", true)?;
    }
    for (key, heading) in
        [("otherwiseIn", "differs in further ways in"), ("missingIn", "missing in")]
    {
        let members = list(&item[key]);
        if !members.is_empty() {
            output::line(format_args!("  {heading} {members}"))?;
        }
    }
    Ok(())
}
