//! Turns an interpreter's answer to "what does the member keep?" into what server-side apply needs.

use serde_json::{Map, Value};

use super::ceding::cede;

/// `retained` is `manifest` as it would be written whole. Where that has the member's value the field is ceded, since
/// sending it would make it ours. Any other change is sent.
pub fn take_retained(manifest: &mut Value, retained: &Value, live: &Value) {
    let mut ceded = Vec::new();
    if let (Some(wanted), Some(retained)) = (manifest.as_object_mut(), retained.as_object()) {
        merge(wanted, retained, live, "", &mut ceded);
    }
    cede(manifest, live, ceded);
}

fn merge(
    wanted: &mut Map<String, Value>,
    retained: &Map<String, Value>,
    live: &Value,
    path: &str,
    ceded: &mut Vec<String>,
) {
    wanted.retain(|key, _| retained.contains_key(key));
    for (key, value) in retained.iter().filter(|(key, _)| !path.is_empty() || *key != "status") {
        let path = format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
        match (wanted.get_mut(key), value) {
            (Some(own), _) if own == value => {}
            (Some(Value::Object(own)), Value::Object(inner)) => {
                merge(own, inner, &live[key], &path, ceded)
            }
            (own, _) if live.get(key) == Some(value) => ceded.extend(own.map(|_| path)),
            (None, Value::Object(inner)) if live[key].is_object() => {
                let mut own = Map::new();
                merge(&mut own, inner, &live[key], &path, ceded);
                wanted.extend((!own.is_empty()).then(|| (key.clone(), own.into())));
            }
            _ => _ = wanted.insert(key.clone(), value.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_members_values_are_not_sent_but_computed_ones_are() {
        let theirs = json!({"manager": "operator", "fieldsV1": {"f:spec": {"f:paused": {}}}});
        let live = json!({"metadata": {"managedFields": [theirs]},
            "spec": {"paused": true, "size": 1, "zones": ["a"], "node": {"id": 7, "rack": 2}}});
        let mut manifest = json!({"spec": {"paused": false, "size": 2, "zones": ["b"], "old": 1}});
        let retained = json!({"status": {"ready": 1},
            "spec": {"paused": true, "size": 2, "zones": ["a", "b"], "node": {"id": 7}}});
        take_retained(&mut manifest, &retained, &live);
        assert_eq!(manifest, json!({"spec": {"size": 2, "zones": ["a", "b"]}}));
    }
}
