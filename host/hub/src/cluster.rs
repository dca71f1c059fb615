//! A hub that is a Kubernetes API server: its connection, and its health and discovery, which are a member's.

use moorline_client::cache::StaleReason;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use moorline_client::connection::{Access, Connection, Kubeconfig, Monitor};
use moorline_client::discovery::{Catalog, Discovery};
use moorline_core::backoff::Backoff;
use moorline_core::tuning::Tuning;
use tokio::sync::watch;

use crate::report::Report;

pub struct Cluster {
    pub connection: Connection,
    pub discovery: Discovery,
    /// What it serves, or why it is not to be touched now.
    pub availability: watch::Sender<Result<Arc<Catalog>, StaleReason>>,
    server: String,
    tuning: Tuning,
    report: watch::Sender<Report>,
}

pub fn from_kubeconfig(path: &Path) -> Result<Access> {
    let read = || {
        let kubeconfig = Kubeconfig::parse(
            &moorline_core::yaml::read(path)?,
            "",
            std::path::absolute(path)?.parent().unwrap_or(path),
        )?;
        kubeconfig.access(kubeconfig.chosen_context()?, &[])
    };
    read().with_context(|| format!("cannot use the hub's kubeconfig {}", path.display()))
}

impl Cluster {
    pub fn new(access: Access, tuning: Tuning, report: watch::Sender<Report>) -> Result<Arc<Self>> {
        let connect = || anyhow::Ok((access.url()?.to_string(), Connection::new(access)?));
        let (server, connection) = connect().context("cannot use the hub")?;
        let discovery = Discovery::new(connection.client(), tuning.discovery_poll);
        let availability = watch::Sender::new(Err(StaleReason::Unread));
        Ok(Arc::new(Self { connection, discovery, availability, server, tuning, report }))
    }

    pub async fn run(&self) {
        let mut monitor = Monitor::new(self.connection.clone(), self.tuning);
        let mut is_down = false;
        loop {
            let cause = match monitor.next().await {
                Err(cause) => cause.message,
                Ok(()) => {
                    tracing::info!(
                        "the hub is {}",
                        if std::mem::take(&mut is_down) { "healthy again" } else { "connected" }
                    );
                    tokio::select! {
                        cause = monitor.until_unhealthy() => cause.message,
                        never = self.discover() => never,
                    }
                }
            };
            if !std::mem::replace(&mut is_down, true) {
                tracing::warn!(
                    "the hub is unhealthy: {cause}; members keep syncing, and nothing is removed"
                );
                self.connection.disconnect();
            }
            self.set_availability(Err(format!("the hub is unhealthy: {cause}")));
        }
    }

    /// The identity is read first, so that no view is filled from a hub that has not been told apart.
    async fn discover(&self) -> String {
        let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(10));
        let identity = loop {
            match self.discovery.cluster_uid().await {
                Ok(uid) => break uid.unwrap_or_else(|| self.server.clone()),
                Err(error) => self.set_availability(Err(format!(
                    "cannot read the hub's kube-system namespace: {error}"
                ))),
            }
            backoff.wait().await;
        };
        self.report.send_modify(|report| report.identity = Some(identity));
        let mut catalogs = self.discovery.catalog();
        let mut failures = self.discovery.failure();
        let pass_on = async {
            loop {
                tokio::select! {
                    _ = catalogs.changed() => catalogs.borrow().iter().for_each(|catalog| self.set_availability(Ok(catalog.clone()))),
                    _ = failures.changed() => if self.availability.borrow().is_err() {
                        failures.borrow().iter().for_each(|failure| self.set_availability(Err(format!("the hub is not ready: {failure}"))));
                    },
                }
            }
        };
        tokio::join!(self.discovery.run(), pass_on).1
    }

    fn set_availability(&self, availability: Result<Arc<Catalog>, String>) {
        let problems: Vec<_> = availability.clone().err().into_iter().collect();
        self.report.send_if_modified(|report| {
            std::mem::replace(&mut report.problems, problems) != report.problems
        });
        self.availability
            .send_modify(|held| *held = availability.map_err(StaleReason::Unavailable));
    }
}
