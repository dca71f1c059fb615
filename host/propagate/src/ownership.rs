//! Whose an object in a member is, and whose its fields are. It does no I/O.

use moorline_hub::records::HUB_LABEL;
use moorline_rules::fields::MANAGER;
use serde_json::{Value, json};

use crate::work::Work;

/// The label alone is not enough for an object that we have no record of writing: operators copy labels to their children.
pub fn is_ours(live: &Value, work: &Work, hub_id: &str) -> bool {
    live["metadata"]["labels"][HUB_LABEL] == hub_id
        && (work.status.last_applied.is_some()
            || entries(live).is_empty()
            || our_entry(live).is_some())
}

/// The entry of `managedFields` that says what we have written and still own.
pub fn our_entry(object: &Value) -> Option<&Value> {
    entries(object).iter().filter(|it| is_our_entry(it)).max_by_key(|it| it["operation"] == "Apply")
}

/// The patch that makes what we have updated count as applied, if there is any such thing. An apply removes only the fields
/// that were applied before.
pub fn with_updates_as_applied(live: &Value) -> Option<Value> {
    let (ours, mut kept): (Vec<_>, Vec<_>) = entries(live).iter().partition(|it| is_our_entry(it));
    let mut joined = Value::clone(ours.iter().find(|entry| entry["operation"] == "Update")?);
    joined["operation"] = "Apply".into();
    for entry in ours {
        if entry["apiVersion"] == joined["apiVersion"] {
            join(&mut joined["fieldsV1"], &entry["fieldsV1"]);
        }
    }
    kept.push(&joined);
    Some(patch_of_entries(live, &kept))
}

/// The patch that ends the claims of those who share a field with us, if any do. Their other fields stay, unowned.
///
/// A forced apply takes over only the fields that it changes. One that it shares outlives its removal from the template.
pub fn without_co_owners(live: &Value) -> Option<Value> {
    let ours = our_entry(live)?;
    let is_co_owner = |entry: &Value| {
        !std::ptr::eq(entry, ours)
            && entry["subresource"].is_null()
            && overlap(&entry["fieldsV1"], &ours["fieldsV1"])
    };
    let kept: Vec<_> = entries(live).iter().filter(|entry| !is_co_owner(entry)).collect();
    (kept.len() < entries(live).len()).then(|| patch_of_entries(live, &kept))
}

fn patch_of_entries(live: &Value, entries: &[&Value]) -> Value {
    let uid = &live["metadata"]["uid"];
    let version = &live["metadata"]["resourceVersion"];
    json!({"metadata": {"uid": uid, "resourceVersion": version, "managedFields": entries}})
}

fn is_our_entry(entry: &Value) -> bool {
    entry["manager"] == MANAGER && entry["subresource"].is_null()
}

fn join(fields: &mut Value, more: &Value) {
    let Some(fields) = fields.as_object_mut() else { return };
    for (key, inner) in more.as_object().into_iter().flatten() {
        join(fields.entry(key).or_insert_with(|| json!({})), inner);
    }
}

fn entries(object: &Value) -> &[Value] {
    object["metadata"]["managedFields"].as_array().map_or(&[], Vec::as_slice)
}

/// In a set of fields a leaf is an empty map, and `.` stands for the map or item around it.
fn overlap(one: &Value, other: &Value) -> bool {
    let mut fields = one.as_object().into_iter().flatten().filter(|(key, _)| *key != ".");
    fields.any(|(key, inner)| {
        other
            .get(key)
            .is_some_and(|same| (*inner == json!({}) && inner == same) || overlap(inner, same))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::work::{self, WorkSpec};

    fn entry(manager: &str, spec: Value) -> Value {
        json!({"manager": manager, "operation": "Apply", "fieldsV1": {"f:spec": spec}})
    }

    #[test]
    fn a_label_that_was_only_copied_does_not_make_an_object_ours() {
        let ours = entry(MANAGER, json!({}));
        let theirs = entry("operator", json!({}));
        for (case, hub, entries, was_applied, want) in [
            ("written by us", "us", json!([theirs, ours]), false, true),
            ("by another hub", "them", json!([ours]), true, false),
            ("copied", "us", json!([theirs]), false, false),
            ("restored from a backup", "us", json!([theirs]), true, true),
            ("a server that tracks no owners", "us", Value::Null, false, true),
        ] {
            let mut work = Work::new(&work::info(), "", WorkSpec::default());
            work.status.last_applied = was_applied.then(Default::default);
            let live = json!({"metadata": {"labels": {HUB_LABEL: hub}, "managedFields": entries}});
            assert_eq!(is_ours(&live, &work, "us"), want, "{case}");
        }
    }

    #[test]
    fn only_those_who_share_a_field_lose_their_claims() {
        let ours = entry(MANAGER, json!({"f:replicas": {}, "f:list": {".": {}, "f:a": {}}}));
        let neighbour = entry("injector", json!({"f:list": {".": {}, "f:b": {}}}));
        let mut autoscaler = entry("hpa", json!({"f:replicas": {}}));
        autoscaler["subresource"] = "scale".into();
        let earlier = entry("karmada", json!({"f:list": {"f:a": {}, "f:c": {}}}));
        let patch = |entries| without_co_owners(&json!({"metadata": {"managedFields": entries}}));
        let kept = json!([ours, neighbour, autoscaler]);
        assert_eq!(patch(kept.clone()), None);
        let patch = patch(json!([earlier, ours, neighbour, autoscaler])).unwrap();
        assert_eq!(patch["metadata"]["managedFields"], kept);
    }
}
