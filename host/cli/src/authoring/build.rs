//! `moorline plugin build`: runs the project's own compiler, checks that the result is a plugin, and leaves it in the project.

use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::project::{GO_WORLD, Language};
use super::trial::{Cache, Loaded};
use super::{PACKAGE_PREFIX, save};

const TARGET: &str = "wasm32-wasip2";
/// The file by which a project of each language is known.
const MANIFESTS: [(&str, Language); 4] = [
    ("Cargo.toml", Language::Rust),
    ("go.mod", Language::Go),
    ("package.json", Language::Ts),
    ("pyproject.toml", Language::Python),
];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The project's folder, or one inside it
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// More arguments for `cargo build` or `go build`, such as --locked
    #[arg(last = true, value_name = "ARGS")]
    more: Vec<String>,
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
    let found = folder.ancestors().find_map(|folder| {
        let (_, language) = MANIFESTS.iter().find(|(file, _)| folder.join(file).is_file())?;
        Some((folder, *language))
    });
    let (project, language) = found.with_context(|| {
        format!(
            "{} is in no project; run this in a folder that `moorline plugin new` made",
            folder.display()
        )
    })?;
    let scratch = tempfile::tempdir().context("cannot make a scratch folder; set TMPDIR")?;
    let name = project.file_name().unwrap_or_default().to_string_lossy();
    let mut built = scratch.path().join(format!("{name}.wasm"));
    match language {
        Language::Rust => {
            ensure_target(project)?;
            built = cargo_build(project, &args.more)?;
        }
        Language::Go => go_build(project, &built, &args.more)?,
        Language::Ts => npm_build(project, &built)?,
        Language::Python => python_build(project, &built)?,
    }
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

fn go_build(project: &Path, built: &Path, more: &[String]) -> Result<()> {
    let mut go = Command::new("go");
    go.env("GOOS", "wasip1").env("GOARCH", "wasm");
    // The SDK takes memory for the host's arguments from the runtime's `sbrk`, where no collection can run.
    go.args(["build", "-buildmode=c-shared", "-trimpath", "-ldflags=-w -checklinkname=0"]);
    finish(go.args(more).arg("-o").arg(built), project, "Go 1.26 or later")?;
    let component =
        moorline_sandbox::componentize(fs::read(built)?, &project.join("wit"), GO_WORLD);
    let component = component
        .with_context(|| format!("the module does not fit the world in wit/{GO_WORLD}.wit"))?;
    Ok(fs::write(built, component)?)
}

fn npm_build(project: &Path, built: &Path) -> Result<()> {
    const NODE: &str = "Node.js 20 or later";
    finish(Command::new("npm").args(["install", "--no-audit", "--no-fund"]), project, NODE)?;
    finish(Command::new("npm").args(["run", "build", "--", "--out"]).arg(built), project, NODE)
}

fn python_build(project: &Path, built: &Path) -> Result<()> {
    const PYTHON: &str = "Python 3.10 or later";
    let own = |program| Command::new(project.join(".venv/bin").join(program));
    finish(Command::new("python3").args(["-m", "venv", ".venv"]), project, PYTHON)?;
    finish(own("pip").args(["install", "--quiet", "-r", "requirements.txt"]), project, PYTHON)?;
    let arguments = ["-d", "wit", "-w", "transform", "componentize", "plugin", "-o"];
    finish(own("componentize-py").args(arguments).arg(built), project, PYTHON)
}

fn finish(command: &mut Command, project: &Path, toolchain: &str) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.current_dir(project).stdout(std::io::stderr()).status();
    let status = status.with_context(|| format!("cannot run {program}; install {toolchain}"))?;
    ensure!(status.success(), "the project does not build; the messages of {program} are above");
    Ok(())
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
