//! Filters that read other objects or files, and run again when those change.

use std::fs;

use anyhow::{Result, ensure};
use moorline_tests::{Cluster, Host, Proxy, eventually, objects, paths};
use serde_json::{Value, json};

use super::{Rig, wait_plugin};

const CURIOUS: &str = "tests/guests/curious";

#[test]
fn relabelling_a_namespace_relabels_only_its_pods_also_while_the_host_is_down() -> Result<()> {
    let rig = Rig::new("relabel")?;
    let member = Cluster::start("east")?;
    let label = |namespace: &str, team: Value| {
        let patch = json!({"metadata": {"labels": {"team": team}}});
        member.api().patch(&format!("/api/v1/namespaces/{namespace}"), &patch)
    };
    for namespace in ["shop", "other"] {
        member.create_namespace(namespace)?;
        label(namespace, "ash".into())?;
        member
            .api()
            .create(&format!("/api/v1/namespaces/{namespace}/pods"), &objects::pod("web"))?;
    }
    let config = |labels| json!({"settings": {"labels": labels}, "grants": {"lookups": {"mirror": ["namespaces"]}}});
    rig.install_from("examples/namespace-labels", &config(json!(["team"])))?;
    let mut host =
        Host::builder().member(&member).sync("pods,namespaces").plugins(&rig.folder).start()?;
    let wait_team = |host: &Host, team: Value| {
        eventually(&format!("the pod's team is {team}"), || {
            let pod = host.cluster("east").get("/api/v1/namespaces/shop/pods/web")?;
            ensure!(pod["metadata"]["labels"]["team"] == team, "it is {pod}");
            Ok(())
        })
    };
    host.wait_synced("east", "pods")?;
    wait_team(&host, "ash".into())?;
    label("shop", "elm".into())?;
    wait_team(&host, "elm".into())?;
    eventually("three pods have been labelled, and no call has failed", || {
        let status = wait_plugin(&host, "namespace-labels", "Running", &[])?;
        ensure!(
            status["counters"] == json!({"labelled": 3}) && status["failures"] == 0,
            "it is {status}"
        );
        let metrics = host.api().raw("/metrics")?.text();
        ensure!(
            metrics.contains(r#"counters_total{plugin="namespace-labels",counter="labelled"} 3"#)
        );
        Ok(())
    })?;

    host.terminate()?;
    label("shop", "fir".into())?;
    host.restart()?;
    wait_team(&host, "fir".into())?;
    label("shop", Value::Null)?;
    wait_team(&host, Value::Null)?;

    // What the plugin declares is checked before it runs.
    rig.write("namespace-labels.yaml", config(json!([])).to_string())?;
    wait_plugin(&host, "namespace-labels", "LastGood", &["labels", "1"])?;
    let mut outbound = config(json!(["team"]));
    outbound["match"] = json!({"directions": ["outbound"]});
    rig.write("namespace-labels.yaml", outbound.to_string())?;
    wait_plugin(&host, "namespace-labels", "LastGood", &["outbound", "is not made"]).map(drop)
}

#[test]
fn a_lookup_that_is_not_granted_not_mirrored_or_a_loop_says_so_and_loses_nothing() -> Result<()> {
    let rig = Rig::new("denied")?;
    rig.create("first", "", json!({"n": 1}))?;
    let host = rig.start()?;
    let own = format!("{}/v1", rig.group);
    for (api_version, kind, granted, words) in [
        ("v1", "Node", json!(["pods"]), ["Node", "grants.lookups"]),
        ("v1", "Node", json!(["nodes"]), ["Node", "is not mirrored"]),
        (&own, "Thing", json!([rig.resource()]), ["Thing", "would make a loop"]),
    ] {
        let settings = json!({"apiVersion": api_version, "kind": kind});
        rig.install_from(
            CURIOUS,
            &json!({"settings": settings, "grants": {"lookups": {"mirror": granted}}}),
        )?;
        rig.wait_reason(&host, "FilterFailed", &[&["curious"], &words[..]].concat())?;
        rig.wait_field(&host, "first", "n", 1)?;
    }
    rig.write("curious.yaml", "{}")?;
    wait_plugin(&host, "curious", "LastGood", &["grants.lookups"]).map(drop)
}

#[test]
fn a_lookup_in_a_stale_member_is_no_empty_answer_and_is_made_again_when_it_is_back() -> Result<()> {
    let rig = Rig::new("stale-lookup")?;
    let group = format!("other.{}", rig.group);
    rig.member.install_crd(&objects::crd(&group, "Note"))?;
    let note = |name| {
        rig.member.api().create(
            &format!("/apis/{group}/v1/namespaces/default/notes"),
            &objects::custom(&group, "Note", name),
        )
    };
    note("a")?;
    rig.create("first", "", json!({}))?;
    rig.install_from(
        CURIOUS,
        &json!({
            "match": {"kinds": [rig.resource()], "members": ["east"]},
            "settings": {"member": "far", "apiVersion": format!("{group}/v1"), "kind": "Note"},
            "grants": {"lookups": {"mirror": ["Note"]}},
        }),
    )?;
    let proxy = Proxy::to(rig.member.port())?;
    let builder =
        Host::builder().member(rig.member).member(rig.member.member().named("far").via(&proxy));
    let host =
        builder.sync(&format!("{},notes.{group}", rig.resource())).plugins(&rig.folder).start()?;
    rig.wait_field(&host, "first", "found", json!(["a"]))?;

    proxy.refuse();
    host.wait_condition("far", "ClusterHealthy", "False")?;
    note("b")?;
    rig.create("second", "", json!({}))?;
    rig.wait_reason(&host, "FilterFailed", &["curious", "far", "stale"])?;
    rig.wait_field(&host, "first", "found", json!(["a"]))?;
    proxy.resume();
    ["first", "second"]
        .iter()
        .try_for_each(|name| rig.wait_field(&host, name, "found", json!(["a", "b"])))
}

#[test]
fn a_changed_file_filters_again_and_a_rotated_credential_does_not() -> Result<()> {
    let rig = Rig::new("granted-files")?;
    let folder = paths::scratch("granted")?;
    fs::write(folder.join("text"), "one")?;
    fs::write(folder.join("token"), "old")?;
    let grants = json!({"directory": {"path": folder}, "http": ["owners.test"], "lookups": {"mirror": ["nodes"]}});
    rig.install_from(CURIOUS, &json!({"grants": grants}))?;
    rig.create("first", "", json!({}))?;
    let host = rig.start()?;
    rig.wait_field(&host, "first", "found", "one")?;

    fs::write(folder.join("token"), "rotated")?;
    eventually("the plugin has started anew", || {
        ensure!(
            host.log().lines().filter(|it| it.contains("loaded") && it.contains("curious")).count()
                == 2
        );
        Ok(())
    })?;
    rig.still_syncs(&host, "second")?;
    assert!(!host.log().contains("listing again"), "{}", host.log());

    fs::write(folder.join("text"), "two")?;
    rig.wait_field(&host, "first", "found", "two")?;
    assert!(host.log().contains("listing again"));
    Ok(())
}
