//! Predicates under `moorline plugin run`. The built-in ones have the configurations that the manual shows.

use anyhow::Result;
use moorline_tests::{Author, guest, objects};
use serde_json::{Value, json};

use super::code_blocks;

fn as_in_the_manual(plugin: &str) -> Result<Author> {
    let author = Author::new()?;
    let config = &code_blocks("docs/predicates.md", &format!("`{plugin}`"), "yaml")?[0];
    author.write(&format!("{plugin}.yaml"), config)?;
    Ok(author)
}

fn binding(status: Value) -> String {
    let resource =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web"});
    let binding = json!({
        "apiVersion": "work.karmada.io/v1alpha2",
        "kind": "ResourceBinding",
        "metadata": {"namespace": "shop", "name": "web-deployment", "generation": 2},
        "spec": {"resource": resource, "placement": {}, "schedulerName": "mine"},
        "status": status,
    });
    binding.to_string()
}

fn check(author: &Author, args: &str, lines: &[&str]) -> Result<()> {
    let printed = author.run(args)?;
    for line in lines {
        assert!(printed.contains(line), "{line:?} is not in\n{printed}");
    }
    Ok(())
}

#[test]
fn scheduled_holds_a_binding_until_its_status_catches_up() -> Result<()> {
    let author = Author::new()?;
    for (seen, answer) in
        [(1, "hold (waiting for scheduler `mine`)"), (2, "proceed (it is scheduled)")]
    {
        author.write("binding.json", binding(json!({"schedulerObservedGeneration": seen})))?;
        check(&author, "run scheduled binding.json", &[&format!("may sync: {answer}")])?;
    }
    Ok(())
}

#[test]
fn staged_rollout_soaks_each_wave() -> Result<()> {
    let author = as_in_the_manual("staged-rollout")?;
    let canary = json!({"clusterName": "a", "upToDate": true, "health": "Healthy", "healthySince": "2030-01-07T09:00:00Z"});
    author.write("binding.json", binding(json!({"aggregatedStatus": [canary]})))?;
    let run =
        "run staged-rollout binding.json --member a,stage=canary --member b,region=eu --member c";
    let soaking = [
        "may write to a: proceed",
        "may write to b: hold until 2030-01-07T09:30:00Z (waiting for wave 1: a soaks",
        "may write to c: hold (waiting for wave 2: b is not up to date)",
    ];
    check(&author, &format!("{run} --now 2030-01-07T09:29:59Z"), &soaking)?;
    check(&author, &format!("{run} --now 2030-01-07T09:30:00Z"), &["may write to b: proceed"])
}

#[test]
fn change_window_knows_its_zones_without_any_file() -> Result<()> {
    let author = as_in_the_manual("change-window")?;
    author.write("binding.json", binding(json!({})))?;
    let run = "run change-window binding.json --member eu,env=prod --member tokyo-1 --member lab";
    let answers = [
        "may write to eu: hold until 2030-07-01T20:00:00Z (the next change window opens on Mon 2030-07-01 at 22:00 Europe/Berlin)",
        "may write to tokyo-1: proceed (a change window is open)",
        "may write to lab: proceed (the member has no change window)",
    ];
    check(&author, &format!("{run} --now 2030-07-01T01:00:00Z"), &answers)
}

#[test]
fn cel_answers_all_three_questions() -> Result<()> {
    let author = as_in_the_manual("cel")?;
    let pod = objects::labelled(objects::pod("web"), json!({"paused": "yes", "pci": "yes"}));
    author.write("pod.json", pod.to_string())?;
    let answers = [
        "may sync: hold (`!('paused' in template.labels)` is false)",
        "may place on a: allow",
        "may place on b: refuse (card data stays in certified members)",
        "may write to a: hold until 2030-01-11T09:01:00Z (no changes on Fridays)",
    ];
    check(
        &author,
        "run cel pod.json --member a,pci=yes --member b --now 2030-01-11T09:00:10Z",
        &answers,
    )?;
    author.write("cel.yaml", "settings: {keep: 'true', mayWrite: 'true'}")?;
    author.refused("run cel pod.json", &["cel.yaml", "`builtIn: cel`"])
}

#[test]
fn the_data_residency_example_keeps_a_template_at_home() -> Result<()> {
    let author = Author::new()?;
    author.copy(guest::build("examples/data-residency")?, "residency.wasm")?;
    author.copy("examples/data-residency/data-residency.yaml", "residency.yaml")?;
    let pod = objects::labelled(objects::pod("web"), json!({"example.com/jurisdiction": "eu"}));
    author.write("pod.json", pod.to_string())?;
    check(
        &author,
        "run residency.wasm pod.json --member a,example.com/jurisdiction=eu --member b,example.com/jurisdiction=us",
        &["may place on a: allow", "may place on b: refuse (it must stay in eu, not go to us)"],
    )
}

#[test]
fn run_obeys_a_predicates_match_hides_its_secrets_and_shows_its_traps() -> Result<()> {
    let author = Author::new()?;
    author.copy(guest::build("tests/guests/moody-gate")?, "moody.wasm")?;
    author.write("binding.json", binding(json!({})))?;
    author.write("secret", "east")?;
    let run = "run moody.wasm binding.json --member east --member west";
    let hold = "settings: {member: {fromFile: secret}, mode: hold}";
    for (matching, lines) in [
        (
            "{kinds: [deployments], members: [east]}",
            &["may write to east: hold (asked to hold [hidden])", "west: skipped"][..],
        ),
        ("{kinds: [ResourceBinding]}", &["shop/web-deployment: skipped"]),
    ] {
        author.write("moody.yaml", format!("{hold}\nmatch: {matching}"))?;
        check(&author, run, lines)?;
    }
    author.write("moody.yaml", format!("{hold}\nmatch: {{directions: [outbound]}}"))?;
    author.refused(run, &["moody.yaml", "`match.directions` is for filters"])?;
    author.write("moody.yaml", "settings: {member: east, mode: trap}")?;
    author
        .refused(run, &["may sync: failed: it trapped", "asked to trap", "5 of 5 calls failed"])?;
    author.write("prune.yaml", "evict: true")?;
    author.refused("run prune binding.json", &["prune.yaml", "`evict` is for predicates"])
}
