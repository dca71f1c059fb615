//! A template with a jurisdiction label is placed only on members that have the same label.

use moorline_sdk::predicate::{Binding, Placement, Predicate};
use moorline_sdk::{Member, Result};
use serde::Deserialize;

#[derive(Deserialize)]
struct DataResidency {
    label: String,
}

impl Predicate for DataResidency {
    type Settings = Self;

    fn new(settings: Self) -> Result<Self> {
        if settings.label.is_empty() {
            return Err("`label` is empty; name the label that holds the jurisdiction".into());
        }
        Ok(settings)
    }

    fn may_place(&self, binding: &Binding, member: &Member) -> Result<Placement> {
        // A binding carries the labels of its template.
        let Some(home) = binding.object.label(&self.label) else {
            return Ok(Placement::Allow("it may go anywhere".into()));
        };
        Ok(match member.label(&self.label) {
            Some(place) if place == home => Placement::Allow(format!("the member is in {home}")),
            Some(place) => Placement::Refuse(format!("it must stay in {home}, not go to {place}")),
            None => Placement::Refuse(format!("the member lacks the label {}", self.label)),
        })
    }
}

moorline_sdk::export_predicate!(DataResidency);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_labelled_template_goes_only_where_the_label_is_the_same() -> Result<()> {
        let residency = DataResidency::new(DataResidency { label: "in".into() })?;
        let bound = Binding::from_json(r#"{"metadata":{"labels":{"in":"eu"}}}"#);
        for (binding, labels, allowed) in [
            (&bound, &[("in", "eu")][..], true),
            (&bound, &[("in", "us")], false),
            (&bound, &[], false),
            (&Binding::from_json("{}"), &[("in", "us")], true),
        ] {
            let placement = residency.may_place(binding, &Member::new("prod", labels))?;
            assert_eq!(matches!(placement, Placement::Allow(_)), allowed, "{labels:?}");
        }
        Ok(())
    }
}
