//! The columns and cells that a Kubernetes API server prints.
//!
//! It is given objects as JSON, and does not know where they come from.
//!
//! # Guarantees
//!
//! - Built-in kinds print as on kube-apiserver 1.34, against which an end-to-end test compares every cell.
//! - An object of an unexpected shape gives odd cells, never an error. There is no I/O.

mod cluster;
mod column;
mod custom;
mod elapsed;
mod events;
mod field;
mod format;
mod json_path;
mod network;
mod pods;
mod scaling;
mod storage;
mod workloads;

use serde_json::Value;

pub use self::column::Column;
use self::column::{Definition, name, path};
pub use self::custom::CrdColumn;
pub use self::elapsed::elapsed as age;
use self::field::Field;
pub use self::json_path::JsonPath;

/// Prints the objects of one type.
#[derive(Clone)]
pub struct Printer {
    definitions: Vec<Definition>,
}

impl Printer {
    /// `crd_columns` is `None` for a type that is not known to be a CRD.
    pub fn new(group: &str, version: &str, kind: &str, crd_columns: Option<&[CrdColumn]>) -> Self {
        let definitions =
            crd_columns.map(custom::columns).or_else(|| built_in(group, version, kind));
        let created = path("Created At", "metadata.creationTimestamp").typed("date");
        Self { definitions: definitions.unwrap_or_else(|| vec![name(), created]) }
    }

    pub fn columns(&self) -> Vec<Column> {
        self.definitions.iter().map(|definition| definition.column.clone()).collect()
    }

    /// One cell for each of [`Self::columns`]. Ages are counted up to `now`.
    pub fn cells(&self, object: &Value, now: jiff::Timestamp) -> Vec<Value> {
        self.definitions
            .iter()
            .map(|definition| (definition.cell)(Field { value: object, now }))
            .collect()
    }
}

fn built_in(group: &str, version: &str, kind: &str) -> Option<Vec<Definition>> {
    match (group, kind) {
        ("", "Pod") => Some(pods::columns()),
        ("", "Event") => Some(events::columns(&events::CORE)),
        ("events.k8s.io", "Event") => Some(events::columns(&events::EVENTS_GROUP)),
        ("autoscaling", "HorizontalPodAutoscaler") => Some(scaling::columns(version)),
        _ => [workloads::columns, network::columns, storage::columns, cluster::columns]
            .into_iter()
            .find_map(|columns| columns(group, kind)),
    }
}
