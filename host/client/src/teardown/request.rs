//! Requests about one object or one collection, each with a deadline.

use std::time::Duration;

use http::{Method, Response};
use moorline_core::resource::{ResourceInfo, ResourceType, collection_path, object_path};
use serde_json::{Value, json};

use super::{Object, metrics};
use crate::error::RequestError;
use crate::listwatch::{JSON, METADATA, METADATA_LIST};
use crate::request::{Call, MERGE_PATCH, Server};

/// An API server gives up after a minute, and its answer then says more than ours would.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);

/// Makes teardown's requests to one API server.
pub struct Requests {
    pub(super) client: kube::Client,
}

impl Requests {
    pub(super) fn new(client: kube::Client) -> Self {
        Self { client }
    }

    /// The object of this name, if it has this UID.
    pub(super) async fn get(
        &self,
        id: &ResourceType,
        wanted: &Object,
    ) -> Result<Option<Object>, RequestError> {
        let path = object_path(id, &wanted.namespace, &wanted.name);
        match self.send(Method::GET, &path, METADATA, None).await {
            Ok(answer) => {
                Ok(Some(Object::parse(answer.body())?).filter(|found| found.uid == wanted.uid))
            }
            Err(RequestError::NotFound { is_object: true, .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Deletes exactly this object, in the background. Returns what it waits for, unless it is gone.
    pub(super) async fn delete(
        &self,
        id: &ResourceType,
        object: &Object,
    ) -> Result<Option<String>, RequestError> {
        self.delete_at(id, object, "", false).await
    }

    /// As [`Self::delete`], but unless `version` is empty, only if the object still has that resource version.
    /// In the foreground, the object stays until its dependents have gone.
    pub(super) async fn delete_at(
        &self,
        id: &ResourceType,
        object: &Object,
        version: &str,
        in_foreground: bool,
    ) -> Result<Option<String>, RequestError> {
        let policy = if in_foreground { "Foreground" } else { "Background" };
        let mut options =
            json!({"propagationPolicy": policy, "preconditions": {"uid": object.uid}});
        if !version.is_empty() {
            options["preconditions"]["resourceVersion"] = version.into();
        }
        let path = object_path(id, &object.namespace, &object.name);
        match self.send(Method::DELETE, &path, METADATA, Some(options)).await {
            // A `Status` reads as an object that nothing holds.
            Ok(answer) => Ok(Object::parse(answer.body())?.held_by()),
            Err(RequestError::NotFound { is_object: true, .. }) => Ok(None),
            // A webhook may answer 409 as well.
            Err(RequestError::Conflict(_)) if self.get(id, object).await?.is_none() => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) async fn delete_collection(
        &self,
        info: &ResourceInfo,
        namespace: &str,
        except: Option<&str>,
    ) -> Result<(), RequestError> {
        let query = except.map(|name| format!("?fieldSelector=metadata.name%21%3D{name}"));
        let path = collection_path(&info.id, namespace) + &query.unwrap_or_default();
        let options = json!({"propagationPolicy": "Background"});
        self.send(Method::DELETE, &path, METADATA_LIST, Some(options)).await.map(drop)
    }

    pub(super) async fn send(
        &self,
        method: Method,
        path: &str,
        accept: &'static str,
        body: Option<Value>,
    ) -> Result<Response<Vec<u8>>, RequestError> {
        let content_type = if method == Method::PATCH { MERGE_PATCH } else { JSON };
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        let server =
            Server { client: &self.client, title: "the server", time_limit: REQUEST_TIMEOUT };
        let answer = server.send(Call { method, path, accept, content_type, body }).await;
        let code = answer
            .as_ref()
            .map_or_else(RequestError::code, |answer| Some(answer.status().as_u16()));
        code.into_iter().for_each(metrics::teardown_answered);
        answer.map_err(RequestError::printable)
    }
}

pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, RequestError>>,
) -> Result<T, RequestError> {
    let late = |_| RequestError::Failed(format!("no answer within {limit:?}"));
    tokio::time::timeout(limit, work).await.map_err(late)?
}
