//! Checks the Go SDK.

use std::process::Command;

use anyhow::{Result, ensure};
use moorline_tests::{paths, stdout_of, tools};

pub fn check() -> Result<()> {
    let go = tools::go()?;
    let run = |program: &str, args: &[&str], env: &[(&str, &str)]| {
        let mut command = Command::new(go.with_file_name(program));
        command.current_dir(paths::workspace().join("plugins/sdk/go")).env("CGO_ENABLED", "0");
        stdout_of(command.args(args).envs(env.iter().copied()))
    };
    let unformatted = run("gofmt", &["-l", "."], &[])?;
    ensure!(unformatted.is_empty(), "run gofmt on\n{unformatted}");
    run("go", &["vet", "./..."], &[("GOOS", "wasip1"), ("GOARCH", "wasm")])?;
    run("go", &["vet", "./..."], &[])?;
    run("go", &["test", "./..."], &[]).map(drop)
}
