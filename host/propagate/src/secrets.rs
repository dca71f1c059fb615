//! Which values of a manifest only its member may see: a Secret's, plain credentials, and those that outbound
//! filters have put in, since a filter may have decrypted them. It does no I/O.

use std::collections::HashSet;

use moorline_core::credentials;
use moorline_core::id::Id;
use moorline_hub::records::HUB_LABEL;
use serde_json::Value;

pub const HIDDEN: &str = "(hidden)";
/// Of a Secret.
const PUBLIC_PARTS: [&str; 5] = ["apiVersion", "kind", "metadata", "type", "immutable"];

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
        // Any other part may be a mistyped `stringData`.
        let parts = shown.as_object_mut().into_iter().flatten();
        for (_, held) in parts.filter(|(part, _)| !PUBLIC_PARTS.contains(&part.as_str())) {
            let keys = held.as_object().into_iter().flat_map(|values| values.keys());
            *held = Value::Object(keys.map(|key| (key.clone(), "".into())).collect());
        }
    }
    (id.is_secret() || shown != *manifest).then_some(shown)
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

    #[test]
    fn a_credential_in_a_field_of_the_wrong_name_or_shape_is_hidden() {
        let secret = Id::named("Secret", "a");
        for (id, manifest) in [
            (&secret, json!({"stringdata": {"a": "hunter2"}})),
            (&Id::default(), json!({"args": "--password=hunter2"})),
            (&Id::default(), json!({"env": ["DB_PASSWORD=hunter2"]})),
            (&Id::default(), json!({"env": "DB_PASSWORD=hunter2"})),
            (&Id::default(), json!({"env": {"name": "DB_PASSWORD", "value": "hunter2"}})),
            (&Id::default(), json!({"env": [{"DB_PASSWORD": "hunter2"}]})),
        ] {
            let shown = shown(id, &manifest, None).unwrap_or(manifest).to_string();
            assert!(!shown.contains("hunter2"), "{shown}");
        }
    }
}
