//! Finds objects that lack a label.

use moorline_sdk::audit::{Audit, Finding, Severity};
use moorline_sdk::{Member, Object, Result};
use serde::Deserialize;

/// What the operator may write under `settings`.
#[derive(Deserialize)]
struct Settings {
    label: Option<String>,
}

struct RequiredLabel {
    label: String,
}

impl Audit for RequiredLabel {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self> {
        Ok(Self { label: settings.label.unwrap_or_else(|| "team".into()) })
    }

    fn inspect(&self, object: &Object, _: &Member) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        if object.label(&self.label).is_none() {
            let message = format!("it lacks the label {}", self.label);
            findings.push(Finding::new("missing-label", Severity::Low, message));
        }
        Ok(findings)
    }
}

moorline_sdk::export_audit!(RequiredLabel);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_object_without_the_label_has_a_finding() -> Result<()> {
        let audit = RequiredLabel::new(moorline_sdk::parse_settings("{}")?)?;
        let inspect = |json| audit.inspect(&Object::from_json(json), &Member::new("prod", &[]));
        assert_eq!(inspect("{}")?[0].rule, "missing-label");
        assert_eq!(inspect(r#"{"metadata": {"labels": {"team": "shop"}}}"#)?, []);
        Ok(())
    }
}
