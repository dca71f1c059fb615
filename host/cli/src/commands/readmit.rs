//! `moorline readmit`.

use std::process::ExitCode;

use anyhow::Result;
use moorline_agent::{ReadmitRequest, Readmitted};
use moorline_core::text::printable;

use crate::config::Location;
use crate::{client, output};

/// The host takes only a short request.
const MEMBERS_PER_REQUEST: usize = 15;

#[derive(clap::Args)]
#[command(
    after_help = "With no member, it lists those that wait. First run `moorline invite` for each whose agent was revoked after the backup."
)]
pub struct Args {
    /// Members whose agents have not been revoked since the backup
    #[arg(value_name = "MEMBER")]
    members: Vec<String>,

    /// Readmit every agent that waits
    #[arg(long, conflicts_with = "members")]
    all: bool,

    #[command(flatten)]
    location: Location,
}

pub async fn run(Args { members, all, location }: Args) -> Result<ExitCode> {
    let host = client::connect(&location, "moorline").await?;
    let readmit = async |members: Vec<String>| {
        let body = serde_json::to_vec(&ReadmitRequest { members })?;
        let answer = host.request(http::Request::post("/admin/readmit").body(body)?).await;
        let Readmitted { waiting } = answer.map_err(client::explain)?;
        anyhow::Ok(waiting)
    };
    let mut waiting = readmit(Vec::new()).await?;
    let members = if all { waiting.clone() } else { members };
    for some in members.chunks(MEMBERS_PER_REQUEST) {
        waiting = readmit(some.to_vec()).await?;
        output::line(format_args!("Readmitted: {}", printable(&some.join(", "))))?;
    }
    match waiting.is_empty() {
        true => output::line("No agent waits.")?,
        false => {
            output::line(format_args!("Waiting: {}", printable(&waiting.join(", "))))?;
            eprintln!(
                "Run `moorline invite` for each that was invited again or removed after the backup, or its revoked agent \
                 would get in. Readmit the others."
            );
        }
    }
    Ok(ExitCode::SUCCESS)
}
