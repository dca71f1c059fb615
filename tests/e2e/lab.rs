//! The lab does what the other tests rely on.

use anyhow::Result;
use moorline_tests::{Cluster, objects, pods, shared_pair};
use serde_json::json;

#[test]
fn a_limited_token_and_a_certificate_get_their_own_rights_and_are_audited() -> Result<()> {
    let [east, _] = shared_pair()?;
    let token = east.token_with_rules(
        "lab",
        json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]),
    )?;
    let limited = east.api().with_token(&token).with_header("user-agent", "a test");
    moorline_tests::eventually("the role is in force", || limited.get("/api/v1/pods"))?;
    assert_eq!(limited.raw("/api/v1/secrets")?.status, 403);
    let (certificate, key) = east.client_certificate("lab-admin", "system:masters")?;
    assert_eq!(
        east.api().with_certificate(&certificate, &key)?.raw("/api/v1/secrets")?.status,
        200
    );

    let mut requests = east.audit_log()?;
    requests.retain(|event| event.user == "system:serviceaccount:kube-system:lab");
    assert!(
        requests.iter().any(|event| event.resource == "secrets" && event.is_relist()),
        "{requests:?}"
    );
    assert!(east.kubectl()?.run(&["get", "namespaces"])?.contains("kube-system"));
    Ok(())
}

#[test]
#[ignore = "slow: starts an API server three times"]
fn a_cluster_can_lose_its_history_in_three_ways() -> Result<()> {
    let mut cluster = Cluster::builder("forgetful").flag("--watch-cache=false").start()?;
    pods::create(cluster.api(), 0..20)?;
    let size = cluster.api().raw(&pods::path(0))?.body.len();
    assert!((7_500..8_100).contains(&size), "a generated pod is {size} bytes");
    let snapshot = cluster.snapshot()?;
    let before = objects::revision(&cluster.api().get("/api/v1/pods")?)?;

    pods::create(cluster.api(), 20..30)?;
    cluster.compact()?;
    let event = cluster.api().watch(&format!("/api/v1/pods?resourceVersion={before}"))?.event()?;
    assert_eq!(event.object["code"], 410);

    cluster.restore(&snapshot)?;
    assert_eq!(cluster.api().items("/api/v1/pods")?.len(), 20);
    cluster.replace()?;
    assert_eq!(cluster.api().items("/api/v1/pods")?.len(), 0);
    Ok(())
}
