//! Karmada's cases: an operation, its arguments, and what the kind's customization must give.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use moorline_core::yaml;
use moorline_rules::quantity;
use moorline_sdk::LabelSelector;
use moorline_tests::Author;
use serde_json::{Value, json};

use super::{Outcomes, answer, files, named};

/// A case puts this where any value will do.
const ANY: &str = "{{EXCLUDE}}";

pub fn run(author: &Author, checkout: &Path) -> Result<Outcomes> {
    let root = checkout.join("pkg/resourceinterpreter/default/thirdparty/resourcecustomizations");
    let mut outcomes = Outcomes::new();
    for scripts in files(&root)?.iter().filter(|it| it.ends_with("customizations.yaml")) {
        for file in files(&scripts.with_file_name("testdata"))? {
            let place = file.strip_prefix(&root)?.display().to_string();
            let cases: Vec<Value> = yaml::documents(&yaml::read(&file)?).context(place.clone())?;
            for case in cases.iter().filter(|it| !it.is_null()) {
                outcomes.push((format!("{place} {}", case["name"]), check(author, scripts, case)));
            }
        }
    }
    Ok(outcomes)
}

fn check(author: &Author, scripts: &Path, case: &Value) -> Result<()> {
    let either = |first, second| named(case.get(first).unwrap_or(&case[second])).to_string();
    author.write("object.json", either("desiredObj", "observedObj"))?;
    author.write("observed.json", either("observedObj", "desiredObj"))?;
    author.write("statuses.json", case["statusItems"].to_string())?;
    let replicas = case["inputReplicas"].as_u64().unwrap_or_default();
    let args = format!(
        "object.json --observed observed.json --statuses statuses.json --replicas {replicas} --customizations"
    );
    let scripts = scripts.to_string_lossy();
    let args: Vec<_> = args.split(' ').chain([&*scripts]).collect();
    let ask = |operation| answer(author, &args, operation);
    let output = &case["output"];
    let (mut got, mut want) = match case["operation"].as_str().unwrap_or_default() {
        "InterpretHealth" => {
            ((ask("health")?["state"] == "healthy").into(), output["healthy"].clone())
        }
        "InterpretStatus" => (ask("reflectStatus")?, output["status"].clone()),
        "ReviseReplica" => (ask("setReplicas")?, named(&output["revised"])),
        "Retain" => (ask("retain")?, named(&output["retained"])),
        "AggregateStatus" => {
            let status = output["aggregatedStatus"].get("status").cloned();
            (ask("aggregateStatus")?, status.unwrap_or_else(|| json!({})))
        }
        "InterpretReplica" => {
            let requires = output.get("requires").cloned().unwrap_or_else(|| ANY.into());
            (
                typed(&ask("replicas")?),
                typed(&json!({"count": output["replica"], "requirements": requires})),
            )
        }
        "InterpretComponent" => {
            let component = |it: &Value| {
                let count = it["replicas"].as_u64().unwrap_or_default();
                json!({"name": it["name"], "replicas": {"count": count, "requirements": it["replicaRequirements"]}})
            };
            (
                sorted(items(&ask("components")?).cloned()),
                sorted(items(&output["components"]).map(component)),
            )
        }
        "InterpretDependency" => {
            let wanted =
                items(&output["dependencies"]).map(dependency).collect::<Result<Vec<_>>>()?;
            (sorted(items(&ask("dependencies")?).cloned()), sorted(wanted.into_iter()))
        }
        other => bail!("the operation `{other}` is not known"),
    };
    remove_open_fields(&mut got, &mut want);
    ensure!(got == want, "it differs:\n{}", yaml::diff(Some(want), Some(got)));
    Ok(())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn sorted(items: impl Iterator<Item = Value>) -> Value {
    let mut items: Vec<_> = items.map(|it| typed(&it)).collect();
    items.sort_by_key(|it| {
        ["apiVersion", "kind", "namespace", "name", "labelSelector"].map(|key| it[key].to_string())
    });
    items.into()
}

fn dependency(wanted: &Value) -> Result<Value> {
    let selector: Option<LabelSelector> = serde_json::from_value(wanted["labelSelector"].clone())?;
    let text =
        selector.unwrap_or_default().to_text().map_err(|error| anyhow::anyhow!("{error}"))?;
    let mut wanted = wanted.clone();
    wanted["labelSelector"] = text.into();
    Ok(wanted)
}

/// As Karmada compares its own types: an empty field is an absent one, and a quantity is its value.
fn typed(value: &Value) -> Value {
    let Value::Object(fields) = value else {
        return value
            .as_array()
            .map_or_else(|| value.clone(), |all| all.iter().map(typed).collect());
    };
    let fields = fields.iter().map(|(key, inner)| {
        match inner.as_object().filter(|_| key == "resourceRequest") {
            Some(amounts) => {
                let exact = |it| {
                    quantity::read(it).map_or_else(|| Value::clone(it), |it| it.to_string().into())
                };
                (key, amounts.iter().map(|(name, amount)| (name, exact(amount))).collect())
            }
            None => (key, typed(inner)),
        }
    });
    let empty = [json!(null), json!({}), json!([]), json!("")];
    fields.filter(|(_, inner)| !empty.contains(inner)).collect()
}

fn remove_open_fields(got: &mut Value, want: &mut Value) {
    match (got, want) {
        (Value::Object(got), Value::Object(want)) => want.retain(|key, wanted| {
            let is_open = wanted == ANY;
            match got.get_mut(key) {
                _ if is_open => drop(got.remove(key)),
                Some(inner) => remove_open_fields(inner, wanted),
                None => {}
            }
            !is_open
        }),
        (Value::Array(got), Value::Array(want)) => {
            got.iter_mut().zip(want).for_each(|(got, want)| remove_open_fields(got, want))
        }
        _ => {}
    }
}
