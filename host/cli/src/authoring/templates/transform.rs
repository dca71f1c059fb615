//! Labels every object with a greeting.

use moorline_sdk::transform::{Context, Transform, Verdict};
use moorline_sdk::{Object, Result, log};
use serde::Deserialize;
use serde_json::Value;

/// What the operator may write under `settings`.
#[derive(Deserialize)]
struct Settings {
    greeting: Option<String>,
}

struct Greeter {
    greeting: String,
}

impl Transform for Greeter {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self> {
        let greeting = settings.greeting.unwrap_or_else(|| "hello".into());
        if !greeting.chars().all(|c| c.is_ascii_alphanumeric()) {
            return Err("`greeting` becomes a label; use only letters and digits".into());
        }
        Ok(Self { greeting })
    }

    fn apply(&self, object: &Object, _context: &Context) -> Result<Verdict> {
        // Reading a label does not parse the object, so it is cheap.
        if object.label("greeting").is_some() {
            return Ok(Verdict::Unchanged);
        }
        log::debug(format_args!("greeting {}", object.header.name));
        let mut json: Value = object.parse()?;
        json["metadata"]["labels"]["greeting"] = self.greeting.as_str().into();
        Verdict::replace(&json)
    }
}

moorline_sdk::export_transform!(Greeter);

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_gets_the_label() -> Result<()> {
        let greeter = Greeter::new(moorline_sdk::parse_settings(r#"{"greeting": "ahoy"}"#)?)?;
        let pod = Object::from_json(r#"{"metadata": {"name": "web"}}"#);
        let verdict = greeter.apply(&pod, &Context::inbound("prod"))?;

        let labelled = json!({"metadata": {"name": "web", "labels": {"greeting": "ahoy"}}});
        assert_eq!(verdict, Verdict::replace(&labelled)?);
        Ok(())
    }
}
