//! Writes the fields in which two objects differ.

use moorline_core::resource::ResourceInfo;
use moorline_core::text::shortened;
use moorline_query::{Difference, Key};
use moorline_sdk::json::Json;
use serde_json::{Value, json};

const MAX_FIELDS: usize = 100;
/// Unless whole values are asked for, a longer one is given as the start of its text.
const MAX_SHORT_BYTES: usize = 300;

/// An item that names an object.
pub fn item_of(info: &ResourceInfo, key: &Key) -> Value {
    json!({"apiVersion": info.id.api_version(), "kind": info.kind, "namespace": key.namespace, "name": key.name})
}

pub fn action(has_before: bool, has_after: bool) -> &'static str {
    match (has_before, has_after) {
        (false, _) => "created",
        (_, false) => "deleted",
        _ => "changed",
    }
}

/// Sets `fields`, and `moreFields` if some are left out.
pub fn add_to(item: &mut Value, all: &[Difference], is_whole: bool) {
    let value = |json: Option<Json>| {
        let json = json?;
        let parsed = (is_whole || json.bytes().len() <= MAX_SHORT_BYTES)
            .then(|| serde_json::from_slice(json.bytes()).ok());
        let text =
            || json.as_str().unwrap_or_else(|| String::from_utf8_lossy(json.bytes())).into_owned();
        Some(parsed.flatten().unwrap_or_else(|| Value::from(shortened(text()))))
    };
    let field = |it: &Difference| json!({"path": it.path.to_string(), "before": value(it.before), "after": value(it.after)});
    item["fields"] = all.iter().take(MAX_FIELDS).map(field).collect();
    if all.len() > MAX_FIELDS {
        item["moreFields"] = (all.len() - MAX_FIELDS).into();
    }
}
