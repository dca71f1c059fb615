//! Gives a finding for each rule whose expression over `object` and `member` is true.

use moorline_expression::{self as expression, Expression, Variables};
use moorline_sdk::audit::{Finding, Severity};
use moorline_sdk::{Member, Object, Result};
use serde::Deserialize;

const MAX_RULES: usize = 63;

#[derive(Deserialize)]
pub struct Rule {
    rule: String,
    when: String,
    #[serde(default = "medium", with = "SeverityName")]
    severity: Severity,
    message: Option<String>,
}

#[derive(Deserialize)]
#[serde(remote = "Severity", rename_all = "lowercase")]
enum SeverityName {
    Info,
    Low,
    Medium,
    High,
    Critical,
}

fn medium() -> Severity {
    Severity::Medium
}

pub struct Rules(Vec<(Expression, Finding)>);

impl Rules {
    pub fn new(rules: Option<Vec<Rule>>) -> Result<Self> {
        if rules.as_ref().is_some_and(|rules| !(1..=MAX_RULES).contains(&rules.len())) {
            return Err(format!("setting `findings`: list 1 to {MAX_RULES} rules").into());
        }
        let pod = serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "namespace": "a"}});
        let sample = variables(pod, &Member::new("a", &[]));
        let compile = |(index, Rule { rule, when, severity, message })| {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
            if !(1..=63).contains(&rule.len()) || !rule.bytes().all(is_plain) {
                return Err(format!(
                    "setting `findings[{index}].rule`: use 1 to 63 letters, digits, `-` and `_`"
                )
                .into());
            }
            let expression =
                Expression::compile(&format!("findings[{index}].when"), &when, &sample)?;
            let message = message.unwrap_or_else(|| format!("`{}` is true", when.trim()));
            Ok((expression, Finding { rule, severity, message }))
        };
        rules.into_iter().flatten().enumerate().map(compile).collect::<Result<_>>().map(Self)
    }

    /// A rule that cannot be evaluated must not hide what the others find.
    pub fn inspect(&self, object: &Object, member: &Member) -> Result<Vec<Finding>> {
        let variables = variables(object.parse()?, member);
        let findings = self.0.iter().filter_map(|(when, finding)| match when.holds(&variables) {
            Ok(holds) => holds.then(|| finding.clone()),
            Err(error) => Some(Finding::new(
                "rule-failed",
                finding.severity,
                format!("{}: {error}", finding.rule),
            )),
        });
        Ok(findings.collect())
    }
}

fn variables(object: serde_json::Value, member: &Member) -> Variables {
    vec![("object", expression::convert(object)), ("member", expression::member(member))]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_is_judged_by_itself() {
        let rules = r#"[{"rule": "broken", "when": "object.status.ready"}, {"rule": "no", "when": "false"},
            {"rule": "pod", "when": "object.kind == 'Pod'", "severity": "high", "message": "a pod"}]"#;
        let rules = Rules::new(serde_json::from_str(rules).unwrap()).unwrap();
        let found = rules
            .inspect(&Object::from_json(r#"{"kind": "Pod"}"#), &Member::new("a", &[]))
            .unwrap();
        assert!(found[0].rule == "rule-failed" && found[0].message.contains("no field `status`"));
        assert_eq!(found[1..], [Finding::new("pod", Severity::High, "a pod")]);
    }
}
