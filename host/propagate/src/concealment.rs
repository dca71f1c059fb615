//! Keeps a Work's hidden values out of messages and plans.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_core::credentials;
use serde_json::Value;

use crate::secrets::{HIDDEN, scalars};
use crate::work::{Work, WorkExt};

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

/// A message about `manifest`, without the values that `shown` does not have.
pub fn without_hidden(message: &str, manifest: &Value, shown: Option<&Value>) -> String {
    let shown = scalars(shown.unwrap_or(manifest));
    let hidden = scalars(manifest).into_iter().filter(|value| !shown.contains(value));
    conceal(message, hidden.chain(&credentials::values(manifest)))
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
    moorline_core::text::conceal(message, &[decoded.collect(), written].concat())
}
