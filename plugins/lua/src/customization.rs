//! The scripts that a kind's ResourceInterpreterCustomizations have.

use moorline_rules::typos::Typo;
use moorline_sdk::Result;
use moorline_sdk::interpreter::{Kind, Operations};
use serde_json::Value;

use crate::vm::{self, Script};

/// In a reflected status: the generation of the template that the copy was made from.
pub const TEMPLATE_GENERATION: &str = "resourceTemplateGeneration";

/// Each is named as a script must name it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    GetReplicas,
    GetComponents,
    ReviseReplica,
    GetDependencies,
    InterpretHealth,
    ReflectStatus,
    AggregateStatus,
    Retain,
}

const FIELDS: [(&str, Function, Operations); 8] = [
    ("replicaResource", Function::GetReplicas, Operations::REPLICAS),
    ("componentResource", Function::GetComponents, Operations::COMPONENTS),
    ("replicaRevision", Function::ReviseReplica, Operations::SET_REPLICAS),
    ("dependencyInterpretation", Function::GetDependencies, Operations::DEPENDENCIES),
    ("healthInterpretation", Function::InterpretHealth, Operations::HEALTH),
    ("statusReflection", Function::ReflectStatus, Operations::REFLECT_STATUS),
    ("statusAggregation", Function::AggregateStatus, Operations::AGGREGATE_STATUS),
    ("retention", Function::Retain, Operations::RETAIN),
];

pub struct Scripts(Vec<(Function, Operations, Script)>);

impl Scripts {
    pub fn of(kind: &Kind) -> Result<Self> {
        let mut scripts = Vec::<(Function, Operations, Script)>::new();
        for json in &kind.customizations {
            let object: Value = serde_json::from_slice(json)?;
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            let fields = object["spec"]["customizations"].as_object().filter(|it| !it.is_empty());
            let fields = fields.ok_or_else(|| {
                format!("the customization `{name}` has no script under `spec.customizations`")
            })?;
            for (field, value) in fields {
                let Some(&(_, function, operation)) = FIELDS.iter().find(|it| it.0 == field) else {
                    let meant = FIELDS.iter().find(|it| Typo::between(field, it.0).is_some());
                    let hint =
                        meant.map(|it| format!(" (did you mean `{}`?)", it.0)).unwrap_or_default();
                    return Err(format!(
                        "the customization `{name}` has the unknown field `{field}`{hint}"
                    )
                    .into());
                };
                let source = value["luaScript"].as_str();
                let source = source.ok_or_else(|| {
                    format!("`{field}` of the customization `{name}` has no `luaScript`")
                })?;
                if let Some((.., other)) = scripts
                    .iter()
                    .find(|it| it.0 == function && function != Function::GetDependencies)
                {
                    let other = other.name.split('/').next().unwrap_or_default();
                    return Err(format!(
                        "the customizations `{other}` and `{name}` both have `{field}`; remove one"
                    )
                    .into());
                }
                scripts.push((
                    function,
                    operation,
                    Script { name: format!("{name}/{field}"), source: source.into() },
                ));
            }
        }
        Ok(Self(scripts))
    }

    /// What they offer, if each of them compiles.
    pub fn check(&self) -> Result<Operations> {
        self.0.iter().map(|(_, operation, script)| vm::check(script).map(|()| *operation)).collect()
    }

    /// The first `N` results of the one script that has the function.
    pub fn call<const N: usize>(
        &self,
        function: Function,
        arguments: &[&Value],
    ) -> Result<[Value; N]> {
        self.call_each(function, arguments)?
            .pop()
            .ok_or_else(|| format!("no script has {function:?}").into())
    }

    pub fn call_each<const N: usize>(
        &self,
        function: Function,
        arguments: &[&Value],
    ) -> Result<Vec<[Value; N]>> {
        let own = self.0.iter().filter(|it| it.0 == function);
        own.map(|(.., script)| vm::call(script, &format!("{function:?}"), arguments)).collect()
    }
}
