//! Two control planes to follow the tutorial on. They run no containers: this module writes the status that controllers
//! and kubelets would.

use std::fs;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use crate::{Cluster, controllers, kubeconfig, objects, paths};

const TICK: Duration = Duration::from_millis(500);

pub struct PracticeClusters {
    clusters: [Cluster; 2],
    /// It has the contexts `east` and `west`.
    pub kubeconfig: PathBuf,
}

impl PracticeClusters {
    /// Each has two running pods in the namespace `shop`.
    pub fn start() -> Result<Self> {
        let clusters = [Cluster::start("east")?, Cluster::start("west")?];
        for cluster in &clusters {
            cluster.create_namespace("shop")?;
            for app in ["cart", "checkout"] {
                let pods = "/api/v1/namespaces/shop/pods";
                let name = format!("{app}-1");
                cluster
                    .api()
                    .create(pods, &objects::labelled(objects::pod(&name), json!({"app": app})))?;
                controllers::run_pod(cluster.api(), &format!("{pods}/{name}"))?;
            }
        }
        let path = paths::scratch("practice")?.join("kubeconfig");
        fs::write(&path, kubeconfig(&clusters.each_ref().map(Cluster::member)))?;
        Ok(Self { clusters, kubeconfig: path })
    }

    /// Makes every Deployment healthy, until `stop` gets a message or is closed.
    pub fn run(&self, stop: &Receiver<()>) {
        while stop.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            for cluster in &self.clusters {
                // One that has gone meanwhile needs no status, and any other is due again at the next tick.
                controllers::roll_out_all(cluster.api()).ok();
                controllers::finish_namespaces(cluster.api()).ok();
            }
        }
    }
}
