//! Reads a spec against its own schema. Unlike serde, this names the field, quotes no value, and
//! keeps the part that can be read.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::json::{items, text};

/// Declares API types, in which every field may be left out, and is when it has its default.
macro_rules! api_types {
    ($($(#[$outer:meta])* pub struct $name:ident { $($(#[$inner:meta])* pub $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        $(#[$outer])*
        pub struct $name {
            $($(#[$inner])* #[serde(skip_serializing_if = "crate::shape::is_default")] pub $field: $type,)*
        }
    )*};
}

/// Declares API words. Their variants take no doc comments, which would make the schema a `oneOf`.
macro_rules! api_words {
    ($($(#[$outer:meta])* pub enum $name:ident $variants:tt)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $(#[$outer])*
        pub enum $name $variants
    )*};
}

pub(crate) use api_types;
pub(crate) use api_words;

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub fn free_form(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

const FAULTS_SHOWN: usize = 5;
const MAX_FIELD_NAME_LENGTH: usize = 64;

/// What is wrong with a spec. Each entry starts with the path of its field.
#[derive(Default)]
pub struct Faults(Vec<String>);

impl Faults {
    pub fn add(&mut self, path: &str, problem: &str) {
        self.0.push(format!("{path} {problem}"));
    }

    pub fn require(&mut self, holds: bool, path: &str, problem: &str) {
        if !holds {
            self.add(path, problem);
        }
    }

    pub fn concern(&self, path: &str) -> bool {
        self.0.iter().any(|fault| fault.starts_with(path))
    }

    pub fn message(mut self) -> Option<String> {
        if self.0.len() > FAULTS_SHOWN {
            let hidden = self.0.drain(FAULTS_SHOWN..).count();
            self.0.push(format!("There are {hidden} more faults"));
        }
        (!self.0.is_empty()).then(|| self.0.join(". "))
    }
}

/// The entries of a list, each with its path.
pub fn each<'a, T>(
    path: &str,
    list: &'a [T],
) -> impl Iterator<Item = (String, &'a T)> + use<'a, T> {
    let path = path.to_owned();
    list.iter().enumerate().map(move |(index, entry)| (format!("{path}[{index}]"), entry))
}

pub fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// Reads an object's spec, less the fields that do not fit `schema`.
pub fn read<T: DeserializeOwned + Default>(
    object: &Value,
    schema: &Value,
    faults: &mut Faults,
) -> T {
    let mut spec = object["spec"].clone();
    if !conform(&mut spec, schema, "spec", faults) {
        return T::default();
    }
    serde_json::from_value(spec).unwrap_or_else(|_| {
        faults.add("spec", "cannot be read; compare it with the schema from `moorline crds`");
        T::default()
    })
}

/// Removes what does not fit from within `value`, and says whether the rest fits.
fn conform(value: &mut Value, schema: &Value, path: &str, faults: &mut Faults) -> bool {
    let words: Vec<_> = items(schema, "/enum").iter().filter_map(Value::as_str).collect();
    let wanted = match (text(schema, "/type"), value) {
        ("", _) | ("boolean", Value::Bool(_)) => return true,
        ("object", Value::Object(map)) => {
            map.retain(|key, value| {
                let path = format!(
                    "{path}.{}",
                    key.chars().take(MAX_FIELD_NAME_LENGTH).collect::<String>()
                );
                let Some(field) =
                    schema["properties"].get(key).or(schema.get("additionalProperties"))
                else {
                    faults.add(&path, "is not a known field; correct or remove it");
                    return false;
                };
                let is_unset = value.is_null() || (*value == "" && field.get("enum").is_some());
                !is_unset && conform(value, field, &path, faults)
            });
            return true;
        }
        ("array", Value::Array(list)) => {
            let mut index = 0;
            list.retain_mut(|value| {
                index += 1;
                conform(value, &schema["items"], &format!("{path}[{}]", index - 1), faults)
            });
            return true;
        }
        ("string", Value::String(word)) if words.is_empty() || words.contains(&word.as_str()) => {
            return true;
        }
        ("integer", Value::Number(number))
            if number.as_i64().is_some_and(|whole| {
                schema["format"] != "int32" || i32::try_from(whole).is_ok()
            }) =>
        {
            return true;
        }
        ("string", _) if !words.is_empty() => &format!("one of {}", words.join(", ")),
        ("string", _) => "a string; put it in quotes",
        ("integer", _) => "a whole number within 32 bits",
        ("boolean", _) => "true or false",
        ("array", _) => "a list",
        _ => "a map of fields",
    };
    faults.add(path, &format!("must be {wanted}"));
    false
}
