//! `moorline kubeconfig`.

use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;
use moorline_core::identity::FLEET_PATH;
use moorline_core::{data_dir, yaml};
use serde_json::Value;

use super::moment;
use super::report::Question;
use crate::config::Location;
use crate::{client, output};

#[derive(clap::Args)]
#[command(after_help = "What it prints has the administrator's token, so keep it to yourself.")]
pub struct Args {
    /// Make each context show the fleet as it was at this time, such as 03:00 or 2h
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    at: Option<Timestamp>,

    #[command(flatten)]
    location: Location,
}

pub async fn run(Args { at, location }: Args) -> Result<ExitCode> {
    let host = client::connect(&location, "moorline").await?;
    let mut config: Value =
        yaml::settings(&yaml::read(&location.data_dir()?.join(data_dir::KUBECONFIG))?)?;
    if let Some(at) = at {
        // It is refused here if history does not go back so far, and not by every later request.
        let question = Question { host, parameters: Vec::new() };
        question
            .with("from", Some(at))
            .with("to", Some(at))
            .with("limit", Some(1))
            .ask("/changes")
            .await?;
        moment::announce(at);
        go_back(&mut config, at);
    }
    output::line(format_args!("{config:#}")).map(|()| ExitCode::SUCCESS)
}

fn go_back(config: &mut Value, at: Timestamp) {
    for list in ["clusters", "contexts"] {
        // The host's own objects have no history.
        config[list]
            .as_array_mut()
            .into_iter()
            .for_each(|all| all.retain(|it| it["name"] != "moorline"));
    }
    let path = format!("{FLEET_PATH}/at/{}", at.as_millisecond());
    for entry in config["clusters"].as_array_mut().into_iter().flatten() {
        let server = &mut entry["cluster"]["server"];
        *server = server.as_str().unwrap_or_default().replacen(FLEET_PATH, &path, 1).into();
    }
}
