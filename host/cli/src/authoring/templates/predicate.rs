//! Keeps bindings away from members that have a label. Nothing new is placed on such a member,
//! and what is there already is not written.

use moorline_sdk::predicate::{Binding, Placement, Predicate, Timing};
use moorline_sdk::{Member, Result};
use serde::Deserialize;

/// What the operator may write under `settings`.
#[derive(Deserialize)]
struct Settings {
    label: Option<String>,
}

struct Freeze {
    label: String,
}

impl Predicate for Freeze {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self> {
        let label = settings.label.unwrap_or_else(|| "frozen".into());
        Ok(Self { label })
    }

    fn may_place(&self, _binding: &Binding, member: &Member) -> Result<Placement> {
        Ok(match member.label(&self.label) {
            Some(_) => Placement::Refuse(format!("it has the label {}", self.label)),
            None => Placement::Allow(format!("it lacks the label {}", self.label)),
        })
    }

    fn may_write(&self, _: &Binding, member: &Member, _: &[Member], _now: u64) -> Result<Timing> {
        Ok(match member.label(&self.label) {
            Some(_) => Timing::hold(format!("it has the label {}", self.label)),
            None => Timing::Proceed(format!("it lacks the label {}", self.label)),
        })
    }
}

moorline_sdk::export_predicate!(Freeze);

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_member_with_the_label_is_refused() -> Result<()> {
        let freeze = Freeze::new(Settings { label: None })?;
        let spec = json!({"resource": {"kind": "Deployment", "name": "web"}});
        let binding = Binding::from_json(json!({"spec": spec}).to_string());
        let place = |labels| freeze.may_place(&binding, &Member::new("prod", labels));

        assert!(matches!(place(&[("frozen", "yes")])?, Placement::Refuse(_)));
        assert!(matches!(place(&[])?, Placement::Allow(_)));
        Ok(())
    }
}
