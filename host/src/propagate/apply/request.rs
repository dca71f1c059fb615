//! The requests that concern one object of one member.

use std::time::Duration;

use http::Method;
use serde_json::Value;

use crate::exchange::{Call, MERGE_PATCH, Refusal, Server};
use crate::hub::Id;
use crate::listwatch::JSON;
use crate::resource::{ResourceInfo, object_path};

pub const MANAGER: &str = "moorline";
const PATIENCE: Duration = Duration::from_secs(35);

/// One type of one member.
pub struct Objects<'a> {
    pub client: &'a kube::Client,
    pub info: &'a ResourceInfo,
}

impl Objects<'_> {
    pub async fn get(&self, id: &Id) -> Result<Option<Value>, Refusal> {
        match self.send(Method::GET, id, "", JSON, String::new()).await {
            Err(Refusal { is_absent: true, .. }) => Ok(None),
            answer => object(&answer?).map(Some),
        }
    }

    /// Takes over the fields that `manifest` sets, and returns the object as JSON.
    pub async fn apply(
        &self,
        id: &Id,
        manifest: &Value,
        is_dry_run: bool,
    ) -> Result<String, Refusal> {
        let query = format!(
            "?fieldManager={MANAGER}&force=true&fieldValidation=Strict{}",
            if is_dry_run { "&dryRun=All" } else { "" }
        );
        // The server reads it as YAML.
        let body = crate::yaml::from_json(&manifest.to_string()).into_owned();
        self.send(Method::PATCH, id, &query, "application/apply-patch+yaml", body).await
    }

    pub async fn merge(&self, id: &Id, patch: &Value) -> Result<Value, Refusal> {
        let query = format!("?fieldManager={MANAGER}");
        object(&self.send(Method::PATCH, id, &query, MERGE_PATCH, patch.to_string()).await?)
    }

    async fn send(
        &self,
        method: Method,
        id: &Id,
        query: &str,
        content_type: &'static str,
        body: String,
    ) -> Result<String, Refusal> {
        let path = object_path(&self.info.id, &id.namespace, &id.name) + query;
        let member = Server { client: self.client, title: "the member", patience: PATIENCE };
        member.text(Call { content_type, ..Call::new(method, &path, body) }).await
    }
}

fn object(answer: &str) -> Result<Value, Refusal> {
    serde_json::from_str(answer)
        .map(Value::Object)
        .map_err(|_| Refusal::unanswered("the member's answer is not an object".into()))
}
