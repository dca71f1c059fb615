//! Reads the keys of one part of a kubeconfig. An error names the key and never quotes its value, as serde's would.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::Material;

#[derive(Clone, Copy)]
pub struct Section<'a> {
    pub value: &'a Value,
    /// What its paths are relative to.
    pub folder: &'a Path,
}

impl<'a> Section<'a> {
    pub fn child(self, key: &str) -> Result<Option<Self>> {
        match &self.value[key] {
            Value::Null => Ok(None),
            value @ Value::Object(_) => Ok(Some(Self { value, ..self })),
            _ => bail!("`{key}` must be a map of keys; check its indentation"),
        }
    }

    pub fn list(self, key: &str) -> Result<impl Iterator<Item = Self> + use<'a>> {
        let list = &self.value[key];
        ensure!(list.is_null() || list.is_array(), "`{key}` must be a list");
        Ok(list.as_array().into_iter().flatten().map(move |value| Self { value, ..self }))
    }

    /// Empty text counts as none, as it does for kubectl.
    pub fn text(self, key: &str) -> Result<Option<String>> {
        let value = &self.value[key];
        if value.is_null() {
            return Ok(None);
        }
        let text = scalar(value).with_context(|| format!("`{key}` must be a string"))?;
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    pub fn texts(self, key: &str) -> Result<Vec<String>> {
        let texts: Option<_> = self.list(key)?.map(|item| scalar(item.value)).collect();
        texts.with_context(|| format!("`{key}` must be a list of strings"))
    }

    pub fn flag(self, key: &str) -> Result<bool> {
        match &self.value[key] {
            Value::Null => Ok(false),
            value => value.as_bool().with_context(|| format!("`{key}` must be true or false")),
        }
    }

    /// `KEY-data` in base64, or else the file that `KEY` names.
    pub fn material(self, key: &str) -> Result<Option<Material>> {
        let Some(mut encoded) = self.text(&format!("{key}-data"))? else { return self.file(key) };
        encoded.retain(|character| !character.is_whitespace());
        let bytes = BASE64_STANDARD
            .decode(encoded)
            .ok()
            .with_context(|| format!("`{key}-data` is not base64"))?;
        Ok(Some(Material::Inline(bytes)))
    }

    pub fn file(self, key: &str) -> Result<Option<Material>> {
        let Some(path) = self.text(key)? else { return Ok(None) };
        // A path is shown when it cannot be read, so a key that was pasted in its place must not count as one.
        let is_content =
            ["-----BEGIN", "LS0tLS1", "eyJ"].iter().any(|start| path.starts_with(start));
        ensure!(!is_content, "`{key}` must be the path of a file, not its content");
        Ok(Some(Material::File(self.folder.join(path))))
    }
}

/// People leave the quotes off a name such as 2024.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
