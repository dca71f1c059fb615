//! Reads and edits objects of any shape, by JSON pointer. What is missing or mistyped reads as empty.

use serde_json::{Map, Value};

pub fn at<'a>(value: &'a Value, pointer: &str) -> &'a Value {
    value.pointer(pointer).unwrap_or(&Value::Null)
}

pub fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    at(value, pointer).as_str().unwrap_or_default()
}

pub fn count(value: &Value, pointer: &str) -> u64 {
    at(value, pointer).as_u64().unwrap_or_default()
}

pub fn items<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    at(value, pointer).as_array().map_or(&[], Vec::as_slice)
}

pub fn items_mut<'a>(value: &'a mut Value, pointer: &str) -> &'a mut [Value] {
    value.pointer_mut(pointer).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

pub fn map_mut<'a>(value: &'a mut Value, pointer: &str) -> Option<&'a mut Map<String, Value>> {
    value.pointer_mut(pointer)?.as_object_mut()
}

/// What `kubectl apply` has last sent, if it has left its copy.
pub fn last_applied(object: &Value) -> Value {
    let annotations = &object["metadata"]["annotations"];
    let copy = annotations["kubectl.kubernetes.io/last-applied-configuration"].as_str();
    serde_json::from_str(copy.unwrap_or_default()).unwrap_or_default()
}

pub fn group_and_kind(object: &Value) -> (&str, &str) {
    (
        text(object, "/apiVersion").split_once('/').map_or("", |(group, _)| group),
        text(object, "/kind"),
    )
}

/// Makes the objects on the way, but replaces nothing else to get there.
pub fn set(value: &mut Value, pointer: &str, new: Value) {
    let place = pointer.split('/').skip(1).try_fold(value, |value, step| {
        if value.is_null() {
            *value = Map::new().into();
        }
        match value {
            Value::Object(map) => {
                Some(map.entry(step.replace("~1", "/").replace("~0", "~")).or_insert(Value::Null))
            }
            Value::Array(list) => list.get_mut(step.parse::<usize>().ok()?),
            _ => None,
        }
    });
    if let Some(place) = place {
        *place = new;
    }
}

pub fn remove(value: &mut Value, pointer: &str, keys: &[&str]) {
    if let Some(map) = map_mut(value, pointer) {
        map.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

/// Removes the fields, at any depth, that `is_unwanted`.
pub fn strip(value: &mut Value, is_unwanted: fn(&str, &Value) -> bool) {
    match value {
        Value::Object(map) => {
            map.retain(|key, value| !is_unwanted(key, value));
            map.values_mut().for_each(|value| strip(value, is_unwanted));
        }
        Value::Array(list) => list.iter_mut().for_each(|value| strip(value, is_unwanted)),
        _ => {}
    }
}

/// An object with only these of the fields.
pub fn pick<'a>(value: &Value, keys: impl IntoIterator<Item = &'a str>) -> Value {
    keys.into_iter().filter_map(|key| Some((key, value.get(key)?.clone()))).collect()
}
