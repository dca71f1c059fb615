//! `moorline count`.

use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;

use super::filters::Filters;
use super::moment;
use super::report::{Question, text};
use super::subject::each;
use crate::config::Location;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A type such as pods; several, with commas; a collection such as workloads; or any
    what: String,

    /// Group by cluster, namespace, label:KEY or a JSON path; several, with commas
    #[arg(long, value_name = "FIELDS")]
    by: Vec<String>,

    /// Also add up the quantities at a path, such as 'spec.containers[].resources.requests.cpu'
    #[arg(long, value_name = "PATHS")]
    sum: Vec<String>,

    #[command(flatten)]
    filters: Filters,

    /// Count the fleet as it was at this time, such as 03:00 or 2h
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    at: Option<Timestamp>,

    /// Show at most this many groups, the largest first
    #[arg(long, value_name = "COUNT", default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(1..))]
    limit: u64,

    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "table", value_parser = ["table", "csv", "json"])]
    output: String,

    #[command(flatten)]
    location: Location,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let (question, _) =
        Question::about(&args.location, Some(&args.what), &[], &args.filters).await?;
    let question =
        question.with("by", Some(args.by.join(","))).with("sum", Some(args.sum.join(",")));
    args.at.into_iter().for_each(moment::announce);
    let answer =
        question.with("at", args.at).with("limit", Some(args.limit)).ask("/counts").await?;
    if args.output == "json" {
        return output::line(format_args!("{answer:#}")).map(|()| ExitCode::SUCCESS);
    }
    let count = Value::from("count");
    let heading = each(&answer["by"]).chain([&count]).chain(each(&answer["sum"]));
    let mut lines = vec![Vec::from_iter(heading.map(|name| text(name).to_uppercase()))];
    for group in each(&answer["items"]) {
        let cells = each(&group["values"]).chain([&group["count"]]).chain(each(&group["sums"]));
        lines.push(
            cells.map(|cell| if cell.is_null() { "<none>".into() } else { text(cell) }).collect(),
        );
    }
    if lines.len() == 1 && args.by.is_empty() {
        lines.push(vec!["0".into(); lines[0].len()]);
    }
    match (lines.len(), &*args.output) {
        (_, "csv") => output::csv(&lines)?,
        (1, _) => eprintln!("Nothing matches."),
        _ => output::lines_as_table(&lines)?,
    }
    if let Some(more @ 1..) =
        answer["groups"].as_u64().map(|groups| groups.saturating_sub(args.limit))
    {
        eprintln!("There are {more} more groups.");
    }
    Ok(ExitCode::SUCCESS)
}
