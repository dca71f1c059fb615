//! Which values of a manifest only its member may see: a Secret's, plain credentials, and those that outbound
//! filters have put in, since a filter may have decrypted them. It does no I/O.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::work::Work;
use crate::credentials;
use crate::hub::Id;
use crate::hub::records::HUB_LABEL;

pub const HIDDEN: &str = "(hidden)";

/// The manifest without those values. None if it has none.
pub fn shown(id: &Id, manifest: &Value, unfiltered: Option<&Value>) -> Option<Value> {
    let shown = without_secrets(id, manifest, unfiltered);
    credentials::hidden(shown.as_ref().unwrap_or(manifest)).or(shown)
}

/// Whether it has values that the hub's readers cannot see in its template.
pub fn has_secrets(id: &Id, manifest: &Value, unfiltered: Option<&Value>) -> bool {
    without_secrets(id, manifest, unfiltered).is_some()
}

fn without_secrets(id: &Id, manifest: &Value, unfiltered: Option<&Value>) -> Option<Value> {
    if unfiltered.is_none() && !id.is_secret() {
        return None;
    }
    let mut shown = manifest.clone();
    if let Some(unfiltered) = unfiltered {
        let mut known = scalars(unfiltered);
        known.insert(&manifest["metadata"]["labels"][HUB_LABEL]);
        replace_scalars(&mut shown, &|value| (!known.contains(value)).then_some(HIDDEN));
    }
    if id.is_secret() {
        shown["metadata"].as_object_mut().map(|metadata| metadata.remove("annotations"));
        for part in ["data", "stringData"] {
            if let Some(held) = shown.get_mut(part) {
                let keys = held.as_object().into_iter().flat_map(|values| values.keys());
                *held = Value::Object(keys.map(|key| (key.clone(), "".into())).collect());
            }
        }
    }
    (id.is_secret() || shown != *manifest).then_some(shown)
}

/// The values of `manifest` that its Work does not show.
pub fn hidden_values<'a>(work: &Work, manifest: &'a Value) -> HashSet<&'a Value> {
    if work.spec.workload.sealed.is_none() {
        return HashSet::new();
    }
    let shown = work.shown();
    let shown = scalars(&shown);
    scalars(manifest).into_iter().filter(|value| !shown.contains(value)).collect()
}

/// Whether the Work hides what an outbound filter has put in.
pub fn is_filtered(work: &Work) -> bool {
    work.spec.workload.sealed.is_some() && scalars(&work.shown()).contains(&Value::from(HIDDEN))
}

/// A refusal of `manifest`, without any credential of that or of the member's object.
pub fn concealed(message: &str, work: &Work, manifest: &Value, live: Option<&Value>) -> String {
    let objects = || live.into_iter().chain([manifest]);
    let plain: Vec<_> = objects().flat_map(credentials::values).collect();
    let held = live.filter(|_| work.id().is_secret()).map(|secret| scalars(&secret["data"]));
    let values = objects().flat_map(unquotable_values).chain(hidden_values(work, manifest));
    conceal(message, values.chain(&plain).chain(held.into_iter().flatten()))
}

/// Each value that may be a credential, whatever its name.
fn unquotable_values(manifest: &Value) -> HashSet<&Value> {
    let mut found = HashSet::new();
    if manifest["kind"] == "ConfigMap" {
        found.extend(scalars(&manifest["data"]));
    }
    let mut unvisited = vec![manifest];
    while let Some(value) = unvisited.pop() {
        match value {
            Value::Object(map) => {
                let env = value["env"].as_array().into_iter().flatten();
                found.extend(env.flat_map(|entry| scalars(&entry["value"])));
                unvisited.extend(map.values());
            }
            Value::Array(items) => unvisited.extend(items),
            Value::String(text) if text.contains("://") && text.contains(['@', '=']) => {
                found.insert(value);
            }
            _ => {}
        }
    }
    found
}

/// A member or its webhook may quote what it refuses, and may have decoded it.
fn conceal<'a>(message: &str, values: impl IntoIterator<Item = &'a Value>) -> String {
    let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let written: Vec<_> = values.into_iter().map(as_text).collect();
    let decoded = written
        .iter()
        .filter_map(|value| String::from_utf8(BASE64_STANDARD.decode(value).ok()?).ok());
    crate::text::conceal(message, &[decoded.collect(), written].concat())
}

/// Every string, number and boolean within it.
pub fn scalars(value: &Value) -> HashSet<&Value> {
    let mut found = HashSet::new();
    let mut unvisited = vec![value];
    while let Some(value) = unvisited.pop() {
        match value {
            Value::Object(map) => unvisited.extend(map.values()),
            Value::Array(items) => unvisited.extend(items),
            Value::Null => {}
            scalar => _ = found.insert(scalar),
        }
    }
    found
}

pub fn replace_scalars(value: &mut Value, replacement: &impl Fn(&Value) -> Option<&'static str>) {
    match value {
        Value::Object(map) => map.values_mut().for_each(|it| replace_scalars(it, replacement)),
        Value::Array(items) => items.iter_mut().for_each(|it| replace_scalars(it, replacement)),
        Value::Null => {}
        scalar => {
            if let Some(text) = replacement(scalar) {
                *scalar = text.into();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_a_filter_has_put_in_is_hidden() {
        let id = Id::default();
        let before = json!({"data": {"password": "ENC[x]", "host": "db", "gone": "1"}});
        let after = json!({"data": {"password": "hunter2", "pin": 1234, "host": "db"}});
        assert_eq!(
            shown(&id, &after, Some(&before)),
            Some(json!({"data": {"password": HIDDEN, "pin": HIDDEN, "host": "db"}}))
        );
        assert_eq!(shown(&id, &json!({"data": {"host": "db"}}), Some(&before)), None);
        assert_eq!(shown(&id, &after, None), None);
    }
}
