//! `inspect`, `run` and `bench`, and what all commands make of bad input.

use std::fs::{self, File};

use anyhow::Result;
use moorline_tests::{Author, guest, objects, stdout_of};
use serde_json::{Value, json};

const POD: &str = "host/cli/src/authoring/templates/pod.yaml";

fn with_mask_env() -> Result<Author> {
    let author = Author::new()?;
    author.copy(guest::build("examples/mask-env")?, "mask-env.wasm")?;
    author.copy("examples/mask-env/mask-env.yaml", "mask-env.yaml")?;
    author.copy(POD, "pod.yaml")?;
    Ok(author)
}

#[test]
fn inspect_shows_the_world_the_imports_and_the_grants_needed() -> Result<()> {
    let author = Author::new()?;
    author.copy(guest::build("examples/namespace-owner")?, "owner.wasm")?;
    let text = author.run("inspect owner.wasm")?;
    for line in [
        "Name:          namespace-owner\nVersion:       0.1.0\n",
        "World:         transform, WIT 1.2.0\n",
        "Matches:       Namespace\n",
        "Grants needed: http\n",
        " wasi:http/outgoing-handler@",
    ] {
        assert!(text.contains(line), "{line:?} is not in\n{text}");
    }
    let facts: Value = serde_json::from_str(&author.run("inspect sqlite -o json")?)?;
    assert_eq!([&facts["world"], &facts["grantsNeeded"]], [&json!("storage"), &json!(["sql"])]);
    Ok(())
}

#[test]
fn run_reads_files_however_they_were_saved_and_standard_input() -> Result<()> {
    let author = with_mask_env()?;
    let diff = author.run("run mask-env.wasm pod.yaml")?;
    let changes: Vec<_> = diff
        .lines()
        .filter(|line| line.starts_with(['+', '-']))
        .map(|line| line.replace(' ', ""))
        .collect();
    assert_eq!(changes, ["-value:example", "+value:\"***\""], "{diff}");

    let pod = fs::read_to_string(author.home().join("pod.yaml"))?;
    let windows = format!("\u{feff}# saved on Windows\n---\n{pod}---\n").replace('\n', "\r\n");
    author.write(
        "windows.yaml",
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    )?;
    assert_eq!(author.run("run mask-env.wasm windows.yaml")?, diff);

    let items = [objects::pod("plain"), objects::config_map("other", json!({}))];
    author.write(
        "list.json",
        json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
    )?;
    let verdicts = stdout_of(
        author.command("run mask-env.wasm")?.stdin(File::open(author.home().join("list.json"))?),
    )?;
    assert!(
        verdicts.starts_with(
            "Pod plain from example: unchanged\nConfigMap other from example: skipped"
        ),
        "{verdicts}"
    );
    Ok(())
}

#[test]
fn run_obeys_the_settings_matches_limits_and_grants_that_the_host_would() -> Result<()> {
    let author = with_mask_env()?;
    author.write(
        "cel.yaml",
        "settings: {keep: \"member.labels.region == 'eu'\"}\nmatch: {members: [a, b, c]}",
    )?;
    author.refused(
        "run cel --config cel.yaml pod.yaml --member a,region=eu --member b --member c,region=us --member d",
        &["a: unchanged", "b: failed: `keep`: there is no field `region`", "c: dropped", "d: skipped", "1 of 3 calls failed"],
    )?;
    let outbound = author.run("run mask-env.wasm pod.yaml --outbound")?;
    assert!(
        outbound.contains("to example: skipped") && outbound.contains("directions: [outbound]")
    );

    for (config, words) in [
        ("settings: {words: []}", ["mask-env.wasm", "`words` is empty"]),
        ("setings: {}", ["mask-env.yaml", "setings"]),
        ("settings: {words: [a]}\nlimits: {memory: 64Ki}", ["mask-env.wasm", "limits.memory"]),
    ] {
        author.write("mask-env.yaml", config)?;
        author.refused("run mask-env.wasm pod.yaml", &words)?;
    }
    author.copy(guest::build("examples/namespace-owner")?, "owner.wasm")?;
    author.refused("run owner.wasm pod.yaml", &["owner.wasm", "wasi:http", "grants.http"])
}

#[test]
fn bench_times_every_function_of_each_world() -> Result<()> {
    let author = with_mask_env()?;
    author.copy("tests/frozen/1.0.0/predicate.wasm", "freeze.wasm")?;
    assert!(author.run("bench mask-env.wasm")?.contains("\napply "));
    for (plugin, functions) in [("freeze.wasm", 3), ("memory", 4)] {
        let report: Value =
            serde_json::from_str(&author.run(&format!("bench {plugin} pod.yaml -o json"))?)?;
        let called = report["functions"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|times| times["calls"].as_u64() > Some(0));
        assert_eq!(called.count(), functions, "{report}");
        assert!(report["peakMemoryBytes"].as_u64() >= Some(64 << 10), "{report}");
    }
    Ok(())
}

#[test]
fn bad_input_is_refused_with_the_thing_the_cause_and_the_fix() -> Result<()> {
    let author = with_mask_env()?;
    author.write("core.wasm", b"\0asm\x01\0\0\0")?;
    author.write("cut.wasm", &fs::read(author.home().join("mask-env.wasm"))?[..5000])?;
    File::create(author.home().join("huge.wasm"))?.set_len(200 << 20)?;
    author.write("broken.yaml", "kind: Pod\nmetadata: [\n")?;
    author.write("empty.yaml", "# nothing\n")?;
    author.write("taken/notes", "mine")?;
    for (args, words) in [
        ("inspect core.wasm", &["core.wasm", "core wasm module", "wasm32-wasip2"][..]),
        ("inspect cut.wasm", &["cut.wasm", "truncated", "copy it again"]),
        ("inspect huge.wasm", &["huge.wasm", "128 MiB"]),
        ("inspect pod.yaml", &["pod.yaml", "not WebAssembly"]),
        ("inspect absent.wasm", &["no file absent.wasm", "moorline plugin build"]),
        ("run mask-env.wasm broken.yaml", &["broken.yaml", "line"]),
        ("run mask-env.wasm empty.yaml", &["no object"]),
        ("run mask-env.wasm pod.yaml --config absent.yaml", &["absent.yaml", "No such file"]),
        ("run mask-env.wasm pod.yaml --member a,b", &["a,b", "prod,region=eu"]),
        ("run memory pod.yaml", &["storage plugin", "verify"]),
        ("verify mask-env.wasm", &["mask-env.wasm", "not a storage plugin"]),
        ("new transform ../escape", &["../escape", "lower-case"]),
        ("new transform taken", &["taken", "exists already"]),
        ("new filter demo", &["filter", "transform, predicate, storage"]),
        ("build", &["no project", "moorline plugin new"]),
    ] {
        author.refused(args, words)?;
    }
    assert_eq!(fs::read_dir(author.home().join("taken"))?.count(), 1);
    Ok(())
}
