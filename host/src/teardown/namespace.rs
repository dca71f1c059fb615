//! Requests about a namespace itself.

use std::time::Duration;

use http::Method;
use http::header::DATE;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::Value;

use super::request::path;
use super::{Cluster, Error, Object};
use crate::listwatch::JSON;
use crate::resource::{ResourceInfo, ResourceType};
use crate::text::printable;

/// The entry of `spec.finalizers` that belongs to whoever empties the namespace.
const FINALIZER: &str = "kubernetes";
/// How long a cluster's own controller has a terminating namespace to itself. It starts after five seconds.
pub const CONTROLLER_PATIENCE: Duration = Duration::from_secs(10);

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

impl Cluster {
    pub async fn namespace(&self, name: &str) -> Result<Option<Namespace>, Error> {
        self.ask_namespace(Method::GET, name, "", None).await
    }

    pub(super) async fn namespace_with_uid(
        &self,
        name: &str,
        uid: &str,
    ) -> Result<Option<Namespace>, Error> {
        Ok(self.namespace(name).await?.filter(|found| found.object.uid == uid))
    }

    pub(super) async fn delete_namespace(&self, namespace: &Namespace) -> Result<(), Error> {
        self.delete(&namespaces(), &namespace.object).await.map(drop)
    }

    /// Removes our finalizer, if the namespace is still as it was read. Returns what else it waits for.
    pub(super) async fn finalize(&self, namespace: &Namespace) -> Result<Option<String>, Error> {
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
    ) -> Result<Option<Namespace>, Error> {
        let answer = match self
            .send(method, &(path(&namespaces(), "", name) + subresource), JSON, body)
            .await
        {
            Err(Error::Absent) => return Ok(None),
            answer => answer?,
        };
        let date = answer
            .headers()
            .get(DATE)
            .and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
        let (object, now) = (Object::parse(answer.body())?, date.unwrap_or_else(Timestamp::now));
        let terminating_for = object
            .deletion_timestamp
            .map(|since| now.duration_since(since).try_into().unwrap_or_default());
        let whole = Value::Object(serde_json::from_slice(answer.body())?);
        Ok(Some(Namespace { object, terminating_for, whole }))
    }
}
