//! Expressions that give true or false, and the values that they see.

use std::collections::HashMap;
use std::sync::Arc;

pub use cel::Value;
use cel::{Env, ExecutionError, Program, extensions};
use moorline_sdk::{Member, Result};

pub type Variables = Vec<(&'static str, Value)>;

pub struct Expression {
    setting: String,
    env: Arc<Env>,
    program: Program,
}

impl Expression {
    /// There is no schema to check against, but a trial run on `sample` finds most misspelt names.
    pub fn compile(setting: &str, source: &str, sample: &Variables) -> Result<Self> {
        let mut env = Env::stdlib();
        for extension in [extensions::strings, extensions::lists, extensions::math] {
            env.add_extension(extension)?;
        }
        let refuse = |cause: String| format!("setting `{setting}`: {cause}");
        let program = env.compile(source).map_err(|errors| match errors.errors.first() {
            Some(first) => {
                refuse(format!("line {}, column {}: {}", first.pos.0, first.pos.1, first.msg))
            }
            None => refuse(errors.to_string()),
        })?;
        let expression = Self { setting: setting.into(), env: Arc::new(env), program };
        match expression.run(sample) {
            Err(error @ ExecutionError::UndeclaredReference(_)) => {
                Err(refuse(explain(&error, sample)).into())
            }
            Ok(Value::Bool(_)) | Err(_) => Ok(expression),
            Ok(other) => Err(refuse(not_a_bool(&other)).into()),
        }
    }

    pub fn setting(&self) -> &str {
        &self.setting
    }

    pub fn uses(&self, variable: &str) -> bool {
        self.program.references().has_variable(variable)
    }

    pub fn holds(&self, variables: &Variables) -> Result<bool> {
        let cause = match self.run(variables) {
            Ok(Value::Bool(answer)) => return Ok(answer),
            Ok(other) => not_a_bool(&other),
            Err(error) => explain(&error, variables),
        };
        Err(format!("`{}`: {cause}", self.setting).into())
    }

    fn run(&self, variables: &Variables) -> Result<Value, ExecutionError> {
        let mut context = cel::Context::with_env(self.env.clone());
        for (name, value) in variables {
            context.add_variable_from_value(*name, value.clone());
        }
        self.program.execute(&context)
    }
}

pub fn member(member: &Member) -> Value {
    let labels: HashMap<_, _> = member.labels.iter().cloned().collect();
    HashMap::from([("name", Value::from(&*member.name)), ("labels", labels.into())]).into()
}

/// As in Kubernetes, whole numbers are `int`. Going through serde would make them `uint`, and `replicas + 1` an error.
pub fn convert(json: serde_json::Value) -> Value {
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
fn explain(error: &ExecutionError, variables: &Variables) -> String {
    match error {
        ExecutionError::NoSuchKey(key) => {
            format!("there is no field `{key}`; test for it with has() or `in` first")
        }
        ExecutionError::UndeclaredReference(name) => {
            let known: Vec<_> = variables.iter().map(|(name, _)| format!("`{name}`")).collect();
            format!("`{name}` is unknown; the variables here are {}", known.join(", "))
        }
        ExecutionError::FunctionError { function, .. } => {
            format!("{function}() refused its arguments")
        }
        _ => "an operation does not fit its operands; check their types and ranges".into(),
    }
}
