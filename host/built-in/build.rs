//! Compiles the built-in plugins to components, for the binary to embed.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

const TARGET: &str = "wasm32-wasip2";
/// Packed, they take a fifth of the room, and the image has little to spare.
const LEVEL: i32 = 19;
const PLUGINS: &[&str] = &[
    "canary-analysis",
    "cel",
    "change-window",
    "lua",
    "memory",
    "postgres",
    "prune",
    "redact",
    "scheduled",
    "sqlite",
    "staged-rollout",
    "webhook",
];

fn main() -> ExitCode {
    match build() {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => {
            println!("cargo::error={problem}");
            ExitCode::FAILURE
        }
    }
}

fn build() -> Result<(), Box<dyn std::error::Error>> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for input in ["plugins", "wit", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../../{input}");
    }
    require_target()?;

    // The outer build holds the lock on its own folder. One beside the profiles serves debug, release and clippy.
    let guests = out.ancestors().nth(4).unwrap_or(&out).join("guests");
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(workspace).args([
        "build",
        "--locked",
        "--profile",
        "guest",
        "--target",
        TARGET,
        "--target-dir",
    ]);
    cargo.arg(&guests).args(PLUGINS.iter().map(|name| format!("--package=moorline-plugin-{name}")));
    for inherited in
        ["RUSTFLAGS", "RUSTC_WRAPPER", "RUSTC_WORKSPACE_WRAPPER", "CARGO_BUILD_BUILD_DIR"]
    {
        cargo.env_remove(inherited);
    }
    if !cargo.env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+simd128").status()?.success() {
        return Err("the built-in plugins did not compile; cargo's output is below".into());
    }
    let mut table = String::new();
    for name in PLUGINS {
        let file = format!("moorline_plugin_{}.wasm", name.replace('-', "_"));
        let built = guests.join(TARGET).join("guest").join(file);
        fs::write(
            out.join(format!("{name}.zst")),
            zstd::bulk::compress(&fs::read(built)?, LEVEL)?,
        )?;
        table += &format!("({name:?}, include_bytes!(\"{name}.zst\")),\n");
    }
    fs::write(out.join("embedded.rs"), format!("&[{table}]"))?;
    Ok(())
}

fn require_target() -> Result<(), Box<dyn std::error::Error>> {
    let answer = Command::new(env::var("RUSTC")?)
        .args(["--print", "target-libdir", "--target", TARGET])
        .output()?;
    if Path::new(String::from_utf8_lossy(&answer.stdout).trim()).is_dir() {
        return Ok(());
    }
    Err(format!("the built-in plugins need the {TARGET} target; run `rustup target add {TARGET}`")
        .into())
}
