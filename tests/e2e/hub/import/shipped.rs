//! The policies in `deploy/policies`, each from a member's joining to its removal.

use std::fs;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::{Cluster, Host, HostBuilder, kubeconfig, objects, paths, shared_pair};
use serde_json::{Value, json};

use super::{LIFECYCLES, POLICIES, api_of, wait_names, wait_reason};
use crate::hub::{
    Hub, NAMESPACE, confirm, create_map, data_dir_holds, secret, wait_gone, wait_maps, wait_status,
};

const POLICY_NAMES: [&str; 3] = ["cluster-api", "karmada", "cluster-profile"];
const MEMBERS: [&str; 3] =
    ["capi-clusterpedia-system-a", "karmada-b", "profile-clusterpedia-system-c"];

#[test]
fn each_policy_imports_rotates_and_removes_in_a_folder() -> Result<()> {
    let hub = Hub::folder()?;
    import_all(&hub, &hub.host(), "import-in-folder")
}

#[test]
fn each_policy_imports_rotates_and_removes_on_a_cluster_with_the_least_rights() -> Result<()> {
    let hub = Hub::cluster()?;
    let Hub::Cluster(cluster) = &hub else { unreachable!() };
    let rule = |groups: &str, resources: &str, verbs: &str| {
        let [groups, resources, verbs] =
            [groups, resources, verbs].map(|list| list.split(',').collect::<Vec<_>>());
        json!({"apiGroups": groups, "resources": resources, "verbs": verbs})
    };
    let mut secrets = rule("", "secrets", "list,watch");
    secrets["resourceNames"] = json!(["a-kubeconfig", "b", "c-kubeconfig"]);
    let ours = "cluster.clusterpedia.io,policy.clusterpedia.io";
    let rules = json!([
        rule(ours, "pediaclusters,pediaclusterlifecycles", "list,watch,create,patch,delete"),
        rule(ours, "clusterimportpolicies", "list,watch,patch"),
        rule(
            ours,
            "pediaclusters/status,pediaclusterlifecycles/status,clusterimportpolicies/status",
            "patch"
        ),
        rule(ours, "clustersyncresources", "list,watch"),
        rule(
            "cluster.x-k8s.io,cluster.karmada.io,multicluster.x-k8s.io",
            "clusters,clusterprofiles",
            "list,watch"
        ),
        rule(
            "apiextensions.k8s.io,apiregistration.k8s.io",
            "customresourcedefinitions,apiservices",
            "list,watch"
        ),
        rule("", "namespaces", "get"),
        rule("", "events", "create"),
        secrets,
    ]);
    let token = cluster.token_with_rules("moorline", rules)?;
    let file = paths::scratch("hub")?.join("kubeconfig");
    fs::write(&file, kubeconfig(&[cluster.member().with_token(&token)]))?;
    import_all(&hub, &Host::builder().flag("--hub", file), "import-on-cluster")
}

fn import_all(hub: &Hub, builder: &HostBuilder, namespace: &str) -> Result<()> {
    let [east, _] = shared_pair()?;
    east.create_namespace(namespace)?;
    create_map(east, namespace, "map")?;
    let mut policies = Vec::new();
    for name in POLICY_NAMES {
        let text =
            fs::read_to_string(paths::workspace().join(format!("deploy/policies/{name}.yaml")))?;
        let mut documents = serde_saphyr::from_multiple::<Value>(&text)?;
        documents.iter().try_for_each(|document| hub.apply(document))?;
        documents[1]["spec"]["syncResources"] =
            json!([{"group": "", "resources": ["configmaps"], "namespaces": [namespace]}]);
        hub.apply(&documents[1])?;
        policies.push(documents.remove(0));
    }
    let mut host = builder.start()?;
    if let Hub::Cluster(cluster) = hub {
        for (name, source) in POLICY_NAMES.into_iter().zip(sources(east, "False")) {
            wait_reason(
                cluster.api(),
                POLICIES,
                name,
                "Validated",
                "FailedNegotiateSourceResource",
            )?;
            cluster.install_crd(&crd_of(&source))?;
        }
    }
    let wait_all = |host: &Host, kind: &str, reason: &str| {
        MEMBERS.iter().try_for_each(|name| {
            wait_reason(api_of(hub, host), LIFECYCLES, name, kind, reason).map(drop)
        })
    };
    let apply_all = |objects: [Value; 3]| objects.iter().try_for_each(|object| hub.apply(object));

    let [_, mut pulling, _] = sources(east, "True");
    (pulling["metadata"]["name"], pulling["spec"]["syncMode"]) = ("pulling".into(), "Pull".into());
    hub.apply(&pulling)?;
    apply_all(sources(east, "False"))?;
    wait_all(&host, "Created", "ReferenceResourceNotFound")?;
    let rules =
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]}]);
    let first_token = east.token_with_rules(namespace, rules)?;
    apply_all(secrets(east, &first_token))?;
    wait_all(&host, "Created", "WaitCreationCondition")?;
    apply_all(sources(east, "True"))?;
    let maps = MEMBERS.map(|member| format!("{member}/map"));
    let maps = maps.each_ref().map(String::as_str);
    wait_maps(&host, &maps)?;
    wait_all(&host, "Updating", "PediaClusterUpdated")?;
    wait_names(api_of(hub, &host), LIFECYCLES, &MEMBERS)?;
    let karmada = api_of(hub, &host).get(&format!("{LIFECYCLES}/karmada-b"))?;
    assert_eq!(karmada["status"]["references"][0]["name"], "b");
    let member =
        host.api().get("/apis/cluster.clusterpedia.io/v1alpha2/pediaclusters/karmada-b")?;
    assert_eq!(member["metadata"]["labels"]["region"], "eu");

    // That a wrong token is refused shows that a new one gets as far as the member.
    for (token, is_valid) in [("a-wrong-token", "False"), (east.token(), "True")] {
        apply_all(secrets(east, token))?;
        for member in MEMBERS {
            host.wait_condition(member, "Validated", is_valid)?;
        }
    }
    let mut shown = host.log();
    for collection in [POLICIES, LIFECYCLES] {
        shown += &api_of(hub, &host).get(collection)?.to_string();
    }
    for token in [first_token.as_str(), "a-wrong-token", east.token()] {
        let config = kubeconfig(&[east.member().with_token(token)]);
        for spelling in [token, &BASE64_STANDARD.encode(token), &BASE64_STANDARD.encode(config)] {
            assert!(!shown.contains(spelling) && !data_dir_holds(&host, spelling)?);
        }
    }

    let [cluster, pushed, _] = sources(east, "True");
    hub.delete(&cluster)?;
    wait_gone(&host, MEMBERS[0])?;
    wait_maps(&host, &maps[1..])?;
    host.terminate()?;
    hub.delete(&pushed)?;
    host.restart()?;
    wait_gone(&host, MEMBERS[1])?;
    wait_maps(&host, &maps[2..])?;
    hub.delete(&policies[2])?;
    // The two before it count, although the host has restarted since the first.
    wait_status(&host, &["moorline confirm", "3 of 3 members"])?;
    confirm(&host)?;
    wait_gone(&host, MEMBERS[2])?;
    wait_names(api_of(hub, &host), LIFECYCLES, &[])?;
    host.process().wait_for_line(&["deleted PediaCluster"])?;
    wait_names(api_of(hub, &host), POLICIES, &POLICY_NAMES[..2])?;

    // A policy's deletion is no way around the rule on many removals.
    hub.apply(&policies[2])?;
    apply_all(sources(east, "True"))?;
    wait_maps(&host, &maps)?;
    policies.iter().try_for_each(|policy| hub.delete(policy))?;
    for member in MEMBERS {
        wait_status(&host, &["moorline confirm", "purging", &format!("member {member}")])?;
    }
    wait_maps(&host, &maps)?;
    confirm(&host)?;
    MEMBERS.iter().try_for_each(|member| wait_gone(&host, member))
}

/// As each system writes them, less what the policies do not read.
fn sources(member: &Cluster, is_ready: &str) -> [Value; 3] {
    let source = |api_version: &str, kind: &str, metadata: Value, spec: Value, condition: &str| {
        let conditions =
            json!([{"type": "Other", "status": "True"}, {"type": condition, "status": is_ready}]);
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": {"conditions": conditions}})
    };
    let namespaced = |name: &str| json!({"name": name, "namespace": NAMESPACE});
    let labelled = json!({"name": "b", "labels": {"region": "eu"}});
    let pushed = json!({"syncMode": "Push", "apiEndpoint": member.api().url(), "secretRef": namespaced("b")});
    let managed = json!({"clusterManager": {"name": "fleet"}});
    [
        source(
            "cluster.x-k8s.io/v1beta2",
            "Cluster",
            namespaced("a"),
            json!({"paused": false}),
            "ControlPlaneInitialized",
        ),
        source("cluster.karmada.io/v1alpha1", "Cluster", labelled, pushed, "Ready"),
        source(
            "multicluster.x-k8s.io/v1alpha1",
            "ClusterProfile",
            namespaced("c"),
            managed,
            "ControlPlaneHealthy",
        ),
    ]
}

fn secrets(member: &Cluster, token: &str) -> [Value; 3] {
    let config = kubeconfig(&[member.member().with_token(token)]);
    let mut karmada = secret("b", json!({"token": token}));
    karmada["data"]["caBundle"] = member.member().cluster["certificate-authority-data"].clone();
    [
        secret("a-kubeconfig", json!({"value": config})),
        karmada,
        secret("c-kubeconfig", json!({"Config": config})),
    ]
}

fn crd_of(source: &Value) -> Value {
    let [api_version, kind] =
        ["apiVersion", "kind"].map(|key| source[key].as_str().unwrap_or_default());
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let mut crd = objects::crd(group, kind);
    crd["spec"]["versions"][0]["name"] = version.into();
    if source["metadata"]["namespace"].is_null() {
        crd["spec"]["scope"] = "Cluster".into();
    }
    crd
}
