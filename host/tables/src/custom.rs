//! The printer columns that a CRD declares.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::column::{Column, Definition, age, computed, name};
use crate::field::Field;
use crate::format::UNKNOWN;
use crate::json_path::JsonPath;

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

pub fn columns(declared: &[CrdColumn]) -> Vec<Definition> {
    if declared.is_empty() {
        return vec![name(), age().typed("date")];
    }
    // An API server, too, drops the first column whose path it cannot read, and all after it.
    std::iter::once(name()).chain(declared.iter().map_while(definition)).collect()
}

fn definition(declared: &CrdColumn) -> Option<Definition> {
    let CrdColumn { name, r#type, format, description, priority, json_path } = declared.clone();
    let path = JsonPath::parse(&json_path)?;
    let kind = r#type.clone();
    let filled = computed("", move |object| {
        path.first(object.value).and_then(|value| cell(&kind, Field { value, ..object }))
    });
    Some(Definition { column: Column { name, r#type, format, description, priority }, ..filled })
}

fn cell(kind: &str, found: Field<'_>) -> Option<Value> {
    Some(match (kind, found.value) {
        ("string", Value::String(_))
        | ("number", Value::Number(_))
        | ("boolean", Value::Bool(_)) => found.value.clone(),
        ("string", Value::Null) => "<no value>".into(),
        ("string", other) => other.to_string().into(),
        ("integer", Value::Number(number)) => {
            number.as_i64().or(number.as_f64().map(|float| float as i64))?.into()
        }
        ("date", Value::String(text)) if text.is_empty() => UNKNOWN.into(),
        ("date", Value::String(_)) => found.since("").unwrap_or("<invalid>".into()).into(),
        _ => return None,
    })
}
