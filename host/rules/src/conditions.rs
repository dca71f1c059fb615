//! Reads the conditions in an object's status.

use serde_json::Value;

use crate::json::items;

pub fn condition<'a>(status: &'a Value, name: &str) -> Option<&'a Value> {
    items(status, "/conditions").iter().find(|condition| condition["type"] == name)
}

pub(crate) fn is_true(status: &Value, name: &str) -> bool {
    condition(status, name).is_some_and(|condition| condition["status"] == "True")
}
