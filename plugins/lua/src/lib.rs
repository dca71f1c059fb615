//! The built-in `lua` interpreter. It runs the scripts of Karmada's ResourceInterpreterCustomizations, and Argo CD's
//! `health.lua` from a granted directory.

mod argo;
mod convert;
mod customization;
mod goto;
mod kube;
mod os;
mod vm;

use moorline_sdk::interpreter::{
    Dependency, Health, Interpreter, Kind, Operations, Replicas, Report, State,
};
use moorline_sdk::{LabelSelector, NoSettings, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use self::customization::{Function, Scripts};

struct Lua;

impl Interpreter for Lua {
    type Settings = NoSettings;

    fn new(_: NoSettings) -> Result<Self> {
        argo::check_directory().map(|()| Self)
    }

    fn operations(&self, kind: &Kind) -> Result<Operations> {
        let mut offered = Scripts::of(kind)?.check()?;
        if !offered.contains(Operations::HEALTH)
            && let Some(script) = argo::script_for(kind)?
        {
            vm::check(&script)?;
            offered |= Operations::HEALTH;
        }
        Ok(offered)
    }

    fn replicas(&self, kind: &Kind, template: &Value) -> Result<Option<Replicas>> {
        let [count, requirements] = Scripts::of(kind)?.call(Function::GetReplicas, &[template])?;
        replicas(&count, requirements).map(Some)
    }

    fn components(&self, kind: &Kind, template: &Value) -> Result<Vec<(String, Replicas)>> {
        let [components] = Scripts::of(kind)?.call(Function::GetComponents, &[template])?;
        let component = |it: Value| {
            let name =
                it["name"].as_str().ok_or("GetComponents must give each component a `name`")?;
            let count = it.get("replicas").cloned().unwrap_or(0.into());
            Ok((name.into(), replicas(&count, it["replicaRequirements"].clone())?))
        };
        list(Function::GetComponents, components)?.into_iter().map(component).collect()
    }

    fn set_replicas(&self, kind: &Kind, manifest: &mut Value, count: u32) -> Result<()> {
        let [revised] =
            Scripts::of(kind)?.call(Function::ReviseReplica, &[manifest, &count.into()])?;
        *manifest = map(Function::ReviseReplica, revised)?;
        Ok(())
    }

    fn dependencies(&self, kind: &Kind, manifest: &Value) -> Result<Vec<Dependency>> {
        let mut found = Vec::new();
        for [listed] in Scripts::of(kind)?.call_each(Function::GetDependencies, &[manifest])? {
            found.extend(list(Function::GetDependencies, listed)?);
        }
        let mut distinct = Vec::new();
        for named in &found {
            let dependency = dependency(named)?;
            if !distinct.contains(&dependency) {
                distinct.push(dependency);
            }
        }
        Ok(distinct)
    }

    fn health(&self, kind: &Kind, observed: &Value) -> Result<Health> {
        let [answer] =
            match Scripts::of(kind)?.call_each(Function::InterpretHealth, &[observed])?.pop() {
                Some(answer) => answer,
                None => return argo::health(kind, observed),
            };
        let has_reported = observed["status"].as_object().is_some_and(|it| !it.is_empty());
        let state = match answer.as_bool().ok_or("InterpretHealth must return true or false")? {
            true => State::Healthy,
            false if has_reported => State::Degraded,
            false => State::Progressing,
        };
        Ok(Health::new(state, ""))
    }

    fn reflect_status(&self, kind: &Kind, observed: &Value) -> Result<Value> {
        let [status] = Scripts::of(kind)?.call(Function::ReflectStatus, &[observed])?;
        map(Function::ReflectStatus, status)
    }

    fn aggregate_status(&self, kind: &Kind, template: &Value, reports: &[Report]) -> Result<Value> {
        let items =
            reports.iter().map(|report| status_item(report, &template["metadata"]["generation"]));
        let items = if reports.is_empty() { Value::Null } else { items.collect() };
        let [object] = Scripts::of(kind)?.call(Function::AggregateStatus, &[template, &items])?;
        let status = map(Function::AggregateStatus, object)?["status"].take();
        Ok(if status.is_null() { json!({}) } else { status })
    }

    fn retain(&self, kind: &Kind, desired: &mut Value, observed: &Value) -> Result<()> {
        let [retained] = Scripts::of(kind)?.call(Function::Retain, &[desired, observed])?;
        *desired = map(Function::Retain, retained)?;
        Ok(())
    }
}

fn replicas(count: &Value, requirements: Value) -> Result<Replicas> {
    let count = count.as_u64().and_then(|count| count.try_into().ok()).ok_or_else(|| {
        let given = if count.is_null() { "nil".into() } else if count.is_number() { count.to_string() } else { "no number".into() };
        format!("a count from GetReplicas or GetComponents must be a whole number, and the kind's customization gave {given}")
    })?;
    Ok(Replicas { count, requirements: Some(requirements).filter(|it| !it.is_null()) })
}

fn map(function: Function, result: Value) -> Result<Value> {
    if result.is_object() {
        Ok(result)
    } else {
        Err(format!("{function:?} must return a table with named fields").into())
    }
}

fn list(function: Function, result: Value) -> Result<Vec<Value>> {
    match result {
        Value::Array(items) => Ok(items),
        // A script's own empty table is neither a list nor a map.
        _ if result.is_null() || result == json!({}) => Ok(Vec::new()),
        _ => Err(format!("{function:?} must return a list").into()),
    }
}

fn dependency(named: &Value) -> Result<Dependency> {
    let text = |key| named[key].as_str().unwrap_or_default().to_owned();
    let selector = Option::<LabelSelector>::deserialize(&named["labelSelector"])?;
    Ok(Dependency {
        api_version: text("apiVersion"),
        kind: text("kind"),
        namespace: text("namespace"),
        name: text("name"),
        label_selector: selector.unwrap_or_default().to_text()?,
    })
}

/// An entry of a binding's `aggregatedStatus`.
fn status_item(report: &Report, generation: &Value) -> Value {
    let health = match report.state {
        State::Healthy => "Healthy",
        State::Degraded => "Unhealthy",
        State::Progressing | State::Unknown => "Unknown",
    };
    let mut item = json!({"clusterName": report.member, "applied": report.applied, "health": health, "status": report.status});
    // Scripts expect this from an annotation that Karmada writes, and Moorline does not.
    if let Some(status) = item["status"].as_object_mut().filter(|_| report.up_to_date) {
        status.insert(customization::TEMPLATE_GENERATION.into(), generation.clone());
    }
    item
}

moorline_sdk::export_interpreter!(Lua);

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(field: &str, scripts: &[&str]) -> Kind {
        let customization = |script| {
            let spec = json!({"customizations": {field: {"luaScript": script}}});
            json!({"metadata": {"name": "c"}, "spec": spec}).to_string().into()
        };
        Kind {
            customizations: scripts.iter().map(customization).collect(),
            ..Kind::new("a.test/v1", "A")
        }
    }

    #[test]
    fn what_a_script_does_not_touch_comes_back_exactly() {
        let kind = kind(
            "replicaRevision",
            &["function ReviseReplica(o, n) o.spec.size = n o.spec.made = {} return o end"],
        );
        let spec = json!({"list": [], "map": {}, "none": null, "big": 9007199254740993_u64, "half": 0.5, "one": 1.0,
            "nested": [{"args": []}, {}, null], "size": 9});
        let mut manifest = json!({"spec": spec});
        Lua.set_replicas(&kind, &mut manifest, 2).unwrap();
        let mut want = json!({"spec": spec});
        want["spec"]["size"] = 2.into();
        assert_eq!(manifest, want);
    }

    #[test]
    fn no_call_sees_the_globals_of_another() {
        let kind = kind(
            "healthInterpretation",
            &[
                "seen = seen ~= nil or string.seen == true string.seen = true function InterpretHealth() return not seen end",
            ],
        );
        for _ in 0..2 {
            assert_eq!(Lua.health(&kind, &json!({})).unwrap().state, State::Healthy);
        }
    }

    #[test]
    fn the_dependencies_of_several_scripts_add_up() {
        let script = |name| {
            format!(
                "function GetDependencies() return {{{{apiVersion = 'v1', kind = 'Secret', name = '{name}'}}}} end"
            )
        };
        let kind = kind(
            "dependencyInterpretation",
            &[&script("a"), "function GetDependencies() return {} end", &script("b"), &script("a")],
        );
        assert_eq!(
            Lua.dependencies(&kind, &json!({})).unwrap(),
            ["a", "b"].map(|it| Dependency::named("v1", "Secret", it))
        );
    }

    #[test]
    fn a_mistake_names_the_customization_and_the_cause() {
        let sound = "function GetReplicas() return 1 end";
        for (field, scripts, want) in [
            ("replicaResource", &["function GetReplicas( end"][..], "c/replicaResource:1:"),
            (
                "replicaResource",
                &["function getReplicas() end"],
                "must define the function GetReplicas",
            ),
            (
                "replicaResource",
                &["function GetReplicas(o) return o.spec.size end"],
                "c/replicaResource:1: attempt to index",
            ),
            (
                "replicaResource",
                &["function GetReplicas() return 'many' end"],
                "must be a whole number",
            ),
            (
                "replicaResource",
                &["function GetReplicas() local t = {} t.t = t return 1, t end"],
                "nested",
            ),
            ("replicaResource", &["function GetReplicas() return io.open('/') end"], "'io'"),
            ("replicaResource", &[sound, sound], "both have `replicaResource`"),
            ("replicaResources", &[sound], "did you mean `replicaResource`"),
        ] {
            let kind = kind(field, scripts);
            let error =
                Lua.operations(&kind).and_then(|_| Lua.replicas(&kind, &json!({}))).unwrap_err();
            assert!(error.to_string().contains(want), "{scripts:?}: {error}");
        }
    }
}
