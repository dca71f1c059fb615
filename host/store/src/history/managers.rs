//! Tells from an object's `managedFields` who has changed it. It does no I/O.

use moorline_query::{Difference, Segment};
use moorline_sdk::json::Json;

/// Only this many fields of a change are looked up.
const MAX_FIELDS: usize = 16;
const MAX_NAMED: usize = 3;
/// What the API server allows.
const MAX_NAME_BYTES: usize = 128;

/// The managers that last wrote one of the changed fields, a line each. Nobody owns a field that has been removed.
pub fn of_change(object: &[u8], changed: &[Difference]) -> String {
    let is_status = changed.iter().all(Difference::is_status);
    let written = changed.iter().filter(|it| it.after.is_some() && it.is_status() == is_status);
    // Nobody owns the order of a list's elements.
    let is_reordering = |it: &&Difference| {
        let sorted = |side: Option<Json>| {
            let mut elements = Vec::from_iter(side?.elements().map(|it| it.bytes().to_vec()));
            elements.sort();
            Some(elements).filter(|it| it.len() > 1)
        };
        sorted(it.before).is_some_and(|before| Some(before) == sorted(it.after))
    };
    let written = written.filter(|it| !is_reordering(it));
    let mut owners = Vec::new();
    for field in written.take(MAX_FIELDS) {
        let distance = |entry: Json| distance(entry.get("fieldsV1")?, &field.path.0);
        let nearest = entries(object).filter_map(distance).min();
        owners.extend(entries(object).filter(|it| nearest.is_some() && distance(*it) == nearest));
    }
    names_at(&owners, owners.iter().filter_map(|entry| entry.str("time")).max().as_deref())
}

/// The managers that wrote it first.
pub fn of_creation(object: &[u8]) -> String {
    let writers = writers(object);
    names_at(&writers, writers.iter().filter_map(|entry| entry.str("time")).min().as_deref())
}

/// For a change whose fields are not known.
pub fn of_last_write(object: &[u8]) -> String {
    let writers = writers(object);
    names_at(&writers, writers.iter().filter_map(|entry| entry.str("time")).max().as_deref())
}

fn writers(object: &[u8]) -> Vec<Json<'_>> {
    entries(object).filter(|entry| entry.get("subresource").is_none()).collect()
}

fn entries(object: &[u8]) -> impl Iterator<Item = Json<'_>> {
    Json::new(object).at(&["metadata", "managedFields"]).into_iter().flat_map(Json::elements)
}

fn names_at(entries: &[Json], time: Option<&str>) -> String {
    let then = entries.iter().filter(|entry| entry.str("time").as_deref() == time);
    let names = then.filter_map(|entry| entry.str("manager"));
    let mut names = Vec::from_iter(
        names.filter(|it| it.len() <= MAX_NAME_BYTES && !it.contains(char::is_control)),
    );
    names.sort();
    names.dedup();
    names.truncate(MAX_NAMED);
    names.join("\n")
}

/// How many segments of the path lie below what is owned. An empty map that has been filled by others looks like an owned whole.
fn distance(fields: Json<'_>, path: &[Segment]) -> Option<usize> {
    let Some((segment, rest)) = path.split_first() else { return Some(0) };
    let is_whole = fields.entries().next().is_none();
    match segment {
        _ if is_whole => Some(path.len()),
        Segment::Key(key) => distance(fields.get(&format!("f:{key}"))?, rest),
        Segment::Where(key, value) => {
            let start = format!("k:{{\"{key}\":");
            let is_keyed_so = || {
                fields
                    .entries()
                    .any(|(key, _)| key.as_str().is_some_and(|it| it.starts_with(&start)))
            };
            match fields.get(&format!("{start}{}}}", serde_json::Value::from(&**value))) {
                Some(own) => distance(own, rest),
                None => (!is_keyed_so()).then_some(path.len()),
            }
        }
        Segment::Index(_) | Segment::Each => Some(path.len()),
    }
}

#[cfg(test)]
mod tests {
    use moorline_query::differences;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_manager_is_the_last_that_owns_a_changed_field() {
        let entry =
            |manager, time, fields| json!({"manager": manager, "time": time, "fieldsV1": fields});
        let container = |name: &str| json!({"f:spec": {"f:containers": {format!(r#"k:{{"name":"{name}"}}"#): {"f:image": {}}}}});
        let managed = json!({"metadata": {"managedFields": [
            entry("helm", "1", container("app")),
            entry("scaler", "2", json!({"f:spec": {"f:replicas": {}}})),
            entry("creator", "2", json!({"f:spec": {}})),
            entry("injector", "3", container("proxy")),
            entry("kubelet", "3", json!({"f:status": {"f:phase": {}}})),
        ]}});
        let object = |image, replicas, phase| {
            json!({"spec": {"containers": [{"name": "app", "image": image}], "replicas": replicas}, "status": {"phase": phase}})
                .to_string()
        };
        let before = object(1, Some(1), 1);
        for (after, want) in [
            (object(2, Some(1), 2), "helm"),
            (object(1, Some(2), 1), "scaler"),
            (object(1, Some(1), 2), "kubelet"),
            (object(1, None, 1), ""),
        ] {
            let changed = differences(before.as_bytes(), after.as_bytes());
            assert_eq!(of_change(managed.to_string().as_bytes(), &changed), want);
        }
        let [before, after] = [["app", "proxy"], ["proxy", "app"]].map(|names| {
            json!({"spec": {"containers": names.map(|name| json!({"name": name}))}}).to_string()
        });
        let reordered = differences(before.as_bytes(), after.as_bytes());
        assert!(!reordered.is_empty());
        assert_eq!(of_change(managed.to_string().as_bytes(), &reordered), "");
    }
}
