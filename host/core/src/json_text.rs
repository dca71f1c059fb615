//! Any JSON, kept as text: a tree takes ten times the room.

use std::borrow::Cow;
use std::sync::Arc;

use moorline_sdk::json::Json;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JsonText(Arc<RawValue>);

impl JsonText {
    pub fn of(value: &Value) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("a value is JSON").into())
    }

    pub fn as_json(&self) -> Json<'_> {
        Json::new(self.0.get().as_bytes())
    }

    /// Whether one is a clone of the other.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn size(&self) -> usize {
        self.0.get().len()
    }

    pub fn parse(&self) -> Value {
        serde_json::from_str(self.0.get()).unwrap_or_default()
    }
}

/// A hub gives text back in its own spelling.
impl PartialEq for JsonText {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get() || self.parse() == other.parse()
    }
}

impl JsonSchema for JsonText {
    fn schema_name() -> Cow<'static, str> {
        "Json".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}
