//! Counts in groups, and the indexes that searches and counts rely on.

use anyhow::{Result, ensure};
use moorline_tests::{Host, eventually, objects};
use serde_json::{Value, json};

use super::fixture::{fixture, host};
use super::{assert_refused, pair_with, synced};

#[test]
fn a_count_from_the_indexes_equals_one_from_the_objects() -> Result<()> {
    let indexed = host()?;
    let unindexed = fixture()?.host(Host::builder().storage("memory"))?;
    for query in [
        "resources=/pods",
        "resources=/pods&by=cluster,status.phase",
        "resources=/pods&by=label:tier,namespace",
        "resources=/pods&by=spec.nodeName&labelSelector=app%3Dweb&clusters=m1",
        "resources=/pods&by=namespace&image=example.com/db",
        "resources=/pods,/nodes&by=namespace",
    ] {
        let [first, second] =
            [indexed, &unindexed].map(|host| host.api().get(&format!("/counts?{query}")));
        let first = first?;
        assert!(first["total"] != 0, "{query}");
        assert_eq!(first, second?, "{query}");
    }
    Ok(())
}

#[test]
fn a_count_or_a_pattern_that_is_too_large_is_refused() -> Result<()> {
    let [east, west] = pair_with("many-groups")?;
    let mut pod = objects::pod("wide");
    for list in ["args", "command"] {
        pod["spec"]["containers"][0][list] = (0..200).map(|it| it.to_string()).collect();
    }
    east.api().create("/api/v1/namespaces/many-groups/pods", &pod)?;
    let host = synced(Host::builder(), &[east, west], "pods")?;
    let by = "spec.containers[].args[],spec.containers[].command[]";
    assert_refused(
        host.api().raw(&format!("/counts?resources=/pods&by={by}")),
        400,
        "more than 10000 groups",
    );
    for (pattern, words) in [
        ("'(a'", "unclosed group"),
        ("'(\\w{99}){99}'", "too large"),
        (&"a".repeat(2000), "longer than"),
    ] {
        let selector = moorline_tests::escape(&format!("metadata.name~={pattern}"));
        assert_refused(
            host.fleet().raw(&format!("/api/v1/pods?fieldSelector={selector}")),
            400,
            words,
        );
    }
    Ok(())
}

#[test]
fn a_named_count_is_a_gauge_with_a_bound_on_its_series() -> Result<()> {
    let counts = json!([
        {"name": "pods", "kind": "pods", "by": ["cluster"]},
        {"name": "named", "kind": "Pod", "by": ["name"], "maxSeries": 2},
        {"name": "absent", "kind": "gadgets"},
    ]);
    let host = fixture()?.host(Host::builder().config("counts", counts))?;
    let total = host.fleet().items("/api/v1/pods")?.len() as f64;
    eventually("the gauges are there", || {
        let metrics = host.api().raw("/metrics")?.text();
        let values = |start: &str| -> Vec<f64> {
            metrics
                .lines()
                .filter(|it| it.starts_with(start))
                .filter_map(|it| it.rsplit(' ').next()?.parse().ok())
                .collect()
        };
        for name in ["moorline_count_pods{cluster=", "moorline_count_named{name="] {
            ensure!(
                values(name).len() == 2 && values(name).iter().sum::<f64>() == total,
                "{metrics}"
            );
        }
        ensure!(values(r#"moorline_counts_failing{count="absent"}"#) == [1.0], "{metrics}");
        Ok(())
    })
}

#[test]
fn a_field_that_is_indexed_later_finds_the_objects_from_before() -> Result<()> {
    let [east, west] = pair_with("indexed-later")?;
    let maps = "/api/v1/namespaces/indexed-later/configmaps";
    east.api().create(maps, &objects::config_map("old", json!({"colour": "red"})))?;
    let mut host = synced(Host::builder(), &[east, west], "configmaps")?;
    host.terminate()?;
    let again =
        Host::builder().data_dir(host.data_dir()).config("indexedFields", json!(["data.colour"]));
    let host = synced(again, &[east, west], "configmaps")?;
    let found: Vec<Value> =
        host.fleet().items(&format!("{maps}?fieldSelector=data.colour%3Dred"))?;
    assert_eq!(found.len(), 1);
    Ok(())
}
