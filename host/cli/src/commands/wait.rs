//! `moorline wait`: for a pipeline that must know when its change runs.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use moorline_core::id::Id;
use moorline_core::text::{nearest, printable};
use moorline_core::units::parse_duration;
use moorline_propagate::status::{Status, propagations};
use tokio::time::{Instant, sleep};

use crate::config::Location;
use crate::{client, output};

const POLL: Duration = Duration::from_secs(1);
/// The host may not have noticed a file that was saved just now.
const STEADY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// The Bundles to wait for, as NAME or bundle/NAME; by default, everything that is propagated
    #[arg(value_name = "BUNDLE")]
    bundles: Vec<String>,

    /// Also wait until the host has read this git commit of the hub's folder
    #[arg(long, value_name = "HASH", value_parser = parse_commit)]
    commit: Option<String>,

    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    timeout: Duration,

    #[command(flatten)]
    location: Location,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let deadline = Instant::now() + args.timeout;
    let mut healthy_since = None;
    loop {
        let status = client::statuses_if_served(&args.location, &propagations()).await;
        let status = status.map(|mut all| all.pop().map(|(_, status)| status));
        let obstacle = match &status {
            Ok(Some(status)) => match args.obstacle(status) {
                None => args.unconfirmed().await.unwrap_or_else(|error| Some(format!("{error:#}"))),
                obstacle => obstacle,
            },
            Ok(None) => Some("the host does not propagate; start it with --propagate".into()),
            Err(error) => Some(format!("{error:#}")),
        };
        let Some(obstacle) = obstacle else {
            if healthy_since.get_or_insert_with(Instant::now).elapsed() >= STEADY {
                return output::line("It is healthy in every member.").map(|()| ExitCode::SUCCESS);
            }
            sleep(POLL).await;
            continue;
        };
        if Instant::now() >= deadline {
            let lines = status.iter().flatten().flat_map(super::status::propagation);
            let lines: String = lines.map(|line| format!("\n{line}")).collect();
            bail!("gave up after {:?}: {}{lines}", args.timeout, printable(&obstacle));
        }
        healthy_since = None;
        sleep(POLL).await;
    }
}

impl Args {
    /// While a removal waits, the members are not as the hub says. Named Bundles concern only their own files.
    async fn unconfirmed(&self) -> Result<Option<String>> {
        let own: Vec<_> = self.names().map(|name| Id::of_bundle(name).to_string()).collect();
        let is_about_all = own.is_empty() || self.commit.is_some();
        let mut groups = client::pending_deletions(&self.location).await?.into_iter();
        let group =
            groups.find(|it| is_about_all || it.items.iter().any(|item| own.contains(item)));
        Ok(group.map(|group| group.question()))
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.bundles.iter().map(|it| it.split_once('/').map_or(&**it, |(_, name)| name))
    }

    fn obstacle(&self, status: &Status) -> Option<String> {
        let present = status.snapshot.as_ref().and_then(|stamp| stamp.commit.as_deref());
        if let Some(wanted) =
            self.commit.as_ref().filter(|it| !present.is_some_and(|commit| commit.starts_with(*it)))
        {
            return Some(format!(
                "the snapshot is at {}, and not at {wanted}",
                present.unwrap_or("no commit")
            ));
        }
        if status.next_snapshot.is_some() || status.snapshot.is_none() {
            return Some(
                status.next_snapshot.clone().unwrap_or_else(|| "there is no snapshot yet".into()),
            );
        }
        let of_bundle =
            |name: &str| match (status.bundles.get(name), nearest(name, status.bundles.keys())) {
                (Some(problem), _) => {
                    problem.as_ref().map(|it| format!("Bundle {name} is not healthy: {it}"))
                }
                (None, Some(meant)) => {
                    Some(format!("there is no Bundle `{name}`; did you mean `{meant}`?"))
                }
                (None, None) => Some(format!("there is no Bundle `{name}`")),
            };
        if !self.bundles.is_empty() {
            return self.names().find_map(of_bundle);
        }
        let Status { bindings, healthy, waiting, is_deciding, .. } = status;
        status.bundles.keys().find_map(|name| of_bundle(name)).or_else(|| {
            (healthy < bindings || *bindings == 0 || *waiting > 0 || *is_deciding).then(|| {
                format!("{healthy} of {bindings} templates are healthy, and {waiting} wait")
            })
        })
    }
}

fn parse_commit(text: &str) -> Result<String, &'static str> {
    let is_hash = text.len() >= 4 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hash.then(|| text.to_lowercase()).ok_or("give its hash, as `git rev-parse HEAD` prints it")
}
