//! Estimates the memory that the hub needs for an object, which anchors and small maps make far more than its file's size.

use serde_json::Value;

/// The largest CRDs in use take a tenth of this.
pub const MAX_OF_OBJECT: usize = 128 << 20;
pub const MAX_OF_FOLDER: usize = 512 << 20;

/// A node of a B-tree, which is about half full.
const MAP_NODE_BYTES: usize = 640;
const KEYS_IN_NODE: usize = 6;
/// An object is held as text, as a tree, and as it is served.
const COPIES_OF_TEXT: usize = 3;

pub fn of(value: &Value) -> usize {
    match value {
        Value::Object(map) => {
            let entries = map.iter().map(|(key, it)| key.len() * COPIES_OF_TEXT + of(it));
            map.len().div_ceil(KEYS_IN_NODE) * MAP_NODE_BYTES + entries.sum::<usize>()
        }
        Value::Array(items) => items.iter().map(|it| size_of::<Value>() + of(it)).sum(),
        Value::String(text) => text.len() * COPIES_OF_TEXT,
        _ => 0,
    }
}
