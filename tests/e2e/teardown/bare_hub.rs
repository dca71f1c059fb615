//! The host as a hub's namespace controller.

use anyhow::{Result, ensure};
use moorline_tests::content::{self, sample, wait_gone};
use moorline_tests::{Host, eventually, paths};
use serde_json::json;

use super::{
    HOLD, add, held, namespace_path, release, requests_in, shared_bare_hub, stands, wait_troubles,
};

#[test]
fn finalizers_and_grace_periods_are_waited_for_without_an_error_and_guards_outlive_pods()
-> Result<()> {
    let (hub, host) = shared_bare_hub()?;
    let name = "patient";
    let finalizers = json!(["kubernetes", "example.com/theirs"]);
    hub.api().create(
        "/api/v1/namespaces",
        &json!({"metadata": {"name": name}, "spec": {"finalizers": finalizers}}),
    )?;
    let mut pod = sample("Pod", "slow");
    (pod["spec"]["nodeName"], pod["spec"]["terminationGracePeriodSeconds"]) =
        ("node".into(), 300.into());
    let (pod, _) = content::create(hub, name, &pod)?;
    let (map, _) = content::create(hub, name, &held(sample("ConfigMap", "kept")))?;
    // Admission gives it the finalizer that only its pods' exit would release.
    let claim = add(hub, name, "PersistentVolumeClaim", "data")?;
    let guard = add(hub, name, "NetworkPolicy", "wall")?;
    hub.api().delete(&namespace_path(name))?;

    let remaining = [
        "pods (1)",
        "Pod slow: waiting for its node",
        "Policy wall: waiting for the pods",
        "ConfigMap kept",
    ];
    wait_troubles(
        hub,
        name,
        &[
            ("SomeResourcesRemain", &remaining),
            ("SomeFinalizersRemain", &[HOLD, "pvc-protection (1)"]),
        ],
    )?;
    assert_eq!(hub.api().get(&pod)?["metadata"]["deletionGracePeriodSeconds"], 300);
    assert_eq!(hub.api().get(&map)?["metadata"]["finalizers"], json!([HOLD]));
    assert!(stands(hub, &guard)?);
    eventually("it watches what it waits for", || {
        ensure!(
            requests_in(hub, name)?
                .iter()
                .any(|event| event.verb == "watch" && event.resource == "pods")
        );
        Ok(())
    })?;
    let metrics = host.api().raw("/metrics")?.text();
    assert!(
        metrics.contains("\nmoorline_teardown_namespaces ") && !metrics.contains("namespaces 0\n"),
        "{metrics}"
    );
    assert!(metrics.contains(r#"moorline_teardown_passes_total{outcome="ok"}"#), "{metrics}");

    hub.api().delete(&pod)?;
    wait_gone(hub, &guard)?;
    [map, claim].iter().try_for_each(|path| release(hub, path))?;
    eventually("only our finalizer is removed", || {
        let spec = hub.api().get(&namespace_path(name))?["spec"].take();
        ensure!(spec["finalizers"] == json!(["example.com/theirs"]), "{spec}");
        Ok(())
    })?;
    wait_troubles(hub, name, &[])?;
    let deletions =
        requests_in(hub, name)?.into_iter().filter(|event| event.verb.starts_with("delete"));
    assert_eq!(deletions.count(), 4, "nothing is deleted twice");
    Ok(())
}

#[test]
fn fifty_namespaces_go_at_once_while_one_is_stuck_and_a_live_one_is_untouched() -> Result<()> {
    let (hub, _) = shared_bare_hub()?;
    let names: Vec<_> = (0..=50).map(|number| format!("many-{number}")).collect();
    names
        .iter()
        .map(String::as_str)
        .chain(["many-live"])
        .try_for_each(|name| content::fill(hub, name))?;
    let (stuck, _) = content::create(hub, &names[0], &held(sample("Secret", "stuck")))?;

    names.iter().try_for_each(|name| hub.api().delete(&namespace_path(name)).map(drop))?;
    names[1..].iter().try_for_each(|name| wait_gone(hub, &namespace_path(name)))?;
    wait_troubles(
        hub,
        &names[0],
        &[("SomeResourcesRemain", &["Secret stuck"]), ("SomeFinalizersRemain", &[HOLD])],
    )?;
    release(hub, &stuck)?;
    wait_gone(hub, &namespace_path(&names[0]))?;

    for (resource, of_the_live_one) in [
        ("/api/v1/configmaps", 6),
        ("/api/v1/pods", 3),
        ("/apis/networking.k8s.io/v1/networkpolicies", 1),
    ] {
        let namespaces = hub
            .api()
            .items(resource)?
            .into_iter()
            .map(|mut item| item["metadata"]["namespace"].take());
        let ours: Vec<_> = namespaces
            .filter(|name| name.as_str().is_some_and(|name| name.starts_with("many-")))
            .collect();
        assert_eq!(ours, vec![json!("many-live"); of_the_live_one], "{resource}");
    }
    Ok(())
}

#[test]
fn the_flag_is_refused_without_a_hub_that_is_a_cluster() -> Result<()> {
    let folder = Host::builder().flag("--manifests", paths::scratch("manifests")?);
    for host in [
        folder.clone().arg("--bare-hub"),
        folder.config("bareHub", true.into()),
        Host::builder().env("MOORLINE_BARE_HUB", "true"),
    ] {
        let refusal = host.refusal()?;
        assert!(refusal.contains("--bare-hub is for a hub that is an API server"), "{refusal}");
    }
    Ok(())
}
