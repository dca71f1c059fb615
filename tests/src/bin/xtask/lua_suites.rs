//! Runs other projects' cases for their Lua scripts through `moorline plugin run lua`.

mod argo;
mod karmada;

use std::fs;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use moorline_tests::Author;
use serde_json::Value;

use crate::cargo::HostChoice;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    host: HostChoice,
    /// A checkout of karmada-io/karmada
    #[arg(long, value_name = "DIR", required_unless_present = "argo_cd")]
    karmada: Option<PathBuf>,
    /// A checkout of argoproj/argo-cd
    #[arg(long, value_name = "DIR")]
    argo_cd: Option<PathBuf>,
}

/// The name of each case, with its outcome.
type Outcomes = Vec<(String, Result<()>)>;
type Suite = fn(&Author, &Path) -> Result<Outcomes>;

pub fn run(options: &Options) -> Result<()> {
    let author = Author::with_program(&options.host.resolve()?)?;
    let suites: [(_, _, Suite); 2] =
        [("Karmada", &options.karmada, karmada::run), ("Argo CD", &options.argo_cd, argo::run)];
    let mut failures = 0;
    for (project, checkout, suite) in suites {
        let Some(checkout) = checkout else { continue };
        let outcomes = suite(&author, &path::absolute(checkout)?)?;
        ensure!(!outcomes.is_empty(), "{} has no cases of {project}", checkout.display());
        let failed = outcomes.iter().filter_map(|(name, it)| Some((name, it.as_ref().err()?)));
        let failed = failed.inspect(|(name, error)| println!("FAILED {name}: {error:#}")).count();
        println!("{project}: {} of {} cases pass", outcomes.len() - failed, outcomes.len());
        failures += failed;
    }
    ensure!(failures == 0, "{failures} cases failed");
    Ok(())
}

/// One of the interpreter's answers. Other operations may fail on a case's object, which is made for only one.
fn answer(author: &Author, args: &[&str], operation: &str) -> Result<Value> {
    let output = author.command("run lua -o json")?.args(args).output()?;
    ensure!(!output.stdout.is_empty(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    let mut answers: Value = serde_json::from_slice(&output.stdout)?;
    let is_answered = answers.get(operation).is_some_and(|it| it.get("error").is_none());
    ensure!(is_answered, "it gives {}", answers.get(operation).unwrap_or(&answers));
    Ok(answers[operation].take())
}

/// Many cases leave out the name, which every real object has.
fn named(object: &Value) -> Value {
    let mut object = object.clone();
    if object["metadata"]["name"].is_null() {
        object["metadata"]["name"] = "unnamed".into();
    }
    object
}

/// All files under a folder, in order.
fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("reading {}", folder.display()))? {
        let path = entry?.path();
        found.extend(if path.is_dir() { files(&path)? } else { vec![path] });
    }
    found.sort();
    Ok(found)
}
