//! Policies that are wrong, and objects that are not a policy's to delete.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::{Cluster, eventually, shared_pair};
use serde_json::{Value, json};

use super::{LIFECYCLES, POLICIES, POLICY_VERSION, wait_names, wait_reason};
use crate::hub::{API_VERSION, Hub, pedia_cluster, prepare, secret, wait_status};

/// It imports the Secrets called `join-*`, which hold a token.
fn policy(member: &Cluster) -> Value {
    let mut spec = pedia_cluster("", member, "default")["spec"].take();
    (spec["tokenData"], spec["syncResources"]) = ("{{ .source.data.token }}".into(), json!([]));
    let selector = r#"{{ hasPrefix "join-" .source.metadata.name }}"#;
    let spec = json!({
        "source": {"group": "", "resource": "secrets", "selectorTemplate": selector},
        "nameTemplate": r#"{{ trimPrefix "join-" .source.metadata.name }}"#,
        "template": format!("spec: {spec}"),
        "creationCondition": " True\n",
    });
    json!({"apiVersion": POLICY_VERSION, "kind": "ClusterImportPolicy", "metadata": {"name": "p"}, "spec": spec})
}

#[test]
fn a_faulty_policy_says_why_shows_no_credential_and_removes_nothing() -> Result<()> {
    let [east, _] = shared_pair()?;
    let hub = Hub::folder()?;
    hub.apply(&secret("join-a", json!({"token": east.token()})))?;
    hub.apply(&policy(east))?;
    let host = hub.host().start()?;
    let api = host.api();
    let encoded = BASE64_STANDARD.encode(east.token());
    host.wait_condition("a", "Ready", "True")?;
    let uid = || {
        anyhow::Ok(
            api.get(&format!("/apis/{API_VERSION}/pediaclusters/a"))?["metadata"]["uid"].take(),
        )
    };
    let first = uid()?;
    let literal = format!("spec: {{tokenData: '{encoded}'");
    for (field, text, kind, reason, named) in [
        (
            "/nameTemplate",
            r#"{{ env "HOME" }}"#,
            "Validated",
            "FailedParseLifecycleName",
            "function env",
        ),
        (
            "/nameTemplate",
            "_{{ .source.data.token }}",
            "Reconciling",
            "FailedReconcile",
            "no valid name",
        ),
        (
            "/source/selectorTemplate",
            "{{ if }}",
            "Validated",
            "FailedParseSourceSelector",
            "line 1",
        ),
        (
            "/source/selectorTemplate",
            "{{ range .source.data.token }}{{ end }}",
            "Reconciling",
            "FailedReconcile",
            "join-a",
        ),
        ("/template", "{{ genCA }}", "Validated", "InvalidPolicy", "function genCA"),
        ("/source/resource", "secret", "Reconciling", "FailedReconcile", "selects nothing"),
        (
            "/template",
            literal.as_str(),
            "Updating",
            "FailedResolveAndDecodePediaCluster",
            "not YAML",
        ),
    ] {
        let mut faulty = policy(east);
        faulty["spec"].pointer_mut(field).into_iter().for_each(|held| *held = text.into());
        hub.apply(&faulty)?;
        let (collection, name) =
            if kind == "Updating" { (LIFECYCLES, "a") } else { (POLICIES, "p") };
        let message = wait_reason(api, collection, name, kind, reason)?;
        assert!(message.contains(named), "{text}: {message}");
        let shown = format!("{}{}{}", api.get(POLICIES)?, api.get(LIFECYCLES)?, host.log());
        assert!(!shown.contains(&encoded), "{named}");
    }
    hub.apply(&policy(east))?;
    wait_reason(api, LIFECYCLES, "a", "Updating", "PediaClusterUpdated")?;
    assert_eq!(uid()?, first);
    assert!(!host.log().contains("deleted Pedia"));
    Ok(())
}

#[test]
fn what_was_there_before_or_came_back_from_a_backup_is_not_deleted() -> Result<()> {
    let [east, _] = shared_pair()?;
    let hub = Hub::Cluster(Cluster::start("hub")?.into());
    let Hub::Cluster(cluster) = &hub else { unreachable!() };
    let api = cluster.api();
    let members = format!("/apis/{API_VERSION}/pediaclusters");
    let mut host = hub.host().start()?;
    wait_status(&host, &["hub:", "install its CRD"])?;
    host.process().wait_for_line(&["cluster.clusterpedia.io", "install its CRD"])?;
    assert!(!host.log().contains("policy.clusterpedia.io"), "{}", host.log());
    prepare(cluster)?;

    let mut by_hand = pedia_cluster("by-hand", east, "default");
    by_hand["spec"]["tokenData"] = BASE64_STANDARD.encode("expired").into();
    hub.apply(&by_hand)?;
    let sources =
        ["join-by-hand", "join-made"].map(|name| secret(name, json!({"token": east.token()})));
    sources.iter().try_for_each(|source| hub.apply(source))?;
    hub.apply(&policy(east))?;
    wait_reason(api, LIFECYCLES, "by-hand", "Created", "PediaClusterExisted")?;
    host.wait_synced("by-hand", "configmaps")?;
    hub.delete(&sources[0])?;
    wait_names(api, LIFECYCLES, &["made"])?;
    wait_reason(api, LIFECYCLES, "made", "Updating", "PediaClusterUpdated")?;

    // A restore object by object: the policy is back with a new UID, and the source is not back yet.
    host.terminate()?;
    api.patch(&format!("{POLICIES}/p"), &json!({"metadata": {"finalizers": null}}))?;
    hub.delete(&policy(east))?;
    hub.delete(&sources[1])?;
    hub.apply(&policy(east))?;
    host.restart()?;
    wait_reason(api, LIFECYCLES, "made", "Updating", "OrphanLifecycle")?;
    hub.apply(&sources[1])?;
    wait_reason(api, LIFECYCLES, "made", "Updating", "PediaClusterUpdated")?;
    eventually("the fault is an Event", || {
        let events = api.items("/api/v1/events?fieldSelector=reason=OrphanLifecycle")?;
        ensure!(events.iter().any(|event| event["type"] == "Warning"));
        Ok(())
    })?;

    cluster.kubectl()?.run(&[
        "delete",
        "clusterimportpolicy/p",
        "--cascade=orphan",
        "--wait=false",
    ])?;
    wait_reason(api, LIFECYCLES, "made", "Updating", "OrphanLifecycle")?;
    for member in api.items(&members)? {
        assert!(member["metadata"]["deletionTimestamp"].is_null());
    }
    wait_names(api, &members, &["by-hand", "made"])?;
    api.delete(&format!("{LIFECYCLES}/made"))?;
    wait_names(api, &members, &["by-hand"])
}
