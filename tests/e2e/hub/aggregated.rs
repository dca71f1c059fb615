//! The host as an aggregated API of a real hub.

use std::fs;
use std::io::Read;
use std::process::Command;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::aggregation::{aggregating_hub_with, register};
use moorline_tests::pki::Authority;
use moorline_tests::{
    Api, Cluster, Host, eventually, kubeconfig, objects, paths, shared_pair, stdout_of, tools,
};
use serde_json::json;

use super::{NAMESPACE, create_map, pedia_cluster, prepare};

const FLEET: &str = "/apis/clusterpedia.io/v1beta1/resources";
const SERVICE_NAME: &str = "moorline.clusterpedia-system.svc";

/// Returns once the hub passes requests on to the host, whose certificate `servers` has signed.
fn aggregate(hub: &Cluster, host: &Host, servers: &Authority) -> Result<()> {
    let port: u16 = host.api().url().rsplit(':').next().unwrap_or_default().parse()?;
    let spec = json!({
        "group": "clusterpedia.io", "version": "v1beta1", "groupPriorityMinimum": 1000, "versionPriority": 100,
        "caBundle": BASE64_STANDARD.encode(servers.pem()), "service": {"namespace": NAMESPACE, "name": "moorline"},
    });
    hub.api().create(
        "/apis/apiregistration.k8s.io/v1/apiservices",
        &json!({"metadata": {"name": "v1beta1.clusterpedia.io"}, "spec": spec}),
    )?;
    register(hub, NAMESPACE, "moorline", port)
}

#[test]
#[ignore = "slow: a watch lasts 50 s"]
fn a_watch_through_the_hub_ends_cleanly_before_the_hub_cuts_it() -> Result<()> {
    let servers = Authority::new("serving authority")?;
    let hub = aggregating_hub_with("hub", &Authority::new("front-proxy authority")?)?;
    prepare(&hub)?;
    let dir = paths::scratch("tls")?;
    let serving = servers.server(SERVICE_NAME)?;
    fs::write(dir.join("tls.crt"), serving.certificate)?;
    fs::write(dir.join("tls.key"), serving.key)?;
    let host = Host::builder().flag("--hub", hub.kubeconfig()).arg("--aggregated");
    let host = host
        .flag("--tls-cert-file", dir.join("tls.crt"))
        .flag("--tls-key-file", dir.join("tls.key"));
    let host = host.member(shared_pair()?[0]).sync("namespaces").start()?;
    aggregate(&hub, &host, &servers)?;
    host.wait_synced("east", "namespaces")?;
    let watch = format!("{FLEET}/api/v1/namespaces?watch=true&allowWatchBookmarks=true");
    let mut events = String::new();
    hub.api().open("GET", &watch, &[])?.into_body().into_reader().read_to_string(&mut events)?;
    assert!(events.lines().last().is_some_and(|last| last.contains("BOOKMARK")), "{events}");
    Ok(())
}

#[test]
fn the_hub_says_who_calls_and_whether_they_may_and_the_rules_say_what_they_see() -> Result<()> {
    let [east, west] = shared_pair()?;
    let namespace = "aggregated";
    let proxies = Authority::new("front-proxy authority")?;
    let servers = Authority::new("serving authority")?;
    let mut hub = aggregating_hub_with("hub", &proxies)?;
    prepare(&hub)?;
    for member in [east, west] {
        member.create_namespace(namespace)?;
        create_map(member, namespace, "map")?;
        hub.api().create(
            "/apis/cluster.clusterpedia.io/v1alpha2/pediaclusters",
            &pedia_cluster(member.name(), member, namespace),
        )?;
    }
    let may_search =
        json!([{"apiGroups": ["clusterpedia.io"], "resources": ["*"], "verbs": ["get"]}]);
    let reader = hub.token_with_rules("reader", may_search.clone())?;
    let unruled = hub.token_with_rules("unruled", may_search)?;
    let stranger = hub.token_with_rules("stranger", json!([]))?;

    let dir = paths::scratch("tls")?;
    let issue = |authority: &Authority| {
        let serving = authority.server(SERVICE_NAME)?;
        fs::write(dir.join("tls.crt"), serving.certificate)?;
        anyhow::Ok(fs::write(dir.join("tls.key"), serving.key)?)
    };
    issue(&servers)?;
    let accounts =
        ["reader", "stranger"].map(|name| format!("system:serviceaccount:kube-system:{name}"));
    let rules = json!([{"users": accounts, "members": ["east"], "resources": ["*"]}, {"groups": ["system:masters"], "resources": ["*"]}]);
    let builder = Host::builder().flag("--hub", hub.kubeconfig()).arg("--aggregated");
    let builder = builder
        .flag("--tls-cert-file", dir.join("tls.crt"))
        .flag("--tls-key-file", dir.join("tls.key"));
    let host = builder.clone().config("access", json!({"rules": rules})).start()?;
    aggregate(&hub, &host, &servers)?;
    ["east", "west"].iter().try_for_each(|member| host.wait_synced(member, "configmaps"))?;

    let maps = format!("{FLEET}/api/v1/configmaps");
    let members = |api: &Api| {
        anyhow::Ok(
            api.items(&maps)?.iter().map(|map| objects::member(map).to_owned()).collect::<Vec<_>>(),
        )
    };
    assert_eq!(members(hub.api())?, ["east", "west"]);
    for way in [hub.api(), host.api()] {
        assert_eq!(members(&way.with_token(&reader))?, ["east"]);
        for (token, status) in
            [(stranger.as_str(), 403), (&unruled, 403), ("a-token-of-nobody's", 401)]
        {
            assert_eq!(way.with_token(token).raw(&maps)?.status, status, "{}", way.url());
        }
    }
    assert_eq!(host.api().with_token(&reader).raw("/metrics")?.status, 403);
    assert_eq!(hub.api().with_token(&reader).watch(&maps)?.event()?.summary(), "ADDED map");
    let mut through_hub = hub.member().with_token(&reader);
    through_hub.cluster["server"] = format!("{}{FLEET}", hub.api().url()).into();
    fs::write(dir.join("kubeconfig"), kubeconfig(&[through_hub]))?;
    let mut kubectl = Command::new(tools::kubernetes()?.kubectl);
    kubectl.env("HOME", &dir).arg("--kubeconfig").arg(dir.join("kubeconfig"));
    assert!(stdout_of(kubectl.args(["get", "configmaps", "-A"]))?.contains("east"));

    // Only the front proxy's own certificate makes the headers count.
    let claim = |api: Api| {
        api.with_header("x-remote-user", "anyone")
            .with_header("x-remote-group", "system:masters")
            .raw(&maps)
            .map(|answer| answer.status)
    };
    assert_eq!(claim(host.api().anonymous())?, 401);
    for (authority, name, status) in [
        (&proxies, "front-proxy", 200),
        (&proxies, "another-name", 401),
        (&servers, "front-proxy", 401),
    ] {
        let client = authority.client(name, "system:masters")?;
        assert_eq!(
            claim(host.api().with_certificate(&client.certificate, &client.key)?)?,
            status,
            "{name}"
        );
    }

    // The hub connects anew when it is told to trust another authority.
    let successor = Authority::new("next serving authority")?;
    issue(&successor)?;
    let trust = json!({"spec": {"caBundle": BASE64_STANDARD.encode(successor.pem())}});
    hub.api()
        .patch("/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.clusterpedia.io", &trust)?;
    hub.restart()?;
    eventually("the new certificate is served", || members(hub.api()))?;

    let without_rules = builder.start()?;
    without_rules.wait_synced("west", "configmaps")?;
    without_rules.wait_synced("east", "configmaps")?;
    assert_eq!(members(&without_rules.api().with_token(&unruled))?, ["east", "west"]);
    assert_eq!(without_rules.api().with_token(&stranger).raw(&maps)?.status, 403);

    hub.stop();
    eventually("what was remembered runs out", || {
        ensure!(host.api().with_token(&reader).raw(&maps)?.status == 503);
        Ok(())
    })?;
    assert_eq!(members(host.api())?, ["east", "west"]);
    host.process().wait_for_line(&["configmaps", "503"])?;
    assert!(!host.log().contains(&reader));
    Ok(())
}
