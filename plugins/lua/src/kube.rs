//! The module `kube`, which Karmada's scripts require. It reads pods by the host's own rules.

use moorline_rules::kinds::Interpreter;
use moorline_rules::quantity;
use rilua::vm::state::LuaState;
use rilua::{LuaResult, RustFn, runtime_error};
use serde_json::{Value, json};

use crate::convert::{arguments, give};

pub const FUNCTIONS: [(&str, RustFn); 4] = [
    ("resourceAdd", resource_add),
    ("getResourceQuantity", get_resource_quantity),
    ("accuratePodRequirements", accurate_pod_requirements),
    ("getPodDependencies", get_pod_dependencies),
];

/// In billionths. Nil is zero.
fn amount(value: &Value) -> LuaResult<i128> {
    let read = if value.is_null() { Some(0) } else { quantity::read(value) };
    read.ok_or_else(|| {
        runtime_error("`kube` was given something that is not a quantity, such as 500m")
    })
}

fn resource_add(state: &mut LuaState) -> LuaResult<u32> {
    let amounts = arguments(state)?.iter().map(amount).collect::<LuaResult<Vec<_>>>()?;
    give(state, &canonical(amounts.into_iter().fold(0, i128::saturating_add)).into())
}

/// As Kubernetes writes it: 8G, and not 8000000000.
fn canonical(amount: i128) -> String {
    let plain = quantity::format(amount);
    let mut units = [(12, "T"), (9, "G"), (6, "M"), (3, "k")]
        .map(|(zeros, unit)| ("0".repeat(zeros), unit))
        .into_iter();
    units
        .find_map(|(zeros, unit)| Some(format!("{}{unit}", plain.strip_suffix(&zeros)?)))
        .unwrap_or(plain)
}

fn get_resource_quantity(state: &mut LuaState) -> LuaResult<u32> {
    let [quantity] = &arguments(state)?[..] else {
        return Err(runtime_error("getResourceQuantity takes one quantity"));
    };
    give(state, &(amount(quantity)? as f64 / quantity::ONE as f64).into())
}

fn accurate_pod_requirements(state: &mut LuaState) -> LuaResult<u32> {
    let [template @ Value::Object(_)] = &arguments(state)?[..] else {
        return Err(runtime_error("accuratePodRequirements takes one pod template"));
    };
    let requirements = Interpreter::default().replicas(&pod_of(template)).and_then(|(_, it)| it);
    give(state, &json!(requirements))
}

fn get_pod_dependencies(state: &mut LuaState) -> LuaResult<u32> {
    let [template @ Value::Object(_), namespace] = &arguments(state)?[..] else {
        return Err(runtime_error("getPodDependencies takes a pod template and a namespace"));
    };
    let namespace = namespace.as_str().unwrap_or("default");
    let found = Interpreter::default().dependencies(&pod_of(template)).into_iter();
    let named = found.map(|it| json!({"apiVersion": it.api_version, "kind": it.kind, "namespace": namespace, "name": it.name}));
    give(state, &named.collect())
}

fn pod_of(template: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "spec": template["spec"]})
}
