//! A fleet's life on an installed chart, with no more permissions than the shipped files grant.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::aggregation::{aggregating_hub, register};
use moorline_tests::{Api, Cluster, Host, eventually, kubeconfig, objects, paths, shared_pair};
use serde_json::{Value, json};

use super::pod::Pod;
use super::{NAMESPACE, RELEASE, apply, each, install, issue_token, shipped, text};

const MEMBERS: &str = "/apis/cluster.clusterpedia.io/v1alpha2/pediaclusters";
const FLEET: &str = "/apis/clusterpedia.io/v1beta1/resources";
const MEMBER_SECRETS: &str = "/api/v1/namespaces/moorline-member/secrets";
/// On the members: what the reader may see, and what it may not.
const SHOP: &str = "deploy-shop";
const PAYROLL: &str = "deploy-payroll";
/// On the hub, for Cluster API's objects.
const CLUSTERS: &str = "clusters";

/// A token of `member-rbac.yaml`'s account, which lasts as long as the new Secret `name`.
fn member_token(member: &Cluster, name: &str) -> Result<String> {
    member.api().create(MEMBER_SECRETS, &json!({"metadata": {"name": name}}))?;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "name": name});
    issue_token(member, "moorline-member", "moorline", json!({"boundObjectRef": secret}))
}

fn east_secret(east: &Cluster, token: &str) -> Value {
    let authority = &east.member().cluster["certificate-authority-data"];
    json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "east", "namespace": NAMESPACE},
        "data": {"ca.crt": authority, "token": BASE64_STANDARD.encode(token)},
    })
}

fn east_member(east: &Cluster, resources: &[&str]) -> Value {
    let key = |key| json!({"name": "east", "key": key});
    json!({
        "apiVersion": "cluster.clusterpedia.io/v1alpha2", "kind": "PediaCluster", "metadata": {"name": "east"},
        "spec": {
            "apiserver": east.api().url(),
            "authenticationFrom": {"ca": key("ca.crt"), "token": key("token")},
            "syncResources": [{"group": "", "resources": resources}],
        },
    })
}

/// What Cluster API leaves once a cluster is up.
fn provisioned(west: &Cluster) -> [Value; 2] {
    let config = BASE64_STANDARD.encode(kubeconfig(&[west.member()]));
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "data": {"value": config},
        "metadata": {"name": "west-kubeconfig", "namespace": CLUSTERS},
    });
    let cluster = json!({
        "apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "Cluster",
        "metadata": {"name": "west", "namespace": CLUSTERS},
        "status": {"conditions": [{"type": "ControlPlaneInitialized", "status": "True"}]},
    });
    [secret, cluster]
}

fn list_of(items: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

fn apply_all(hub: &Cluster, items: &[Value]) -> Result<()> {
    let file = paths::scratch("manifests")?.join("list.json");
    fs::write(&file, list_of(items))?;
    apply(hub, &file)
}

/// Waits until `path` lists just these, each as `MEMBER/NAME`.
fn wait_listed(api: &Api, path: &str, want: &[&str]) -> Result<()> {
    eventually(&format!("{path} lists {want:?}"), || {
        let place = |item: &Value| format!("{}/{}", objects::member(item), objects::name(item));
        let mut found: Vec<_> = api.items(path)?.iter().map(place).collect();
        found.sort();
        ensure!(found == want, "it lists {found:?}");
        Ok(())
    })
}

fn start_installed(hub: &Cluster) -> Result<Host> {
    hub.create_namespace(CLUSTERS)?;
    let rule = json!({"users": ["ann"], "namespaces": [SHOP], "resources": ["pods", "services"]});
    let values = json!({
        "config": {"access": {"rules": [rule]}},
        "plugins": {"configMap": "plugins"},
        "rbac": {"readers": [{"kind": "User", "name": "ann"}], "importFrom": {"cluster-api": [CLUSTERS]}},
    });
    install(hub, &values)?;
    let filter = json!({"match": {"kinds": ["Pod"]}, "settings": {"drop": "object.metadata.name == 'scratch'"}});
    let plugins = objects::config_map("plugins", json!({"cel.yaml": filter.to_string()}));
    hub.api().create(&format!("/api/v1/namespaces/{NAMESPACE}/configmaps"), &plugins)?;

    let pod = Pod::installed_on(hub)?;
    let host = pod.start(hub)?;
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        let path = text(&pod.container[probe]["httpGet"]["path"])?;
        assert_eq!(host.api().anonymous().raw(path)?.status, 200, "{probe}");
    }
    let account = hub.api().with_token(&pod.token);
    for path in ["/api/v1/namespaces/kube-system/secrets", "/api/v1/pods"] {
        assert_eq!(account.raw(path)?.status, 403, "{path}");
    }
    let port = host.api().url().rsplit(':').next().context("no port")?.parse()?;
    register(hub, NAMESPACE, RELEASE, port)?;
    Ok(host)
}

/// Repeats each read that Moorline's account in `namespace` has made, since the host gets by without some.
pub fn check_reads_are_allowed(cluster: &Cluster, namespace: &str) -> Result<()> {
    let user = format!("system:serviceaccount:{namespace}:moorline");
    let is_read = |verb: &str| matches!(verb, "get" | "list" | "watch");
    let log = cluster.audit_log()?.into_iter();
    let reads: BTreeSet<_> = log
        .filter(|request| request.user == user && is_read(&request.verb))
        .map(|request| request.uri)
        .collect();
    ensure!(!reads.is_empty(), "{user} has read nothing");
    let account =
        cluster.api().with_token(&issue_token(cluster, namespace, "moorline", json!({}))?);
    for uri in reads {
        ensure!(account.open("GET", &uri, &[])?.status() != 403, "{user} may not read {uri}");
    }
    Ok(())
}

#[test]
fn members_join_are_searched_through_the_hub_rotate_their_credentials_and_leave() -> Result<()> {
    let [east, west] = shared_pair()?;
    let hub = aggregating_hub("hub")?;
    for member in [east, west] {
        member.create_namespace(SHOP)?;
        member.create_namespace(PAYROLL)?;
        for (namespace, name) in [(SHOP, "web"), (SHOP, "scratch"), (PAYROLL, "salaries")] {
            let pods = format!("/api/v1/namespaces/{namespace}/pods");
            member.api().create(&pods, &objects::pod(name))?;
        }
    }
    apply(east, &shipped("member-rbac.yaml"))?;
    let host = start_installed(&hub)?;

    let first = member_token(east, "first")?;
    apply_all(&hub, &[east_member(east, &["pods"])])?;
    eventually("an Event says that its Secret is missing", || {
        ensure!(
            !hub.api().items("/api/v1/events?fieldSelector=involvedObject.name=east")?.is_empty()
        );
        Ok(())
    })?;
    apply_all(&hub, &[east_secret(east, &first)])?;
    let mut source = objects::crd("cluster.x-k8s.io", "Cluster");
    source["spec"]["versions"][0]["name"] = "v1beta1".into();
    hub.install_crd(&source)?;
    apply(&hub, &shipped("policies/cluster-api.yaml"))?;
    apply_all(&hub, &provisioned(west))?;
    eventually("both members are ready on the hub", || {
        let members = hub.api().items(MEMBERS)?;
        let is_ready = |member: &Value| {
            each(&member["status"]["conditions"])
                .any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
        };
        ensure!(members.len() == 2 && members.iter().all(is_ready), "{members:?}");
        Ok(())
    })?;
    let both @ [west_web, _] = ["capi-clusters-west/web", "east/web"];

    let user = |name| {
        let (certificate, key) = hub.client_certificate(name, "staff")?;
        anyhow::Ok(hub.api().with_certificate(&certificate, &key)?.at(FLEET))
    };
    let ann = user("ann")?;
    let payroll = format!("/api/v1/namespaces/{PAYROLL}/pods");
    wait_listed(&ann, "/api/v1/pods", &both)?;
    wait_listed(&ann, "/api/v1/pods?clusters=east&names=web", &["east/web"])?;
    assert_eq!(host.cluster("east").items(&payroll)?.len(), 1);
    assert_eq!(ann.raw(&payroll)?.status, 403, "the config file's rule limits her");
    assert_eq!(user("bob")?.raw("/api/v1/pods")?.status, 403, "he is no reader");

    // A type that is added once the first token is dead can only be listed with the second.
    let second = east_secret(east, &member_token(east, "second")?);
    apply_all(&hub, std::slice::from_ref(&second))?;
    east.api().delete(&format!("{MEMBER_SECRETS}/first"))?;
    eventually("the first token is revoked", || {
        ensure!(east.api().with_token(&first).raw("/api")?.status == 401);
        Ok(())
    })?;
    let service = json!({"metadata": {"name": "checkout"}, "spec": {"ports": [{"port": 80}]}});
    east.api().create(&format!("/api/v1/namespaces/{SHOP}/services"), &service)?;
    apply_all(&hub, &[east_member(east, &["pods", "services"])])?;
    wait_listed(&ann, "/clusters/east/api/v1/services", &["east/checkout"])?;

    hub.api().delete(&format!("{MEMBERS}/east"))?;
    wait_listed(&ann, "/api/v1/pods", &[west_web])?;
    hub.api()
        .delete(&format!("/apis/cluster.x-k8s.io/v1beta1/namespaces/{CLUSTERS}/clusters/west"))?;
    eventually("the hub has let go of both", || {
        ensure!(hub.api().items(MEMBERS)?.is_empty());
        Ok(())
    })?;
    check_reads_are_allowed(&hub, NAMESPACE)?;
    check_reads_are_allowed(east, "moorline-member")?;
    drop((host, hub));

    let folder = paths::scratch("manifests")?;
    fs::write(folder.join("east.json"), list_of(&[second, east_member(east, &["pods"])]))?;
    fs::write(folder.join("west.json"), list_of(&provisioned(west)))?;
    fs::copy(shipped("policies/cluster-api.yaml"), folder.join("policy.yaml"))?;
    let host =
        Host::builder().flag("--manifests", folder).flag("--hub-namespace", NAMESPACE).start()?;
    wait_listed(&host.fleet(), &format!("/api/v1/namespaces/{SHOP}/pods?names=web"), &both)
}
