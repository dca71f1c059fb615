//! Custom kinds, Jobs, and members that the hub declares.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::{Cluster, objects};
use serde_json::{Value, json};

use super::rig::{Rig, new_hub};
use super::samples::{config_map, deployment, flush, only_in, policy, roll_out};

on_both_hubs!(
    a_member_that_joins_later_gets_crds_and_then_their_objects,
    taints_and_read_only_bar_a_member_and_removing_it_deletes_nothing
);

pub fn pedia_cluster(member: &Cluster, more: Value) -> Value {
    let mut spec = more;
    (spec["apiserver"], spec["tokenData"]) =
        (member.api().url().into(), BASE64_STANDARD.encode(member.token()).into());
    spec["caData"] = member.member().cluster["certificate-authority-data"].clone();
    json!({"apiVersion": "cluster.clusterpedia.io/v1alpha2", "kind": "PediaCluster", "metadata": {"name": member.name()}, "spec": spec})
}

const CUSTOM_POLICY: &str = "
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterPropagationPolicy
metadata: {name: custom}
spec:
  resourceSelectors:
    - {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, name: widgets.a.$NS.test}
    - {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, name: widgets.b.$NS.test}
    - {apiVersion: a.$NS.test/v1, kind: Widget}
    - {apiVersion: b.$NS.test/v1, kind: Widget}
";

/// The two kinds have the same name, and so do their objects.
fn a_member_that_joins_later_gets_crds_and_then_their_objects(mut rig: Rig) -> Result<()> {
    for (group, size) in [("a", 2), ("b", 5)] {
        let group = format!("{group}.{}.test", rig.namespace);
        let mut crd = objects::crd(&group, "Widget");
        let mut widget = objects::custom(&group, "Widget", "one");
        crd["spec"]["versions"][0]["subresources"] = json!({"status": {}, "scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}});
        widget["spec"] = json!({"size": size});
        rig.apply_object(crd)?;
        rig.apply_object(widget)?;
    }
    rig.apply(CUSTOM_POLICY)?;
    rig.apply_object(pedia_cluster(rig.east, json!({})))?;
    rig.start_with(rig.builder().config("members", json!({})))?;
    rig.wait(rig.east.api(), "Widget.b one", "/spec/size", 5)?;
    rig.wait_settled(5)?;

    rig.apply_object(pedia_cluster(rig.west, json!({})))?;
    rig.wait_in_both("Widget.a one", "/spec/size", 2)?;
    rig.wait_in_both("Widget.b one", "/spec/size", 5)?;
    assert_eq!(
        rig.writes(rig.west)?.iter().filter(|write| write.contains("widgets/")).count(),
        2,
        "neither was tried before its CRD"
    );

    for (member, ready) in [(rig.east, "True"), (rig.west, "False")] {
        let status = json!({"size": 2, "conditions": [{"type": "Ready", "status": ready}]});
        member
            .api()
            .patch(&format!("{}/status", rig.path("Widget.a one")), &json!({"status": status}))?;
    }
    rig.wait(rig.hub(), "Widget.a one", "/status/size", 4)?;
    let bindings = rig.hub().items(&rig.collection("ResourceBinding"))?;
    let of_a = bindings
        .iter()
        .find(|binding| binding["spec"]["replicas"] == 2)
        .map(objects::name)
        .unwrap_or_default();
    rig.wait(
        rig.hub(),
        &format!("ResourceBinding {of_a}"),
        "/status/aggregatedStatus/0/health",
        "Healthy",
    )?;
    rig.wait(
        rig.hub(),
        &format!("ResourceBinding {of_a}"),
        "/status/aggregatedStatus/1/health",
        "Unhealthy",
    )?;

    // A CRD goes after our objects of it, and not while it has anyone else's.
    let theirs = objects::custom(&format!("a.{}.test", rig.namespace), "Widget", "theirs");
    rig.west.api().create(&rig.collection("Widget.a"), &theirs)?;
    rig.delete("Widget.a one")?;
    rig.wait_gone(rig.west.api(), "Widget.a one")?;
    rig.delete("CustomResourceDefinition widgets.a.$NS.test")?;
    rig.wait_gone(rig.east.api(), "CustomResourceDefinition widgets.a.$NS.test")?;
    rig.wait_status(&["widgets.a", "west", "still holds", "theirs"])?;
    assert!(
        rig.has(rig.west.api(), "Widget.a theirs")? && rig.has(rig.east.api(), "Widget.b one")?
    );
    Ok(())
}

fn taints_and_read_only_bar_a_member_and_removing_it_deletes_nothing(mut rig: Rig) -> Result<()> {
    let taints = json!([{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}]);
    rig.apply_object(pedia_cluster(rig.east, json!({"readOnly": true})))?;
    rig.apply_object(pedia_cluster(
        rig.west,
        json!({"taints": taints, "provider": "own", "zones": ["b"]}),
    ))?;
    rig.apply(&(policy("ConfigMap", "") + &config_map("one", 1)))?;
    rig.start_with(rig.builder().config("members", json!({})))?;
    rig.wait_condition(
        "ResourceBinding one-configmap",
        "Scheduled=False",
        &["east: it is read-only", "west: ", "dedicated"],
    )?;

    rig.apply(&policy(
        "ConfigMap",
        "placement: {clusterTolerations: [{key: dedicated, operator: Exists}]}",
    ))?;
    rig.wait(rig.west.api(), "ConfigMap one", "/data/version", "1")?;
    assert_eq!(rig.writes(rig.east)?, [""; 0]);
    rig.apply_object(pedia_cluster(rig.east, json!({})))?;
    flush(&rig, "two")?;

    rig.delete("PediaCluster west")?;
    rig.until("its Works have gone", || {
        rig.works("west")?.is_empty().then_some(()).context("not yet")
    })?;
    rig.wait_settled(3)?;
    assert!(rig.has(rig.west.api(), "ConfigMap one")? && rig.deletes()?.is_empty());
    rig.delete("PediaCluster east")?;
    rig.wait_gone(rig.hub(), "PediaCluster east")
}

#[test]
fn a_failed_jobs_status_is_accepted_by_the_hub() -> Result<()> {
    let mut rig = Rig::on_cluster()?;
    let pod = "{spec: {restartPolicy: Never, containers: [{name: app, image: app}]}}";
    rig.apply(&format!("{}---\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: once}}, spec: {{template: {pod}}}}}", policy("Job", "")))?;
    rig.start()?;
    rig.wait_settled(2)?;
    let time = "2030-01-01T00:00:00Z";
    let conditions = |kinds: [&str; 2]| {
        kinds.map(|kind| json!({"type": kind, "status": "True", "reason": "Ended", "lastTransitionTime": time}))
    };
    let failed = json!({"startTime": time, "failed": 1, "conditions": conditions(["FailureTarget", "Failed"])});
    let complete = json!({"startTime": time, "completionTime": time, "succeeded": 1, "conditions": conditions(["SuccessCriteriaMet", "Complete"])});
    for (member, status) in [(rig.west, complete), (rig.east, failed)] {
        member
            .api()
            .patch(&format!("{}/status", rig.path("Job once")), &json!({"status": status}))?;
        rig.wait(rig.hub(), "Job once", "/status/succeeded", 1)?;
    }
    let job = rig.wait_condition("Job once", "Failed=True", &[])?;
    assert_eq!((&job["status"]["failed"], &job["status"]["succeeded"]), (&json!(1), &json!(1)));
    rig.wait_settled(2)
}

#[test]
fn a_hub_that_runs_workloads_is_warned_of_and_keeps_its_own_status() -> Result<()> {
    let mut rig = Rig::on(new_hub()?)?;
    let _controllers = rig
        .cluster
        .as_ref()
        .map(|hub| hub.controller_manager(&["--controllers=deployment-controller"]))
        .transpose()?;
    rig.apply(&(policy("Deployment", &only_in("east")) + &deployment(2, "1")))?;
    rig.wait(rig.hub(), "Deployment web", "/status/observedGeneration", 1)?;
    rig.start()?;
    rig.wait_settled(2)?;
    roll_out(&rig, rig.east, true)?;
    rig.wait(
        rig.hub(),
        "ResourceBinding web-deployment",
        "/status/aggregatedStatus/0/health",
        "Healthy",
    )?;
    rig.wait_status(&["the hub runs workload controllers"])?;
    assert!(rig.host().log().contains("the hub runs workload controllers"));
    assert_eq!(
        rig.hub().get(&rig.path("Deployment web"))?["status"]["availableReplicas"],
        Value::Null
    );
    Ok(())
}
