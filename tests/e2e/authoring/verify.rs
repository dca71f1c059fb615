//! The storage conformance suite passes sound backends and catches wrong ones.

use anyhow::{Context, Result};
use moorline_tests::{Author, guest};

fn passes(author: &Author, args: &str) -> Result<()> {
    let printed = author.run(&format!("verify {args}"))?;
    let cases = if args.starts_with("sqlite") { 12 } else { 10 };
    assert_eq!(printed.lines().filter(|line| line.starts_with("ok ")).count(), cases, "{printed}");
    Ok(())
}

#[test]
fn sqlite_keeps_the_storage_contract() -> Result<()> {
    passes(&Author::new()?, "sqlite --seed 1")
}

#[test]
fn memory_keeps_the_storage_contract() -> Result<()> {
    passes(&Author::new()?, "memory --seed 2")
}

#[test]
#[ignore = "slow: twenty more histories for each backend"]
fn the_built_in_backends_keep_it_under_many_seeds() -> Result<()> {
    let author = Author::new()?;
    for seed in 100..120 {
        passes(&author, &format!("sqlite --seed {seed} --objects 500"))?;
        passes(&author, &format!("memory --seed {seed} --objects 500"))?;
    }
    Ok(())
}

#[test]
fn the_directory_example_keeps_it_and_the_real_directory_is_not_touched() -> Result<()> {
    let author = Author::new()?;
    author.copy(guest::build("examples/directory-store")?, "files.wasm")?;
    author.refused("verify files.wasm", &["grant it a writable one"])?;
    author.copy("examples/directory-store/directory-store.yaml", "files.yaml")?;
    author.write("store/store", "the operator's data")?;
    passes(&author, "files.wasm --seed 3 --steps 40 --objects 300")?;
    assert_eq!(std::fs::read_to_string(author.home().join("store/store"))?, "the operator's data");
    Ok(())
}

#[test]
fn each_fault_of_a_wrong_backend_is_caught_and_named() -> Result<()> {
    const ARGS: &str = "wrong.wasm --seed 4 --steps 40 --objects 0";
    let author = Author::new()?;
    author.copy(guest::build("tests/wrong-store")?, "wrong.wasm")?;
    let choose = |fault: &str| {
        author.write(
            "wrong.yaml",
            format!(
                "settings: {{fault: {fault}}}\ngrants: {{directory: {{path: ., writable: true}}}}"
            ),
        )
    };
    choose("none")?;
    passes(&author, ARGS)?;
    for (fault, cause) in [
        ("ignores-floor", "gave head 1;"),
        ("changes-epoch", "changed the epoch"),
        ("ignores-fences", "must answer `fenced`"),
        ("rewrites-unchanged", "changes after a commit"),
        ("drops-stamps-of-kept", "stamps of member"),
        ("keeps-removed-checkpoints", "checkpoints:"),
        ("get-ignores-version", "get of"),
        ("ignores-snapshot", "but should be"),
        ("ignores-after", "but should be"),
        ("ignores-budget", "on a budget of"),
        ("claims-to-filter", "leaving Undone::Order undone"),
        ("matches-only-prefixes", "NameContains"),
        ("counts-everything", "it counted"),
        ("loses-previous", "wrong `previous` body"),
        ("never-compacts", "must be `expired`"),
        ("keeps-erased", "\"backup\" still holds"),
    ] {
        choose(fault)?;
        let caught = author.refused(&format!("verify {ARGS}"), &["FAILED", cause, "--seed 4"]);
        caught.context(fault)?;
    }
    Ok(())
}
