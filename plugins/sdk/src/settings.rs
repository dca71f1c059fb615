//! Reads the operator's settings into a plugin's own type.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use crate::Result;

/// The settings of a plugin that has none.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct NoSettings {}

/// Reads an optional list or map so that a key with nothing after it is empty, and not absent.
///
/// That is how YAML looks once the last entry is commented out, which must not pass for "all". Use it as
/// `#[serde(default, deserialize_with = "moorline_sdk::written")]`.
pub fn written<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Some(Option::deserialize(deserializer)?.unwrap_or_default()))
}

/// Reads settings as the export macros do: an unknown key is an error, and an error names its key.
pub fn parse_settings<S: DeserializeOwned>(json: &str) -> Result<S> {
    let mut unknown = Vec::new();
    let mut note = |path: serde_ignored::Path<'_>| unknown.push(format!("`{path}`"));
    let mut reader = serde_json::Deserializer::from_str(json);
    let parsed =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&mut reader, &mut note));
    if !unknown.is_empty() {
        return Err(format!(
            "unknown setting {}; remove it or correct its spelling",
            unknown.join(", ")
        )
        .into());
    }
    parsed.map_err(|error| {
        // The operator wrote YAML, so a position in the JSON would mislead.
        let cause = error.inner().to_string();
        let cause = cause.rsplit_once(" at line ").map_or(cause.as_str(), |(cause, _)| cause);
        let cause = without_value(cause);
        match error.path().iter().next() {
            Some(_) => format!("setting `{}`: {cause}", error.path()).into(),
            None => format!("settings: {cause}").into(),
        }
    })
}

/// serde quotes a value that it cannot use, and that may be a password.
fn without_value(cause: &str) -> String {
    let parts = cause.rsplit_once(", expected ").filter(|_| cause.starts_with("invalid "));
    let Some((found, expected)) = parts else { return cause.into() };
    let found = found.split(['"', '`']).next().unwrap_or_default().trim_end();
    let hint = match (found, expected) {
        ("invalid type: map", "a string") => {
            "; to read it from elsewhere, write {fromEnv: NAME} or {fromFile: PATH}"
        }
        (_, "a string") => "; put it in quotes",
        _ => "",
    };
    format!("{found}, expected {expected}{hint}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Deserialize, PartialEq)]
    struct Settings {
        rules: Vec<Rule>,
    }

    #[derive(Debug, Deserialize, PartialEq)]
    struct Rule {
        size: u8,
    }

    #[test]
    fn sound_settings_are_read() {
        let settings: Settings = parse_settings(r#"{"rules":[{"size":3}]}"#).unwrap();
        assert_eq!(settings, Settings { rules: vec![Rule { size: 3 }] });
    }

    #[test]
    fn an_error_names_the_key() {
        for (json, want) in [
            (
                r#"{"rules":[{"size":3,"sise":4}]}"#,
                "unknown setting `rules.0.sise`; remove it or correct its spelling",
            ),
            (r#"{"rule":[]}"#, "unknown setting `rule`; remove it or correct its spelling"),
            (
                r#"{"rules":[{"size":"big"}]}"#,
                "setting `rules[0].size`: invalid type: string, expected u8",
            ),
            (r#"{"rules":987654}"#, "setting `rules`: invalid type: integer, expected a sequence"),
            ("{}", "settings: missing field `rules`"),
        ] {
            assert_eq!(parse_settings::<Settings>(json).unwrap_err().to_string(), want);
        }
    }

    #[test]
    fn a_plugin_without_settings_refuses_any() {
        assert!(parse_settings::<NoSettings>("{}").is_ok());
        assert!(parse_settings::<NoSettings>(r#"{"a":1}"#).is_err());
    }
}
