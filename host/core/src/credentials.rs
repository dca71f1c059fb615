//! Hides the credentials that a template has in plain text, wherever the host shows one. The rules are those of `redact`.

use std::sync::LazyLock;

use moorline_credentials::{Edit, HIDDEN, HIDDEN_NUMBER, Literals, Names, splice};
use moorline_sdk::json::Json;
use serde_json::Value;

static LITERALS: LazyLock<Literals> = LazyLock::new(|| Literals::new(Names::default(), true));

pub fn has_any(object: &Value) -> bool {
    !find(object).1.is_empty()
}

/// None if it has none.
pub fn hidden(object: &Value) -> Option<Value> {
    let (text, edits) = find(object);
    (!edits.is_empty()).then(|| edited(&text, edits))
}

/// For one side of a diff. A credential that `other` does not have shows as `changed`.
pub fn hidden_beside(object: &Value, other: Option<&Value>, changed: &'static str) -> Value {
    let (text, mut edits) = find(object);
    let others = other.map(find);
    for (range, replacement) in edits.iter_mut().filter(|(_, it)| *it != HIDDEN_NUMBER) {
        let is_same = others.as_ref().is_none_or(|(other, found)| {
            found.iter().any(|(theirs, _)| other[theirs.clone()] == text[range.clone()])
        });
        *replacement = if is_same { HIDDEN } else { changed };
    }
    edited(&text, edits)
}

/// Each as it stands in the object.
pub fn values(object: &Value) -> Vec<Value> {
    let (text, edits) = find(object);
    let value = |(range, _): Edit| serde_json::from_slice(&[b"\"", &text[range], b"\""].concat());
    edits.into_iter().flat_map(value).collect()
}

/// Whether a setting or a file of this name holds a credential.
pub fn is_name_of_one(name: &str) -> bool {
    Names::default().is_credential(name)
}

/// The strings that stand under the names of credentials, as in a chart's values.
pub fn named_values(value: &Value) -> Vec<String> {
    let items = value.as_array().into_iter().flatten().flat_map(named_values);
    let fields = value.as_object().into_iter().flatten().flat_map(|(key, inner)| match inner {
        Value::String(text) if Names::default().is_credential(key) => vec![text.clone()],
        _ => named_values(inner),
    });
    items.chain(fields).collect()
}

fn find(object: &Value) -> (Vec<u8>, Vec<Edit>) {
    let text = object.to_string().into_bytes();
    let mut edits = LITERALS.anywhere(&text);
    if object["kind"] == "ConfigMap" {
        edits.extend(LITERALS.of_config_map(Json::new(&text)));
    }
    (text, edits)
}

fn edited(text: &[u8], edits: Vec<Edit>) -> Value {
    let mut edited = Vec::with_capacity(text.len());
    splice(text, edits, &mut edited);
    serde_json::from_slice(&edited).unwrap_or_default()
}
