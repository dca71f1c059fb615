//! Fills in the settings that an operator keeps elsewhere: `{fromEnv: NAME}` and `{fromFile: PATH}`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use moorline_core::paths::locate;
use moorline_core::{text, yaml};
use serde_json::{Map, Value};

/// The settings with each reference replaced by its text, and those texts.
pub fn resolve(
    settings: &Map<String, Value>,
    base: &Path,
) -> Result<(Map<String, Value>, Vec<String>)> {
    let mut settings = settings.clone();
    let mut secrets = Vec::new();
    for value in settings.values_mut().flat_map(references) {
        let text = if let Some(name) = value["fromEnv"].as_str() {
            let unset = || {
                format!(
                    "its settings need the variable `{}`, which is not set; set it and restart Moorline",
                    text::printable(name)
                )
            };
            std::env::var(name).ok().with_context(unset)?
        } else {
            let path = locate(base, value["fromFile"].as_str().unwrap_or_default());
            let text = yaml::read(&path).with_context(|| {
                format!("its settings need the file {}, which cannot be read", path.display())
            })?;
            text.trim_end_matches(['\r', '\n']).to_owned()
        };
        secrets.push(text.clone());
        *value = text.into();
    }
    Ok((settings, secrets))
}

/// `resolved`, except that a reference under the name of a credential stays as it was written.
pub fn without_credentials(written: &Value, resolved: Value) -> Value {
    match resolved {
        Value::Object(map) => Value::Object(Map::from_iter(map.into_iter().map(|(key, value)| {
            let written = &written[&key];
            let is_credential = key.eq_ignore_ascii_case("authorization")
                || moorline_core::credentials::is_name_of_one(&key);
            let value = match is_credential && written.is_object() && value.is_string() {
                true => written.clone(),
                false => without_credentials(written, value),
            };
            (key, value)
        }))),
        Value::Array(items) => items
            .into_iter()
            .enumerate()
            .map(|(at, it)| without_credentials(&written[at], it))
            .collect(),
        other => other,
    }
}

/// The files that the settings name.
pub fn files(settings: &Map<String, Value>, base: &Path) -> Vec<PathBuf> {
    settings
        .clone()
        .values_mut()
        .flat_map(references)
        .filter_map(|value| Some(locate(base, value["fromFile"].as_str()?)))
        .collect()
}

fn references(value: &mut Value) -> Vec<&mut Value> {
    let is_single = value.as_object().is_some_and(|object| object.len() == 1);
    if is_single && (value["fromEnv"].is_string() || value["fromFile"].is_string()) {
        return vec![value];
    }
    match value {
        Value::Object(object) => object.values_mut().flat_map(references).collect(),
        Value::Array(array) => array.iter_mut().flat_map(references).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_credential_that_is_kept_elsewhere_is_left_unresolved() {
        let file = json!({"fromFile": "f"});
        let written = json!({"a": [{"apiToken": file}], "list": file, "password": "p"});
        let resolved = json!({"a": [{"apiToken": "t"}], "list": "l", "password": "p"});
        assert_eq!(
            without_credentials(&written, resolved),
            json!({"a": [{"apiToken": file}], "list": "l", "password": "p"})
        );
    }

    #[test]
    fn a_reference_at_any_depth_becomes_its_text() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("token"), "\u{feff}hunter2\r\n").unwrap();
        let settings = json!({"a": [{"b": {"fromFile": "token"}}], "c": {"fromEnv": "PATH"}, "d": {"fromEnv": "PATH", "e": 1}});
        let (resolved, secrets) = resolve(settings.as_object().unwrap(), folder.path()).unwrap();
        let path = std::env::var("PATH").unwrap();
        assert_eq!(
            Value::Object(resolved),
            json!({"a": [{"b": "hunter2"}], "c": path, "d": settings["d"]})
        );
        assert_eq!(secrets, ["hunter2", &path]);
    }
}
