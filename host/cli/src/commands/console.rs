//! `moorline console`.

use std::net::IpAddr;
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::config::Location;
use crate::{client, output};

#[derive(clap::Args)]
pub struct Args {
    /// Only print the link
    #[arg(long)]
    no_open: bool,

    #[command(flatten)]
    location: Location,
}

#[derive(Deserialize)]
struct Link {
    path: String,
    seconds: u64,
}

pub async fn run(Args { no_open, location }: Args) -> Result<ExitCode> {
    let config = client::config(&location, "moorline").await?;
    let authority =
        config.cluster_url.authority().context("the host's kubeconfig has no address")?.clone();
    let request = http::Request::post("/admin/console-link").body(Vec::new())?;
    let host = kube::Client::try_from(config)?;
    let answer = tokio::time::timeout(client::TIMEOUT, host.request(request)).await;
    let Link { path, seconds } =
        answer.context("the host does not answer; see its log")?.map_err(client::explain)?;
    let is_local =
        authority.host().trim_matches(['[', ']']).parse().is_ok_and(|it: IpAddr| it.is_loopback());
    let link = format!("{}://{authority}{path}", if is_local { "http" } else { "https" });
    output::line(&link)?;
    eprintln!(
        "This link signs you in as the administrator. It works once, within {} minutes.",
        seconds / 60
    );
    if !no_open && open::that_detached(&link).is_err() {
        eprintln!("No browser could be started, so open the link yourself.");
    }
    Ok(ExitCode::SUCCESS)
}
