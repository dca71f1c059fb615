//! Masks the values of pods' environment variables whose names suggest a credential.

use moorline_sdk::transform::{Context, Transform, Verdict};
use moorline_sdk::{GroupKind, Object, Result};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
struct Settings {
    /// A variable is masked if its name contains one of these, in any case.
    words: Vec<String>,
}

struct MaskEnv {
    words: Vec<String>,
}

impl Transform for MaskEnv {
    type Settings = Settings;

    fn matches() -> Vec<GroupKind> {
        vec![GroupKind::new("", "Pod")]
    }

    fn new(settings: Settings) -> Result<Self> {
        if settings.words.is_empty() {
            return Err("`words` is empty; list at least one, such as PASSWORD".into());
        }
        Ok(Self { words: settings.words.iter().map(|word| word.to_uppercase()).collect() })
    }

    fn apply(&self, object: &Object, _: &Context) -> Result<Verdict> {
        // Most pods need no change, and looking is far cheaper than parsing.
        let pointers = self.pointers_to_mask(object);
        if pointers.is_empty() {
            return Ok(Verdict::Unchanged);
        }
        let mut pod: Value = object.parse()?;
        for pointer in pointers {
            *pod.pointer_mut(&pointer).ok_or("the pod has a duplicate key")? = "***".into();
        }
        Verdict::replace(&pod)
    }
}

impl MaskEnv {
    fn pointers_to_mask(&self, pod: &Object) -> Vec<String> {
        let mut pointers = Vec::new();
        for list in ["initContainers", "containers", "ephemeralContainers"] {
            let Some(containers) = pod.json().at(&["spec", list]) else { continue };
            for (container, fields) in containers.elements().enumerate() {
                let Some(env) = fields.get("env") else { continue };
                for (index, variable) in env.elements().enumerate() {
                    let name = variable.str("name").unwrap_or_default().to_uppercase();
                    if variable.get("value").is_some()
                        && self.words.iter().any(|word| name.contains(word))
                    {
                        pointers.push(format!("/spec/{list}/{container}/env/{index}/value"));
                    }
                }
            }
        }
        pointers
    }
}

moorline_sdk::export_transform!(MaskEnv);

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_literal_values_of_matching_names_are_masked() -> Result<()> {
        let pod = |password| {
            json!({"spec": {"containers": [{"env": [
                {"name": "LEVEL", "value": "info"},
                {"name": "db_password", "value": password},
                {"name": "OTHER_PASSWORD", "valueFrom": {}},
            ]}]}})
        };
        let filter = MaskEnv::new(Settings { words: vec!["password".into()] })?;
        let verdict = filter
            .apply(&Object::from_json(pod("hunter2").to_string()), &Context::inbound("prod"))?;
        assert_eq!(verdict, Verdict::replace(&pod("***"))?);
        Ok(())
    }
}
