//! Stages the incident of `docs/history.md`, and runs that page's commands.

use anyhow::{Result, ensure};
use moorline_tests::{Cluster, eventually, objects, paths};
use serde_json::json;

use super::{builder, moment, wait_begun};
use crate::search::manual;

const WEB: &str = "/apis/apps/v1/namespaces/shop/deployments";
const MAPS: &str = "/api/v1/namespaces/shop/configmaps";
const PODS: &str = "/api/v1/namespaces/shop/pods";

fn run_pod(member: &Cluster, name: &str, version: &str, ready: &str) -> Result<()> {
    let mut pod = objects::pod(name);
    pod["spec"]["containers"][0]["image"] = format!("shop.example/web:{version}").into();
    member.api().create(&format!("{PODS}?fieldManager=kube-controller-manager"), &pod)?;
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]});
    member.api().patch(&format!("{PODS}/{name}/status"), &json!({"status": status})).map(drop)
}

#[test]
fn every_command_of_the_incident_prints_what_the_manual_says() -> Result<()> {
    let [east, west] = [Cluster::start("east")?, Cluster::start("west")?];
    let container =
        |version| json!([{"name": "web", "image": format!("shop.example/web:{version}")}]);
    for member in [&east, &west] {
        member.create_namespace("shop")?;
        let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": container("1.4")}});
        let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template});
        member.api().create(WEB, &json!({"metadata": {"name": "web"}, "spec": spec}))?;
        member.api().create(MAPS, &objects::config_map("flags", json!({"checkout": "new"})))?;
        run_pod(member, "web-a", "1.4", "True")?;
    }
    let host =
        builder([east.member(), west.member()]).sync("configmaps,pods,events,deployments.apps");
    let host = host.tuning("probeTimeout", "10s").start()?;
    [WEB, MAPS, PODS, "/api/v1/events"].into_iter().try_for_each(|path| wait_begun(&host, path))?;
    let then = moment();

    let wait_changes = |count| {
        eventually("the changes have come", || {
            ensure!(
                host.api().items("/changes?namespaces=shop&status=true&groups=*")?.len() == count
            );
            Ok(())
        })
    };
    let patch = json!({"spec": {"template": {"spec": {"containers": container("1.5")}}}});
    west.api().patch(&format!("{WEB}/web?fieldManager=kubectl-set"), &patch)?;
    wait_changes(1)?;
    run_pod(&west, "web-b", "1.5", "False")?;
    wait_changes(3)?;
    west.api().delete(&format!("{MAPS}/flags"))?;
    wait_changes(4)?;
    let about = json!({"kind": "Deployment", "namespace": "shop", "name": "web"});
    let event = json!({
        "metadata": {"name": "scaled"}, "involvedObject": about, "type": "Normal", "reason": "ScalingReplicaSet",
        "message": "Scaled up replica set web-7d4", "lastTimestamp": format!("{:.0}", moment() + jiff::SignedDuration::from_secs(1)),
    });
    west.api().create("/api/v1/namespaces/shop/events", &event)?;
    west.api().delete("/api/v1/namespaces/shop/events/scaled")?;
    wait_changes(6)?;

    let page = std::fs::read_to_string(paths::workspace().join("docs/history.md"))?;
    manual::check_examples(
        &host,
        &page
            .replace("-at 03:00", &format!("-at {then}"))
            .replace("-since 03:00", &format!("-since {then}")),
    )
}
