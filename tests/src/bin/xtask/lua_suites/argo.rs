//! Argo CD's cases: an object, and the state and message that its kind's script must give.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use moorline_core::yaml;
use moorline_tests::Author;
use serde_json::{Value, json};

use super::{Outcomes, answer, files, named};

pub fn run(author: &Author, checkout: &Path) -> Result<Outcomes> {
    let root = checkout.join("resource_customizations");
    author.write("argo.yaml", json!({"grants": {"directory": {"path": root}}}).to_string())?;
    let mut outcomes = Outcomes::new();
    for list in files(&root)?.iter().filter(|it| it.ends_with("health_test.yaml")) {
        let cases: Value =
            yaml::settings(&yaml::read(list)?).context(list.display().to_string())?;
        for case in cases["tests"].as_array().into_iter().flatten() {
            // Go reads these keys in any case.
            let fields = case.as_object().into_iter().flatten();
            let case: Value = fields.map(|(key, it)| (key.to_lowercase(), it.clone())).collect();
            let input = list.with_file_name(case["inputpath"].as_str().unwrap_or_default());
            let name = input.strip_prefix(&root)?.display().to_string();
            outcomes.push((name, check(author, &input, &case["healthstatus"])));
        }
    }
    Ok(outcomes)
}

fn check(author: &Author, input: &Path, want: &Value) -> Result<()> {
    let object = yaml::documents::<Value>(&yaml::read(input)?)?.into_iter().find(Value::is_object);
    author.write("object.json", named(&object.context("it has no object")?).to_string())?;
    let got = answer(author, &["--config", "argo.yaml", "object.json"], "health")?;
    let state = match want["status"].as_str().unwrap_or_default() {
        "Suspended" => "progressing".into(),
        "Missing" | "" => "unknown".into(),
        other => other.to_lowercase(),
    };
    // The host puts a message on one line.
    let words = |it: &Value| {
        Vec::from_iter(it["message"].as_str().unwrap_or_default().split_whitespace()).join(" ")
    };
    ensure!(got["state"] == state && words(&got) == words(want), "it gives {got}, not {want}");
    Ok(())
}
