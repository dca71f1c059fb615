//! Outages and crashes.

use std::fs;

use anyhow::{Context, Result, ensure};
use moorline_tests::{Host, Proxy, kubeconfig, paths};
use serde_json::json;

use super::rig::{Rig, new_hub};
use super::samples::{config_map, flush, policy};

on_both_hubs!(
    an_unhealthy_member_is_left_alone_and_catches_up,
    a_kill_in_the_middle_of_a_rollout_loses_and_deletes_nothing
);

fn an_unhealthy_member_is_left_alone_and_catches_up(mut rig: Rig) -> Result<()> {
    let proxy = Proxy::to(rig.west.port())?;
    rig.apply(
        &["changed", "drifted", "deleted"]
            .iter()
            .fold(policy("ConfigMap", ""), |all, name| all + &config_map(name, 1)),
    )?;
    rig.start_with(
        rig.builder()
            .member(rig.east)
            .member(rig.west.member().via(&proxy))
            .tuning("probeInterval", "200ms"),
    )?;
    rig.wait_settled(4)?;

    proxy.refuse();
    rig.host().wait_condition("west", "ClusterHealthy", "False")?;
    rig.wait(
        rig.hub(),
        "ResourceBinding changed-configmap",
        "/status/aggregatedStatus/1/health",
        "Unknown",
    )?;
    rig.west
        .api()
        .patch(&rig.path("ConfigMap drifted"), &json!({"data": {"version": "by hand"}}))?;
    rig.apply(&(config_map("changed", 2) + &config_map("new", 1)))?;
    rig.delete("ConfigMap deleted")?;
    rig.wait(rig.east.api(), "ConfigMap changed", "/data/version", "2")?;
    rig.wait_gone(rig.east.api(), "ConfigMap deleted")?;
    rig.wait_status(&["changed", "west: it is unhealthy"])?;
    rig.wait_status(&["deleted", "west", "it is unhealthy"])?;
    let untouched = rig.works("west")?;
    assert!(
        untouched.len() == 4
            && untouched.iter().all(|work| work["metadata"]["generation"] == 1
                && work["status"]["conditions"][0]["status"] == "True"),
        "{untouched:?}"
    );

    proxy.resume();
    for (name, version) in [("changed", "2"), ("drifted", "1"), ("new", "1")] {
        rig.wait(rig.west.api(), &format!("ConfigMap {name}"), "/data/version", version)?;
    }
    rig.wait_gone(rig.west.api(), "ConfigMap deleted")?;
    rig.wait_settled(4)
}

fn a_kill_in_the_middle_of_a_rollout_loses_and_deletes_nothing(mut rig: Rig) -> Result<()> {
    const COUNT: usize = 60;
    let at_version = |rig: &Rig, version: usize| {
        let all = [rig.east, rig.west]
            .map(|member| member.api().items(&rig.collection("ConfigMap")).unwrap_or_default())
            .concat();
        let version = version.to_string();
        all.iter().filter(|map| map["data"]["version"] == version).count()
    };
    let proxy = Proxy::to(rig.west.port())?;
    rig.apply(&policy("ConfigMap", ""))?;
    rig.start_with(rig.builder().member(rig.east).member(rig.west.member().via(&proxy)))?;
    flush(&rig, "map0")?;
    for version in [2, 3] {
        // The rollout cannot end while answers from west are cut off.
        proxy.stall_after(20_000);
        rig.apply(
            &(0..COUNT)
                .map(|number| config_map(&format!("map{number}"), version))
                .collect::<String>(),
        )?;
        let reached = rig.until("the rollout has begun", || {
            Some(at_version(&rig, version)).filter(|count| *count > 10).context("not yet")
        })?;
        rig.host_mut().kill();
        ensure!(reached < 2 * COUNT, "the rollout ended too soon");
        proxy.resume();
        rig.host_mut().restart()?;
        rig.until("the rollout has ended", || {
            (at_version(&rig, version) == 2 * COUNT).then_some(()).context("not yet")
        })?;
        rig.wait_settled(COUNT + 1)?;
    }
    assert_eq!(
        (rig.works("east")?.len(), rig.works("west")?.len(), rig.deletes()?),
        (COUNT + 1, COUNT + 1, vec![])
    );
    Ok(())
}

#[test]
fn a_hub_that_is_down_or_another_one_removes_nothing_and_drift_is_still_repaired() -> Result<()> {
    let mut rig = Rig::on(new_hub()?)?;
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1)))?;
    rig.start_with(
        rig.builder()
            .members(rig.members())
            .config("propagation", json!({}))
            .tuning("probeInterval", "200ms"),
    )?;
    rig.wait_settled(2)?;
    let label = "/metadata/labels/moorline.io~1hub";
    let first = rig.hub().get("/api/v1/namespaces/kube-system")?["metadata"]["uid"].take();
    rig.wait_in_both("ConfigMap one", label, first.clone())?;

    rig.cluster.iter_mut().for_each(|hub| hub.stop());
    rig.wait_status(&["the next snapshot waits", "hub"])?;
    rig.east.api().delete(&rig.path("ConfigMap one"))?;
    rig.wait(rig.east.api(), "ConfigMap one", "/data/version", "1")?;

    for hub in rig.cluster.iter_mut() {
        hub.replace()?;
        crate::hub::prepare(hub)?;
        hub.create_namespace(&rig.namespace)?;
    }
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 2)))?;
    rig.wait_status(&["one", "east", "the label of the hub", first.as_str().unwrap_or_default()])?;
    rig.wait_in_both("ConfigMap one", "/data/version", "1")?;
    assert_eq!(rig.deletes()?, [""; 0]);
    Ok(())
}

#[test]
fn what_waits_for_a_refused_namespace_says_why_and_status_counts_what_it_leaves_out() -> Result<()>
{
    let mut rig = Rig::on_folder()?;
    let reads =
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]);
    let token = rig.west.token_with_rules(&rig.namespace, reads)?;
    let maps = (0..60).map(|number| config_map(&format!("map-{number}"), 1));
    rig.apply(&(policy("ConfigMap", "") + &maps.collect::<String>()))?;
    rig.start_with(rig.builder().member(rig.east).member(rig.west.member().with_token(&token)))?;
    rig.wait_status(&["map-0", "it needs Namespace", "403"])?;
    rig.wait_status(&["and 11 more"])
}

/// The watches stay open, since they were allowed when they began.
#[test]
fn a_change_waits_while_it_is_not_sure_that_the_policies_before_it_have_come() -> Result<()> {
    let mut rig = Rig::on(new_hub()?)?;
    let rules = |verbs: &[&str]| {
        json!([
            {"apiGroups": ["*"], "resources": ["*"], "verbs": verbs},
            {"nonResourceURLs": ["*"], "verbs": ["get"]},
        ])
    };
    let hub = rig.cluster.as_ref().context("the hub is a cluster")?;
    let token = hub.token_with_rules(&rig.namespace, rules(&["*"]))?;
    let as_host = hub.api().with_token(&token);
    let file = paths::scratch("hub")?.join("config");
    fs::write(&file, kubeconfig(&[hub.member().with_token(&token)]))?;
    let role = format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{}", rig.namespace);
    let allow = |rig: &Rig, verbs: &[&str], status: u16| {
        rig.hub().patch(&role, &json!({"rules": rules(verbs)}))?;
        rig.until("the role counts", || {
            ensure!(as_host.raw(&rig.collection("PropagationPolicy"))?.status == status);
            Ok(())
        })
    };
    allow(&rig, &["*"], 200)?;
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1)))?;
    let builder = Host::builder().arg("--propagate").sync("csidrivers.storage.k8s.io");
    rig.start_with(builder.flag("--hub", &file).members(rig.members()))?;
    rig.wait_settled(2)?;

    allow(&rig, &["get", "watch", "create", "update", "patch", "delete"], 403)?;
    rig.apply(&config_map("one", 2))?;
    rig.wait_status(&["the next snapshot waits", "policies.policy.karmada.io", "403"])?;
    rig.wait_in_both("ConfigMap one", "/data/version", "1")?;
    allow(&rig, &["*"], 200)?;
    rig.wait_in_both("ConfigMap one", "/data/version", "2").map(drop)
}

#[test]
fn an_unreadable_file_removes_nothing_and_holds_its_secret_across_a_restart() -> Result<()> {
    let mut rig = Rig::on_folder()?;
    let file = rig.folder.join("all.yaml");
    let secret = format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: keys, namespace: {}}}, stringData: {{a: a}}}}",
        rig.namespace
    );
    fs::write(&file, &secret)?;
    rig.apply(&(policy("ConfigMap Secret", "") + &config_map("one", 1)))?;
    rig.start()?;
    rig.wait_settled(3)?;

    rig.host_mut().kill();
    fs::write(&file, "a: [")?;
    rig.delete("ConfigMap one")?;
    rig.east.api().patch(&rig.path("Secret keys"), &json!({"data": {"a": "Yg=="}}))?;
    rig.host_mut().restart()?;
    rig.wait_status(&["the next snapshot waits", "all.yaml"])?;
    rig.until("the Secret's Work says why it is not repaired", || {
        json!(rig.works("east")?)
            .to_string()
            .contains("content is not available")
            .then_some(())
            .context("no")
    })?;
    assert_eq!(
        (rig.east.api().get(&rig.path("Secret keys"))?["data"]["a"].take(), rig.deletes()?),
        (json!("Yg=="), vec![])
    );

    fs::write(&file, &secret)?;
    rig.wait_in_both("Secret keys", "/data/a", "YQ==")?;
    rig.wait_gone(rig.east.api(), "ConfigMap one")
}
