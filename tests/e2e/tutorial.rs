//! Follows `docs/tutorial.md` on its practice clusters.
//!
//! Each `sh` block is run. If a `text` block comes next, the commands are repeated until they print it, as a reader
//! would repeat them.

use std::sync::mpsc;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use moorline_tests::practice::PracticeClusters;
use moorline_tests::{Author, Process, eventually, paths, stdout_of};

/// What comes before it installs Moorline and starts the clusters.
const FIRST_STEP: &str = "\n## 2. ";

#[test]
fn each_command_prints_what_the_tutorial_shows() -> Result<()> {
    let clusters = PracticeClusters::start()?;
    let (stop, stopped) = mpsc::channel();
    thread::scope(|scope| {
        let clusters = &clusters;
        scope.spawn(move || clusters.run(&stopped));
        let _stop = stop;
        follow(clusters)
    })
}

fn follow(clusters: &PracticeClusters) -> Result<()> {
    let page = fs::read_to_string(paths::workspace().join("docs/tutorial.md"))?;
    let (_, steps) = page.split_once(FIRST_STEP).context("the tutorial has no second step")?;
    let fenced = steps.split("```").skip(1).step_by(2);
    let mut blocks = fenced.filter_map(|block| block.split_once('\n')).peekable();
    let reader = Author::new()?;
    let shell = |script: &str| {
        let mut shell = reader.shell(script)?;
        shell.env("KUBECONFIG", &clusters.kubeconfig).env("MOORLINE_LISTEN", "127.0.0.1:0");
        anyhow::Ok(shell)
    };
    let mut host = None;
    let mut checked = 0;
    while let Some((language, script)) = blocks.next() {
        ensure!(language == "sh", "no command comes before\n{script}");
        if let Some(command) = script.strip_suffix(" &\n") {
            let mut command = shell(&format!("exec {command}"))?;
            host = Some(Process::spawn(&mut command, &reader.home().join("shell.log"))?);
        } else if script == "kill %1\n" {
            host.take().context("the host is not running")?;
        } else if let Some((_, shown)) = blocks.next_if(|(language, _)| *language == "text") {
            eventually(script, || compare(shown, &stdout_of(&mut shell(script)?)?))?;
            checked += 1;
        } else {
            stdout_of(&mut shell(script)?)?;
        }
    }
    assert!(checked >= 4 && host.is_none(), "{checked} outputs were checked");
    Ok(())
}

/// The lines must come in this order. `...` stands for any words or lines, and an age for any age.
fn compare(shown: &str, printed: &str) -> Result<()> {
    let is_age = |word: &&str| word.starts_with(char::is_numeric) && word.ends_with(['s', 'm']);
    let words = |line: &str| {
        line.split_whitespace().filter(|word| !is_age(word)).collect::<Vec<_>>().join(" ")
    };
    let mut lines = printed.lines().map(words);
    for wanted in shown.lines().map(words) {
        let is_it = |line: String| match wanted.split_once("...") {
            Some((start, _)) => line.starts_with(start),
            None => line == wanted,
        };
        ensure!(wanted == "..." || lines.any(is_it), "it lacks `{wanted}`:\n{printed}");
    }
    Ok(())
}
