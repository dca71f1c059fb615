//! Components that were built against each published WIT still load and work. They are never rebuilt.

use anyhow::Result;
use moorline_tests::{Author, objects, paths};

use super::Pods;

fn with_frozen(version: &str) -> Result<Author> {
    let author = Author::new()?;
    paths::copy_files(&paths::workspace().join("tests/frozen").join(version), author.home())?;
    Ok(author)
}

#[test]
fn a_filter_and_a_backend_of_wit_1_0_0_mirror_a_member() -> Result<()> {
    let author = with_frozen("1.0.0")?;
    let pods = Pods::in_namespace("frozen")?;
    pods.create(&objects::pod("web"))?;
    let host = pods.synced(pods.host(&author).storage("storage"))?;
    assert_eq!(pods.names(&host, "labelSelector=greeting%3Dhello")?, ["web"]);
    assert!(
        author
            .run("verify storage.wasm --seed 5 --steps 20 --objects 100")?
            .contains("storage passed")
    );
    Ok(())
}

#[test]
fn a_shared_backend_of_wit_1_1_0_mirrors_a_member() -> Result<()> {
    let author = with_frozen("1.1.0")?;
    let pods = Pods::in_namespace("frozen-shared")?;
    pods.create(&objects::pod("web"))?;
    let url = moorline_tests::Postgres::shared()?.database()?.url();
    let host = pods.synced(pods.host(&author).storage("storage").flag("--database-url", url))?;
    assert_eq!(pods.names(&host, "")?, ["web"]);
    assert!(host.data_dir().join("host.json").exists(), "its `sharing` is found");
    Ok(())
}

#[test]
fn a_backend_of_wit_1_2_0_keeps_history_and_counts() -> Result<()> {
    let report =
        with_frozen("1.2.0")?.run("verify storage.wasm --seed 5 --steps 20 --objects 100")?;
    assert!(report.contains("storage passed") && !report.contains("absent"), "{report}");
    Ok(())
}

#[test]
fn a_predicate_of_wit_1_0_0_answers_all_three_questions() -> Result<()> {
    let author = with_frozen("1.0.0")?;
    author.write("pod.json", objects::pod("web").to_string())?;
    let answers = author.run("run predicate.wasm pod.json --member prod,frozen=yes")?;
    for answer in ["may sync: proceed", "may place on prod: refuse", "may write to prod: hold"] {
        assert!(answers.contains(answer), "{answers}");
    }
    Ok(())
}

#[test]
fn a_sink_of_wit_1_2_0_takes_an_event() -> Result<()> {
    let author = with_frozen("1.2.0")?;
    author.write("pod.json", objects::pod("web").to_string())?;
    assert!(
        author
            .run("run sink.wasm pod.json")?
            .ends_with("added in example: delivered to the plugin\n")
    );
    Ok(())
}

#[test]
fn an_interpreter_a_scorer_an_audit_and_a_lookup_of_wit_1_2_0_answer() -> Result<()> {
    let author = with_frozen("1.2.0")?;
    author
        .write("pod.yaml", "{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: web}}")?;
    author.write(
        "shop.yaml",
        "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: ash}}}",
    )?;
    author.write(
        "cache.yaml",
        "{apiVersion: example.com/v1, kind: Cache, metadata: {name: a}, spec: {size: 3}}",
    )?;
    for (args, answer) in [
        ("interpreter.wasm cache.yaml", "0 of 3 are ready"),
        ("scorer.wasm pod.yaml --member east,cost=30", "east: -30"),
        ("audit.wasm pod.yaml", "missing-label"),
        ("lookup.wasm pod.yaml --lookups shop.yaml", "team: ash"),
    ] {
        let printed = author.run(&format!("run {args}"))?;
        assert!(printed.contains(answer), "{printed}");
    }
    Ok(())
}
