//! Requests about a namespace itself.

use std::time::Duration;

use http::Method;
use http::header::DATE;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use moorline_core::resource::{ResourceInfo, ResourceType, object_path, timestamp};
use moorline_core::text::printable;
use serde_json::{Value, json};

use super::Object;
use super::conditions::{self, CONTENT_FAILURE};
use super::remaining::Remaining;
use super::request::Requests;
use crate::error::RequestError;
use crate::listwatch::JSON;

/// The entry of `spec.finalizers` that belongs to whoever empties the namespace.
const FINALIZER: &str = "kubernetes";
/// How long a cluster's own controller has a terminating namespace to itself. It starts after five seconds.
pub const CONTROLLER_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Namespace {
    pub object: Object,
    /// By the server's clock, to the second.
    pub terminating_for: Option<Duration>,
    whole: Value,
}

pub fn namespaces() -> ResourceType {
    ResourceType::new("", "v1", "namespaces")
}

/// The object of this resource that Kubernetes keeps in every live namespace.
pub fn made_by_kubernetes(info: &ResourceInfo) -> Option<&'static str> {
    match (info.id.group.as_str(), info.kind.as_str()) {
        ("", "ConfigMap") => Some("kube-root-ca.crt"),
        ("", "ServiceAccount") => Some("default"),
        _ => None,
    }
}

impl Namespace {
    fn spec_finalizers(&self) -> impl Iterator<Item = &str> {
        self.whole["spec"]["finalizers"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    /// Whether it waits to be emptied.
    pub fn awaits_emptying(&self) -> bool {
        self.object.is_deleting() && self.spec_finalizers().any(|name| name == FINALIZER)
    }

    /// What no list can show: that the cluster's controller is refused, or that there is none.
    pub(super) fn trouble_with_controller(&self) -> Option<String> {
        self.terminating_for
            .filter(|time| self.awaits_emptying() && *time >= CONTROLLER_TIMEOUT)?;
        let mut conditions = self.whole["status"]["conditions"].as_array().into_iter().flatten();
        let Some(failure) = conditions.find(|condition| condition["type"] == CONTENT_FAILURE)
        else {
            return Some("no namespace controller has worked on it".into());
        };
        let message = failure["message"].as_str().filter(|_| failure["status"] == "True")?;
        Some(printable(&format!("its controller reports: {message}")))
    }

    /// The finalizers on the namespace itself that are not ours to remove.
    pub fn held_by_others(&self) -> Option<String> {
        let others = self.spec_finalizers().filter(|name| *name != FINALIZER);
        let others: Vec<_> =
            others.chain(self.object.finalizers.iter().map(String::as_str)).collect();
        (!others.is_empty()).then(|| {
            printable(&format!("the namespace waits for finalizer {}", others.join(" and ")))
        })
    }
}

impl Requests {
    pub async fn namespace(&self, name: &str) -> Result<Option<Namespace>, RequestError> {
        self.ask_namespace(Method::GET, name, "", None).await
    }

    pub(super) async fn namespace_with_uid(
        &self,
        name: &str,
        uid: &str,
    ) -> Result<Option<Namespace>, RequestError> {
        Ok(self.namespace(name).await?.filter(|found| found.object.uid == uid))
    }

    pub(super) async fn delete_namespace(&self, namespace: &Namespace) -> Result<(), RequestError> {
        self.delete(&namespaces(), &namespace.object).await.map(drop)
    }

    /// Asks authorization and admission, and changes nothing.
    pub async fn dry_run_deletion(&self, namespace: &Namespace) -> Result<(), RequestError> {
        if namespace.object.is_deleting() {
            return Ok(());
        }
        // The body's options count. The query is for readers of the audit log.
        let path = object_path(&namespaces(), "", &namespace.object.name) + "?dryRun=All";
        match self.send(Method::DELETE, &path, JSON, Some(json!({"dryRun": ["All"]}))).await {
            Ok(_) | Err(RequestError::NotFound { is_object: true, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Writes nothing if they are as they should be. Returns the namespace if it was written.
    pub(super) async fn set_conditions(
        &self,
        namespace: &Namespace,
        remaining: &Remaining,
    ) -> Result<Option<Namespace>, RequestError> {
        let mut whole = namespace.whole.clone();
        let previous = &namespace.whole["status"]["conditions"];
        let conditions = conditions::updated(previous, remaining, &timestamp(Timestamp::now()));
        if conditions == *previous {
            return Ok(None);
        }
        whole["status"] = json!({"phase": "Terminating", "conditions": conditions});
        self.ask_namespace(Method::PUT, &namespace.object.name, "/status", Some(whole)).await
    }

    /// Removes our finalizer, if the namespace is still as it was read. Returns what else it waits for.
    pub(super) async fn finalize(
        &self,
        namespace: &Namespace,
    ) -> Result<Option<String>, RequestError> {
        if namespace.awaits_emptying() {
            let mut whole = namespace.whole.clone();
            whole["spec"]["finalizers"] =
                namespace.spec_finalizers().filter(|name| *name != FINALIZER).collect();
            self.ask_namespace(Method::PUT, &namespace.object.name, "/finalize", Some(whole))
                .await?;
        }
        Ok(namespace.held_by_others())
    }

    async fn ask_namespace(
        &self,
        method: Method,
        name: &str,
        subresource: &str,
        body: Option<Value>,
    ) -> Result<Option<Namespace>, RequestError> {
        let answer = match self
            .send(method, &(object_path(&namespaces(), "", name) + subresource), JSON, body)
            .await
        {
            Err(RequestError::NotFound { is_object: true, .. }) => return Ok(None),
            answer => answer?,
        };
        let date = answer
            .headers()
            .get(DATE)
            .and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
        let object = Object::parse(answer.body())?;
        let now = date.unwrap_or_else(Timestamp::now);
        let terminating_for = object
            .deletion_timestamp
            .map(|since| now.duration_since(since).try_into().unwrap_or_default());
        let whole = Value::Object(serde_json::from_slice(answer.body())?);
        Ok(Some(Namespace { object, terminating_for, whole }))
    }
}
