//! Workloads on a cluster hub whose primary member is stopped: how long until the backup has them all.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use moorline_tests::{Cluster, Host, eventually_within, objects};
use serde_json::{Value, json};

use super::karmada::control_plane::{Checkout, ControlPlane, Limits};
use super::propagate::{NAMESPACE, POLICY, TIMEOUT, start_members, wait_for_count};
use super::wait_until_idle;
use crate::cargo::HostChoice;

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/bench/deployments";
const TAINT: &str = "example.com/failed";
const TOLERATION: Duration = Duration::from_secs(20);
const KARMADA_FLAGS: [(&str, &str); 5] = [
    ("webhook", "--allow-no-execute-taint-policy"),
    ("webhook", "--feature-gates=Failover=true"),
    ("controller-manager", "--feature-gates=Failover=true"),
    ("controller-manager", "--enable-no-execute-taint-eviction"),
    ("controller-manager", "--resource-eviction-rate=10000"),
];

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    host: HostChoice,
    /// Also measure Karmada, from a checkout that is built as for `bench karmada`
    #[arg(long, value_name = "DIR")]
    karmada: Option<PathBuf>,
    /// How many Deployments the lost member has
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(2..))]
    workloads: u32,
}

pub fn run(options: &Options) -> Result<()> {
    let checkout = options.karmada.as_deref().map(Checkout::find).transpose()?;
    let program = options.host.resolve()?;
    println!(
        "| {} workloads | First placement | Failover | Ratio |\n|---|---|---|---|",
        options.workloads
    );
    {
        let mut members = start_members()?;
        let hub = Cluster::start("hub")?;
        hub.install_hub_crds(&program)?;
        let builder = Host::builder().program(&program).members(&members).sync("namespaces");
        let builder = builder.config("propagation", json!({"evictionsPerSecond": 10_000}));
        let host = builder.flag("--hub", hub.kubeconfig()).arg("--propagate").start()?.quiet();
        members.iter().try_for_each(|member| host.wait_synced(member.name(), "namespaces"))?;
        let has_failed = || Ok(host.condition("east", "ClusterHealthy")?["status"] != "True");
        measure("Moorline", options.workloads, &hub, &mut members, has_failed)?;
    }
    if let Some(checkout) = checkout {
        let mut members = start_members()?;
        let (hub, _running) =
            ControlPlane::start(&checkout, Limits::Lifted, &KARMADA_FLAGS, &members)?;
        let has_failed = || {
            let east = hub.api().get("/apis/cluster.karmada.io/v1alpha1/clusters/east")?;
            Ok(east["spec"]["taints"].to_string().contains(TAINT))
        };
        measure("Karmada", options.workloads, &hub, &mut members, has_failed)?;
    }
    Ok(())
}

/// The toleration is taken to begin when `has_failed` first says so.
fn measure(
    name: &str,
    count: u32,
    hub: &Cluster,
    [east, west]: &mut [Cluster; 2],
    has_failed: impl Fn() -> Result<bool>,
) -> Result<()> {
    hub.create_namespace(NAMESPACE)?;
    hub.api().create("/apis/policy.karmada.io/v1alpha1/clustertaintpolicies", &taint_policy())?;
    (0..count).try_for_each(|number| hub.api().create(DEPLOYMENTS, &workload(number)).map(drop))?;
    wait_until_idle(hub)?;
    let start = Instant::now();
    hub.api().apply(POLICY, &policy())?;
    wait_for_count(east, DEPLOYMENTS, count)?;
    let first = start.elapsed();

    wait_until_idle(hub)?;
    east.stop();
    eventually_within(TIMEOUT, "the member counts as failed", || {
        ensure!(has_failed()?, "it does not");
        Ok(())
    })?;
    let start = Instant::now() + TOLERATION;
    wait_for_count(west, DEPLOYMENTS, count)?;
    let moved = start.elapsed();
    println!("| {name} | {first:.1?} | {moved:.1?} | {:.2} |", moved.div_duration_f64(first));
    Ok(())
}

fn workload(number: u32) -> Value {
    let name = format!("app-{number}");
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": objects::pod(&name)["spec"]});
    json!({"metadata": {"name": name}, "spec": {"selector": {"matchLabels": labels}, "template": template}})
}

fn policy() -> Value {
    let terms = ["east", "west"].map(|name| json!({"affinityName": name, "clusterNames": [name]}));
    let toleration = json!({"key": TAINT, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": TOLERATION.as_secs()});
    json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy",
        "metadata": {"name": "all", "namespace": NAMESPACE},
        "spec": {
            "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}],
            "placement": {"clusterAffinities": terms, "clusterTolerations": [toleration]},
            "failover": {"cluster": {"purgeMode": "Gracefully"}},
        },
    })
}

fn taint_policy() -> Value {
    let ready = |operator| json!([{"conditionType": "Ready", "operator": operator, "statusValues": ["True"]}]);
    json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "ClusterTaintPolicy", "metadata": {"name": "failed"},
        "spec": {
            "addOnConditions": ready("NotIn"), "removeOnConditions": ready("In"),
            "taints": [{"key": TAINT, "effect": "NoExecute"}],
        },
    })
}
