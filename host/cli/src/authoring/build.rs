//! `moorline plugin build`: runs cargo, checks that the result is a plugin, and leaves it beside `Cargo.toml`.

use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::trial::{Cache, Loaded};
use super::{PACKAGE_PREFIX, save};

const TARGET: &str = "wasm32-wasip2";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The project's folder, or one inside it
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// More arguments for `cargo build`, such as --locked
    #[arg(last = true, value_name = "CARGO_ARGS")]
    cargo: Vec<String>,
}

/// What cargo says of each crate that it has built.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

pub async fn run(args: Args) -> Result<()> {
    let folder = fs::canonicalize(&args.folder)
        .with_context(|| format!("cannot open {}", args.folder.display()))?;
    let project = folder
        .ancestors()
        .find(|folder| folder.join("Cargo.toml").is_file())
        .with_context(|| {
            format!(
                "{} is in no Rust project; run this in a folder that `moorline plugin new` made",
                folder.display()
            )
        })?;
    ensure_target(project)?;
    let built = cargo_build(project, &args.cargo)?;
    let plugin = Loaded::open(&built, Cache::Users).await?;
    let manifest = plugin.describe().await?;
    let package = plugin.name.replace('_', "-");
    let file =
        project.join(format!("{}.wasm", package.strip_prefix(PACKAGE_PREFIX).unwrap_or(&package)));
    save(&file, &plugin.wasm)?;
    let shown = file.strip_prefix(path::absolute(".")?).unwrap_or(&file).display();
    let world = plugin.compiled.world();
    let size = plugin.wasm.len().div_ceil(1024);
    say!("Built {shown}: {world} plugin, version {}, {size} KiB", manifest.version)
}

/// One of Rust's programs, run where the project's own choice of toolchain counts.
fn rust(program: &str, project: &Path) -> Command {
    let mut command =
        Command::new(env::var_os(program.to_uppercase()).unwrap_or_else(|| program.into()));
    command.current_dir(project).stderr(Stdio::inherit());
    command
}

fn ensure_target(project: &Path) -> Result<()> {
    let answer =
        rust("rustc", project).args(["--print", "target-libdir", "--target", TARGET]).output();
    let answer = answer.context("cannot run rustc; install Rust from https://rustup.rs")?;
    if !Path::new(String::from_utf8_lossy(&answer.stdout).trim()).is_dir() {
        eprintln!("Adding Rust's {TARGET} target");
        let added = rust("rustup", project).args(["target", "add", TARGET]).status();
        ensure!(
            added.is_ok_and(|status| status.success()),
            "`rustup target add {TARGET}` failed; install Rust's standard library for that target"
        );
    }
    Ok(())
}

fn cargo_build(project: &Path, more: &[String]) -> Result<PathBuf> {
    let mut cargo = rust("cargo", project);
    cargo.args([
        "build",
        "--release",
        "--target",
        TARGET,
        "--message-format=json-render-diagnostics",
    ]);
    let output = cargo
        .args(more)
        .output()
        .context("cannot run cargo; install Rust from https://rustup.rs")?;
    ensure!(output.status.success(), "the project does not compile; cargo's messages are above");
    let messages = output.stdout.split(|&byte| byte == b'\n');
    let artifacts = messages.filter_map(|line| serde_json::from_slice::<Artifact>(line).ok());
    let own = artifacts.filter(|artifact| artifact.manifest_path.parent() == Some(project));
    own.flat_map(|artifact| artifact.filenames).find(|file| file.extension().is_some_and(|extension| extension == "wasm")).with_context(|| {
        format!("{} builds no .wasm file; put `crate-type = [\"cdylib\"]` under [lib] in its Cargo.toml", project.display())
    })
}
