//! Makes the changes of one rule.

use serde_json::{Value, json};

use super::{
    FieldOverrider, ImageOverrider, MapOverrider, Operator, Overriders, WordsOverrider, image,
};
use crate::json::{items, items_mut, map_mut, set};
use crate::kinds::{CONTAINER_LISTS, pod_spec_pointer};
use crate::shape::each;

/// An error starts with the path of the overrider that failed.
pub fn run(manifest: &mut Value, overriders: &Overriders) -> Result<(), String> {
    for (path, overrider) in each("imageOverrider", &overriders.image_overrider) {
        edit_images(manifest, overrider).map_err(|problem| format!("{path} {problem}"))?;
    }
    overriders
        .command_overrider
        .iter()
        .for_each(|overrider| edit_words(manifest, "/command", overrider));
    overriders.args_overrider.iter().for_each(|overrider| edit_words(manifest, "/args", overrider));
    overriders
        .labels_overrider
        .iter()
        .for_each(|overrider| edit_map(manifest, "/metadata/labels", overrider));
    for overrider in &overriders.annotations_overrider {
        edit_map(manifest, "/metadata/annotations", overrider);
    }
    for (path, overrider) in each("fieldOverrider", &overriders.field_overrider) {
        edit_document(manifest, overrider).map_err(|problem| format!("{path}.{problem}"))?;
    }
    for (path, edit) in each("plaintext", &overriders.plaintext) {
        patch(manifest, edit.operator, &edit.path, edit.value.as_ref())
            .map_err(|problem| format!("{path}.path {problem}"))?;
    }
    Ok(())
}

/// Pointers to the containers and init containers of a built-in kind.
fn containers(manifest: &Value) -> Vec<String> {
    let Some(spec) = pod_spec_pointer(manifest) else { return Vec::new() };
    let lists = CONTAINER_LISTS.iter().map(|list| format!("{spec}{list}"));
    lists
        .flat_map(|list| {
            (0..items(manifest, &list).len()).map(move |index| format!("{list}/{index}"))
        })
        .collect()
}

fn edit_images(manifest: &mut Value, overrider: &ImageOverrider) -> Result<(), &'static str> {
    let pointers = match &overrider.predicate {
        Some(predicate) => vec![predicate.path.clone()],
        None => containers(manifest).into_iter().map(|container| container + "/image").collect(),
    };
    for pointer in pointers {
        match manifest.pointer_mut(&pointer) {
            Some(Value::String(name)) => *name = image::edit(name, overrider)?,
            _ if overrider.predicate.is_some() => {
                return Err("finds no image at predicate.path; correct the path");
            }
            _ => {}
        }
    }
    Ok(())
}

fn edit_words(manifest: &mut Value, field: &str, overrider: &WordsOverrider) {
    let Some(spec) = pod_spec_pointer(manifest) else { return };
    for list in CONTAINER_LISTS {
        let containers = items_mut(manifest, &format!("{spec}{list}")).iter_mut();
        for container in
            containers.filter(|container| container["name"] == overrider.container_name)
        {
            let mut words = items(container, field).to_vec();
            if overrider.operator == Some(Operator::Add) {
                words.extend(overrider.value.iter().map(|word| json!(word)));
            } else {
                words.retain(|word| !overrider.value.iter().any(|unwanted| word == unwanted));
            }
            if words != items(container, field) {
                set(container, field, words.into());
            }
        }
    }
}

fn edit_map(manifest: &mut Value, pointer: &str, overrider: &MapOverrider) {
    if overrider.operator == Some(Operator::Add) && map_mut(manifest, pointer).is_none() {
        set(manifest, pointer, json!({}));
    }
    let Some(map) = map_mut(manifest, pointer) else { return };
    for (key, value) in &overrider.value {
        match overrider.operator {
            Some(Operator::Remove) => drop(map.remove(key)),
            Some(Operator::Replace) if !map.contains_key(key) => {}
            _ => drop(map.insert(key.clone(), json!(value))),
        }
    }
}

/// The parsers' own messages are left out, as they quote the document.
fn edit_document(manifest: &mut Value, overrider: &FieldOverrider) -> Result<(), String> {
    let Some(Value::String(text)) = manifest.pointer_mut(&overrider.field_path) else {
        return Err("fieldPath does not lead to a string; correct the path".into());
    };
    let is_json = overrider.yaml.is_empty();
    let (format, edits) =
        if is_json { ("json", &overrider.json) } else { ("yaml", &overrider.yaml) };
    if edits.is_empty() {
        return Ok(());
    }
    let options = serde_saphyr::options! { strict_booleans: true, legacy_octal_numbers: true };
    let parsed = match is_json {
        true => serde_json::from_str(text).ok(),
        false => serde_saphyr::from_str_with_options(text, options).ok(),
    };
    let unreadable = || {
        format!(
            "fieldPath leads to a string that is not one {format} document; correct the template"
        )
    };
    let mut document: Value = parsed.ok_or_else(unreadable)?;
    for (path, edit) in each(format, edits) {
        patch(&mut document, edit.operator, &edit.sub_path, edit.value.as_ref())
            .map_err(|problem| format!("{path}.subPath {problem}"))?;
    }
    *text = if is_json {
        document.to_string()
    } else {
        serde_saphyr::to_string(&document).map_err(|_| unreadable())?
    };
    Ok(())
}

/// Deeper values could be stacked into an object that overflows the stack of whatever walks it.
const MAX_PATH_DEPTH: usize = 64;

fn patch(
    document: &mut Value,
    operator: Option<Operator>,
    path: &str,
    value: Option<&Value>,
) -> Result<(), String> {
    if path.matches('/').count() > MAX_PATH_DEPTH {
        return Err(format!("has more than {MAX_PATH_DEPTH} steps; shorten it"));
    }
    let operation = serde_json::from_value(json!({"op": operator, "path": path, "value": value}));
    match (
        operation.ok().and_then(|operation| json_patch::patch(document, &[operation]).ok()),
        operator,
    ) {
        (Some(()), _) => Ok(()),
        (None, Some(Operator::Add)) => {
            Err(format!("{path:?} has no parent to add to; add the parent first"))
        }
        (None, _) => {
            Err(format!("{path:?} does not exist; correct it, or select only objects that have it"))
        }
    }
}
