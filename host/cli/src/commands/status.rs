//! `moorline status`.

use std::process::ExitCode;

use anyhow::Result;
use moorline_core::resource::{ResourceType, pediaclusters};
use moorline_core::text;
use moorline_hub::member_state::status::{Status, SyncCondition};
use moorline_mirror::ha;
use moorline_propagate::status::propagations;
use moorline_store::plugins;

use crate::client;
use crate::config::Location;
use crate::output::{self, Format};

/// A cause that many resources share is not worth more lines than this.
const MAX_PROBLEMS: usize = 10;
const MAX_GROUPS: usize = 20;
/// A sink that is less far behind is merely busy.
const SINK_GRACE_SECONDS: u64 = 5;

#[derive(clap::Args)]
pub struct Args {
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,

    #[command(flatten)]
    location: Location,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let list = client::local_objects(&args.location, &pediaclusters()).await?;
    if args.output == Format::Json {
        return output::line(format_args!("{list:#}")).map(|()| ExitCode::SUCCESS);
    }
    let members = client::statuses::<Status>(&list)?;
    output::table(
        ["NAME", "READY", "VERSION", "SYNCING", "APISERVER"],
        members.iter().map(|(name, status)| summary(name, status)),
    )?;
    if args.output == Format::Wide {
        let rows = members.iter().flat_map(|(name, status)| {
            streams(status).map(|(resource, state)| {
                [
                    name.clone(),
                    resource,
                    state_of(state).into(),
                    state.last_transition_time.clone(),
                    state.message.clone(),
                ]
            })
        });
        output::line("")?;
        output::table(["MEMBER", "RESOURCE", "STATE", "SINCE", "MESSAGE"], rows)?;
    }
    let mut problems: Vec<_> = members
        .iter()
        .flat_map(|(name, status)| {
            problems(status).map(move |problem| text::printable(&format!("{name}: {problem}")))
        })
        .collect();
    problems.extend(show_hosts(&args.location).await?);
    let hub = client::hub(&args.location).await?.unwrap_or_default();
    problems.extend(hub.problems.iter().map(|problem| text::printable(&format!("hub: {problem}"))));
    let access =
        client::statuses_if_served(&args.location, &moorline_api::access_problems()).await?;
    problems.extend(access.into_iter().map(|(_, moorline_api::AccessStatus { problem })| problem));
    let groups = client::pending_deletions(&args.location).await?;
    problems.extend(groups.iter().take(MAX_GROUPS).map(|group| group.question()));
    if groups.len() > MAX_GROUPS {
        let more = groups.len() - MAX_GROUPS;
        problems.push(format!("and {more} more groups; see `moorline confirm --dry-run`"));
    }
    let plugins = client::local_objects(&args.location, &plugins::status::plugins()).await?;
    for (name, plugin) in client::statuses::<plugins::status::Status>(&plugins)? {
        if plugin.is_refused() {
            problems.push(text::printable(&format!("plugin {name}: {}", plugin.last_error)));
        }
        if let Some(seconds @ SINK_GRACE_SECONDS..) = plugin.behind_seconds {
            let cause = match &*plugin.last_error {
                _ if plugin.is_refused() => "; see the host's log".into(),
                "" => String::new(),
                error => format!("; its last error: {error}"),
            };
            problems.push(text::printable(&format!("sink {name} is {seconds} s behind{cause}")));
        }
    }
    for (_, status) in client::statuses_if_served(&args.location, &propagations()).await? {
        problems.extend(propagation(&status));
    }
    if !problems.is_empty() {
        output::line(format_args!("\n{}", problems.join("\n")))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints the hosts, if this is one of several, and returns their problems.
async fn show_hosts(location: &Location) -> Result<Vec<String>> {
    let hosts: Vec<(_, ha::status::Status)> =
        client::statuses_if_served(location, &ha::status::hosts()).await?;
    if !hosts.is_empty() {
        let rows = hosts.iter().map(|(name, host)| {
            [
                name.clone(),
                host.leads.to_string(),
                host.members.to_string(),
                host.sharding_name.clone(),
            ]
        });
        output::line("")?;
        output::table(["HOST", "LEADS", "MEMBERS", "SHARD"], rows)?;
    }
    let problems = hosts
        .iter()
        .flat_map(|(name, host)| host.problems.iter().map(move |problem| (name, problem)));
    Ok(problems
        .map(|(name, problem)| text::printable(&format!("host {name}: {problem}")))
        .collect())
}

pub(super) fn propagation(
    status: &moorline_propagate::status::Status,
) -> impl Iterator<Item = String> {
    let moorline_propagate::status::Status { bindings, fully_applied, healthy, waiting, .. } =
        status;
    let summary = format!(
        "{fully_applied} of {bindings} templates are fully applied, and {waiting} wait; {healthy} are healthy"
    );
    let bundles = status.bundles.iter().map(|(name, problem)| match problem {
        Some(problem) => format!("Bundle {name} is not healthy: {problem}"),
        None => format!("Bundle {name} is healthy"),
    });
    let snapshot = status.snapshot.iter().map(ToString::to_string);
    let next = status.next_snapshot.iter().filter(|line| !status.problems.contains(line));
    let rest = next.chain(&status.problems).chain(&status.reasons);
    let more = (status.unlisted > 0).then(|| {
        format!(
            "and {} more such lines; `moorline explain` shows any one template",
            status.unlisted
        )
    });
    let rest = rest.chain(&status.unhealthy).chain(&more).chain(&status.notes);
    let rest: Vec<_> = rest.cloned().collect();
    let lines = snapshot.chain([summary]).chain(bundles).chain(rest);
    lines.map(|line| text::printable(&format!("propagation: {line}")))
}

fn summary(name: &str, status: &Status) -> [String; 5] {
    let ready = status
        .conditions
        .iter()
        .find(|condition| condition.r#type == "Ready")
        .map(|ready| ready.status.clone());
    let syncing = streams(status).filter(|(_, state)| state_of(state) == "Syncing").count();
    let share = format!("{syncing}/{}", streams(status).count());
    [
        name.to_owned(),
        ready.unwrap_or_default(),
        status.version.clone(),
        share,
        status.apiserver.clone(),
    ]
}

fn state_of(state: &SyncCondition) -> &str {
    if state.status == "Syncing" && state.initial_list_phase { "Listing" } else { &state.status }
}

fn streams(status: &Status) -> impl Iterator<Item = (String, &SyncCondition)> {
    let resources = status
        .sync_resources
        .iter()
        .flat_map(|group| group.resources.iter().map(move |resource| (group, resource)));
    resources.flat_map(|(group, resource)| {
        resource.sync_conditions.iter().map(|state| {
            (ResourceType::new(&group.group, &state.version, &resource.name).to_string(), state)
        })
    })
}

fn problems(status: &Status) -> impl Iterator<Item = String> {
    let mut causes: Vec<_> = status
        .conditions
        .iter()
        .filter(|condition| condition.r#type != "Ready")
        .map(|condition| condition.message.clone())
        .collect();
    causes.dedup();
    let troubled = streams(status).filter(|(_, state)| !state.message.is_empty());
    let mut resources: Vec<_> =
        troubled.map(|(resource, state)| format!("{resource}: {}", state.message)).collect();
    if resources.len() > MAX_PROBLEMS {
        let more = resources.split_off(MAX_PROBLEMS).len();
        resources.push(format!("and {more} more resources; see `moorline status -o wide`"));
    }
    causes.into_iter().filter(|cause| !cause.is_empty()).chain(resources)
}
