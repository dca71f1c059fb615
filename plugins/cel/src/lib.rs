//! The built-in `cel` filter: keeps or drops objects by an expression over `object`, `member` and `direction`.

use std::collections::HashMap;
use std::sync::Arc;

use cel::{Env, ExecutionError, Program, Value, extensions};
use moorline_sdk::transform::{Context, Direction, Transform, Verdict};
use moorline_sdk::{Object, Result};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// Objects for which this is false are dropped.
    keep: Option<String>,
    /// Objects for which this is true are dropped.
    drop: Option<String>,
}

struct Rule {
    setting: &'static str,
    program: Program,
    drops_when: bool,
}

struct Cel {
    env: Arc<Env>,
    rules: Vec<Rule>,
}

impl Transform for Cel {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self> {
        let mut env = Env::stdlib();
        for extension in [extensions::strings, extensions::lists, extensions::math] {
            env.add_extension(extension)?;
        }
        let mut cel = Self { env: Arc::new(env), rules: Vec::new() };
        for (setting, source, drops_when) in
            [("keep", settings.keep, false), ("drop", settings.drop, true)]
        {
            let Some(source) = source else { continue };
            let program =
                cel.compile(&source).map_err(|cause| format!("setting `{setting}`: {cause}"))?;
            cel.rules.push(Rule { setting, program, drops_when });
        }
        if cel.rules.is_empty() {
            return Err("set `keep` or `drop` to an expression, such as `object.metadata.name != 'kube-root-ca.crt'`".into());
        }
        Ok(cel)
    }

    fn apply(&self, object: &Object, context: &Context) -> Result<Verdict> {
        let variables = self.variables(object.parse()?, context);
        for Rule { setting, program, drops_when } in &self.rules {
            match program.execute(&variables) {
                Ok(Value::Bool(answer)) if answer == *drops_when => return Ok(Verdict::Drop),
                Ok(Value::Bool(_)) => {}
                Ok(other) => return Err(format!("`{setting}`: {}", not_a_bool(&other)).into()),
                Err(error) => return Err(format!("`{setting}`: {}", explain(&error)).into()),
            }
        }
        Ok(Verdict::Unchanged)
    }
}

impl Cel {
    fn compile(&self, source: &str) -> Result<Program, String> {
        let program = self.env.compile(source).map_err(|errors| match errors.errors.first() {
            Some(first) => format!("line {}, column {}: {}", first.pos.0, first.pos.1, first.msg),
            None => errors.to_string(),
        })?;
        // Objects have no schema to check against, but a trial run finds most misspelt names.
        let sample = serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "namespace": "a"}});
        match program.execute(&self.variables(sample, &Context::inbound("a"))) {
            Err(error @ ExecutionError::UndeclaredReference(_)) => Err(explain(&error)),
            Ok(Value::Bool(_)) | Err(_) => Ok(program),
            Ok(other) => Err(not_a_bool(&other)),
        }
    }

    fn variables(
        &self,
        object: serde_json::Value,
        context: &Context,
    ) -> cel::Context<'static, 'static> {
        let labels: HashMap<_, _> = context.member.labels.iter().cloned().collect();
        let member = HashMap::from([
            ("name", Value::from(&*context.member.name)),
            ("labels", labels.into()),
        ]);
        let direction =
            if context.direction == Direction::Inbound { "inbound" } else { "outbound" };
        let mut variables = cel::Context::with_env(self.env.clone());
        variables.add_variable_from_value("object", convert(object));
        variables.add_variable_from_value("member", member);
        variables.add_variable_from_value("direction", direction);
        variables
    }
}

/// As in Kubernetes, whole numbers are `int`. Going through serde would make them `uint`, and `replicas + 1` an error.
fn convert(json: serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(value) => Value::Bool(value),
        Json::Number(number) => number
            .as_i64()
            .map(Value::Int)
            .or(number.as_f64().map(Value::Float))
            .unwrap_or(Value::Null),
        Json::String(text) => text.into(),
        Json::Array(items) => items.into_iter().map(convert).collect::<Vec<_>>().into(),
        Json::Object(entries) => entries
            .into_iter()
            .map(|(key, value)| (key, convert(value)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}

fn not_a_bool(value: &Value) -> String {
    format!(
        "the expression gives a {}, not true or false; compare it with something",
        value.type_of()
    )
}

/// Errors reach the log and status, so those that may quote the object's values are not passed on.
fn explain(error: &ExecutionError) -> String {
    match error {
        ExecutionError::NoSuchKey(key) => {
            format!("there is no field `{key}`; test for it with has() or `in` first")
        }
        ExecutionError::UndeclaredReference(name) => {
            format!("`{name}` is unknown; the variables are `object`, `member` and `direction`")
        }
        ExecutionError::FunctionError { function, .. } => {
            format!("{function}() refused its arguments")
        }
        _ => "an operation does not fit its operands; check their types and ranges".into(),
    }
}

moorline_sdk::export_transform!(Cel);

#[cfg(test)]
mod tests {
    use moorline_sdk::Member;
    use serde_json::json;

    use super::*;

    fn judge(settings: serde_json::Value) -> Result<Verdict> {
        let object = json!({"kind": "Deployment", "metadata": {"name": "web", "labels": {"app": "shop"}},
            "spec": {"replicas": 2, "containers": [{"image": "nginx:1.27"}]}});
        let context = Context {
            direction: Direction::Inbound,
            member: Member::new("prod", &[("region", "eu")]),
        };
        Cel::new(moorline_sdk::parse_settings(&settings.to_string())?)?
            .apply(&Object::from_json(object.to_string()), &context)
    }

    #[test]
    fn keep_and_drop_are_opposites() {
        for (expression, holds) in [
            ("object.spec.replicas + 1 == 3", true),
            ("object.spec.containers.exists(c, c.image.matches('^nginx:'))", true),
            (
                "member.name == 'prod' && member.labels.region == 'eu' && direction == 'inbound'",
                true,
            ),
            ("object.metadata.name.upperAscii() == 'WEB'", true),
            ("has(object.status) && object.status.ready", false),
            ("object.metadata.?labels.?tier.orValue('') == 'cache'", false),
        ] {
            assert_eq!(
                judge(json!({"keep": expression})).unwrap() == Verdict::Unchanged,
                holds,
                "{expression}"
            );
            assert_eq!(
                judge(json!({"drop": expression})).unwrap() == Verdict::Drop,
                holds,
                "{expression}"
            );
        }
    }

    #[test]
    fn either_setting_can_drop() {
        assert_eq!(judge(json!({"keep": "true", "drop": "true"})).unwrap(), Verdict::Drop);
    }

    #[test]
    fn an_error_says_what_to_change_and_quotes_no_value() {
        for (settings, want) in [
            (json!({}), "set `keep` or `drop`"),
            (json!({"keep": "object.kind =="}), "setting `keep`: line 1, column"),
            (json!({"drop": "objct.kind == 'Pod'"}), "setting `drop`: `objct` is unknown"),
            (json!({"keep": "object.kind"}), "setting `keep`: the expression gives a string"),
            (json!({"keep": "object.status.ready"}), "`keep`: there is no field `status`"),
            (
                json!({"keep": "object.metadata.labels.app + 1 == 2"}),
                "`keep`: an operation does not fit",
            ),
        ] {
            let error = judge(settings).unwrap_err().to_string();
            assert!(error.starts_with(want) && !error.contains("shop"), "{error}");
        }
    }
}
