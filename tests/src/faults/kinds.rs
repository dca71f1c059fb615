//! The kinds of object that change in a fault run, and where they are.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{Api, content, objects};

/// The members' namespace whose objects are only mirrored.
pub const MIRRORED: &str = "work";
/// The namespace of the hub's templates, and of their copies in the members.
pub const PROPAGATED: &str = "shop";

pub const WIDGET_GROUP: &str = "faults.test";

/// How each Secret's value starts. Its length is a multiple of three, so that the values start alike in base64 too.
pub const CONFIDENTIAL: &str = "do-not-store";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    ConfigMap,
    Secret,
    Deployment,
    /// Passes the filter that is swapped and trapped.
    Pod,
    /// Its CRD comes and goes.
    Widget,
}

impl Kind {
    pub const ALL: [Self; 5] =
        [Self::ConfigMap, Self::Secret, Self::Deployment, Self::Pod, Self::Widget];

    /// As `--sync` takes it.
    pub fn resource(self) -> &'static str {
        match self {
            Self::ConfigMap => "configmaps",
            Self::Secret => "secrets",
            Self::Deployment => "deployments.apps",
            Self::Pod => "pods",
            Self::Widget => "widgets.faults.test",
        }
    }

    /// The collection in all namespaces.
    pub fn everywhere(self) -> String {
        self.collection("")
    }

    pub fn within(self, namespace: &str) -> String {
        self.collection(&format!("/namespaces/{namespace}"))
    }

    pub fn path(self, namespace: &str, name: &str) -> String {
        format!("{}/{name}", self.within(namespace))
    }

    fn collection(self, scope: &str) -> String {
        match self.resource().split_once('.') {
            Some((plural, group)) => format!("/apis/{group}/v1{scope}/{plural}"),
            None => format!("/api/v1{scope}/{}", self.resource()),
        }
    }

    /// An object that differs for each `version`.
    pub fn object(self, name: &str, version: usize) -> Value {
        let mut object = match self {
            Self::Widget => objects::custom(WIDGET_GROUP, "Widget", name),
            _ => content::sample(&format!("{self:?}"), name),
        };
        object["metadata"]["annotations"] = json!({"version": version.to_string()});
        match self {
            // Some are larger than a packet, so that connections break inside them.
            Self::ConfigMap => {
                let padding = "x".repeat(if version.is_multiple_of(8) { 20_000 } else { 10 });
                object["data"] = json!({"version": version.to_string(), "padding": padding});
            }
            Self::Secret => {
                let value = format!("{CONFIDENTIAL}-{version}");
                object["data"] = json!({"password": BASE64_STANDARD.encode(&value)});
                object["metadata"]["annotations"]["copy"] = value.into();
            }
            Self::Deployment => object["spec"]["replicas"] = (2 + version % 7).into(),
            Self::Pod | Self::Widget => {}
        }
        if let Some(fields) = object.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        object
    }
}

/// The objects at `path`; none if the type is not served.
pub fn served(api: &Api, path: &str) -> Result<Vec<Value>> {
    let answer = api.raw(path)?;
    if answer.status == 404 {
        return Ok(Vec::new());
    }
    ensure!(answer.status == 200, "GET {path} answered {}: {}", answer.status, answer.text());
    Ok(serde_json::from_value(answer.json()?["items"].take())?)
}
