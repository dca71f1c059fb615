//! Follows `docs/writing-plugins.md` outside the checkout, with a copy of the binary and nothing else.

use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, ensure};
use moorline_tests::{Author, eventually, guest, objects, paths, stdout_of};

use super::{Pods, code_blocks};

const GUIDE: &str = "docs/writing-plugins.md";

fn installed() -> Result<Author> {
    // One for all tests, since a debug build has some 300 MB.
    static COPY: Mutex<Option<PathBuf>> = Mutex::new(None);
    let mut copy = COPY.lock().unwrap_or_else(PoisonError::into_inner);
    let program = match copy.clone() {
        Some(program) => program,
        None => {
            let program = paths::scratch("bin")?.join("moorline");
            // A copy made by this process could still be open for writing in another thread's fork when it is run.
            stdout_of(std::process::Command::new("cp").arg(paths::moorline()?).arg(&program))?;
            copy.insert(program).clone()
        }
    };
    drop(copy);
    Author::with_program(&program)
}

/// Runs a section's first script, and checks that it ends by printing the section's first text.
fn follow(author: &Author, heading: &str) -> Result<()> {
    let printed = author.script(&code_blocks(GUIDE, heading, "sh")?[0])?;
    let promised = &code_blocks(GUIDE, heading, "text")?[0];
    assert!(
        printed.ends_with(promised),
        "the guide promises\n{promised}\nbut it prints\n{printed}"
    );
    Ok(())
}

#[test]
fn a_new_filter_changes_what_kubectl_shows_in_a_running_host() -> Result<()> {
    const SECTION: &str = "Your first filter";
    let author = installed()?;
    let pods = Pods::in_namespace("guide")?;
    pods.create(&objects::pod("guided"))?;
    follow(&author, SECTION)?;
    assert!(author.script("cd demo; cargo test")?.contains("ok. 1 passed"));

    let [_, start, install, look] = &code_blocks(GUIDE, SECTION, "sh")?[..] else {
        panic!("the guide has changed")
    };
    assert_eq!(start, "mkdir -p ~/plugins\nmoorline run --plugins ~/plugins\n");
    let plugins = author.home().join("plugins");
    fs::create_dir(&plugins)?;
    let host = moorline_tests::Host::builder().member(pods.member).sync("pods").plugins(&plugins);
    let _host = pods.synced(host.data_dir(&author.home().join(".local/share/moorline")))?;
    let is_greeted = || {
        let table = author.script(look)?;
        anyhow::Ok(
            table
                .lines()
                .find(|line| line.contains("guided"))
                .map(|line| line.contains("greeting=hello")),
        )
    };
    assert_eq!(is_greeted()?, Some(false));

    author.script(&format!("cd demo\n{install}"))?;
    eventually("kubectl shows the label", || {
        ensure!(is_greeted()? == Some(true));
        Ok(())
    })?;

    author.write("demo/src/lib.rs", &code_blocks(GUIDE, "Filters", "rust")?[0])?;
    author.write("demo/demo.yaml", &code_blocks(GUIDE, "Filters", "yaml")?[0])?;
    let printed = author.script(
        "cd demo/src; moorline plugin build; cd ..; moorline plugin run demo.wasm pod.yaml",
    )?;
    assert!(printed.ends_with("Pod shop/web from example: dropped\n"), "{printed}");

    author.write("demo/src/lib.rs", "not Rust")?;
    let built = fs::read(author.home().join("demo/demo.wasm"))?;
    author.refused("build demo", &["src/lib.rs", "does not compile"])?;
    assert!(built == fs::read(author.home().join("demo/demo.wasm"))?);
    Ok(())
}

#[test]
#[ignore = "slow: compiles a new project"]
fn a_new_predicate_answers_for_each_member() -> Result<()> {
    let author = installed()?;
    follow(&author, "Predicates")?;
    assert!(author.script("cd freeze; cargo test")?.contains("ok. 1 passed"));
    Ok(())
}

#[test]
#[ignore = "slow: compiles a new project"]
fn a_new_sink_gets_the_changes_of_a_running_host() -> Result<()> {
    let author = installed()?;
    follow(&author, "Sinks")?;
    assert!(author.script("cd reporter; cargo test")?.contains("ok. 1 passed"));
    let pods = Pods::in_namespace("guide-sink")?;
    let host = pods.synced(pods.host(&author))?;
    author.script("cp reporter/reporter.wasm reporter/reporter.yaml .")?;
    crate::plugins::wait_plugin(&host, "reporter", "Running", &[])?;
    let mut names = (0..).map(|number| format!("reported-{number}"));
    eventually("the sink has logged a new pod", || {
        pods.create(&objects::pod(&names.next().unwrap_or_default()))?;
        ensure!(host.log().contains("news: reported-"));
        Ok(())
    })
}

#[test]
#[ignore = "slow: compiles three new projects"]
fn a_new_interpreter_scorer_and_audit_give_what_the_guide_shows() -> Result<()> {
    let author = installed()?;
    for (heading, folder) in
        [("Interpreters", "caches"), ("Scorers", "cheapest"), ("Audits", "labels")]
    {
        follow(&author, heading)?;
        assert!(author.script(&format!("cd {folder}; cargo test"))?.contains("ok. 1 passed"));
    }
    Ok(())
}

#[test]
#[ignore = "slow: compiles a new project"]
fn a_new_storage_backend_passes_verify() -> Result<()> {
    let author = installed()?;
    let printed = author.script(&code_blocks(GUIDE, "Storage", "sh")?[0])?;
    assert!(printed.contains("shelf passed"), "{printed}");
    assert!(author.script("cd shelf; cargo test")?.contains("ok. 1 passed"));
    Ok(())
}

#[test]
#[ignore = "slow: compiles the SDK from its package"]
fn the_sdk_can_be_packaged_with_its_wit() -> Result<()> {
    let target = paths::target_dir()?.join("lab/package");
    let mut cargo = guest::cargo();
    cargo.args([
        "package",
        "--locked",
        "--allow-dirty",
        "--package",
        "moorline-sdk",
        "--target-dir",
    ]);
    stdout_of(cargo.arg(&target))?;
    let unpacked = target.join(concat!("package/moorline-sdk-", env!("CARGO_PKG_VERSION")));
    assert!(unpacked.join("wit/storage.wit").is_file() && unpacked.join("LICENSE").is_file());
    Ok(())
}
