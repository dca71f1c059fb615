//! The requests that concern one object of one member.

use std::time::Duration;

use http::Method;
use moorline_client::error::RequestError;
use moorline_client::listwatch::JSON;
use moorline_client::request::{Call, MERGE_PATCH, Server};
use moorline_core::id::Id;
use moorline_core::resource::{ResourceInfo, collection_path, object_path};
use moorline_rules::fields::MANAGER;
use serde_json::{Value, json};

const TIMEOUT: Duration = Duration::from_secs(35);

/// One type of one member.
pub struct Objects<'a> {
    pub client: &'a kube::Client,
    pub info: &'a ResourceInfo,
}

impl Objects<'_> {
    pub async fn get(&self, id: &Id) -> Result<Option<Value>, RequestError> {
        match self.send(Method::GET, id, "", JSON, String::new()).await {
            Err(RequestError::NotFound { is_object: true, .. }) => Ok(None),
            answer => object(&answer?).map(Some),
        }
    }

    /// Takes over the fields that `manifest` sets, and returns the object as JSON.
    pub async fn apply(
        &self,
        id: &Id,
        manifest: &Value,
        is_dry_run: bool,
    ) -> Result<String, RequestError> {
        let query = write_query(is_dry_run) + "&force=true";
        // The server reads it as YAML.
        let body = moorline_core::yaml::from_json(&manifest.to_string()).into_owned();
        self.send(Method::PATCH, id, &query, "application/apply-patch+yaml", body).await
    }

    /// Makes `live` into `updated`, as a PUT would, but with only the right to patch.
    pub async fn update(
        &self,
        id: &Id,
        live: &Value,
        updated: &Value,
        is_dry_run: bool,
    ) -> Result<String, RequestError> {
        let parts = |object: &Value| object.as_object().cloned().unwrap_or_default().into_iter();
        let path = |key: &str| format!("/{}", key.replace('~', "~0").replace('/', "~1"));
        let dropped = parts(live).filter(|(key, _)| updated.get(key).is_none());
        let dropped = dropped.map(|(key, _)| json!({"op": "remove", "path": path(&key)}));
        let written = parts(updated).filter(|(key, _)| key != "status");
        let written =
            written.map(|(key, it)| json!({"op": "add", "path": path(&key), "value": it}));
        let patch = Value::from_iter(dropped.chain(written)).to_string();
        let query = write_query(is_dry_run);
        self.send(Method::PATCH, id, &query, "application/json-patch+json", patch).await
    }

    pub async fn create(
        &self,
        id: &Id,
        object: &Value,
        is_dry_run: bool,
    ) -> Result<String, RequestError> {
        let mut object = object.clone();
        object["metadata"].as_object_mut().map(|metadata| metadata.remove("resourceVersion"));
        let path = collection_path(&self.info.id, &id.namespace) + &write_query(is_dry_run);
        self.server().text(Call::new(Method::POST, &path, object.to_string())).await
    }

    /// Only this very version. What it owns follows it, as a Job's pods otherwise would not.
    pub async fn delete(&self, id: &Id, live: &Value) -> Result<(), RequestError> {
        let metadata = &live["metadata"];
        let guard = json!({"uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]});
        let options = json!({"preconditions": guard, "propagationPolicy": "Background"});
        self.send(Method::DELETE, id, "", JSON, options.to_string()).await.map(drop)
    }

    pub async fn merge(&self, id: &Id, patch: &Value) -> Result<Value, RequestError> {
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
    ) -> Result<String, RequestError> {
        let path = object_path(&self.info.id, &id.namespace, &id.name) + query;
        self.server().text(Call { content_type, ..Call::new(method, &path, body) }).await
    }

    fn server(&self) -> Server<'_> {
        Server { client: self.client, title: "the member", time_limit: TIMEOUT }
    }
}

fn write_query(is_dry_run: bool) -> String {
    let dry_run = if is_dry_run { "&dryRun=All" } else { "" };
    format!("?fieldManager={MANAGER}&fieldValidation=Strict{dry_run}")
}

fn object(answer: &str) -> Result<Value, RequestError> {
    serde_json::from_str(answer)
        .map(Value::Object)
        .map_err(|_| RequestError::Failed("the member's answer is not an object".into()))
}
