//! `moorline cordon`, `drain`, `uncordon` and `rebalance`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use moorline_core::text::printable;
use moorline_core::units::parse_duration;
use moorline_hub::admin::{MoveCommand, MoveReport};
use tokio::time::{Instant, sleep};

use crate::config::Location;
use crate::{client, output};

const POLL: Duration = Duration::from_millis(500);
const BETWEEN_LISTS: Duration = Duration::from_secs(3);
const MAX_SHOWN_WHILE_MOVING: usize = 5;

#[derive(clap::Args)]
pub struct MemberArgs {
    /// The member's name
    member: String,

    #[command(flatten)]
    location: Location,
}

#[derive(clap::Args)]
#[command(
    after_help = "Exit code: 0 once all has moved or is in other members too, and otherwise 1."
)]
pub struct DrainArgs {
    #[command(flatten)]
    target: MemberArgs,

    /// Vouch that nothing runs in this unreachable member, so that `purgeMode: Directly` may start another copy
    #[arg(long)]
    lost: bool,

    /// How long to follow the drain. It goes on after that
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    timeout: Duration,

    /// Start the drain, and do not follow it
    #[arg(long, conflicts_with = "timeout")]
    no_wait: bool,
}

#[derive(clap::Args)]
pub struct RebalanceArgs {
    /// The template or Bundle, such as deployment/web or bundle/shop
    #[arg(value_name = "KIND/NAME", required_unless_present = "all")]
    object: Option<String>,

    /// Only in this namespace
    #[arg(long, short, conflicts_with = "all")]
    namespace: Option<String>,

    /// Every template and Bundle
    #[arg(long, conflicts_with = "object")]
    all: bool,

    #[command(flatten)]
    location: Location,
}

async fn send(location: &Location, command: MoveCommand) -> Result<MoveReport> {
    let request = http::Request::post("/admin/move").body(serde_json::to_vec(&command)?)?;
    client::connect(location, "moorline").await?.request(request).await.map_err(client::explain)
}

fn done(message: String) -> Result<ExitCode> {
    output::line(printable(&message)).map(|()| ExitCode::SUCCESS)
}

fn list(heading: &str, lines: &[String]) -> Result<()> {
    if !lines.is_empty() {
        output::line(heading)?;
    }
    lines.iter().try_for_each(|line| output::line(format_args!("  {}", printable(line))))
}

pub async fn cordon(MemberArgs { member, location }: MemberArgs) -> Result<ExitCode> {
    send(&location, MoveCommand::Cordon(member.clone())).await?;
    done(format!("{member} is cordoned. It keeps what it has, and takes nothing new."))
}

pub async fn uncordon(MemberArgs { member, location }: MemberArgs) -> Result<ExitCode> {
    send(&location, MoveCommand::Uncordon(member.clone())).await?;
    done(format!(
        "{member} takes new templates. To bring back what has left it, use `moorline rebalance`."
    ))
}

pub async fn drain(DrainArgs { target, lost, timeout, no_wait }: DrainArgs) -> Result<ExitCode> {
    let MemberArgs { member, location } = target;
    let command = if lost { MoveCommand::DeclareLost } else { MoveCommand::Drain };
    let mut report = send(&location, command(member.clone())).await?;
    done(format!("{member} is being drained. `moorline uncordon {member}` ends that."))?;
    if no_wait {
        return Ok(ExitCode::SUCCESS);
    }
    let deadline = Instant::now() + timeout;
    let mut shown: Option<(Instant, Vec<String>)> = None;
    while !report.moving.is_empty() && Instant::now() < deadline {
        if shown
            .as_ref()
            .is_none_or(|(time, lines)| *lines != report.moving && time.elapsed() >= BETWEEN_LISTS)
        {
            let first = &report.moving[..report.moving.len().min(MAX_SHOWN_WHILE_MOVING)];
            list(&format!("Still moving: {}", report.moving.len()), first)?;
            shown = Some((Instant::now(), report.moving));
        }
        sleep(POLL).await;
        report = send(&location, MoveCommand::Progress(member.clone())).await?;
    }
    list("These stay, and other members have them too:", &report.duplicated)?;
    list("These cannot move:", &report.stuck)?;
    list("These are still moving:", &report.moving)?;
    if !report.moving.is_empty() {
        bail!(
            "the drain of {member} has not ended within {timeout:?}; it goes on, and this command follows it again"
        );
    }
    ensure!(
        report.stuck.is_empty(),
        "{member} is not empty; each of these moves as soon as it can"
    );
    done(format!("{member} is drained."))
}

pub async fn rebalance(
    RebalanceArgs { object, namespace, location, .. }: RebalanceArgs,
) -> Result<ExitCode> {
    let query = object.map(|object| super::explain::query(&object, namespace)).transpose()?;
    let is_one = query.is_some();
    let report = send(&location, MoveCommand::Rebalance(query)).await?;
    list("Their members are being chosen afresh:", &report.moving)?;
    list("These cannot be rebalanced:", &report.stuck)?;
    ensure!(!report.moving.is_empty() || !is_one, "nothing was rebalanced");
    Ok(ExitCode::SUCCESS)
}
