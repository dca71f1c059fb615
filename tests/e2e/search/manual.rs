//! Runs the `console` blocks of `docs/search.md` against the fixture.

use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use moorline_tests::{Host, paths, tools};

use super::fixture::host;

/// The words of each line, with ages such as `5m3s` made alike, and so dates and times.
fn words(text: &str) -> Vec<Vec<&str>> {
    let is_age = |word: &str| {
        word.starts_with(|letter: char| letter.is_ascii_digit())
            && word.ends_with(['s', 'm'])
            && word.chars().all(|letter| letter.is_ascii_digit() || "sm".contains(letter))
    };
    let is_time = |word: &str| {
        word.len() >= 8
            && word.contains([':', '-'])
            && word.chars().all(|it| it.is_ascii_digit() || ":-".contains(it))
    };
    let line = |line| {
        str::split_whitespace(line)
            .map(|word| if is_age(word) || is_time(word) { "TIME" } else { word })
            .collect()
    };
    text.trim().lines().map(line).collect()
}

#[test]
fn every_example_in_the_search_manual_prints_what_it_says() -> Result<()> {
    check_examples(host()?, &fs::read_to_string(paths::workspace().join("docs/search.md"))?)
}

/// Runs the commands of a page's `console` blocks, and compares what they print.
pub fn check_examples(host: &Host, manual: &str) -> Result<()> {
    let kubectl = tools::kubernetes()?.kubectl;
    let home = paths::scratch("manual")?;
    let programs = [host.program(), &kubectl].map(|program| program.with_file_name(""));
    let path = env::join_paths(
        programs.into_iter().chain(env::split_paths(&env::var_os("PATH").context("PATH")?)),
    )?;
    let blocks = manual.split("```console").skip(1).filter_map(|rest| rest.split("```").next());
    let examples: Vec<_> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert!(examples.len() >= 8, "only {} examples were found", examples.len());

    let mut differences = Vec::new();
    for example in examples {
        let example = example.replace("\\\n", "");
        let (line, want) = example.split_once('\n').unwrap_or((&example, ""));
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!("exec 2>&1; {line}")])
            .env_clear()
            .env("PATH", &path)
            .env("TZ", "UTC")
            .env("HOME", &home)
            .current_dir(&home);
        let output = shell
            .env("KUBECONFIG", host.kubeconfig())
            .env("MOORLINE_DATA_DIR", host.data_dir())
            .output()?;
        let printed = String::from_utf8(output.stdout)?;
        // `moorline diff` exits with 2 if there are differences.
        if !matches!(output.status.code(), Some(0 | 2)) || words(&printed) != words(want) {
            differences.push(format!("$ {line}\n{printed}"));
        }
    }
    assert!(differences.is_empty(), "these print something else:\n{}", differences.join("\n"));
    Ok(())
}
