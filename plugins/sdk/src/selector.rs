//! Lets an operator choose members in a plugin's settings.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{Member, written};

/// A setting that chooses members: a Kubernetes label selector, which may also have `names`.
///
/// A member must pass every part, so `{}` chooses all.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Written")]
pub struct MemberSelector {
    names: Option<Vec<String>>,
    requirements: Vec<Requirement>,
    allow_unmatched: bool,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    rename_all = "camelCase",
    expecting = "`names`, `matchLabels` or `matchExpressions`"
)]
struct Written {
    #[serde(deserialize_with = "written")]
    names: Option<Vec<String>>,
    #[serde(deserialize_with = "written")]
    match_labels: Option<BTreeMap<String, String>>,
    #[serde(deserialize_with = "written")]
    match_expressions: Option<Vec<Requirement>>,
    allow_unmatched: bool,
}

#[derive(Clone, Debug, Deserialize)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl TryFrom<Written> for MemberSelector {
    type Error = String;

    fn try_from(
        Written { names, match_labels, match_expressions, allow_unmatched }: Written,
    ) -> Result<Self, String> {
        if names.as_ref().is_some_and(Vec::is_empty) {
            return Err("`names` is empty, so no member would match; leave it out".into());
        }
        let has_label_keys = match_labels.is_some() || match_expressions.is_some();
        let match_labels = match_labels.unwrap_or_default();
        let match_expressions = match_expressions.unwrap_or_default();
        if has_label_keys && match_labels.is_empty() && match_expressions.is_empty() {
            return Err("its labels are empty; name some, or leave the key out".into());
        }
        for Requirement { key, operator, values } in &match_expressions {
            let needs_values = matches!(operator, Operator::In | Operator::NotIn);
            if needs_values == values.is_empty() {
                let fix = if needs_values { "needs `values`" } else { "takes no `values`" };
                return Err(format!("`{operator:?}` on `{key}` {fix}"));
            }
        }
        let equalities = match_labels.into_iter().map(|(key, value)| Requirement {
            key,
            operator: Operator::In,
            values: vec![value],
        });
        let requirements = equalities.chain(match_expressions).collect();
        Ok(Self { names, requirements, allow_unmatched })
    }
}

impl MemberSelector {
    /// Chooses the members that have this label with one of these values.
    pub fn label_in(key: &str, values: Vec<String>) -> Self {
        let requirement = Requirement { key: key.into(), operator: Operator::In, values };
        Self { requirements: vec![requirement], ..Self::default() }
    }

    /// What it asks for that none of `members` has, in words; none if it says `allowUnmatched: true`.
    pub fn unmatched(&self, members: &[Member]) -> Option<String> {
        if self.allow_unmatched || (self.names.is_none() && self.requirements.is_empty()) {
            return None;
        }
        let mut names = self.names.iter().flatten();
        if let Some(name) = names.find(|name| members.iter().all(|member| member.name != **name)) {
            return Some(format!("there is no member `{name}`"));
        }
        let listed = self.requirements.iter().filter(|test| matches!(test.operator, Operator::In));
        let mut labels =
            listed.flat_map(|test| test.values.iter().map(move |value| (&test.key, value)));
        let is_lacking = |(key, value): &(&String, &String)| {
            members.iter().all(|member| member.label(key) != Some(value.as_str()))
        };
        if let Some((key, value)) = labels.find(is_lacking) {
            return Some(format!("no member has the label `{key}={value}`"));
        }
        let is_matched = members.iter().any(|member| self.matches(member));
        (!is_matched).then(|| "no member passes all of it".into())
    }

    /// Whether this member is chosen.
    pub fn matches(&self, member: &Member) -> bool {
        let is_met = |Requirement { key, operator, values }: &Requirement| {
            let value = member.label(key);
            let is_listed = values.iter().any(|listed| Some(listed.as_str()) == value);
            match operator {
                Operator::In => is_listed,
                Operator::NotIn => !is_listed,
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
            }
        };
        self.names.as_ref().is_none_or(|names| names.contains(&member.name))
            && self.requirements.iter().all(is_met)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{Result, parse_settings};

    fn parse(selector: &Value) -> Result<MemberSelector> {
        parse_settings(&selector.to_string())
    }

    fn expression(key: &str, operator: &str, values: &[&str]) -> Value {
        json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
    }

    #[test]
    fn a_member_must_pass_every_part() {
        let member = Member::new("east", &[("env", "prod")]);
        for (selector, chosen) in [
            (json!({}), true),
            (json!({"names": ["west", "east"], "matchLabels": {"env": "prod"}}), true),
            (json!({"names": ["west"], "matchLabels": {"env": "prod"}}), false),
            (json!({"names": ["east"], "matchLabels": {"env": "test"}}), false),
            (expression("env", "In", &["test", "prod"]), true),
            (expression("env", "NotIn", &["prod"]), false),
            (expression("tier", "NotIn", &["prod"]), true),
            (expression("tier", "Exists", &[]), false),
            (expression("tier", "DoesNotExist", &[]), true),
        ] {
            assert_eq!(parse(&selector).unwrap().matches(&member), chosen, "{selector}");
        }
    }

    #[test]
    fn what_no_member_has_is_named() {
        let members = [Member::new("east", &[("env", "prod")]), Member::new("west", &[])];
        for (selector, want) in [
            (json!({}), None),
            (json!({"names": ["east", "wset"]}), Some("there is no member `wset`")),
            (json!({"names": ["wset"], "allowUnmatched": true}), None),
            (
                expression("env", "In", &["prod", "tset"]),
                Some("no member has the label `env=tset`"),
            ),
            (expression("evn", "Exists", &[]), Some("no member passes all of it")),
            (expression("env", "NotIn", &["test"]), None),
        ] {
            assert_eq!(
                parse(&selector).unwrap().unmatched(&members).as_deref(),
                want,
                "{selector}"
            );
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (selector, want) in [
            (json!({"env": "prod"}), "unknown setting `env`"),
            (json!("env=prod"), "expected `names`, `matchLabels` or `matchExpressions`"),
            (json!({"names": []}), "`names` is empty"),
            (json!({"names": null}), "`names` is empty"),
            (json!({"matchLabels": null}), "its labels are empty"),
            (expression("env", "In", &[]), "`In` on `env` needs `values`"),
            (expression("env", "Exists", &["a"]), "`Exists` on `env` takes no `values`"),
            (expression("env", "Is", &["a"]), "expected one of `In`, `NotIn`"),
        ] {
            let error = parse(&selector).unwrap_err().to_string();
            assert!(error.contains(want), "{selector}: {error}");
        }
    }
}
