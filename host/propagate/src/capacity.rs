//! How much room one member has. Its nodes and pods are read only when a decision depends on them.

use std::time::Duration;

use moorline_client::error::RequestError;
use moorline_client::listwatch::{Part, Source};
use moorline_core::resource::ResourceType;
use moorline_core::tuning::ListMode;
use moorline_rules::capacity::{Capacity, ReplicaRequirements};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

/// A reading serves for this long, and is told meanwhile of what is scheduled.
const FRESH: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct CapacityReader {
    client: kube::Client,
    reading: Mutex<Option<(Instant, Result<Capacity, String>)>>,
}

impl CapacityReader {
    pub fn new(client: kube::Client) -> Self {
        Self { client, reading: Mutex::default() }
    }

    /// How many more such replicas fit.
    pub async fn free(&self, requirements: Option<&ReplicaRequirements>) -> Result<u32, String> {
        let mut reading = self.reading.lock().await;
        let fresh = match reading.take().filter(|(taken, _)| taken.elapsed() < FRESH) {
            Some(fresh) => fresh,
            None => {
                let late =
                    |_| Err(RequestError::Failed(format!("it took longer than {TIMEOUT:?}")));
                let capacity =
                    tokio::time::timeout(TIMEOUT, self.read()).await.unwrap_or_else(late);
                (
                    Instant::now(),
                    capacity.map_err(|error| format!("cannot read its nodes and pods: {error}")),
                )
            }
        };
        reading
            .insert(fresh)
            .1
            .as_ref()
            .map(|capacity| capacity.free(requirements))
            .map_err(String::clone)
    }

    pub async fn assume(&self, requirements: Option<&ReplicaRequirements>, replicas: u32) {
        if let Some((_, Ok(capacity))) = &mut *self.reading.lock().await {
            capacity.assume(requirements, replicas);
        }
    }

    async fn read(&self) -> Result<Capacity, RequestError> {
        let mut capacity = Capacity::default();
        self.each("nodes", "", |node| capacity.add_node(node)).await?;
        self.each("pods", "status.phase!=Succeeded,status.phase!=Failed", |pod| {
            capacity.add_pod(pod)
        })
        .await?;
        Ok(capacity)
    }

    async fn each(
        &self,
        plural: &str,
        fields: &str,
        mut add: impl FnMut(&Value),
    ) -> Result<(), RequestError> {
        let part = Part { fields: fields.into(), ..Part::default() };
        let source =
            Source::new(self.client.clone(), &ResourceType::new("", "v1", plural)).within(&part);
        let mut listing = source.list(ListMode::Paged).await?;
        while let Some(json) = listing.next().await? {
            add(&serde_json::from_slice(&json).unwrap_or_default());
        }
        Ok(())
    }
}
