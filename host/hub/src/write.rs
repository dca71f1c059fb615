//! Writes to a hub that is an API server.

use moorline_client::error::RequestError;
use std::time::Duration;

use http::Method;
use moorline_client::listwatch::JSON;
use moorline_client::request::{Call, MERGE_PATCH, Server};
use moorline_core::resource::{ResourceInfo, path_segment};
use moorline_core::text;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::view::{is_deleting, name_of, uid_of};

const TIMEOUT: Duration = Duration::from_secs(15);

impl Cluster {
    pub async fn set_status(&self, object: &Value, status: Value) -> Result<(), RequestError> {
        let patch = json!([
            {"op": "replace", "path": "/metadata/uid", "value": uid_of(object)},
            {"op": "add", "path": "/status", "value": status},
        ]);
        self.send(
            Method::PATCH,
            format!("{}/status", self.path(object)?),
            "application/json-patch+json",
            patch.to_string(),
        )
        .await
        .map(drop)
    }

    pub async fn set_finalizer(
        &self,
        object: &Value,
        finalizer: &str,
        present: bool,
    ) -> Result<(), RequestError> {
        let mut finalizers =
            object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
        if finalizers.contains(&finalizer.into()) == present || (present && is_deleting(object)) {
            return Ok(());
        }
        finalizers.retain(|held| held != finalizer);
        finalizers.extend(present.then(|| finalizer.into()));
        self.patch(object, json!({"metadata": {"finalizers": finalizers, "resourceVersion": object["metadata"]["resourceVersion"]}})).await
    }

    pub async fn create(&self, object: Value) -> Result<(), RequestError> {
        self.send(Method::POST, self.collection(&object)?, JSON, object.to_string()).await.map(drop)
    }

    pub async fn patch(&self, object: &Value, mut patch: Value) -> Result<(), RequestError> {
        patch["metadata"]["uid"] = uid_of(object).into();
        self.send(Method::PATCH, self.path(object)?, MERGE_PATCH, patch.to_string()).await.map(drop)
    }

    pub async fn delete(&self, object: &Value) -> Result<(), RequestError> {
        let options =
            json!({"preconditions": {"uid": uid_of(object)}, "propagationPolicy": "Background"});
        self.send(Method::DELETE, self.path(object)?, JSON, options.to_string()).await.map(drop)
    }

    fn collection(&self, object: &Value) -> Result<String, RequestError> {
        let catalog = self
            .availability
            .borrow()
            .clone()
            .map_err(|why| RequestError::Failed(why.to_string()))?;
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap_or_default());
        let unknown = || {
            RequestError::Failed(text::printable(&format!(
                "the hub does not serve {kind} at {api_version}"
            )))
        };
        let info = catalog.by_kind(api_version, kind).ok_or_else(unknown)?;
        Ok(collection_path(info, &name_of(object).0))
    }

    fn path(&self, object: &Value) -> Result<String, RequestError> {
        Ok(format!("{}/{}", self.collection(object)?, path_segment(&name_of(object).1)))
    }

    /// Returns the hub's answer.
    pub async fn send(
        &self,
        method: Method,
        path: String,
        content_type: &'static str,
        body: String,
    ) -> Result<String, RequestError> {
        let client = self.connection.client();
        let path = format!("{path}?fieldManager=moorline");
        let hub = Server { client: &client, title: "the hub", time_limit: TIMEOUT };
        let answer = hub.text(Call { content_type, ..Call::new(method, &path, body) }).await;
        answer.map_err(|error| match error.code() {
            Some(404 | 409) => RequestError::conflict(),
            _ if error.invalid_fields().iter().any(|field| field == "metadata.uid") => {
                RequestError::conflict()
            }
            // The server's message quotes the values that it finds invalid, and those may be credentials.
            Some(400 | 422) => RequestError::Failed(text::printable(&format!(
                "the hub finds it invalid: {}",
                error.invalid_fields().join(", ")
            ))),
            _ => error.printable(),
        })
    }
}

pub fn collection_path(info: &ResourceInfo, namespace: &str) -> String {
    moorline_core::resource::collection_path(&info.id, if info.namespaced { namespace } else { "" })
}
