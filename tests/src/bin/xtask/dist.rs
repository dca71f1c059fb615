//! Makes the release archive.

use std::env::consts::{ARCH, OS};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use moorline_tests::paths;
use sha2::{Digest, Sha256};

use crate::cargo::HostChoice;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    pub host: HostChoice,
    /// The folder to write to [default: target/dist]
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
}

impl Options {
    /// Where the release's file of this kind goes.
    pub fn file(&self, extension: &str) -> Result<PathBuf> {
        let dir = self.output.clone().unwrap_or(paths::target_dir()?.join("dist"));
        fs::create_dir_all(&dir).with_context(|| format!("creating {}", dir.display()))?;
        Ok(dir.join(format!("{}.{extension}", release_name())))
    }
}

fn release_name() -> String {
    format!("moorline-{VERSION}-{ARCH}-{OS}")
}

pub fn run(options: &Options) -> Result<()> {
    let program = options.host.resolve()?;
    let path = options.file("tar.gz")?;
    let file = File::create(&path).with_context(|| format!("creating {}", path.display()))?;
    let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::default()));
    archive.mode(tar::HeaderMode::Deterministic);
    let top = PathBuf::from(release_name());
    archive.append_path_with_name(program, top.join("moorline"))?;
    for file in ["LICENSE", "README.md", "CHANGELOG.md"] {
        archive.append_path_with_name(paths::workspace().join(file), top.join(file))?;
    }
    for dir in ["deploy", "docs"] {
        archive.append_dir_all(top.join(dir), paths::workspace().join(dir))?;
    }
    archive.into_inner()?.finish()?;
    publish(&path)
}

/// Puts a checksum beside `file`, as `sha256sum --check` reads it, and prints the file's path.
pub fn publish(file: &Path) -> Result<()> {
    let sum = Sha256::digest(fs::read(file)?);
    let name = file.file_name().unwrap_or_default();
    let line = format!("{}  {}\n", hex::encode(sum), name.display());
    fs::write(file.with_added_extension("sha256"), line)?;
    println!("{}", file.display());
    Ok(())
}
