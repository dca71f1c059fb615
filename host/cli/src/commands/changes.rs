//! `moorline changes` and `moorline history`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use moorline_core::identity::FLEET_PATH;
use moorline_query::{Condition, MEMBER_ANNOTATION, Path, Test};
use serde_json::{Value, json};

use super::filters::Filters;
use super::moment;
use super::report::{self, Format, Question, list, print_fields, text, title};
use super::subject::each;
use crate::config::Location;
use crate::output;

const PAGE: u64 = 500;

#[derive(clap::Args)]
pub struct Args {
    /// A type such as deploy; several, with commas; or a collection [default: all types but Events]
    what: Option<String>,

    /// Only objects with exactly one of these names
    names: Vec<String>,

    /// From this time on, such as 1h, 03:00 or '2026-01-31 08:00'
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = moment::parse)]
    since: Timestamp,

    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct HistoryArgs {
    /// The object's type, such as deployment, or KIND/NAME
    #[arg(value_name = "KIND")]
    what: String,

    /// Its name
    name: Option<String>,

    /// From this time on, such as 1h or 03:00 [default: all that is kept]
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    since: Option<Timestamp>,

    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct Common {
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    until: Option<Timestamp>,

    #[command(flatten)]
    filters: Filters,

    /// Also show changes of status
    #[arg(long)]
    status: bool,

    /// Show at most this many changes, the latest
    #[arg(long, value_name = "COUNT", default_value_t = 200, value_parser = clap::value_parser!(u64).range(1..))]
    limit: u64,

    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    location: Location,
}

pub async fn run(Args { what, names, since, common }: Args) -> Result<ExitCode> {
    let (what, names) = report::split_object(what, names);
    let (question, _) =
        Question::about(&common.location, what.as_deref(), &names, &common.filters).await?;
    let until = common.until.map_or("now".into(), moment::with_zone);
    eprintln!("From {} to {until}.", moment::with_zone(since));
    let changes = common.fetch(question.with("from", Some(since))).await?;
    if common.output == Format::Json {
        output::line(format_args!("{:#}", json!({"items": changes})))?;
    } else if changes.is_empty() {
        eprintln!(
            "Nothing has changed{}.",
            if common.status { "" } else { ", except perhaps in status" }
        );
    } else {
        changes.iter().try_for_each(|change| print_change(change, false))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn history(HistoryArgs { what, name, since, common }: HistoryArgs) -> Result<ExitCode> {
    let (what, names) = report::split_object(Some(what), name.into_iter().collect());
    ensure!(names.len() == 1, "name one object, as in `moorline history deployment web`");
    let (question, subject) =
        Question::about(&common.location, what.as_deref(), &names, &common.filters).await?;
    ensure!(!subject.is_collection, "name one type, such as deployment");
    let is_json = common.output == Format::Json;
    let whole = question.clone().with("from", since).with("wholeValues", Some(true));
    let changes = common.fetch(whole.with("objects", is_json.then_some(true))).await?;
    let mut present = question.clone();
    present.parameters.retain(|(name, _)| *name != "resources");
    let present = present.with("onlyMetadata", Some(true)).ask_quietly(&subject.path).await?;
    let kind = changes.iter().chain(each(&present["items"])).find_map(|it| it["kind"].as_str());
    let Some(kind) = kind else {
        anyhow::bail!(
            "no such object is mirrored, or was within history; check its name, and --namespace"
        );
    };
    let events = match subject.is_mirrored("events") {
        true => events(question, kind, &names[0], [since, common.until]).await?,
        false => Vec::new(),
    };
    if is_json {
        return output::line(format_args!("{:#}", json!({"items": changes, "events": events})))
            .map(|()| ExitCode::SUCCESS);
    }
    if changes.is_empty() {
        eprintln!(
            "It has not changed within history{}.",
            if common.status { "" } else { ", except perhaps in status" }
        );
    }
    let mut all = Vec::from_iter(changes.iter().map(|it| (time_of(&it["time"]), it)));
    all.extend(events.iter().map(|it| (time_of_event(it), it)));
    all.sort_by_key(|(time, _)| *time);
    for (time, item) in all {
        if item["action"].is_string() && item["fields"].is_array() {
            print_change(item, true)?;
            continue;
        }
        let [level, reason, message] = ["type", "reason", "message"].map(|key| text(&item[key]));
        let member = text(&item["metadata"]["annotations"][MEMBER_ANNOTATION]);
        output::line(format_args!(
            "{}  {member}  Event {level} {reason}: {message}",
            moment::local(time)
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Common {
    /// The earliest first.
    async fn fetch(&self, question: Question) -> Result<Vec<Value>> {
        let question = question.with("to", self.until).with("status", self.status.then_some(true));
        let mut changes = Vec::new();
        let mut token = None;
        loop {
            let left = self.limit - changes.len() as u64;
            let page = question
                .clone()
                .with("limit", Some(left.min(PAGE)))
                .with("continue", token.as_ref());
            let page = if token.is_none() {
                page.ask("/changes").await?
            } else {
                page.ask_quietly("/changes").await?
            };
            changes.extend(each(&page["items"]).cloned());
            token = page["continue"].as_str().map(String::from);
            if token.is_none() {
                break;
            } else if changes.len() as u64 >= self.limit {
                eprintln!("There are earlier changes; raise --limit, or narrow the question.");
                break;
            }
        }
        changes.reverse();
        Ok(changes)
    }
}

/// The Events about an object: those that there are, and those that have been deleted within history.
async fn events(
    mut question: Question,
    kind: &str,
    name: &str,
    [since, until]: [Option<Timestamp>; 2],
) -> Result<Vec<Value>> {
    question.parameters.retain(|(name, _)| ["clusters", "namespaces"].contains(name));
    let about = [("kind", kind), ("name", name)].map(|(field, value)| {
        Condition::Field(Path::of_keys(["involvedObject", field]), Test::In([value.into()].into()))
            .to_string()
    });
    let question = question.with("fieldSelector", Some(about.join(","))).with("limit", Some(PAGE));
    let present = question.ask_quietly(&format!("{FLEET_PATH}/api/v1/events")).await;
    let past = question
        .with("resources", Some("/events"))
        .with("objects", Some(true))
        .ask_quietly("/changes")
        .await;
    let [present, past] = [present, past].map(|answer| {
        answer
            .inspect_err(|error| eprintln!("warning: some Events may be missing: {error}"))
            .unwrap_or_default()
    });
    let deleted =
        each(&past["items"]).filter(|it| it["action"] == "deleted").map(|it| &it["before"]);
    let is_asked = |time| since.is_none_or(|it| time >= it) && until.is_none_or(|it| time <= it);
    let all = each(&present["items"]).chain(deleted).filter(|it| is_asked(time_of_event(it)));
    let by_uid: BTreeMap<_, _> =
        all.map(|it| (it["metadata"]["uid"].to_string(), it.clone())).collect();
    Ok(by_uid.into_values().collect())
}

fn time_of(text: &Value) -> Timestamp {
    text.as_str().and_then(|it| it.parse().ok()).unwrap_or_default()
}

fn time_of_event(event: &Value) -> Timestamp {
    let times =
        ["/series/lastObservedTime", "/lastTimestamp", "/eventTime", "/metadata/creationTimestamp"];
    times
        .into_iter()
        .find_map(|it| event.pointer(it).filter(|it| it.is_string()))
        .map(time_of)
        .unwrap_or_default()
}

fn print_change(change: &Value, shows_diffs: bool) -> Result<()> {
    let [member, action] = ["member", "action"].map(|key| text(&change[key]));
    let mut line = format!(
        "{}  {member}  {} {action}",
        moment::local(time_of(&change["time"])),
        title(change)
    );
    let managers = list(&change["managers"]);
    if !managers.is_empty() {
        line += &format!(" by {managers}");
    }
    if let Some(snapshot) = change["propagation"]["snapshot"].as_u64() {
        let commit = change["propagation"].get("commit").filter(|it| it.is_string());
        line += &format!(
            ", from snapshot {snapshot}{}",
            commit.map(|it| format!(" of commit {}", text(it))).unwrap_or_default()
        );
    }
    output::line(line)?;
    print_fields(change, "    ", shows_diffs)
}
