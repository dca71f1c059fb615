//! Reaching through to a member.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::{Host, Kubelet};
use serde_json::json;

use super::{assert_refused, pair_with, synced, url};

const ANN: &str = "token-of-ann-0123456789";
const FORWARD: &str = "x-clusterpedia-forward";

#[test]
fn logs_and_forwarded_reads_go_to_callers_who_are_granted_them() -> Result<()> {
    let [east, _] = pair_with("reach")?;
    let kubelet = Kubelet::start(east, "reach")?;
    kubelet.run_pod(east, "reach", "web")?;
    kubelet.log("web", &["first", "second"]);
    let pods = "/api/v1/namespaces/reach/pods";
    let labels = json!({"metadata": {"labels": {"a": "b"}}});
    let live = east.api().patch(&format!("{pods}/web"), &labels)?;
    let access = json!({
        "users": [{"name": "ann", "token": ANN}],
        "rules": [
            {"users": ["ann"], "resources": ["*"]},
            {"users": ["ann"], "namespaces": ["reach"], "resources": ["pods/log"], "verbs": ["forward"]},
        ],
    });
    let builder = Host::builder().config("access", access);
    let host = synced(
        builder.config("forwarding", json!({"enabled": true, "hostCredentials": true})),
        &[east],
        "pods",
    )?;

    let log = host
        .kubectl("cluster/east")?
        .run(&["--token", ANN, "logs", "web", "-n", "reach", "--tail=1"])?;
    assert_eq!(log.trim_end(), "second");
    let ann = host.cluster("east").with_token(ANN);
    assert_refused(ann.raw("/api/v1/namespaces/default/pods/web/log"), 403, "cannot forward");
    for path in [pods, "/api/v1/namespaces/reach/pods/web", "/apis"] {
        assert_refused(ann.with_header(FORWARD, "true").raw(path), 403, "cannot forward");
    }

    let through = host.cluster("east").with_header(FORWARD, "true");
    assert_eq!(through.get(&format!("{pods}/web"))?, live);
    assert_eq!(through.watch(&format!("{pods}?resourceVersion=0"))?.event()?.object, live);
    for (others, count) in [("a=b", 1), ("a=c", 0)] {
        let labelled =
            url(&format!("{pods}?labelSelector=search.clusterpedia.io/forward=true,{others}"));
        let items = host.cluster("east").items(&labelled)?;
        assert!(
            items.len() == count && items.iter().all(|item| item["metadata"] == live["metadata"])
        );
    }
    assert_refused(through.raw("/api/v1/secrets"), 404, "unsyncedResources");
    assert_refused(host.fleet().with_header(FORWARD, "true").raw(pods), 400, "cluster in the path");
    Ok(())
}

#[test]
fn the_hosts_credentials_are_not_lent_unless_the_operator_says_so() -> Result<()> {
    let [east, _] = pair_with("reach-own")?;
    let forwarding = json!({"enabled": true, "unsyncedResources": true});
    let host = synced(Host::builder().config("forwarding", forwarding), &[east], "pods")?;
    let through = host.cluster("east").with_header(FORWARD, "true");
    let [pods, maps] =
        ["pods", "configmaps"].map(|plural| format!("/api/v1/namespaces/reach-own/{plural}"));
    assert_refused(through.raw(&pods), 403, "forwarding.hostCredentials");

    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}]);
    let with_token = through
        .with_header("x-clusterpedia-proxy-token", &east.token_with_rules("reach-own", rules)?);
    assert_eq!(with_token.get(&maps)?["kind"], "ConfigMapList");
    assert_refused(with_token.raw(&pods), 403, "system:serviceaccount:kube-system:reach-own");

    let (certificate, key) = east.client_certificate("carol", "visitors")?;
    let half = through
        .with_header("x-clusterpedia-proxy-client-cert", &BASE64_STANDARD.encode(certificate));
    assert_refused(half.raw(&pods), 400, "Client-Key");
    let with_certificate =
        half.with_header("x-clusterpedia-proxy-client-key", &BASE64_STANDARD.encode(key));
    assert_refused(with_certificate.raw(&pods), 403, "carol");
    Ok(())
}
