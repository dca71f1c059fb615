//! `moorline findings`.

use std::process::ExitCode;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use moorline_core::text::printable;
use moorline_store::findings::{FindingList, ListedFinding, Severity};

use crate::config::Location;
use crate::{client, output};

#[derive(clap::Args)]
pub struct Args {
    /// Only in these members
    #[arg(long, short, value_delimiter = ',')]
    member: Vec<String>,

    /// Only in these namespaces
    #[arg(long, short, value_delimiter = ',')]
    namespace: Vec<String>,

    /// Only of these rules
    #[arg(long, value_delimiter = ',')]
    rule: Vec<String>,

    /// Only of these plugins
    #[arg(long, value_delimiter = ',')]
    audit: Vec<String>,

    /// Only of at least this severity
    #[arg(long, default_value = "info", value_parser = PossibleValuesParser::new(Severity::ALL.map(Severity::name)))]
    severity: String,

    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "table", value_parser = ["table", "json"])]
    output: String,

    #[command(flatten)]
    location: Location,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let list = fetch(&args).await?;
    list.warnings.iter().for_each(|warning| eprintln!("warning: {}", printable(warning)));
    let is_whole = list.warnings.is_empty();
    if args.output == "json" {
        output::line(format_args!("{:#}", serde_json::json!(list)))?;
    } else if list.items.is_empty() {
        eprintln!("No findings{}.", if is_whole { "" } else { " in what has been checked" });
    } else {
        let rows = list.items.into_iter().map(|it| {
            let ListedFinding { member, kind, namespace, name, rule, severity, message, .. } = it;
            [severity.name().into(), member, namespace, format!("{kind}/{name}"), rule, message]
        });
        output::table(["SEVERITY", "MEMBER", "NAMESPACE", "OBJECT", "RULE", "MESSAGE"], rows)?;
    }
    Ok(if is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn fetch(args: &Args) -> Result<FindingList> {
    let client = client::connect(&args.location, "moorline").await?;
    let choices = [
        ("member", &args.member),
        ("namespace", &args.namespace),
        ("rule", &args.rule),
        ("audit", &args.audit),
    ];
    let pairs = choices.iter().flat_map(|(key, values)| values.iter().map(move |it| (key, it)));
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    let mut items = Vec::new();
    loop {
        let path = format!(
            "/findings?severity={}&limit=10000&offset={}&{query}",
            args.severity,
            items.len()
        );
        let request = http::Request::get(path).body(Vec::new())?;
        let mut page: FindingList = client.request(request).await.map_err(client::explain)?;
        let is_last = page.items.is_empty() || items.len() + page.items.len() >= page.total;
        items.append(&mut page.items);
        if is_last {
            return Ok(FindingList { items, ..page });
        }
    }
}
