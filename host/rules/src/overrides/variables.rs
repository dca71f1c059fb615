//! Puts a member's name and labels into a rule's values, as for `${member.labels.region}`.

use serde_json::{Value, json};

use super::Overriders;
use crate::member::Traits;

const OPENING: &str = "${member.";

/// An error starts with the name of the overrider that failed.
pub fn expanded(overriders: &Overriders, member: &Traits) -> Result<Overriders, String> {
    let mut expanded = json!(overriders);
    for (name, value) in expanded.as_object_mut().into_iter().flatten() {
        expand_within(value, member).map_err(|problem| format!("{name} {problem}"))?;
    }
    Ok(serde_json::from_value(expanded).unwrap_or_else(|_| overriders.clone()))
}

fn expand_within(value: &mut Value, member: &Traits) -> Result<(), String> {
    match value {
        Value::Object(map) => map.values_mut().try_for_each(|it| expand_within(it, member)),
        Value::Array(list) => list.iter_mut().try_for_each(|it| expand_within(it, member)),
        Value::String(text) => expand(text, member).map(|expanded| *text = expanded),
        _ => Ok(()),
    }
}

fn expand(mut text: &str, member: &Traits) -> Result<String, String> {
    if let Some(typo) = ["${members.", "${ member."].iter().find(|typo| text.contains(**typo)) {
        return Err(format!("has `{typo}`; write `{OPENING}`"));
    }
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once(OPENING) {
        if let Some(before) = before.strip_suffix('$') {
            expanded.extend([before, OPENING]);
            text = after;
            continue;
        }
        let (variable, rest) = after.split_once('}').unwrap_or_default();
        expanded.extend([before, value_of(variable, member)?]);
        text = rest;
    }
    Ok(expanded + text)
}

fn value_of<'a>(variable: &str, member: &'a Traits) -> Result<&'a str, String> {
    let found = match variable {
        "name" => Some(&member.name),
        "region" => member.region.as_ref(),
        "provider" => member.provider.as_ref(),
        _ => member.labels.get(variable.strip_prefix("labels.").ok_or(
            "has an unknown `${member.…}`; write name, region, provider or labels.KEY after the dot",
        )?),
    };
    found.map(String::as_str).ok_or_else(|| {
        format!(
            "uses `member.{variable}`, which {} lacks; set that, or narrow the rule",
            member.name
        )
    })
}
