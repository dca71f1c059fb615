//! Two versions of an object as a diff, without what the server keeps for itself and without a Secret's values.

use serde_json::Value;

use crate::propagate::{CREATED, DIGEST, REVISION};
use crate::yaml;

const BOOKKEEPING: [&str; 5] =
    ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"];

/// Annotations may repeat the values, as kubectl's does.
const SECRET_PARTS: [&str; 3] = ["/data", "/stringData", "/metadata/annotations"];

pub fn between(before: Option<&Value>, after: Option<&Value>, is_secret: bool) -> String {
    let [before, after] = [before, after].map(|object| object.map(trimmed));
    let shown = |own: &Option<Value>, other: &Option<Value>, when| {
        own.clone().map(|own| if is_secret { hidden(own, other.as_ref(), when) } else { own })
    };
    yaml::diff(shown(&before, &after, "before"), shown(&after, &before, "after"))
}

fn trimmed(object: &Value) -> Value {
    let mut object = object.clone();
    let mut remove = |pointer, keys: &[&str]| {
        let map = object.pointer_mut(pointer).and_then(Value::as_object_mut)?;
        map.retain(|key, _| !keys.contains(&key.as_str()));
        Some(map.is_empty())
    };
    remove("", &["status"]);
    remove("/metadata", &BOOKKEEPING);
    if remove("/metadata/annotations", &[DIGEST, REVISION, CREATED]) == Some(true) {
        remove("/metadata", &["annotations"]);
    }
    object
}

fn hidden(mut secret: Value, other: Option<&Value>, when: &str) -> Value {
    let mask = |own: &mut Value, other: Option<&Value>| {
        let is_same = other.is_none_or(|other| other == own);
        *own = if is_same { "(hidden)".into() } else { format!("(hidden, {when})").into() };
    };
    for pointer in SECRET_PARTS {
        let other = other.and_then(|other| other.pointer(pointer));
        match secret.pointer_mut(pointer) {
            Some(Value::Object(part)) => {
                part.iter_mut().for_each(|(key, own)| mask(own, other.and_then(|it| it.get(key))));
            }
            Some(malformed) => mask(malformed, other),
            None => {}
        }
    }
    secret
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn of_a_secret_only_the_keys_that_change_are_shown() {
        let secret = |data: Value| json!({"metadata": {"annotations": {"copy": data.to_string()}}, "data": data, "stringData": "v-0"});
        let before = secret(json!({"changed": "v-1", "gone": "v-2", "same": "v-3"}));
        let after = secret(json!({"changed": "v-4", "new": "v-5", "same": "v-3"}));
        let diff = between(Some(&before), Some(&after), true);
        let changed = diff.lines().filter(|line| line.starts_with(['-', '+']));
        let keys: Vec<_> = changed.filter_map(|line| line.split(':').next()).collect();
        assert_eq!(
            keys,
            ["-  changed", "-  gone", "+  changed", "+  new", "-    copy", "+    copy"]
        );
        let whole = [between(None, Some(&after), true), between(Some(&before), None, true)];
        assert!(whole.iter().chain([&diff]).all(|diff| !diff.contains("v-")), "{whole:?}");
    }

    #[test]
    fn bookkeeping_and_status_are_no_change() {
        let before = json!({"metadata": {"uid": "1", "annotations": {DIGEST: "a"}}, "status": {}});
        assert_eq!(between(Some(&before), Some(&json!({"metadata": {}})), false), "");
    }
}
