//! The highest generation of any agent's record, kept on the hub. A database that is below it has lost a change.

use std::time::Duration;

use anyhow::{Context, Result};
use http::Method;
use moorline_client::request::{Call, MERGE_PATCH, Server};
use moorline_core::resource::path_segment;
use moorline_hub::Hub;
use serde_json::{Value, json};

/// A Lease, since hosts that share a database may write those already.
const NAME: &str = "moorline-agents";
const GENERATION: &str = "moorline.io/generation";
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Watermark {
    client: kube::Client,
    leases: String,
}

impl Watermark {
    /// None for a folder.
    pub fn on(hub: &Hub) -> Option<Self> {
        let namespace = path_segment(hub.namespace());
        let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases");
        Some(Self { client: hub.connection()?.client(), leases })
    }

    pub async fn read(&self) -> Result<u64> {
        Ok(generation_of(&self.lease().await?))
    }

    /// It fails if another host raises it meanwhile.
    pub async fn raise(&self, generation: u64) -> Result<()> {
        let lease = self.lease().await?;
        if generation_of(&lease) >= generation {
            return Ok(());
        }
        let metadata = json!({
            "name": NAME,
            "resourceVersion": lease["metadata"]["resourceVersion"],
            "annotations": {GENERATION: generation.to_string()},
        });
        let (path, body) =
            (format!("{}/{NAME}", self.leases), json!({"metadata": metadata}).to_string());
        let call = match lease {
            Value::Null => Call::new(Method::POST, &self.leases, body),
            _ => Call { content_type: MERGE_PATCH, ..Call::new(Method::PATCH, &path, body) },
        };
        self.send(call).await.map(drop)
    }

    /// Null if there is none. Hosts may list Leases, but need not be allowed to get one.
    async fn lease(&self) -> Result<Value> {
        let path = format!("{}?fieldSelector=metadata.name%3D{NAME}", self.leases);
        let list = self.send(Call::new(Method::GET, &path, String::new())).await?;
        Ok(serde_json::from_str::<Value>(&list)?["items"][0].clone())
    }

    async fn send(&self, call: Call<'_>) -> Result<String> {
        let server = Server { client: &self.client, title: "the hub", time_limit: TIMEOUT };
        server.text(call).await.with_context(|| format!("cannot use the Lease `{NAME}`"))
    }
}

fn generation_of(lease: &Value) -> u64 {
    let text = lease["metadata"]["annotations"][GENERATION].as_str();
    text.and_then(|it| it.parse().ok()).unwrap_or_default()
}
