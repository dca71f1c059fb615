//! `moorline logs`: the logs of the pods that a search matches, from every member.

mod stream;

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use moorline_core::identity::FLEET_PATH;
use moorline_core::object::MEMBER_ANNOTATION;
use moorline_core::text::printable;
use serde_json::Value;
use tokio::time::MissedTickBehavior;

use self::stream::{Failure, Position, Source};
use super::filters::Filters;
use super::moment;
use super::subject::Subject;
use crate::client;
use crate::config::Location;

/// How often it searches for new pods, and opens again what has ended. Neither loses a line.
const INTERVAL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// Only pods with exactly one of these names
    #[arg(value_parser = pod_name)]
    names: Vec<String>,

    #[command(flatten)]
    filters: Filters,

    /// Only containers with one of these names
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    container: Vec<String>,

    /// How many earlier lines to show of each container; the default is 10, or all with --since
    #[arg(long, value_name = "COUNT")]
    tail: Option<u32>,

    /// Show the lines since this time, such as 03:00, 2h or '2026-01-31 08:00'
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    since: Option<jiff::Timestamp>,

    /// Put each line's time before it
    #[arg(long)]
    timestamps: bool,

    /// Show the earlier lines and exit
    #[arg(long)]
    no_follow: bool,

    /// What kubectl needs, and is the default here.
    #[arg(long = "follow", hide = true, conflicts_with = "no_follow")]
    _follow: bool,

    /// The most containers to read at once
    #[arg(long, value_name = "COUNT", default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=1000))]
    max_containers: u16,

    #[command(flatten)]
    location: Location,
}

fn pod_name(text: &str) -> Result<String, &'static str> {
    match text.contains('/') {
        true => Err(
            "give a pod's name alone, or choose pods with --cluster, --namespace and --selector",
        ),
        false => Ok(text.to_owned()),
    }
}

/// What is known of a container that the search has matched.
enum State {
    Reading,
    /// To be opened again from here.
    Paused(Position),
    /// It is read to its end. Only a further restart adds lines.
    Stopped(Position),
    Refused,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let mut config = client::config(&args.location, "moorline").await?;
    // A quiet container is no fault.
    config.read_timeout = None;
    let host = kube::Client::try_from(config)?;
    let is_bare = |(name, value): &(_, String)| {
        *name == "fieldSelector" && !value.contains(['=', '.', '<', '>'])
    };
    ensure!(
        !args.filters.parameters().iter().any(is_bare),
        "-f takes a field selector here, such as spec.nodeName=n1; following needs no flag"
    );
    Subject::resolve(&host, "pods", &args.filters.cluster).await?;
    let (first, pods) = args.search(&host).await?;
    if first.is_empty() {
        let why = match (pods, args.container.is_empty()) {
            (0, _) => "no pod matches",
            (_, true) => "no container of the pods that match has started",
            (_, false) => "the pods that match have started no container of that name",
        };
        ensure!(!args.no_follow, "{why}");
        eprintln!("waiting, since {why}");
    }
    let open = |source: Source, from: Position| {
        stream::read(&host, source, from, !args.no_follow, args.timestamps)
    };
    let earlier = Position::start(args.since, args.tail.or(args.since.is_none().then_some(10)));
    let mut states: BTreeMap<_, _> = first.iter().map(|it| (it.key(), State::Reading)).collect();
    let mut reading: FuturesUnordered<_> =
        first.into_iter().map(|source| open(source, earlier.clone())).collect();
    let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + INTERVAL, INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut warnings = Warnings::default();
    while !(args.no_follow && reading.is_empty()) {
        tokio::select! {
            Some((source, position, outcome)) = reading.next() => {
                let state = match outcome {
                    Ok(()) if source.is_running => State::Paused(position),
                    Ok(()) => State::Stopped(position),
                    Err(Failure::Output(error)) => return Err(error),
                    Err(Failure::Refused(why)) => {
                        states.remove(&source.key());
                        warnings.once(format!("{}: {why}", source.member));
                        let is_refused = |state| matches!(state, &State::Refused);
                        ensure!(!states.values().all(is_refused), "no log can be read");
                        State::Refused
                    }
                    Err(Failure::Broken(why)) => {
                        warnings.once(format!("{}: {why}", source.member));
                        State::Paused(position)
                    }
                };
                states.insert(source.key(), state);
            }
            _ = ticks.tick(), if !args.no_follow => match args.search(&host).await {
                Err(error) => warnings.once(format!("{error:#}")),
                Ok((sources, _)) => {
                    let matched: BTreeSet<_> = sources.iter().map(Source::key).collect();
                    states.retain(|key, state| matches!(state, State::Reading) || matched.contains(key));
                    for source in sources {
                        let from = match states.get(&source.key()) {
                            Some(State::Reading | State::Refused) => continue,
                            Some(State::Stopped(position)) if position.restarts == Some(source.restarts) => continue,
                            Some(State::Paused(position) | State::Stopped(position)) => position.clone(),
                            None => Position::start(args.since, None),
                        };
                        states.insert(source.key(), State::Reading);
                        reading.push(open(source, from));
                    }
                }
            },
        }
    }
    Ok(if warnings.0.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Args {
    /// Also says how many pods match.
    async fn search(&self, host: &kube::Client) -> Result<(Vec<Source>, usize)> {
        let most = usize::from(self.max_containers);
        let names = Some(self.names.join(",")).filter(|names| !names.is_empty());
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(self.filters.parameters())
            .extend_pairs(names.map(|names| ("names", names)))
            .append_pair("limit", &(most + 1).to_string())
            .finish();
        let request = http::Request::get(format!("{FLEET_PATH}/api/v1/pods?{query}"));
        let answer = tokio::time::timeout(client::TIMEOUT, host.request(request.body(Vec::new())?));
        let list: Value = answer
            .await
            .context("the host does not answer; see its log")?
            .map_err(client::explain)?;
        let pods = list["items"].as_array().map_or(&[][..], Vec::as_slice);
        let is_asked =
            |it: &Source| self.container.is_empty() || self.container.contains(&it.container);
        let sources: Vec<_> = pods.iter().flat_map(started).filter(is_asked).collect();
        ensure!(
            pods.len().max(sources.len()) <= most,
            "more than {most} containers match; narrow the search, or raise --max-containers"
        );
        Ok((sources, pods.len()))
    }
}

/// The pod's containers that have a log.
fn started(pod: &Value) -> impl Iterator<Item = Source> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let lists = ["initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses"];
    let statuses = lists.into_iter().filter_map(|list| pod["status"][list].as_array()).flatten();
    statuses.filter_map(move |status| {
        let is_running = status["state"]["running"].is_object();
        let has_stopped =
            ["state", "lastState"].iter().any(|it| status[it]["terminated"].is_object());
        let metadata = &pod["metadata"];
        (is_running || has_stopped).then(|| Source {
            member: text(&metadata["annotations"][MEMBER_ANNOTATION]),
            namespace: text(&metadata["namespace"]),
            pod: text(&metadata["name"]),
            uid: text(&metadata["uid"]),
            container: text(&status["name"]),
            restarts: status["restartCount"].as_u64().unwrap_or_default(),
            is_running,
        })
    })
}

/// A fault that lasts would otherwise be told at each attempt.
#[derive(Default)]
struct Warnings(BTreeSet<String>);

impl Warnings {
    const MAX_REMEMBERED: usize = 1000;

    fn once(&mut self, text: String) {
        if self.0.len() == Self::MAX_REMEMBERED {
            self.0.clear();
        }
        if !self.0.contains(&text) {
            eprintln!("warning: {}", printable(&text));
            self.0.insert(text);
        }
    }
}
