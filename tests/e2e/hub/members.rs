//! What a `PediaCluster` can say, and a member's life from joining to purging.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::{Host, escape, eventually, kubeconfig, objects, shared_pair, stdout_of};
use serde_json::{Value, json};

use super::{
    API_VERSION, Hub, create_map, data_dir_holds, pedia_cluster, secret, wait_gone, wait_maps,
    wait_status,
};

#[test]
fn members_join_change_and_leave_in_a_folder() -> Result<()> {
    live_a_life(&Hub::folder()?, "life-in-folder")
}

#[test]
fn members_join_change_and_leave_on_a_cluster() -> Result<()> {
    live_a_life(&Hub::cluster()?, "life-on-cluster")
}

fn live_a_life(hub: &Hub, namespace: &str) -> Result<()> {
    let [east, west] = shared_pair()?;
    for cluster in [east, west] {
        cluster.create_namespace(namespace)?;
        create_map(cluster, namespace, "first")?;
    }
    let mut one = pedia_cluster("one", east, namespace);
    hub.apply(&one)?;
    let mut host = hub.host().start()?;
    wait_maps(&host, &["one/first"])?;

    // A member joins before its Secret is there.
    let spec = json!({
        "authenticationFrom": {"kubeconfig": {"name": "two", "key": "value"}},
        "namespaces": [namespace], "syncResources": [], "syncResourcesRefName": "maps",
    });
    let two = json!({"apiVersion": API_VERSION, "kind": "PediaCluster", "metadata": {"name": "two"}, "spec": spec});
    let maps = json!({"syncResources": [{"group": "", "resources": ["ConfigMap"]}]});
    hub.apply(&json!({"apiVersion": API_VERSION, "kind": "ClusterSyncResources", "metadata": {"name": "maps"}, "spec": maps}))?;
    hub.apply(&two)?;
    wait_status(&host, &["two:", "no Secret `two`"])?;
    let use_token = |token: &str| {
        hub.apply(&secret("two", json!({"value": kubeconfig(&[west.member().with_token(token)])})))
    };
    let rules =
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]}]);
    let limited = west.token_with_rules(namespace, rules)?;
    use_token(&limited)?;
    wait_maps(&host, &["one/first", "two/first"])?;
    eventually("its context is written", || {
        host.kubectl("cluster/two")?.run(&["get", "configmaps", "-A"])
    })?;

    // A bad credential leaves the sync alone, and a good one takes over.
    use_token("a-wrong-token")?;
    let refused = host.wait_condition("two", "Validated", "False")?;
    assert_eq!(refused["reason"], "InvalidConfig");
    create_map(west, namespace, "second")?;
    wait_maps(&host, &["one/first", "two/first", "two/second"])?;
    use_token(west.token())?;
    host.wait_condition("two", "Ready", "True")?;
    west.api()
        .delete(&format!("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/{namespace}"))?;
    create_map(west, namespace, "third")?;
    wait_maps(&host, &["one/first", "two/first", "two/second", "two/third"])?;
    assert!(!host.log().contains("listing again"));

    // A type goes, and comes back.
    let mut watch = host.fleet().watch(&format!(
        "/api/v1/configmaps?resourceVersion={}",
        objects::revision(&host.fleet().get("/api/v1/configmaps")?)?
    ))?;
    let resources = std::mem::replace(&mut one["spec"]["syncResources"], json!([]));
    hub.apply(&one)?;
    assert_eq!(watch.event()?.summary(), "DELETED first");
    one["spec"]["syncResources"] = resources;
    hub.apply(&one)?;
    assert_eq!(watch.event()?.summary(), "ADDED first");

    let shown =
        host.api().get(&format!("/apis/{API_VERSION}/pediaclusters"))?.to_string() + &host.log();
    for token in [east.token(), west.token(), &limited, "a-wrong-token"] {
        for spelling in [token, &BASE64_STANDARD.encode(token)] {
            assert!(!shown.contains(spelling) && !data_dir_holds(&host, spelling)?);
        }
    }

    hub.delete(&one)?;
    let deleted = watch.event()?;
    assert_eq!(
        (deleted.summary().as_str(), objects::member(&deleted.object)),
        ("DELETED first", "one")
    );
    wait_gone(&host, "one")?;

    let revision = objects::revision(&deleted.object)?;
    host.terminate()?;
    hub.delete(&two)?;
    host.restart()?;
    let events = host
        .fleet()
        .watch(&format!("/api/v1/configmaps?resourceVersion={revision}"))?
        .until(|event| objects::name(&event.object) == "third")?;
    assert_eq!(
        events.iter().map(|event| event.summary()).collect::<Vec<_>>(),
        ["DELETED first", "DELETED second", "DELETED third"]
    );
    wait_gone(&host, "two")?;
    assert_eq!(west.api().items(&format!("/api/v1/namespaces/{namespace}/configmaps"))?.len(), 3);
    Ok(())
}

#[test]
fn a_credential_for_two_namespaces_is_enough_and_selectors_are_applied_at_the_member() -> Result<()>
{
    let [east, _] = shared_pair()?;
    let hub = Hub::folder()?;
    let (certificate, key) = east.client_certificate("tenant", "tenants")?;
    for namespace in ["tenant-a", "tenant-b", "tenant-other"] {
        east.create_namespace(namespace)?;
        for (name, tier) in [("gold", "gold"), ("tin", "tin")] {
            let map = objects::labelled(
                objects::config_map(&format!("{name}-{namespace}"), json!({})),
                json!({"tier": tier}),
            );
            east.api().create(&format!("/api/v1/namespaces/{namespace}/configmaps"), &map)?;
        }
    }
    let binding = json!({
        "metadata": {"name": "tenant"}, "subjects": [{"kind": "User", "name": "tenant"}],
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
    });
    for namespace in ["tenant-a", "tenant-b"] {
        east.api().create(
            &format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/rolebindings"),
            &binding,
        )?;
    }
    let mut member = pedia_cluster("m", east, "");
    let spec = &mut member["spec"];
    (spec["tokenData"], spec["certData"], spec["keyData"]) = (
        Value::Null,
        BASE64_STANDARD.encode(certificate).into(),
        BASE64_STANDARD.encode(key).into(),
    );
    spec["namespaces"] = json!(["tenant-a", "tenant-b"]);
    spec["syncResources"][0]["labelSelector"] = json!({"matchLabels": {"tier": "gold"}});
    hub.apply(&member)?;
    let mut host = hub.host().tuning("auditInterval", "1s").start()?;
    wait_maps(&host, &["m/gold-tenant-a", "m/gold-tenant-b"])?;

    let relabel = |namespace: &str, name: &str, tier: &str| {
        east.api().patch(
            &format!("/api/v1/namespaces/{namespace}/configmaps/{name}-{namespace}"),
            &json!({"metadata": {"labels": {"tier": tier}}}),
        )
    };
    relabel("tenant-b", "tin", "gold")?;
    wait_maps(&host, &["m/gold-tenant-a", "m/gold-tenant-b", "m/tin-tenant-b"])?;
    host.terminate()?;
    relabel("tenant-a", "gold", "tin")?;
    host.restart()?;
    wait_maps(&host, &["m/gold-tenant-b", "m/tin-tenant-b"])?;
    assert!(!host.log().contains("listing again"));

    member["spec"]["namespaces"] = json!(["tenant-a"]);
    member["spec"]["syncResources"][0]["labelSelector"] = Value::Null;
    hub.apply(&member)?;
    wait_maps(&host, &["m/gold-tenant-a", "m/tin-tenant-a"])
}

#[test]
fn the_events_of_named_resources_are_recorded_and_no_others() -> Result<()> {
    let [east, _] = shared_pair()?;
    let hub = Hub::folder()?;
    let namespace = "recorded";
    east.create_namespace(namespace)?;
    let map = east.api().create(
        &format!("/api/v1/namespaces/{namespace}/configmaps"),
        &objects::config_map("map", json!({})),
    )?;
    for (kind, uid) in [("ConfigMap", &map["metadata"]["uid"]), ("Pod", &json!("other"))] {
        let about = json!({"kind": kind, "namespace": namespace, "name": "map", "uid": uid});
        let event = json!({"metadata": {"name": kind.to_lowercase()}, "involvedObject": about, "reason": "Noticed"});
        east.api().create(&format!("/api/v1/namespaces/{namespace}/events"), &event)?;
    }
    let mut member = pedia_cluster("m", east, namespace);
    member["spec"]["syncResources"][0]["eventsInvolvedResources"] = json!(["configmaps"]);
    hub.apply(&member)?;
    let host = hub.host().start()?;
    host.wait_synced("m", "configmaps,events")?;
    assert_eq!(
        host.fleet().items("/api/v1/events")?.iter().map(objects::name).collect::<Vec<_>>(),
        ["configmap"]
    );
    let maps = host.fleet().items(&format!(
        "/api/v1/configmaps?labelSelector={}",
        escape("search.clusterpedia.io/inject-events=true")
    ))?;
    assert!(
        maps[0]["metadata"]["annotations"]["shadow.clusterpedia.io/events"]
            .as_str()
            .is_some_and(|events| events.contains("Noticed"))
    );
    Ok(())
}

#[test]
fn a_kubeconfig_on_the_hub_runs_no_command_unless_that_is_allowed() -> Result<()> {
    let [east, _] = shared_pair()?;
    let hub = Hub::folder()?;
    let trace = moorline_tests::paths::scratch("exec")?.join("ran");
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": east.token()}});
    let script = format!("touch {}; echo '{credential}'", trace.display());
    let user = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]}});
    let mut member = pedia_cluster("m", east, "default");
    member["spec"]["kubeconfig"] =
        BASE64_STANDARD.encode(kubeconfig(&[east.member().with_user(user)])).into();
    hub.apply(&member)?;
    wait_status(&hub.host().start()?, &["m:", "trustHubKubeconfigs"])?;
    assert!(!trace.exists());
    hub.host().config("trustHubKubeconfigs", true.into()).start()?.wait_synced("m", "configmaps")
}

#[test]
fn a_member_that_left_the_kubeconfig_stays_until_it_is_purged() -> Result<()> {
    let [east, west] = shared_pair()?;
    let namespace = "purged";
    for cluster in [east, west] {
        cluster.create_namespace(namespace)?;
        create_map(cluster, namespace, "map")?;
    }
    let narrowed = json!({"namespaces": [namespace]});
    let builder = Host::builder()
        .sync("configmaps")
        .config("members", json!({"east": narrowed, "west": narrowed}))
        .member(east);
    let mut first = builder.clone().member(west).start()?;
    wait_maps(&first, &["east/map", "west/map"])?;
    first.terminate()?;

    let host = builder.data_dir(first.data_dir()).start()?;
    wait_status(&host, &["west:", "moorline purge"])?;
    wait_maps(&host, &["east/map", "west/map"])?;
    for (name, refusal) in [("east", "in this run's kubeconfig"), ("wset", "did you mean `west`")] {
        let error = format!("{:#}", stdout_of(&mut host.command(&["purge", name])).unwrap_err());
        ensure!(error.contains(refusal), "{error}");
    }
    assert_eq!(host.api().anonymous().send("POST", "/admin/purge/west", &[])?.status, 401);
    stdout_of(&mut host.command(&["purge", "west"]))?;
    assert_eq!(
        host.fleet().items("/api/v1/configmaps")?.iter().map(objects::member).collect::<Vec<_>>(),
        ["east"]
    );
    Ok(())
}
