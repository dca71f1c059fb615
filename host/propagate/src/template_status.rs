//! Writes a template's status, unless the hub has controllers of its own for that.

use moorline_client::error::RequestError;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use moorline_client::listwatch::{JSON, fetch};
use moorline_core::resource::{ResourceType, group_and_version, object_path};
use moorline_hub::Hub;
use moorline_sdk::json::Json;
use serde_json::Value;

use crate::binding::Template;

const TIMEOUT: Duration = Duration::from_secs(15);
const LOOK_EVERY: Duration = Duration::from_secs(300);

pub const WARNING: &str = "the hub runs workload controllers, which run the templates there too; their status is left to \
                           those controllers. Use a hub without them, or a folder";

pub struct TemplateStatus {
    hub: Hub,
    is_wanted: bool,
    hub_runs_workloads: AtomicBool,
}

impl TemplateStatus {
    pub fn new(hub: Hub, is_wanted: bool) -> Self {
        Self { hub, is_wanted, hub_runs_workloads: AtomicBool::new(false) }
    }

    pub fn hub_runs_workloads(&self) -> bool {
        self.hub_runs_workloads.load(Ordering::Relaxed)
    }

    /// Looks for a node, and for the account that the deployment controller runs under in most clusters.
    pub async fn look(&self) {
        let account =
            self.get("/api/v1/namespaces/kube-system/serviceaccounts/deployment-controller").await;
        let nodes = self.get("/api/v1/nodes?limit=1").await;
        if account.is_some()
            || nodes.is_some_and(|nodes| {
                Json::new(&nodes)
                    .get("items")
                    .is_some_and(|items| items.elements().next().is_some())
            })
        {
            self.note_workloads();
        }
    }

    /// Never returns.
    pub async fn keep_looking(&self) {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            self.look().await;
        }
    }

    pub async fn write(
        &self,
        template: &Value,
        plural: &str,
        status: Value,
    ) -> Result<(), RequestError> {
        if !self.is_wanted || self.hub_runs_workloads() {
            return Ok(());
        }
        let Template { api_version, namespace, name, .. } = Template::of(template);
        let (group, version) = group_and_version(&api_version);
        let path = object_path(&ResourceType::new(group, version, plural), &namespace, &name);
        let present: Value = match self.get(&path).await {
            Some(json) => serde_json::from_slice(&json).unwrap_or_default(),
            None if self.hub.connection().is_none() => Value::Null,
            None => {
                return Err(RequestError::Failed(
                    "cannot tell whether another controller writes it".into(),
                ));
            }
        };
        let entries = present["metadata"]["managedFields"].as_array().into_iter().flatten();
        let writers = entries
            .filter(|entry| entry["subresource"] == "status")
            .filter_map(|entry| entry["manager"].as_str());
        let others: Vec<_> = writers
            .filter(|writer| *writer != "moorline" && !writer.starts_with("karmada"))
            .collect();
        if others.contains(&"kube-controller-manager") && ["apps", "batch"].contains(&group) {
            self.note_workloads();
        }
        if !others.is_empty() {
            return Ok(());
        }
        // That is also the answer for a kind that has no status subresource.
        self.hub.set_status(template, status).await.or_else(RequestError::unless_conflict)
    }

    fn note_workloads(&self) {
        if !self.hub_runs_workloads.swap(true, Ordering::Relaxed) {
            tracing::warn!("{WARNING}");
        }
    }

    async fn get(&self, path: &str) -> Option<bytes::Bytes> {
        fetch(&self.hub.connection()?.client(), path, JSON, TIMEOUT).await.ok()
    }
}
