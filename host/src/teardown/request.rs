//! Requests about one object or one collection, each with a deadline.

use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use moorline_sdk::json::Json;
use serde_json::{Value, json};

use super::{Cluster, Object};
use crate::listwatch::{JSON, METADATA, METADATA_LIST, SourceError};
use crate::metrics;
use crate::object::LARGEST_OBJECT;
use crate::resource::{ResourceInfo, ResourceType, api_path, path_segment};
use crate::text::{explain, printable};

/// An API server gives up after a minute, and its answer then says more than ours would.
const LONGEST_REQUEST: Duration = Duration::from_secs(70);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The server has the resource, and says that it has no such object.
    #[error("it does not exist")]
    Absent,
    /// A 404 or 405 that is not about an object.
    #[error("{0}")]
    Unsupported(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Failed(String),
}

impl Error {
    pub(super) fn during(self, action: &str) -> Self {
        Self::Failed(format!("cannot {action}: {self}"))
    }

    fn of_status(code: u16, status: Json<'_>) -> Self {
        // Any other body is left unquoted: a gateway's error page may repeat our request's headers.
        let message = status.str("message").map(|text| format!(": {text}")).unwrap_or_default();
        let described = printable(&format!("the server answered {code}{message}"));
        match code {
            404 if status.at(&["details", "name"]).is_some() => Self::Absent,
            404 | 405 => Self::Unsupported(described),
            409 => Self::Conflict(described),
            _ => Self::Failed(described),
        }
    }
}

impl From<SourceError> for Error {
    fn from(error: SourceError) -> Self {
        let described = of_any_server(&error.to_string());
        if error.is_unsupported() { Self::Unsupported(described) } else { Self::Failed(described) }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        SourceError::from(error).into()
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Failed(format!("the server's answer cannot be read: {}", explain(&error)))
    }
}

/// Lists and discovery speak of a member, which a hub is not.
pub fn of_any_server(message: &str) -> String {
    message.replacen("the member", "the server", 1)
}

/// The path of a collection. `namespace` is empty for a cluster-scoped one.
fn collection(id: &ResourceType, namespace: &str) -> String {
    let api = api_path(&id.group, &id.version);
    match namespace {
        "" => format!("{api}/{}", id.plural),
        _ => format!("{api}/namespaces/{}/{}", path_segment(namespace), id.plural),
    }
}

pub fn path(id: &ResourceType, namespace: &str, name: &str) -> String {
    format!("{}/{}", collection(id, namespace), path_segment(name))
}

impl Cluster {
    /// The object of this name, if it has this UID.
    pub(super) async fn get(
        &self,
        id: &ResourceType,
        wanted: &Object,
    ) -> Result<Option<Object>, Error> {
        let path = path(id, &wanted.namespace, &wanted.name);
        match self.send(Method::GET, &path, METADATA, None).await {
            Ok(answer) => {
                Ok(Some(Object::parse(answer.body())?).filter(|found| found.uid == wanted.uid))
            }
            Err(Error::Absent) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Deletes exactly this object, in the background. Returns what it waits for, unless it is gone.
    pub(super) async fn delete(
        &self,
        id: &ResourceType,
        object: &Object,
    ) -> Result<Option<String>, Error> {
        let options =
            json!({"propagationPolicy": "Background", "preconditions": {"uid": object.uid}});
        let path = path(id, &object.namespace, &object.name);
        match self.send(Method::DELETE, &path, METADATA, Some(options)).await {
            // A `Status` reads as an object that nothing holds.
            Ok(answer) => Ok(Object::parse(answer.body())?.held_by()),
            Err(Error::Absent) => Ok(None),
            // A webhook may answer 409 as well.
            Err(Error::Conflict(_)) if self.get(id, object).await?.is_none() => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) async fn delete_collection(
        &self,
        info: &ResourceInfo,
        namespace: &str,
        except: Option<&str>,
    ) -> Result<(), Error> {
        let query = except.map(|name| format!("?fieldSelector=metadata.name%21%3D{name}"));
        let path = collection(&info.id, namespace) + &query.unwrap_or_default();
        let options = json!({"propagationPolicy": "Background"});
        self.send(Method::DELETE, &path, METADATA_LIST, Some(options)).await.map(drop)
    }

    /// The answer is cut at the size of the largest object; only that of a collection is longer, and nobody reads it.
    pub(super) async fn send(
        &self,
        method: Method,
        path: &str,
        accept: &'static str,
        body: Option<Value>,
    ) -> Result<Response<Vec<u8>>, Error> {
        let media = if method == Method::PATCH { "application/merge-patch+json" } else { JSON };
        let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
        let request = Request::builder().method(method).uri(path);
        let request = request.header(ACCEPT, accept).header(CONTENT_TYPE, media).body(body.into());
        let exchange = async {
            let response = self.0.client.send(request.map_err(kube::Error::HttpError)?).await?;
            let ((head, mut body), mut bytes) = (response.into_parts(), Vec::new());
            while bytes.len() < LARGEST_OBJECT
                && let Some(frame) = body.frame().await
            {
                bytes.extend_from_slice(&frame?.into_data().unwrap_or_default());
            }
            metrics::teardown_answered(head.status.as_u16());
            if !head.status.is_success() {
                return Err(Error::of_status(head.status.as_u16(), Json::new(&bytes)));
            }
            Ok(Response::from_parts(head, bytes))
        };
        within(LONGEST_REQUEST, Box::pin(exchange)).await
    }
}

pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let late = |_| Error::Failed(format!("no answer within {limit:?}"));
    tokio::time::timeout(limit, work).await.map_err(late)?
}
