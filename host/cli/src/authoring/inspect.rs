//! `moorline plugin inspect`: what a plugin is and needs, learnt without granting it anything.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use moorline_core::text;
use moorline_sandbox::wit::declarations::Directions;
use serde_json::json;

use super::Format;
use super::trial::{Cache, Loaded};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A .wasm file, or the name of a built-in plugin
    plugin: PathBuf,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(args: Args) -> Result<()> {
    let plugin = Loaded::open(&args.plugin, Cache::Users).await?;
    let manifest = plugin.describe().await?;
    let compiled = &plugin.compiled;
    let matches = manifest.matches.iter().map(|wanted| match wanted.group.as_str() {
        "" => text::printable(&wanted.kind),
        group => text::printable(&format!("{}.{group}", wanted.kind)),
    });
    let matches: Vec<_> = matches.collect();
    let grants =
        Vec::from_iter(compiled.grants_needed().map(|(_, grant)| grant).collect::<BTreeSet<_>>());
    let may_use_files =
        compiled.imports().iter().any(|import| import.starts_with("wasi:filesystem/"));
    let wit = compiled
        .exports()
        .iter()
        .find_map(|export| export.strip_prefix("moorline:plugin/lifecycle@"));
    let directions = [(Directions::INBOUND, "inbound"), (Directions::OUTBOUND, "outbound")];
    let declared = directions.iter().filter(|(flag, _)| manifest.directions.contains(*flag));
    let directions: Vec<_> = declared.map(|(_, name)| *name).collect();
    let schema = manifest.settings_schema.map(|it| serde_json::from_str(&it).unwrap_or(json!(it)));
    if args.output == Format::Json {
        let facts = json!({
            "name": manifest.name,
            "version": manifest.version,
            "description": manifest.description,
            "world": compiled.world().to_string(),
            "wit": wit,
            "digest": compiled.digest(),
            "bytes": plugin.wasm.len(),
            "matches": matches,
            "grantsNeeded": grants,
            "directions": directions,
            "settingsSchema": schema,
            "mayUseDirectory": may_use_files,
            "imports": compiled.imports(),
        });
        return say!("{facts:#}");
    }
    let needed = if grants.is_empty() { "none".into() } else { grants.join(", ") };
    for (label, value) in [
        ("Name", manifest.name),
        ("Version", manifest.version),
        ("Description", manifest.description),
        ("World", format!("{}, WIT {}", compiled.world(), wit.unwrap_or_default())),
        ("Digest", compiled.digest().into()),
        ("Size", format!("{} KiB", plugin.wasm.len().div_ceil(1024))),
        ("Matches", if matches.is_empty() { "every kind".into() } else { matches.join(", ") }),
        (
            "Grants needed",
            needed + if may_use_files { "; it can use a directory if granted one" } else { "" },
        ),
        ("Imports", compiled.imports().join(&format!("\n{:15}", ""))),
    ] {
        say!("{:15}{value}", format!("{label}:"))?;
    }
    if !directions.is_empty() {
        say!("{:15}{}", "Directions:", directions.join(", "))?;
    }
    if let Some(schema) = schema {
        say!("Settings:\n{schema:#}")?;
    }
    Ok(())
}
