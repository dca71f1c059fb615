//! `moorline crds`.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Write a file for each into this folder, and print nothing
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    for crd in crate::crds::all() {
        let yaml = serde_saphyr::to_string(&crd)?;
        let document = format!("---\n# Made by `moorline crds`.\n{}", yaml.trim_end());
        let Some(folder) = &args.output_dir else {
            output::line(document)?;
            continue;
        };
        let plural = crd["spec"]["names"]["plural"].as_str().unwrap_or_default();
        let path = folder.join(format!("{plural}.yaml"));
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(&path, document + "\n"))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}
