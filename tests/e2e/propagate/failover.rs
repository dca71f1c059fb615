//! Failover, failback, drains and rehearsals, with three real members.

mod applications;
mod commands;
mod failback;
mod members;
mod placement;

use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;

use anyhow::{Result, anyhow, ensure};
use moorline_tests::{Api, Cluster, HostBuilder, Member, Proxy, controllers};
use serde_json::{Value, json};

use super::rig::Rig;
use super::samples::{bundle, config_map, deployment, policy};

const WEB: &str = "Deployment web";
const BINDING: &str = "ResourceBinding web-deployment";
const NAMES: [&str; 3] = ["east", "north", "west"];
const IN_ORDER: &str = "clusterAffinities: [{affinityName: main, clusterNames: [east]}, {affinityName: backup, clusterNames: [west]}, {affinityName: last, clusterNames: [north]}]";
const DIVIDED: &str = "replicaScheduling: {replicaSchedulingType: Divided}";
const GRACEFULLY: &str = "cluster: {}";

/// A rig with a third member. The host reaches each through a proxy, and the test directly.
struct Fleet {
    rig: Rig,
    apis: [Api; 3],
    members: [Member; 3],
    proxies: [Proxy; 3],
}

impl Fleet {
    fn new(rig: Rig) -> Result<Self> {
        let east = rig.east;
        Self::with_east(rig, east)
    }

    fn with_east(rig: Rig, east: &Cluster) -> Result<Self> {
        static NORTH: OnceLock<Result<Cluster>> = OnceLock::new();
        let north = NORTH
            .get_or_init(|| Cluster::start("north"))
            .as_ref()
            .map_err(|it| anyhow!("{it:#}"))?;
        let clusters = [east, north, rig.west];
        // The host would withdraw a namespace of its own, and nothing in the lab finishes that.
        clusters.iter().try_for_each(|it| it.create_namespace(&rig.namespace))?;
        let proxies =
            [Proxy::to(east.port())?, Proxy::to(north.port())?, Proxy::to(rig.west.port())?];
        let members = [0, 1, 2].map(|index| clusters[index].member().via(&proxies[index]));
        Ok(Self { apis: clusters.map(|it| it.api().clone()), members, proxies, rig })
    }

    fn builder(&self) -> HostBuilder {
        let builder = self.rig.builder().members(self.members.clone());
        builder.tuning("probeInterval", "500ms").tuning("probeTimeout", "2s")
    }

    /// Puts the manifests on the hub once every member is known to be healthy.
    fn start(&mut self, manifests: &str) -> Result<()> {
        self.start_as(self.builder(), manifests)
    }

    fn start_as(&mut self, builder: HostBuilder, manifests: &str) -> Result<()> {
        self.rig.start_with(builder)?;
        NAMES
            .iter()
            .try_for_each(|name| self.host().wait_synced(name, "csidrivers.storage.k8s.io"))?;
        self.apply(manifests)
    }

    fn api(&self, member: &str) -> &Api {
        &self.apis[index(member)]
    }

    fn proxy(&self, member: &str) -> &Proxy {
        &self.proxies[index(member)]
    }

    fn restart(&mut self) -> Result<()> {
        self.host_mut().kill();
        self.host_mut().restart()
    }

    /// Waits until a member has `web`, and makes it healthy there.
    fn roll_out(&self, member: &str) -> Result<Value> {
        let web = self.wait(self.api(member), WEB, "/kind", "Deployment")?;
        controllers::reconcile(self.api(member), &web).map(|()| web)
    }

    /// Such as `east 2, west 1`.
    fn copies(&self, object: &str) -> Result<String> {
        let mut copies = Vec::new();
        for (name, api) in NAMES.iter().zip(&self.apis) {
            if self.has(api, object)? {
                copies.push(format!("{name} {}", api.get(&self.path(object))?["spec"]["replicas"]));
            }
        }
        Ok(copies.join(", "))
    }

    /// Plays all members' controllers until the copies are these, and the binding knows it.
    fn settle(&self, want: &str) -> Result<()> {
        self.until(&format!("web is in {want}"), || {
            // Read first, so that no copy that counts has come after the controllers' turn.
            let copies = self.copies(WEB)?;
            self.run_controllers()?;
            ensure!(copies == want, "it is in {copies}");
            Ok(())
        })
    }

    fn run_controllers(&self) -> Result<()> {
        self.apis.iter().try_for_each(|api| {
            api.items(&self.collection("Deployment"))?
                .iter()
                .try_for_each(|it| controllers::reconcile(api, it))
        })
    }

    fn wait_obstacle(&self, reason: &str, words: &[&str]) -> Result<()> {
        let binding = self.wait_condition(BINDING, "Evicted=False", words)?;
        let conditions = binding["status"]["conditions"].to_string();
        ensure!(conditions.contains(&json!(reason).to_string()), "{conditions}");
        Ok(())
    }

    fn wait_metric(&self, series: &str, value: u32) -> Result<()> {
        self.until(&format!("{series} is {value}"), || {
            let metrics = self.host().api().raw("/metrics")?.text();
            let line = metrics.lines().find(|line| line.starts_with(series)).unwrap_or_default();
            ensure!(
                line.rsplit(' ').next().and_then(|it| it.parse().ok()) == Some(f64::from(value)),
                "{line}"
            );
            Ok(())
        })
    }

    /// The exit code, and all that it has printed.
    fn run(&self, args: &[&str]) -> Result<(i32, String)> {
        let output = self.host().command(args).output()?;
        Ok((
            output.status.code().unwrap_or(-1),
            String::from_utf8([output.stdout, output.stderr].concat())?,
        ))
    }
}

impl Deref for Fleet {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl DerefMut for Fleet {
    fn deref_mut(&mut self) -> &mut Rig {
        &mut self.rig
    }
}

fn index(member: &str) -> usize {
    NAMES.iter().position(|name| *name == member).expect("it is a member")
}

/// Part of a spec that tolerates a failure for a second.
fn failing_over(placement: &str, failover: &str) -> String {
    let toleration = "{operator: Exists, effect: NoExecute, tolerationSeconds: 1}";
    format!(
        "failover: {{{failover}}}, placement: {{{placement}, clusterTolerations: [{toleration}]}}"
    )
}

/// `web` with six replicas, and its policy.
fn web(placement: &str, failover: &str) -> String {
    deployment(6, "1")
        + &policy(
            "Deployment",
            &format!("propagateDeps: true, {}", failing_over(placement, failover)),
        )
}

/// `web` and the ConfigMap `settings`, in the Bundle `app`.
fn bundled_web(failover: &str) -> String {
    let selectors = "resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}, {apiVersion: v1, kind: ConfigMap, name: settings}]";
    let app = bundle(&format!("{selectors}, {}", failing_over(IN_ORDER, failover)));
    deployment(6, "1") + &config_map("settings", 1) + &app
}

/// A Deployment like `web` with a policy of its own.
fn workload(name: &str, replicas: u32, spec: &str) -> String {
    let selector = format!("kind: Deployment, name: {name}");
    let policy = policy("Deployment", spec).replace("name: all", &format!("name: {name}"));
    deployment(replicas, "1").replace("web", name) + &policy.replace("kind: Deployment", &selector)
}

fn with_failback(manifests: &str, duration: &str) -> String {
    manifests.replace(
        "name: all",
        &format!("name: all, annotations: {{moorline.io/failback: {duration}}}"),
    )
}
