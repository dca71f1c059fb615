//! The host as a hub's garbage collector.

use anyhow::{Result, ensure};
use moorline_tests::content::{create, sample, wait_gone};
use moorline_tests::{Cluster, eventually, objects};
use serde_json::{Value, json};

use super::{held, owned, release, requests_in, shared_bare_hub, shared_managed_cluster, stands};

fn map(name: &str) -> Value {
    sample("ConfigMap", name)
}

fn delete(cluster: &Cluster, path: &str, policy: &str) -> Result<()> {
    let options = json!({"propagationPolicy": policy}).to_string();
    let answer = cluster.api().with_header("content-type", "application/json").send(
        "DELETE",
        path,
        options.as_bytes(),
    )?;
    ensure!(answer.status / 100 == 2, "{}", answer.text());
    Ok(())
}

/// Waits until these are the namespace's ConfigMaps: each with its owners, and with its finalizers once deleted.
fn wait_state(cluster: &Cluster, namespace: &str, want: &[&str]) -> Result<()> {
    let describe = |object: &Value| {
        let metadata = &object["metadata"];
        let each = |key: &str| metadata[key].as_array().cloned().unwrap_or_default().into_iter();
        let owners = each("ownerReferences").map(|owner| format!(" <{}", owner["name"]));
        let finalizers = each("finalizers").filter(|_| metadata["deletionTimestamp"].is_string());
        let marks: String = owners.chain(finalizers.map(|name| format!(" !{name}"))).collect();
        format!("{}{}", objects::name(object), marks.replace('"', ""))
    };
    eventually(&format!("{} has collected the garbage in {namespace}", cluster.name()), || {
        let all = cluster.api().items(&format!("/api/v1/namespaces/{namespace}/configmaps"))?;
        let state: Vec<_> =
            all.iter().map(describe).filter(|line| line != "kube-root-ca.crt").collect();
        ensure!(state == want, "{state:?}");
        Ok(())
    })
}

fn both() -> Result<[&'static Cluster; 2]> {
    Ok([shared_managed_cluster()?, &shared_bare_hub()?.0])
}

#[test]
fn each_kind_of_deletion_ends_as_under_kube_controller_manager() -> Result<()> {
    let orphaned = ["child", "leaf <child", "other", "shared <other"];
    for (policy, while_held, in_the_end) in [
        (
            "Background",
            &["leaf <child !example.com/hold", "other", "shared <other"][..],
            &["other", "shared <other"][..],
        ),
        (
            "Foreground",
            &[
                "child <owner !foregroundDeletion",
                "leaf <child !example.com/hold",
                "other",
                "owner !foregroundDeletion",
                "shared <other",
            ],
            &["other", "shared <other"],
        ),
        ("Orphan", &orphaned, &orphaned),
    ] {
        for cluster in both()? {
            let namespace = &policy.to_lowercase();
            cluster.create_namespace(namespace)?;
            let add = |object| create(cluster, namespace, &object);
            let (path, owner) = add(map("owner"))?;
            let (_, other) = add(map("other"))?;
            let (_, child) = add(owned(map("child"), &owner))?;
            let (leaf, _) = add(held(owned(map("leaf"), &child)))?;
            add(owned(owned(map("shared"), &owner), &other))?;

            delete(cluster, &path, policy)?;
            wait_state(cluster, namespace, while_held)?;
            release(cluster, &leaf)?;
            wait_state(cluster, namespace, in_the_end)?;
        }
    }
    Ok(())
}

#[test]
fn odd_ownerships_end_as_under_kube_controller_manager() -> Result<()> {
    for cluster in both()? {
        ["odd", "odd-elsewhere"].into_iter().try_for_each(|name| cluster.create_namespace(name))?;
        let add = |object| create(cluster, "odd", &object);

        let (path, mut namesake) = add(map("namesake"))?;
        namesake["metadata"]["uid"] = "of-an-earlier-one".into();
        add(owned(map("of-an-earlier-owner"), &namesake))?;
        add(owned(map("of-another-namespace"), &create(cluster, "odd-elsewhere", &map("far"))?.1))?;
        let unknown = json!({"apiVersion": "example.com/v1", "kind": "Unknown", "metadata": {"name": "unknown", "uid": "1"}});
        add(owned(map("of-an-unknown-kind"), &unknown))?;

        let (role_path, role) = create(cluster, "", &sample("ClusterRole", "odd"))?;
        add(owned(map("of-a-cluster-role"), &role))?;
        delete(cluster, &role_path, "Foreground")?;

        let (hen_path, hen) = add(map("hen"))?;
        let (_, egg) = add(owned(map("egg"), &hen))?;
        cluster.api().patch(&hen_path, &owned(json!({}), &egg))?;
        delete(cluster, &hen_path, "Foreground")?;

        wait_state(cluster, "odd", &["namesake", "of-an-unknown-kind <unknown"])?;
        wait_gone(cluster, &role_path)?;
        assert!(stands(cluster, &path)?);
    }
    Ok(())
}

#[test]
fn kinds_come_and_go_and_each_owner_is_asked_for_before_its_dependent_is_deleted() -> Result<()> {
    let (hub, host) = shared_bare_hub()?;
    let group = "kinds.example.com";
    hub.create_namespace("kinds")?;
    let add = |object| create(hub, "kinds", &object);
    let widget = |name| objects::custom(group, "Widget", name);
    let (owner_path, owner) = add(map("owner"))?;

    hub.install_crd(&objects::crd(group, "Widget"))?;
    let (orphan, _) = add(owned(widget("orphan"), &add(map("parent"))?.1))?;
    // The collector can hardly be watching this kind yet.
    delete(hub, "/api/v1/namespaces/kinds/configmaps/parent", "Orphan")?;
    let (dependent, _) = add(owned(widget("dependent"), &owner))?;
    add(owned(map("of-a-widget"), &add(widget("last"))?.1))?;
    delete(hub, &owner_path, "Background")?;
    wait_gone(hub, &dependent)?;
    wait_state(hub, "kinds", &["of-a-widget <last"])?;
    assert_eq!(hub.api().get(&orphan)?["metadata"]["ownerReferences"], Value::Null);

    let requests = requests_in(hub, "kinds")?;
    let place = |verb: &str, path: &str| {
        requests.iter().position(|event| event.verb == verb && event.uri == path)
    };
    assert!(
        place("get", &owner_path).is_some_and(|asked| Some(asked) < place("delete", &dependent))
    );

    hub.api().delete(&format!(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.{group}"
    ))?;
    wait_state(hub, "kinds", &[])?;
    let metrics = host.api().raw("/metrics")?.text();
    assert!(
        metrics.contains("teardown_collected_total ") && !metrics.contains("collected_total 0\n"),
        "{metrics}"
    );
    Ok(())
}
