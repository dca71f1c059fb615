//! `moorline explain`.

use std::process::ExitCode;

use anyhow::{Result, bail};
use moorline_core::text::printable;
use moorline_hub::admin::ExplainQuery;

use crate::config::Location;
use crate::{client, output};

#[derive(clap::Args)]
pub struct Args {
    /// The template or Bundle, such as deployment/web, or deployment/shop/web with its namespace
    #[arg(value_name = "KIND/NAME")]
    object: String,

    /// Only in this namespace
    #[arg(long, short)]
    namespace: Option<String>,

    /// Show only this member
    #[arg(long, short)]
    member: Option<String>,

    #[command(flatten)]
    location: Location,
}

pub fn query(object: &str, namespace: Option<String>) -> Result<ExplainQuery> {
    let (kind, namespace, name) = match object.split('/').collect::<Vec<_>>()[..] {
        [kind, name] => (kind, namespace, name),
        [kind, namespace, name] => (kind, Some(namespace.into()), name),
        _ => bail!("`{}` is not KIND/NAME; write it like deployment/web", printable(object)),
    };
    Ok(ExplainQuery { kind: kind.into(), namespace, name: name.into(), member: None })
}

pub async fn run(Args { object, namespace, member, location }: Args) -> Result<ExitCode> {
    let query = ExplainQuery { member, ..query(&object, namespace)? };
    let request = http::Request::post("/admin/explain").body(serde_json::to_vec(&query)?)?;
    let client = client::connect(&location, "moorline").await?;
    let lines: Vec<String> = client.request(request).await.map_err(client::explain)?;
    output::line(lines.join("\n")).map(|()| ExitCode::SUCCESS)
}
