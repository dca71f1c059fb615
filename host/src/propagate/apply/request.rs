//! The requests that concern one object of one member.

use std::time::Duration;

use http::Method;
use serde_json::Value;

use crate::hub::Id;
use crate::resource::{ResourceInfo, collection_path, path_segment};
use crate::text;

pub const MANAGER: &str = "moorline";
const PATIENCE: Duration = Duration::from_secs(35);

/// One type of one member.
pub struct Objects<'a> {
    pub client: &'a kube::Client,
    pub info: &'a ResourceInfo,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// None if the member did not answer.
    pub code: Option<u16>,
    pub message: String,
}

impl Objects<'_> {
    pub async fn get(&self, id: &Id) -> Result<Option<Value>, Refusal> {
        match self.send(Method::GET, id, "", "application/json", String::new()).await {
            Err(Refusal { code: Some(404), .. }) => Ok(None),
            answer => serde_json::from_str(&answer?)
                .map(|object| Some(Value::Object(object)))
                .map_err(|_| Refusal {
                    code: None,
                    message: "the member's answer is not an object".into(),
                }),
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

    pub async fn merge(&self, id: &Id, patch: &Value) -> Result<(), Refusal> {
        let query = format!("?fieldManager={MANAGER}");
        self.send(Method::PATCH, id, &query, "application/merge-patch+json", patch.to_string())
            .await
            .map(drop)
    }

    async fn send(
        &self,
        method: Method,
        id: &Id,
        query: &str,
        content_type: &str,
        body: String,
    ) -> Result<String, Refusal> {
        let unanswered = |message| Refusal { code: None, message };
        let uri = format!(
            "{}/{}{query}",
            collection_path(&self.info.id, &id.namespace),
            path_segment(&id.name)
        );
        let request = http::Request::builder()
            .method(method)
            .uri(uri)
            .header(http::header::CONTENT_TYPE, content_type);
        let request =
            request.body(body.into_bytes()).map_err(|error| unanswered(error.to_string()))?;
        match tokio::time::timeout(PATIENCE, self.client.request_text(request)).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(kube::Error::Api(status))) => Err(Refusal {
                code: Some(status.code),
                message: format!("the member answered {}: {}", status.code, status.message),
            }),
            Ok(Err(error)) => Err(unanswered(text::explain(&error))),
            Err(_) => Err(unanswered(format!("the member did not answer within {PATIENCE:?}"))),
        }
    }
}
