//! `moorline confirm` and `moorline purge`: the operator's word on what the host will not remove by itself.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use serde::Deserialize;

use super::{client, output};
use crate::config::Location;
use crate::fleet::status::{Status, pediaclusters};
use crate::resource::path_segment;
use crate::text;

#[derive(clap::Args)]
pub struct ConfirmArgs {
    /// Only show what waits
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

pub async fn confirm(args: ConfirmArgs) -> Result<ExitCode> {
    let (heading, lines) = if args.dry_run {
        (
            "Waiting for confirmation:",
            client::hub(&args.location).await?.unwrap_or_default().awaiting_confirmation,
        )
    } else {
        ("Confirmed:", command(&args.location, "confirm").await?)
    };
    output::line(if lines.is_empty() { "Nothing waits for confirmation." } else { heading })?;
    lines.iter().try_for_each(|line| output::line(format_args!("  {}", text::printable(line))))?;
    Ok(ExitCode::SUCCESS)
}

pub async fn purge(PurgeArgs { name, location }: PurgeArgs) -> Result<ExitCode> {
    command(&location, &format!("purge/{}", path_segment(&name))).await?;
    while client::statuses::<Status>(&client::own_objects(&location, &pediaclusters()).await?)?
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
