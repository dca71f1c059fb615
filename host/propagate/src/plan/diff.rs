//! Two versions of an object as a diff, without what the server keeps for itself and without any credential.

use moorline_core::{credentials, yaml};
use serde_json::Value;

use crate::annotations::{CREATED, DIGEST, REVISION};

const BOOKKEEPING: [&str; 5] =
    ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"];

/// Annotations may repeat the values, as kubectl's does.
const SECRET_PARTS: [&str; 3] = ["/data", "/stringData", "/metadata/annotations"];

pub fn between(before: Option<&Value>, after: Option<&Value>, is_secret: bool) -> String {
    let [before, after] = [before, after].map(|object| object.map(trimmed));
    let shown = |own: &Option<Value>, other: &Option<Value>, changed| {
        own.as_ref().map(|own| match is_secret {
            true => hidden(own.clone(), other.as_ref(), changed),
            false => credentials::hidden_beside(own, other.as_ref(), changed),
        })
    };
    let old = shown(&before, &after, "(hidden, before)");
    yaml::diff(old, shown(&after, &before, "(hidden, after)"))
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
    // kubectl's copy of an object that is taken over repeats its credentials.
    let copy = "kubectl.kubernetes.io/last-applied-configuration";
    if remove("/metadata/annotations", &[DIGEST, REVISION, CREATED, copy]) == Some(true) {
        remove("/metadata", &["annotations"]);
    }
    object
}

fn hidden(mut secret: Value, other: Option<&Value>, changed: &str) -> Value {
    let mask = |own: &mut Value, other: Option<&Value>| {
        let is_same = other.is_none_or(|other| other == own);
        *own = if is_same { "(hidden)".into() } else { changed.into() };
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
    fn a_plain_credential_shows_only_whether_it_changes() {
        let pod = |password: &str| json!({"args": ["--token=v-0"], "env": [{"name": "DB_PASSWORD", "value": password}]});
        let diff = between(Some(&pod("v-1")), Some(&pod("v-2")), false);
        assert!(diff.contains("(hidden, after)") && !diff.contains("v-"), "{diff}");
        assert!(!between(None, Some(&pod("v-1")), false).contains("v-"));
    }

    #[test]
    fn bookkeeping_and_status_are_no_change() {
        let before = json!({"metadata": {"uid": "1", "annotations": {DIGEST: "a"}}, "status": {}});
        assert_eq!(between(Some(&before), Some(&json!({"metadata": {}})), false), "");
    }
}
