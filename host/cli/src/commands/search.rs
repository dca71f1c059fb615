//! `moorline search`: the search options as flags.

mod format;
mod print;
mod template;

use std::process::ExitCode;

use anyhow::{Result, ensure};

use self::format::Format;
use self::print::Printer;
use super::filters::Filters;
use super::moment;
use super::subject::Subject;
use crate::client;
use crate::config::Location;

#[derive(clap::Args)]
pub struct Args {
    /// A type such as pods, deploy or widgets.v2.example.com; several, with commas; or a collection such as workloads
    what: String,

    /// Only objects with exactly one of these names
    names: Vec<String>,

    #[command(flatten)]
    filters: Filters,

    /// Search the fleet as it was at this time, such as 03:00, 2h or '2026-01-31 08:00'
    #[arg(long, value_name = "TIME", value_parser = moment::parse, conflicts_with = "watch")]
    at: Option<jiff::Timestamp>,

    /// Only objects created at or after a date, an RFC 3339 time, or a while ago such as 2h
    #[arg(long, value_name = "TIME")]
    since: Option<String>,

    /// Only objects created before this time, written as for --since
    #[arg(long, value_name = "TIME")]
    before: Option<String>,

    /// Only objects whose controller has this name; needs one --cluster
    #[arg(long, value_name = "NAME", group = "root")]
    owner: Option<String>,

    /// Only objects whose controller has this UID; needs one --cluster
    #[arg(long, value_name = "UID", group = "root")]
    owner_uid: Option<String>,

    /// The type of --owner, such as deployments.apps
    #[arg(long, value_name = "TYPE", requires = "owner")]
    owner_type: Option<String>,

    /// How many levels of owners lie between the owner and the objects: 1 for a Deployment's pods
    #[arg(long, value_name = "COUNT", requires = "root")]
    seniority: Option<u8>,

    /// cluster, namespace, name, created_at, resource_version or a JSON path, each perhaps followed by " desc"
    #[arg(long, value_name = "FIELDS")]
    order_by: Vec<String>,

    /// Show at most this many
    #[arg(long, value_name = "COUNT", conflicts_with = "watch")]
    limit: Option<u64>,

    /// Skip this many first
    #[arg(long, value_name = "COUNT", conflicts_with = "watch")]
    offset: Option<u64>,

    /// Also say how many remain after those shown
    #[arg(long, conflicts_with = "watch")]
    remaining_count: bool,

    /// Leave out all but each object's type and metadata
    #[arg(long)]
    only_metadata: bool,

    /// Put each object's Events in an annotation
    #[arg(long)]
    inject_events: bool,

    /// Show what matches now, and then each change
    #[arg(short, long)]
    watch: bool,

    /// table, wide, json, yaml, name, csv, jsonpath=TEMPLATE or custom-columns=HEADING:PATH,...
    #[arg(short, long, value_name = "FORMAT", default_value = "table", value_parser = Format::parse)]
    output: Format,

    #[command(flatten)]
    location: Location,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let host = client::connect(&args.location, "moorline").await?;
    let subject = Subject::resolve(&host, &args.what, &args.filters.cluster).await?;
    ensure!(
        !args.watch || !subject.is_collection,
        "only one type can be watched at a time; name one"
    );
    let owner_type = match &args.owner_type {
        Some(name) => Some(subject.qualified_name(name)?),
        None => None,
    };
    let mut query = form_urlencoded::Serializer::new(String::new());
    query
        .extend_pairs(args.parameters(owner_type, jiff::Timestamp::now()))
        .extend_pairs(args.filters.parameters())
        .extend_pairs(&subject.parameters);
    args.at.into_iter().for_each(moment::announce);
    let url = format!("{}?{}", subject.path, query.finish());
    let printer = Printer { host, format: args.output, with_namespace: subject.namespaced };
    if args.watch {
        printer.watch(&url).await?
    } else {
        printer.list(&url).await?
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn parameters(
        &self,
        owner_type: Option<String>,
        now: jiff::Timestamp,
    ) -> Vec<(&'static str, String)> {
        let flag = |on: bool| on.then(|| "true".to_owned());
        let all = [
            ("names", Some(self.names.join(","))),
            ("since", self.since.as_deref().map(|time| absolute(time, now))),
            ("before", self.before.as_deref().map(|time| absolute(time, now))),
            ("at", self.at.map(|time| time.to_string())),
            ("ownerName", self.owner.clone()),
            ("ownerUID", self.owner_uid.clone()),
            ("ownerGR", owner_type),
            ("ownerSeniority", self.seniority.map(|count| count.to_string())),
            ("orderby", Some(self.order_by.join(","))),
            ("limit", self.limit.map(|count| count.to_string())),
            ("continue", self.offset.map(|count| count.to_string())),
            ("withRemainingCount", flag(self.remaining_count)),
            ("onlyMetadata", flag(self.only_metadata)),
            ("injectEvents", flag(self.inject_events)),
        ];
        all.into_iter()
            .filter_map(|(name, value)| Some((name, value.filter(|value| !value.is_empty())?)))
            .collect()
    }
}

/// Turns a while ago, such as `90m` or `2d`, into a time, and leaves anything else for the host to judge.
fn absolute(text: &str, now: jiff::Timestamp) -> String {
    let span = text.parse::<jiff::Span>().ok().filter(|_| text.ends_with(char::is_alphabetic));
    let then =
        span.and_then(|span| now.to_zoned(jiff::tz::TimeZone::UTC).checked_sub(span.abs()).ok());
    then.map_or_else(|| text.to_owned(), |then| then.timestamp().to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_while_ago_becomes_a_time() {
        let now = "2030-01-10T12:00:00Z".parse().unwrap();
        for (text, time) in [
            ("90m", "2030-01-10T10:30:00Z"),
            ("2d", "2030-01-08T12:00:00Z"),
            ("2001-01-01", "2001-01-01"),
            ("2001-01-01T00:00:00Z", "2001-01-01T00:00:00Z"),
            ("1000000000", "1000000000"),
        ] {
            assert_eq!(absolute(text, now), time);
        }
    }
}
