//! What a plugin says about itself.

use boon::{Compiler, Schemas, SchemeUrlLoader, ValidationError};
use moorline_core::text;

use crate::bindings::wit::declarations::Directions;
use crate::bindings::wit::lifecycle::GroupKind;

const MAX_SCHEMA_BYTES: usize = 256 << 10;
const MAX_FAULTS: usize = 3;

/// Its texts are printable, except for the schema.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub name: String,
    pub version: String,
    pub description: String,
    pub matches: Vec<GroupKind>,
    /// Empty if it declares none.
    pub directions: Directions,
    pub settings_schema: Option<String>,
}

impl Manifest {
    /// The error may quote a value of the settings.
    pub(super) fn check_settings(&self, settings: &str) -> Result<(), String> {
        let Some(schema) = &self.settings_schema else { return Ok(()) };
        let invalid = |why: String| format!("its own schema of them is invalid ({why}); fix that");
        if schema.len() > MAX_SCHEMA_BYTES {
            return Err(invalid(format!("it is larger than {} KiB", MAX_SCHEMA_BYTES >> 10)));
        }
        let schema = serde_json::from_str(schema).map_err(|error| invalid(error.to_string()))?;
        let mut compiler = Compiler::new();
        // The default one would let a schema read the host's files.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        let mut schemas = Schemas::new();
        compiler.add_resource("urn:settings", schema).map_err(|it| invalid(it.to_string()))?;
        let index =
            compiler.compile("urn:settings", &mut schemas).map_err(|it| invalid(it.to_string()))?;
        let settings = serde_json::from_str(settings).unwrap_or_default();
        schemas
            .validate(&settings, index)
            .map_err(|error| text::some_of(faults(&error).into_iter(), MAX_FAULTS))
    }
}

fn faults(error: &ValidationError) -> Vec<String> {
    if error.causes.is_empty() {
        let path = error.instance_location.to_string().replace('/', ".");
        return vec![format!("`settings{path}`: {}", error.kind)];
    }
    error.causes.iter().flat_map(faults).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_must_fit_a_schema_that_reaches_no_file() {
        let sized =
            r#"{"properties": {"size": {"type": "integer"}}, "additionalProperties": false}"#;
        for (schema, settings, problem) in [
            (sized, r#"{"size": 1}"#, ""),
            (sized, r#"{"size": "big"}"#, "`settings.size`: want integer"),
            (sized, r#"{"sise": 1}"#, "'sise'"),
            ("{", "{}", "its own schema"),
            (r##"{"$ref": "#"}"##, "{}", "`settings`"),
            (r#"{"$ref": "file:///etc/hostname"}"#, "{}", "error loading file:"),
        ] {
            let manifest = Manifest {
                name: String::new(),
                version: String::new(),
                description: String::new(),
                matches: Vec::new(),
                directions: Directions::empty(),
                settings_schema: Some(schema.into()),
            };
            let found = manifest.check_settings(settings).err().unwrap_or_default();
            assert!(found.contains(problem) && found.is_empty() == problem.is_empty(), "{found}");
        }
    }
}
