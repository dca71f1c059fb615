//! Two members of their own, with a shop that is delivered in waves, and objects whose text looks like HTML.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use moorline_tests::{Browser, Cluster, Host, controllers, eventually, objects, paths};
use serde_json::{Value, json};

/// If it ever became markup, the page would no longer show it as it stands here.
pub const MARKUP: &str = "<img src=x onerror=alert(1)><b>bold</b>";

pub struct Scene {
    pub members: [Cluster; 2],
    pub host: Host,
    pub hub: PathBuf,
    pub plugins: PathBuf,
}

pub fn deployment(name: &str, version: &str) -> Value {
    let labels = json!({"app": name});
    let container = json!({"name": "app", "image": format!("shop.example/{name}:{version}")});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": "shop"},
        "spec": {
            "replicas": 2, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    })
}

fn policy(name: &str, mut spec: Value) -> Value {
    spec["resourceSelectors"] =
        json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": name}]);
    json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy",
        "metadata": {"name": name, "namespace": "shop"}, "spec": spec,
    })
}

impl Scene {
    /// `web` is in both members, `payments` in east with west as its backup, and `ledger` only in east.
    pub fn start() -> Result<Self> {
        let members = [Cluster::start("east")?, Cluster::start("west")?];
        let [hub, plugins] = [paths::scratch("manifests")?, paths::scratch("plugins")?];
        let backup = json!([
            {"affinityName": "primary", "clusterNames": ["east"]},
            {"affinityName": "backup", "clusterNames": ["west"]},
        ]);
        for (name, spec) in [
            ("web", json!({"placement": {}})),
            (
                "payments",
                json!({"failover": {"cluster": {}}, "placement": {"clusterAffinities": backup}}),
            ),
            ("ledger", json!({"placement": {"clusterAffinity": {"clusterNames": ["east"]}}})),
        ] {
            fs::write(hub.join(format!("{name}.json")), deployment(name, "1.4").to_string())?;
            fs::write(hub.join(format!("{name}-policy.json")), policy(name, spec).to_string())?;
        }
        fs::create_dir(hub.join("banner"))?;
        let banner = objects::config_map("banner", json!({"text": MARKUP}));
        fs::write(hub.join("banner/banner.json"), banner.to_string())?;
        let bundle = json!({
            "apiVersion": "moorline.io/v1alpha1", "kind": "Bundle", "metadata": {"name": "storefront"},
            "spec": {"path": "banner", "namespace": "shop"},
        });
        fs::write(hub.join("bundle.json"), bundle.to_string())?;
        let waves = json!({"match": {"kinds": ["Deployment"]}, "settings": {"label": "stage", "waves": [{"values": ["canary"]}]}});
        fs::write(plugins.join("staged-rollout.yaml"), waves.to_string())?;

        let labels = json!({
            "east": {"labels": {"stage": "canary", "region": "us-east"}},
            "west": {"labels": {"stage": "production", "region": "us-west"}},
        });
        let host = Host::builder()
            .members(&members)
            .sync("pods,configmaps,events,deployments.apps,replicasets.apps")
            .plugins(&plugins)
            .flag("--manifests", &hub)
            .arg("--propagate")
            .config("members", labels)
            .config("access", super::access_to("shop"))
            .config("forwarding", json!({"enabled": true, "hostCredentials": true}))
            .tuning("probeInterval", "500ms")
            .start()?;
        let scene = Self { members, host, hub, plugins };
        scene.roll_out_until(|matrix| {
            matrix["total"].as_u64() >= Some(4) && matrix["troubled"] == 0
        })?;
        eventually("history has begun", || {
            let activity = scene.host.api().get("/activity")?;
            ensure!(activity["from"] != activity["to"], "{activity}");
            Ok(())
        })?;
        Ok(scene)
    }

    pub fn roll_out_until(&self, is_done: impl Fn(&Value) -> bool) -> Result<()> {
        eventually("the deliveries have got there", || {
            self.members.iter().try_for_each(|member| controllers::roll_out_all(member.api()))?;
            let matrix = self.host.api().get("/deliveries")?;
            ensure!(is_done(&matrix), "{matrix}");
            Ok(())
        })
    }

    pub fn administrator(&self) -> Result<Browser> {
        let browser = Browser::start()?;
        browser.open(&self.host.console_link()?)?;
        browser.wait_for(&["moorline-admin"]).map(|_| browser)
    }
}
