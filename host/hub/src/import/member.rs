//! From a template's output to a `PediaCluster`, or to a patch for one. No message quotes the output.

use moorline_core::yaml;
use serde_json::{Map, Value, json};

use super::ownership::reference_to;
use crate::member_state;
use crate::members::spec::CREDENTIAL_FIELDS;

const FROM_SECRETS: &str = "authenticationFrom";

pub fn check_name(name: &str) -> Result<(), &'static str> {
    let is_label = |label: &str| {
        label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
            && !label.is_empty()
            && label.trim_matches('-') == label
    };
    match name {
        "" => Err("gives nothing"),
        _ if name.len() <= 253 && name.split('.').all(is_label) => Ok(()),
        _ => Err("gives no valid name; use up to 253 lower-case letters, digits, dashes and dots"),
    }
}

/// Of the output's metadata, only labels and annotations are taken.
pub fn decode(output: &str, lifecycle: &Value) -> Result<Value, String> {
    let documents = yaml::manifests(output).map_err(|error| {
        let place =
            yaml::line_of(&error).map(|line| format!(" at its line {line}")).unwrap_or_default();
        format!("the output of `template` is not YAML{place}; pass values through `quote`")
    })?;
    let given = match &documents[..] {
        [given] if given["spec"].is_object() => given,
        _ => return Err("the output of `template` must be one document with a `spec`".into()),
    };
    // A Secret that is being filled must not wipe out a credential that works.
    let credentials = ["kubeconfig", "tokenData", "certData", FROM_SECRETS];
    if credentials.iter().all(|field| set(&given["spec"], field).is_none()) {
        return Err(
            "the output of `template` has no credential; check the keys that it reads".into()
        );
    }
    let info = member_state::status::info();
    let mut member = json!({
        "apiVersion": info.id.api_version(), "kind": info.kind, "spec": given["spec"],
        "metadata": {"name": lifecycle["metadata"]["name"], "ownerReferences": [reference_to(lifecycle)]},
    });
    for key in ["labels", "annotations"] {
        if let Some(map) = set(&given["metadata"], key) {
            member["metadata"][key] = map.clone();
        }
    }
    Ok(member)
}

/// What makes `held` reach its cluster as `wanted` does. The rest of it is the operator's to edit.
pub fn patch(held: &Value, wanted: &Value) -> Option<Value> {
    let held = &held["spec"];
    let wanted = &wanted["spec"];
    let mut spec = Map::new();
    for field in CREDENTIAL_FIELDS.into_iter().chain(["apiserver"]) {
        if set(held, field) != set(wanted, field) {
            spec.insert(field.into(), set(wanted, field).cloned().unwrap_or_default());
        }
    }
    if let Some(from) = set(wanted, FROM_SECRETS) {
        let keys = ["kubeconfig", "token", "ca", "cert", "key"].into_iter();
        let changes: Map<_, _> = keys
            .filter(|&key| held[FROM_SECRETS][key] != from[key])
            .map(|key| (key.to_owned(), from[key].clone()))
            .collect();
        spec.extend(
            (!changes.is_empty()).then(|| (FROM_SECRETS.to_owned(), Value::Object(changes))),
        );
    }
    (!spec.is_empty()).then(|| json!({"spec": spec}))
}

fn set<'a>(map: &'a Value, field: &str) -> Option<&'a Value> {
    map.get(field).filter(|value| !value.is_null() && value.as_str() != Some(""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_way_to_the_cluster_is_patched() {
        let held = json!({"spec": {"apiserver": "a", "tokenData": "t", "caData": "", "syncResources": [1]}});
        let from = json!({"token": {"name": "s", "key": "k"}});
        for (wanted, change) in [
            (json!({"apiserver": "a", "tokenData": "t", "keyData": "", "syncResources": []}), None),
            (json!({"apiserver": "a", "tokenData": "u"}), Some(json!({"tokenData": "u"}))),
            (
                json!({"kubeconfig": "k"}),
                Some(json!({"kubeconfig": "k", "apiserver": null, "tokenData": null})),
            ),
            (
                json!({"apiserver": "a", "authenticationFrom": from}),
                Some(json!({"tokenData": null, "authenticationFrom": from})),
            ),
        ] {
            assert_eq!(
                patch(&held, &json!({"spec": wanted})),
                change.map(|spec| json!({"spec": spec}))
            );
        }
    }

    #[test]
    fn bad_output_is_refused_without_being_quoted() {
        for (output, named) in [
            ("spec:\n  hunter2: 1\n  hunter2: 2", "line 3"),
            ("hunter2", "`spec`"),
            ("", "`spec`"),
            ("spec: {apiserver: hunter2, tokenData: ''}", "no credential"),
        ] {
            let error = decode(output, &Value::Null).unwrap_err();
            assert!(error.contains(named) && !error.contains("hunter2"), "{error}");
        }
    }
}
