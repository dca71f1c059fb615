//! Builds plugins written in Rust, for tests that load them into the host.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{paths, stdout_of};

pub const TARGET: &str = "wasm32-wasip2";

/// The cargo that runs this program.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // Build scripts watch these, so inheriting our own package's values would rebuild much of the workspace.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            cargo.env_remove(name);
        }
    }
    cargo.current_dir(paths::workspace());
    cargo
}

/// Adds the wasm target to the toolchain if it is missing.
pub fn ensure_target() -> Result<()> {
    let libraries =
        stdout_of(Command::new("rustc").args(["--print", "target-libdir", "--target", TARGET]))?;
    if !Path::new(libraries.trim()).is_dir() {
        eprintln!("Adding the {TARGET} target");
        stdout_of(Command::new("rustup").args(["target", "add", TARGET])).with_context(|| {
            format!("plugins need Rust's standard library for {TARGET}; install it")
        })?;
    }
    Ok(())
}

/// Builds the crate in `dir`, which is relative to the checkout, and returns its component.
///
/// Each crate is built once per run, and all share one target folder, so the SDK is compiled once.
pub fn build(dir: impl AsRef<Path>) -> Result<PathBuf> {
    static BUILT: Mutex<BTreeMap<PathBuf, PathBuf>> = Mutex::new(BTreeMap::new());
    let manifest = paths::workspace().join(dir).join("Cargo.toml");
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(component) = built.get(&manifest) {
        return Ok(component.clone());
    }
    ensure_target()?;
    let mut cargo = cargo();
    cargo.args([
        "build",
        "--release",
        "--target",
        TARGET,
        "--message-format=json-render-diagnostics",
    ]);
    cargo
        .arg("--manifest-path")
        .arg(&manifest)
        .arg("--target-dir")
        .arg(paths::target_dir()?.join("lab/guests"));
    // Flags meant for the native build, such as those for coverage, do not suit wasm.
    cargo.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
    let messages = stdout_of(&mut cargo)?;
    let component = messages.lines().rev().find_map(component_in);
    let component = component
        .with_context(|| format!("{} builds no .wasm; is it a cdylib?", manifest.display()))?;
    built.insert(manifest, component.clone());
    Ok(component)
}

fn component_in(message: &str) -> Option<PathBuf> {
    let message: Value = serde_json::from_str(message).ok()?;
    message["filenames"]
        .as_array()?
        .iter()
        .filter_map(Value::as_str)
        .find(|file| file.ends_with(".wasm"))
        .map(Into::into)
}
