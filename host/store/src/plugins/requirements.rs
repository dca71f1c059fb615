//! What a plugin's configuration needs the fleet to have. A guard that fits nothing guards nothing, so it is refused.

use moorline_core::resource::{ResourceInfo, built_in_types};
use moorline_core::text::{self, printable};
use moorline_sandbox::wit::lifecycle::GroupKind;
use moorline_sdk::{Member, MemberSelector, fits_pattern};

use super::matching::{names_group, names_kind};
use super::{Match, Spec, Targets, built_in};

pub const UNMATCHED_FIX: &str = "correct it, or set `allowUnmatched: true` under `match`";

#[derive(Clone)]
pub struct Requirements {
    pub matching: Match,
    /// The kinds that the plugin itself asks for.
    pub wanted: Vec<GroupKind>,
    pub(super) selectors: Vec<(String, MemberSelector)>,
    /// They were met once. What cannot be seen now, as while a member is down, is then taken to be there still.
    pub were_met: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unmatched {
    #[error("it names members, and the hub has not said yet which there are")]
    TooEarly,
    #[error("{0}; {UNMATCHED_FIX}")]
    Type(String),
    #[error("{0}; {UNMATCHED_FIX}")]
    Member(String),
    #[error("{0}; {UNMATCHED_FIX}")]
    Selector(String),
}

impl Requirements {
    pub fn new(name: &str, spec: &Spec, wanted: Vec<GroupKind>) -> Self {
        let selectors = built_in::member_selectors(spec.code_name(name), &spec.settings);
        Self { matching: spec.matching.clone(), wanted, selectors, were_met: false }
    }

    pub fn check(&self, targets: &dyn Targets) -> Result<(), Unmatched> {
        if self.matching.allow_unmatched {
            return Ok(());
        }
        if !self.were_met {
            self.check_types(targets).map_err(Unmatched::Type)?;
        }
        if self.matching.members.is_none() && self.selectors.is_empty() {
            return Ok(());
        }
        let known = targets.members();
        match self.check_members(&known.members) {
            Err(_) if self.were_met && !known.is_complete => Ok(()),
            Err(_) if targets.is_pending() => Err(Unmatched::TooEarly),
            outcome => outcome,
        }
    }

    pub fn check_members(&self, members: &[Member]) -> Result<(), Unmatched> {
        if self.matching.allow_unmatched {
            return Ok(());
        }
        let names = || members.iter().map(|member| &member.name);
        for pattern in self.matching.members.iter().flatten() {
            if pattern != "*" && !names().any(|name| fits_pattern(pattern, name)) {
                let hint = hint(text::nearest(pattern, names()));
                let problem = format!("`match.members` has `{pattern}`, which is no member{hint}");
                return Err(Unmatched::Member(printable(&problem)));
            }
        }
        self.selectors.iter().try_for_each(|(place, selector)| {
            let Some(why) = selector.unmatched(members) else { return Ok(()) };
            Err(Unmatched::Selector(printable(&format!("in `{place}`, {why}"))))
        })
    }

    /// What is to be blocked in its place: all that the part which fits nothing may have meant.
    pub fn widened(mut self, targets: &dyn Targets) -> Self {
        if let Err(Unmatched::Type(_)) = self.check(targets) {
            self.matching.groups = None;
            self.matching.kinds = None;
        }
        if let Err(Unmatched::Member(_) | Unmatched::TooEarly) = self.check(targets) {
            self.matching.members = None;
        }
        self
    }

    fn check_types(&self, targets: &dyn Targets) -> Result<(), String> {
        let named = self.wanted.iter().filter(|it| it.group != "*" && it.kind != "*");
        let named = named.map(|it| ResourceInfo::usual(&it.group, "", &it.kind));
        let named: Vec<_> = named.chain([crate::propagation_event::info().clone()]).collect();
        let exists = |is_it: &dyn Fn(&ResourceInfo) -> bool| {
            named.iter().any(is_it) || targets.has_type(&is_it)
        };
        let check = |key: &str, pattern: &String, names: fn(&str, &ResourceInfo) -> bool| {
            let is_covered = |info: &ResourceInfo| self.matching.covers_type(info, &self.wanted);
            let is_taken = |info: &ResourceInfo| Match::default().covers_type(info, &self.wanted);
            let problem = if exists(&|info| names(pattern, info) && is_covered(info)) {
                return Ok(());
            } else if !exists(&|info| names(pattern, info)) {
                let kinds = built_in_types().iter().map(|info| &info.kind);
                let meant =
                    kinds.filter(|kind| key == "kinds" && text::edit_distance(pattern, kind) <= 2);
                let hint = hint(meant.min_by_key(|kind| text::edit_distance(pattern, kind)));
                format!("which neither the hub nor any member has{hint}")
            } else if !exists(&|info| names(pattern, info) && is_taken(info)) {
                "which the plugin does not take".into()
            } else {
                "but `match.groups` and `match.kinds` have nothing in common there".into()
            };
            Err(printable(&format!("`match.{key}` has `{pattern}`, {problem}")))
        };
        let Match { groups, kinds, .. } = &self.matching;
        // A mistyped kind leaves its group with nothing too, and is the better thing to name.
        let is_unknown = |kind: &&String| !exists(&|info| names_kind(kind, info));
        kinds
            .iter()
            .flatten()
            .filter(is_unknown)
            .try_for_each(|it| check("kinds", it, names_kind))?;
        groups.iter().flatten().try_for_each(|group| check("groups", group, names_group))?;
        kinds.iter().flatten().try_for_each(|kind| check("kinds", kind, names_kind))
    }
}

fn hint(meant: Option<&String>) -> String {
    meant.map(|name| format!(" (did you mean `{name}`?)")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_match_that_can_fit_nothing_is_refused_with_its_cause() {
        let pods_only = || vec![GroupKind { group: String::new(), kind: "Pod".into() }];
        for (matching, wanted, problem) in [
            ("{kinds: [po, deployments.apps, 'Secret*']}", vec![], None),
            (
                "{kinds: [Pod, Pdo]}",
                vec![],
                Some("`Pdo`, which neither the hub nor any member has (did you mean `Pod`?)"),
            ),
            ("{kinds: [Pdo], allowUnmatched: true}", vec![], None),
            ("{groups: [v1], kinds: [Pod]}", vec![], Some("`match.groups` has `v1`")),
            ("{groups: [apps], kinds: [Pod]}", vec![], Some("nothing in common")),
            ("{kinds: [Secret]}", pods_only(), Some("`Secret`, which the plugin does not take")),
            ("{members: ['prod-*']}", vec![], Some("`prod-*`, which is no member")),
        ] {
            let spec: Spec = moorline_core::yaml::settings(&format!("match: {matching}")).unwrap();
            let found = Requirements::new("a", &spec, wanted)
                .check(&crate::plugins::fixture::FixedMembers(&[]))
                .err();
            let found = found.map(|unmatched| unmatched.to_string());
            assert_eq!(found.is_some(), problem.is_some(), "{matching}: {found:?}");
            assert!(found.iter().zip(problem).all(|(found, it)| found.contains(it)), "{found:?}");
        }
    }

    #[test]
    fn the_selectors_of_the_built_in_gates_must_fit_too() {
        let members = [Member::new("east", &[("stage", "canary")])];
        for (name, settings, fits) in [
            ("staged-rollout", "{label: stage, waves: [values: [canary]]}", true),
            ("staged-rollout", "{label: stage, waves: [values: [cnaary]]}", false),
            ("staged-rollout", "{waves: [selector: {names: [west]}]}", false),
            ("change-window", "{windows: [members: {matchLabels: {stage: main}}]}", false),
            ("change-window", "{windows: [members: {names: [west], allowUnmatched: true}]}", true),
            ("change-window", "{windows: [{}]}", true),
        ] {
            let spec: Spec =
                moorline_core::yaml::settings(&format!("settings: {settings}")).unwrap();
            let outcome = Requirements::new(name, &spec, Vec::new()).check_members(&members);
            assert_eq!(outcome.is_ok(), fits, "{settings}");
        }
    }
}
