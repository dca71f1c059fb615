//! A small shop in each member. With no controllers or kubelets running, this module plays their part.

use anyhow::Result;
use moorline_tests::{Api, Cluster, controllers, objects};
use serde_json::{Value, json};

/// What the suggested commands need to have been synced.
pub const RESOURCES: &str = "pods,configmaps,deployments.apps,widgets.example.com";

const APPS: [&str; 2] = ["web", "checkout"];
const REPLICAS: usize = 2;
const PODS: &str = "/api/v1/namespaces/shop/pods";

pub struct Shop {
    api: Api,
    /// The pods from `oldest` up to `next` exist.
    oldest: usize,
    next: usize,
}

impl Shop {
    pub fn open(cluster: &Cluster) -> Result<Self> {
        let api = cluster.api();
        cluster.create_namespace("shop")?;
        cluster.install_crd(&objects::crd("example.com", "Widget"))?;
        let widget = objects::custom("example.com", "Widget", "sprocket");
        api.create("/apis/example.com/v1/namespaces/shop/widgets", &widget)?;
        let settings = objects::config_map("settings", json!({"region": cluster.name()}));
        api.create("/api/v1/namespaces/shop/configmaps", &settings)?;
        for app in APPS {
            let deployments = "/apis/apps/v1/namespaces/shop/deployments";
            api.create(deployments, &deployment(app))?;
            let counts = ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"];
            let status: Value = counts.into_iter().map(|count| (count, REPLICAS)).collect();
            api.patch(&format!("{deployments}/{app}/status"), &json!({"status": status}))?;
        }
        let mut shop = Self { api: api.clone(), oldest: 0, next: 0 };
        for _ in 0..APPS.len() * REPLICAS {
            shop.create_pod()?;
            shop.run_newest_pod()?;
        }
        Ok(shop)
    }

    /// One step of an endless rollout: a pod is created, and in the next step it runs and the oldest goes.
    pub fn change(&mut self) -> Result<()> {
        // A propagated Deployment may go between the list and the write. What is left is done in the next step.
        let _ = controllers::roll_out_all(&self.api);
        let _ = controllers::finish_namespaces(&self.api);
        if self.next - self.oldest == APPS.len() * REPLICAS {
            return self.create_pod();
        }
        self.run_newest_pod()?;
        self.api.delete(&format!("{PODS}/{}", pod_name(self.oldest)))?;
        self.oldest += 1;
        Ok(())
    }

    fn create_pod(&mut self) -> Result<()> {
        let pod = objects::labelled(
            objects::pod(&pod_name(self.next)),
            json!({"app": app_of(self.next)}),
        );
        self.api.create(PODS, &pod)?;
        self.next += 1;
        Ok(())
    }

    fn run_newest_pod(&self) -> Result<()> {
        controllers::run_pod(&self.api, &format!("{PODS}/{}", pod_name(self.next - 1)))
    }
}

fn app_of(pod: usize) -> &'static str {
    APPS[pod % APPS.len()]
}

fn pod_name(pod: usize) -> String {
    format!("{}-{pod}", app_of(pod))
}

fn deployment(app: &str) -> Value {
    let labels = json!({"app": app});
    let template = json!({"metadata": {"labels": labels}, "spec": objects::pod(app)["spec"]});
    json!({
        "metadata": {"name": app, "labels": labels},
        "spec": {"replicas": REPLICAS, "selector": {"matchLabels": labels}, "template": template},
    })
}
