//! `moorline plugin run`: a filter's verdict and diff, a predicate's answers or a sink's outcome, for each object and member.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use moorline_core::object::Object;
use moorline_core::text;
use moorline_sandbox::wit::delivery::{Action, Event, ObjectEvent};
use moorline_sandbox::wit::gate::{Hold, Placement, Timing};
use moorline_sandbox::wit::{Header, Member};
use moorline_sandbox::{CallError, Filter, Gate, Sink, World};
use moorline_store::plugins::Direction;
use serde_json::Value;

use super::input;
use super::trial::{Cache, PluginArgs, Trial};

const SKIPPED: &str = "skipped, since the plugin or its configuration does not match it";
const NOT_OUTBOUND: &str = "skipped, since it is an inbound filter; add `match: {directions: [outbound]}` to its configuration";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    plugin: PluginArgs,
    /// Files of objects or lists, in YAML or JSON; - is standard input. A predicate takes bindings or templates
    #[arg(default_value = "-")]
    files: Vec<PathBuf>,
    /// A member and its labels, such as prod,region=eu; may be repeated
    #[arg(long = "member", value_name = "NAME[,KEY=VALUE]...", default_value = "example", value_parser = input::member)]
    members: Vec<Member>,
    /// For a filter: send the objects out to the member, and not into storage
    #[arg(long)]
    outbound: bool,
    /// For a predicate: the time, such as 2030-01-01T09:00:00Z [default: the present]
    #[arg(long, value_name = "TIME")]
    now: Option<Timestamp>,
    /// For a sink: the objects were deleted. Otherwise each was added, or modified if it has come before
    #[arg(long)]
    deleted: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let trial = Trial::load(&args.plugin, Cache::Users).await?;
    match trial.world() {
        World::Transform => filter(&trial, &args).await?,
        World::Predicate => gate(&trial, &args).await?,
        World::Sink => sink(&trial, &args).await?,
        World::Storage => bail!(
            "a storage plugin gives no verdicts; try it with `moorline plugin verify` or `bench`"
        ),
    }
    let stats = &trial.setup.stats;
    ensure!(stats.failures() == 0, "{} of {} calls failed", stats.failures(), stats.calls());
    Ok(())
}

async fn filter(trial: &Trial, args: &Args) -> Result<()> {
    let filter = trial.start(Filter::start).await?;
    let (way, direction) = match args.outbound {
        false => ("from", Direction::Inbound),
        true => ("to", Direction::Outbound),
    };
    let skipped = match direction {
        _ if trial.matching.goes(direction) => SKIPPED,
        Direction::Outbound => NOT_OUTBOUND,
        Direction::Inbound => "skipped, since it is an outbound filter; pass --outbound",
    };
    for before in input::read(&args.files)? {
        let is_matched = trial.matching.goes(direction)
            && trial.matches(filter.manifest(), &before.identity().into());
        for member in &args.members {
            let subject = format!("{} {way} {}", title(&before), text::printable(&member.name));
            if !is_matched || !trial.matching.covers_member(&member.name) {
                say!("{subject}: {skipped}")?;
                continue;
            }
            let mut after = before.clone();
            match filter
                .apply(&mut after, direction.into(), member, moorline_sandbox::GuestOutput::Shown)
                .await
            {
                Err(error) => say!("{subject}: failed: {error}"),
                Ok(ControlFlow::Break(())) => say!("{subject}: dropped"),
                Ok(ControlFlow::Continue(())) => {
                    match diff(before.json(), after.json())?.trim_end() {
                        "" => say!("{subject}: unchanged"),
                        diff => say!("{subject}: changed\n{diff}"),
                    }
                }
            }?;
        }
    }
    Ok(())
}

async fn gate(trial: &Trial, args: &Args) -> Result<()> {
    let gate = trial.start(Gate::start).await?;
    let now = args.now.unwrap_or_else(Timestamp::now).as_millisecond().try_into().unwrap_or(0);
    for object in input::read(&args.files)? {
        let binding = input::binding(&object);
        if !trial.matches(gate.manifest(), &binding.template) {
            say!("{}: {SKIPPED}", title(&object))?;
            continue;
        }
        say!("{}", title(&object))?;
        answer("may sync", gate.may_sync(&binding, now).await.map(timing))?;
        for member in &args.members {
            let name = text::printable(&member.name);
            if !trial.matching.covers_member(&member.name) {
                say!("  {name}: {SKIPPED}")?;
                continue;
            }
            answer(
                &format!("may place on {name}"),
                gate.may_place(&binding, member).await.map(placement),
            )?;
            let may_write = gate.may_write(&binding, member, &args.members, now).await;
            answer(&format!("may write to {name}"), may_write.map(timing))?;
        }
    }
    Ok(())
}

async fn sink(trial: &Trial, args: &Args) -> Result<()> {
    let sink = trial.start(Sink::start).await?;
    let mut versions = HashMap::new();
    let mut revision = 0;
    for object in input::read(&args.files)? {
        let header = Header::from(object.identity());
        let previous =
            versions.insert(title(&object), object.json().to_vec()).filter(|_| !args.deleted);
        let (action, what) = match previous {
            _ if args.deleted => (Action::Deleted, "deleted"),
            Some(_) => (Action::Modified, "modified"),
            None => (Action::Added, "added"),
        };
        for member in &args.members {
            let subject = format!("{} {what} in {}", title(&object), text::printable(&member.name));
            if !trial.matches(sink.manifest(), &header)
                || !trial.matching.covers_member(&member.name)
            {
                say!("{subject}: {SKIPPED}")?;
                continue;
            }
            revision += 1;
            let event = Event::Object(ObjectEvent {
                action,
                header: header.clone(),
                member: member.clone(),
                revision,
                object: object.json().to_vec(),
                previous: previous.clone(),
            });
            match sink.deliver(&[event]).await {
                Ok(()) => say!("{subject}: delivered"),
                Err(error) => say!("{subject}: failed: {error}"),
            }?;
        }
    }
    Ok(())
}

fn answer(question: &str, answer: Result<String, CallError>) -> Result<()> {
    say!(
        "  {question}: {}",
        answer.map_or_else(|error| format!("failed: {error}"), |answer| text::printable(&answer))
    )
}

fn timing(timing: Timing) -> String {
    match timing {
        Timing::Proceed(reason) => format!("proceed ({reason})"),
        Timing::Hold(Hold { reason, ask_again_at: None }) => format!("hold ({reason})"),
        Timing::Hold(Hold { reason, ask_again_at: Some(time) }) => {
            let time = time.try_into().ok().and_then(|time| Timestamp::from_millisecond(time).ok());
            format!("hold until {} ({reason})", time.unwrap_or(Timestamp::MAX))
        }
    }
}

fn placement(placement: Placement) -> String {
    match placement {
        Placement::Allow(reason) => format!("allow ({reason})"),
        Placement::Refuse(reason) => format!("refuse ({reason})"),
    }
}

fn title(object: &Object) -> String {
    let identity = object.identity();
    let slash = if identity.namespace.is_empty() { "" } else { "/" };
    text::printable(&format!("{} {}{slash}{}", identity.kind, identity.namespace, identity.name))
}

fn diff(before: &[u8], after: &[u8]) -> Result<String> {
    let parse = |json| serde_json::from_slice::<Value>(json).map(Some);
    Ok(moorline_core::yaml::diff(parse(before)?, parse(after)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_shows_changes_of_value_but_not_of_spelling() {
        assert_eq!(diff(br#"{"b":1,"a":"x"}"#, br#"{ "a": "\u0078", "b": 1 }"#).unwrap(), "");
        assert_eq!(
            diff(br#"{"a":1}"#, br#"{"a":"1"}"#).unwrap(),
            "@@ -1 +1 @@\n-a: 1\n+a: \"1\"\n"
        );
    }

    #[test]
    fn a_diff_cannot_drive_a_terminal() {
        let diff =
            diff(b"{}", br#"{"\u001b[2J":"\u009b\r","lines":"a\n\u001b[2J\u007f\n"}"#).unwrap();
        assert!(
            diff.chars().all(|character| character == '\n' || !character.is_control()),
            "{diff:?}"
        );
    }

    #[test]
    fn a_hold_says_when_it_ends() {
        let hold = Timing::Hold(Hold { reason: "night".into(), ask_again_at: Some(86_400_000) });
        assert_eq!(timing(hold), "hold until 1970-01-02T00:00:00Z (night)");
    }
}
