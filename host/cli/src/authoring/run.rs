//! `moorline plugin run`: what a plugin makes of each object, for each member.

mod interpret;

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use moorline_core::object::Object;
use moorline_core::text;
use moorline_sandbox::wit::delivery::{Action, Event, ObjectEvent};
use moorline_sandbox::wit::gate::{Hold, Placement, Timing};
use moorline_sandbox::wit::{Header, Member};
use moorline_sandbox::{
    Audit, CallError, Filter, Gate, Interpreter, QuestionContext, Scorer, Sink, World, with_lookups,
};
use moorline_store::findings::Finding;
use moorline_store::plugins::Direction;
use serde_json::Value;

use super::input;
use super::lookup_files::LookupFiles;
use super::trial::{Cache, PluginArgs, Trial};

const SKIPPED: &str = "skipped, since the plugin or its configuration does not match it";
const NOT_OUTBOUND: &str = "skipped, since it is an inbound filter; add `match: {directions: [outbound]}` to its configuration";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    plugin: PluginArgs,
    /// Files of objects or lists, in YAML or JSON; - is standard input. A predicate or scorer takes bindings or templates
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
    /// A file of objects for lookups to find, on the hub and in every member; may be repeated
    #[arg(long, value_name = "FILE")]
    lookups: Vec<PathBuf>,
    #[command(flatten)]
    interpreter: interpret::Args,
}

pub async fn run(args: Args) -> Result<()> {
    let trial = Trial::load(&args.plugin, Cache::Users).await?;
    let work = async {
        match trial.world() {
            World::Transform => filter(&trial, &args).await,
            World::Predicate => gate(&trial, &args).await,
            World::Sink => sink(&trial, &args).await,
            World::Interpreter => interpreter(&trial, &args).await,
            World::Scorer => scorer(&trial, &args).await,
            World::Audit => audit(&trial, &args).await,
            World::Storage => bail!(
                "a storage plugin gives no verdicts; try it with `moorline plugin verify` or `bench`"
            ),
        }
    };
    with_lookups(LookupFiles::read(&args.lookups, &args.members)?, work).await?;
    let stats = &trial.setup.stats;
    stats.counters().iter().for_each(|(name, count)| eprintln!("counter {name}: {count}"));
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
        let context = &question_about(&object);
        answer("may sync", gate.may_sync(&binding, now, context).await.map(timing))?;
        for member in &args.members {
            let name = text::printable(&member.name);
            if !trial.matching.covers_member(&member.name) {
                say!("  {name}: {SKIPPED}")?;
                continue;
            }
            answer(
                &format!("may place on {name}"),
                gate.may_place(&binding, member, context).await.map(placement),
            )?;
            let may_write = gate.may_write(&binding, member, &args.members, now, context).await;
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
                Ok(()) => say!("{subject}: delivered to the plugin"),
                Err(error) => say!("{subject}: failed: {error}"),
            }?;
        }
    }
    Ok(())
}

async fn interpreter(trial: &Trial, args: &Args) -> Result<()> {
    let interpreter = trial.start(Interpreter::start).await?;
    let inputs = args.interpreter.read()?;
    let mut knows_any = false;
    for object in input::read(&args.files)? {
        if trial.matches(interpreter.manifest(), &object.identity().into()) {
            knows_any |= inputs.show(&interpreter, &title(&object), &object, &args.members).await?;
        } else {
            say!("{}: {SKIPPED}", title(&object))?;
        }
    }
    anyhow::ensure!(
        knows_any,
        "the interpreter knows none of these kinds; compare their apiVersion and kind with those that it is for"
    );
    Ok(())
}

async fn scorer(trial: &Trial, args: &Args) -> Result<()> {
    let scorer = trial.start(Scorer::start).await?;
    let mut members = args.members.clone();
    members.retain(|member| trial.matching.covers_member(&member.name));
    for object in input::read(&args.files)? {
        let binding = input::binding(&object);
        if !trial.matches(scorer.manifest(), &binding.template) {
            say!("{}: {SKIPPED}", title(&object))?;
            continue;
        }
        say!("{}", title(&object))?;
        match scorer.score(&binding, &members, &question_about(&object)).await {
            Ok(scores) => members.iter().zip(scores).try_for_each(|(member, score)| {
                say!("  {}: {score}", text::printable(&member.name))
            }),
            Err(error) => say!("  failed: {error}"),
        }?;
    }
    Ok(())
}

async fn audit(trial: &Trial, args: &Args) -> Result<()> {
    let audit = trial.start(Audit::start).await?;
    for object in input::read(&args.files)? {
        let header = Header::from(object.identity());
        for member in &args.members {
            let subject = format!("{} in {}", title(&object), text::printable(&member.name));
            if !trial.matches(audit.manifest(), &header)
                || !trial.matching.covers_member(&member.name)
            {
                say!("{subject}: {SKIPPED}")?;
                continue;
            }
            match audit.inspect(&header, object.json(), member).await {
                Err(error) => say!("{subject}: failed: {error}"),
                Ok(findings) if findings.is_empty() => say!("{subject}: no findings"),
                Ok(findings) => findings.into_iter().map(Finding::from).try_for_each(|it| {
                    say!("{subject}: {} {}: {}", it.severity.name(), it.rule, it.message)
                }),
            }?;
        }
    }
    Ok(())
}

/// The object stands for its own manifest, unless it is a binding.
pub fn question_about(object: &Object) -> Arc<QuestionContext> {
    let json = object.json().to_vec();
    let is_binding = object.identity().kind.ends_with("ResourceBinding");
    QuestionContext::new((!is_binding).then(|| Arc::new(move || json.clone()) as _))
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
