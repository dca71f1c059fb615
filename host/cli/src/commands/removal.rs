//! `moorline confirm` and `moorline purge`: the operator's word on what the host will not remove by itself.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use moorline_core::resource::{path_segment, pediaclusters};
use moorline_core::text::{self, printable};
use moorline_hub::member_state::status::Status;
use moorline_store::deletion_guard::Group;
use serde::Deserialize;

use crate::config::Location;
use crate::{client, output};

#[derive(clap::Args)]
pub struct ConfirmArgs {
    /// The ids of the waiting groups to approve; --dry-run and `moorline status` show them
    #[arg(value_name = "ID", conflicts_with_all = ["all", "dry_run"])]
    ids: Vec<String>,

    /// Approve every group that waits, without asking
    #[arg(long, conflicts_with = "dry_run")]
    all: bool,

    /// List the waiting groups, and approve nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    location: Location,
}

#[derive(clap::Args)]
pub struct PurgeArgs {
    /// A member that `moorline status` shows as stale
    name: String,

    #[command(flatten)]
    location: Location,
}

#[derive(Deserialize)]
struct Answer {
    begun: Vec<String>,
}

pub async fn confirm(ConfirmArgs { ids, all, dry_run, location }: ConfirmArgs) -> Result<ExitCode> {
    if !ids.is_empty() {
        return approve(&location, &ids).await;
    }
    let groups = client::pending_deletions(&location).await?;
    if groups.is_empty() {
        return output::line("Nothing waits for confirmation.").map(|()| ExitCode::SUCCESS);
    }
    output::line("Waiting for confirmation:")?;
    let is_asked = !all && !dry_run && io::stdin().is_terminal() && io::stdout().is_terminal();
    let mut chosen = Vec::new();
    for group in groups {
        show(&group)?;
        if all || (is_asked && is_agreed()?) {
            chosen.push(group.id);
        }
    }
    ensure!(
        all || dry_run || is_asked,
        "nothing was confirmed; name a group with `moorline confirm ID`, or pass --all"
    );
    approve(&location, &chosen).await
}

fn show(Group { id, summary, count, items, .. }: &Group) -> Result<()> {
    output::line(format_args!("\n{}  {}", printable(id), printable(summary)))?;
    items.iter().try_for_each(|item| output::line(format_args!("    {}", printable(item))))?;
    match count.saturating_sub(items.len()) {
        0 => Ok(()),
        more => output::line(format_args!("    and {more} more, which the host that leads lists")),
    }
}

fn is_agreed() -> Result<bool> {
    write!(io::stdout(), "Go ahead with this group? [y/N] ")?;
    io::stdout().flush()?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// A group that has changed meanwhile does not keep the others from being approved.
async fn approve(location: &Location, ids: &[String]) -> Result<ExitCode> {
    let mut outcome = Ok(ExitCode::SUCCESS);
    for id in ids {
        match command(location, &format!("confirm/{}", path_segment(id))).await {
            Ok(begun) => output::line(format_args!("Confirmed {}", printable(&begun.join("; "))))?,
            Err(error) => outcome = Err(error),
        }
    }
    outcome
}

pub async fn purge(PurgeArgs { name, location }: PurgeArgs) -> Result<ExitCode> {
    command(&location, &format!("purge/{}", path_segment(&name))).await?;
    while client::statuses::<Status>(&client::local_objects(&location, &pediaclusters()).await?)?
        .iter()
        .any(|(member, _)| *member == name)
    {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    output::line(format_args!(
        "Purged the stored objects of {}. Nothing was changed in the cluster itself.",
        text::printable(&name)
    ))?;
    Ok(ExitCode::SUCCESS)
}

async fn command(location: &Location, path: &str) -> Result<Vec<String>> {
    let request = http::Request::post(format!("/admin/{path}")).body(Vec::new())?;
    Ok(client::connect(location, "moorline")
        .await?
        .request::<Answer>(request)
        .await
        .map_err(client::explain)?
        .begun)
}
