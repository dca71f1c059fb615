//! The columns and cells that a Kubernetes API server prints.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One of a CRD version's `additionalPrinterColumns`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CrdColumn {
    pub name: String,
    pub r#type: String,
    pub format: String,
    pub description: String,
    pub priority: i32,
    pub json_path: String,
}

/// A `TableColumnDefinition`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Column {
    pub name: String,
    pub r#type: String,
    pub format: String,
    pub description: String,
    /// Columns above 0 are shown only by `-o wide`.
    pub priority: i32,
}

/// Prints the objects of one type.
#[derive(Clone)]
pub struct Printer {}

impl Printer {
    /// `crd_columns` is `None` for a type that is not known to be a CRD.
    pub fn new(
        _group: &str,
        _version: &str,
        _kind: &str,
        _crd_columns: Option<&[CrdColumn]>,
    ) -> Self {
        Self {}
    }

    pub fn columns(&self) -> Vec<Column> {
        let column = |name: &str, kind: &str, format: &str| Column {
            name: name.into(),
            r#type: kind.into(),
            format: format.into(),
            description: String::new(),
            priority: 0,
        };
        vec![column("Name", "string", "name"), column("Created At", "date", "")]
    }

    /// One cell for each of [`Self::columns`]. Ages are counted up to `now`.
    pub fn cells(&self, object: &Value, _now: jiff::Timestamp) -> Vec<Value> {
        vec![object["metadata"]["name"].clone(), object["metadata"]["creationTimestamp"].clone()]
    }
}
