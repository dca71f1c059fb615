//! Writes the label selector of a manifest as lookups and dependencies take it.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::Result;

/// A selector as Kubernetes objects have it, such as a Deployment's `spec.selector`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct LabelSelector {
    match_labels: BTreeMap<String, String>,
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, Deserialize)]
struct Requirement {
    key: String,
    operator: String,
    #[serde(default)]
    values: Vec<String>,
}

impl LabelSelector {
    /// As kubectl's `--selector` takes it.
    pub fn to_text(&self) -> Result<String> {
        let labels = self.match_labels.iter().map(|(key, value)| Ok(format!("{key}={value}")));
        let expressions = self.match_expressions.iter().map(|it| match it.operator.as_str() {
            "In" => Ok(format!("{} in ({})", it.key, it.values.join(","))),
            "NotIn" => Ok(format!("{} notin ({})", it.key, it.values.join(","))),
            "Exists" => Ok(it.key.clone()),
            "DoesNotExist" => Ok(format!("!{}", it.key)),
            other => Err(format!("`{other}` is no operator of a label selector").into()),
        });
        Ok(labels.chain(expressions).collect::<Result<Vec<_>>>()?.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_of_a_selector_is_written() {
        let selector = r#"{"matchLabels": {"a": "1"}, "matchExpressions": [
            {"key": "b", "operator": "NotIn", "values": ["2", "3"]}, {"key": "c", "operator": "DoesNotExist"}]}"#;
        let selector: LabelSelector = serde_json::from_str(selector).unwrap();
        assert_eq!(selector.to_text().unwrap(), "a=1,b notin (2,3),!c");
    }
}
