//! Prefers the members with the lowest cost.

use moorline_sdk::scorer::{Binding, Scorer};
use moorline_sdk::{Member, Result};
use serde::Deserialize;

/// What the operator may write under `settings`.
#[derive(Deserialize)]
struct Settings {
    /// The label in which each member has its cost, a whole number.
    label: Option<String>,
}

struct Cheapest {
    label: String,
}

impl Scorer for Cheapest {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self> {
        Ok(Self { label: settings.label.unwrap_or_else(|| "cost".into()) })
    }

    fn score(&self, _: &Binding, members: &[Member]) -> Result<Vec<i32>> {
        let cost = |member: &Member| member.label(&self.label)?.parse::<u16>().ok();
        // A member whose cost is not known comes last.
        Ok(members.iter().map(|member| -i32::from(cost(member).unwrap_or(u16::MAX))).collect())
    }
}

moorline_sdk::export_scorer!(Cheapest);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cheaper_member_scores_higher() -> Result<()> {
        let cheapest = Cheapest::new(moorline_sdk::parse_settings("{}")?)?;
        let members = [Member::new("a", &[("cost", "30")]), Member::new("b", &[("cost", "20")])];
        assert_eq!(cheapest.score(&Binding::from_json("{}"), &members)?, [-30, -20]);
        Ok(())
    }
}
