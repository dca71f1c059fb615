//! Tells the values that a cluster hub has filled in from those that an author wrote.

use serde_json::Value;

use super::{FieldSet, entries};
use crate::json::{at, group_and_kind, last_applied};

const CONTROL_PLANE: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
/// It owns the defaults too, but leaves a copy of what was written.
const CLIENT_SIDE_APPLY: &str = "kubectl-client-side-apply";
/// Its default follows the image. Without it, an override of the tag would change it, and so restart pods.
const PULL_POLICY: &str = "imagePullPolicy";

struct Authors<'a> {
    sure: FieldSet<'a>,
    client_side: FieldSet<'a>,
    /// What kubectl applied at this place. It is not followed into lists.
    applied: Option<&'a Value>,
}

/// JSON pointers to those values, in the order of the object.
pub fn filled_in(object: &Value) -> Vec<String> {
    // A Secret's `data` may come from its `stringData`, and a Pod cannot give up a field that it has.
    let is_exempt = matches!(group_and_kind(object), ("", "Secret" | "Pod"));
    let is_comparable = entries(object).next().is_some()
        && entries(object).all(|entry| entry["apiVersion"] == object["apiVersion"]);
    if is_exempt || !is_comparable {
        return Vec::new();
    }
    let applied = last_applied(object);
    let authors = Authors {
        sure: FieldSet::of(object, |entry| {
            let is_control_plane = CONTROL_PLANE.iter().any(|name| entry["manager"] == *name);
            entry["manager"] != CLIENT_SIDE_APPLY
                && (!is_control_plane || entry["subresource"] == "scale")
        }),
        client_side: FieldSet::of(object, |entry| entry["manager"] == CLIENT_SIDE_APPLY),
        applied: Some(&applied).filter(|applied| applied.is_object()),
    };
    let mut found = Vec::new();
    for (key, value) in object.as_object().into_iter().flatten() {
        if !["apiVersion", "kind", "metadata", "status"].contains(&key.as_str()) {
            collect(value, &authors.key(key), below("", key), &mut found);
        }
    }
    found
}

/// Takes those values of `template` out of `manifest`, unless they have been changed on the way.
pub fn remove_unchanged<'a>(
    manifest: &mut Value,
    template: &Value,
    pointers: impl DoubleEndedIterator<Item = &'a str>,
) {
    for pointer in pointers.rev() {
        let Some((parent, step)) = pointer.rsplit_once('/') else { continue };
        if manifest.pointer(pointer) != Some(at(template, pointer)) {
            continue;
        }
        match (manifest.pointer_mut(parent), step.parse()) {
            (Some(Value::Array(list)), Ok(index)) => _ = list.remove(index),
            (Some(Value::Object(map)), _) => {
                map.remove(&step.replace("~1", "/").replace("~0", "~"));
            }
            _ => {}
        }
    }
}

fn collect(value: &Value, authors: &Authors, pointer: String, found: &mut Vec<String>) {
    let is_applied = !authors.client_side.is_empty() && authors.applied != Some(&Value::Null);
    if authors.sure.is_empty() && !is_applied {
        found.push(pointer);
        return;
    }
    if authors.sure.is_whole() || authors.client_side.is_whole() {
        return;
    }
    for (key, inner) in value.as_object().into_iter().flatten().filter(|it| it.0 != PULL_POLICY) {
        collect(inner, &authors.key(key), below(&pointer, key), found);
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        collect(item, &authors.item(item), format!("{pointer}/{index}"), found);
    }
}

fn below(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

impl Authors<'_> {
    fn key(&self, key: &str) -> Self {
        let applied = self.applied.map(|applied| &applied[key]);
        Self { sure: self.sure.key(key), client_side: self.client_side.key(key), applied }
    }

    fn item(&self, item: &Value) -> Self {
        Self { sure: self.sure.item(item), client_side: self.client_side.item(item), applied: None }
    }
}
