//! Which members, types, namespaces and directions a plugin is for.

use anyhow::{Result, ensure};
use moorline_core::resource::ResourceInfo;
use moorline_sandbox::LookupGrant;
use moorline_sandbox::wit::declarations::Directions;
use moorline_sandbox::wit::lifecycle::GroupKind;
use moorline_sandbox::wit::lookup;
use moorline_sdk::{fits_pattern, written};
use serde::{Deserialize, Serialize};

/// A list that is left out matches everything, except that the default direction is inbound.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Match {
    #[serde(deserialize_with = "written", skip_serializing_if = "Option::is_none")]
    pub members: Option<Vec<String>>,
    #[serde(deserialize_with = "written", skip_serializing_if = "Option::is_none")]
    pub groups: Option<Vec<String>>,
    #[serde(deserialize_with = "written", skip_serializing_if = "Option::is_none")]
    pub kinds: Option<Vec<String>>,
    #[serde(deserialize_with = "written", skip_serializing_if = "Option::is_none")]
    pub namespaces: Option<Vec<String>>,
    #[serde(deserialize_with = "written", skip_serializing_if = "Option::is_none")]
    pub directions: Option<Vec<Direction>>,
    #[serde(deserialize_with = "written", skip_serializing_if = "Option::is_none")]
    pub questions: Option<Vec<Question>>,
    /// Lets the plugin's configuration name members, labels and kinds that the fleet does not have yet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_unmatched: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Inbound,
    Outbound,
}

/// What a predicate is asked, in the order in which a binding meets them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Question {
    #[serde(rename = "maySync")]
    Sync,
    #[serde(rename = "mayPlace")]
    Place,
    #[serde(rename = "mayWrite")]
    Write,
}

impl Match {
    pub(super) fn check(&self) -> Result<()> {
        let Self { members, groups, kinds, namespaces, directions, questions, .. } = self;
        let lengths = [members, groups, kinds, namespaces].map(|list| list.as_ref().map(Vec::len));
        let choices = [directions.as_ref().map(Vec::len), questions.as_ref().map(Vec::len)];
        let keys = ["members", "groups", "kinds", "namespaces", "directions", "questions"];
        for (key, length) in keys.into_iter().zip(lengths.into_iter().chain(choices)) {
            ensure!(
                length != Some(0),
                "`match.{key}` is empty, so nothing would match; leave it out, or set `enabled: false`"
            );
        }
        Ok(())
    }

    /// Takes the directions that a filter declares, or refuses those that it does not.
    pub fn fit_directions(&mut self, declared: Directions) -> Result<()> {
        let all = [
            (Direction::Inbound, Directions::INBOUND, "inbound"),
            (Direction::Outbound, Directions::OUTBOUND, "outbound"),
        ];
        if declared == Directions::empty() {
            return Ok(());
        }
        let supported = all.iter().filter(|(_, flag, _)| declared.contains(*flag));
        let chosen = self.directions.get_or_insert_with(|| supported.map(|it| it.0).collect());
        for (direction, flag, name) in all {
            ensure!(
                declared.contains(flag) || !chosen.contains(&direction),
                "`match.directions` has `{name}`, for which the filter is not made; remove that"
            );
        }
        Ok(())
    }

    pub fn goes(&self, direction: Direction) -> bool {
        self.directions
            .as_ref()
            .map_or(direction == Direction::Inbound, |directions| directions.contains(&direction))
    }

    /// `wanted` is what the plugin itself asks for.
    pub fn covers_type(&self, info: &ResourceInfo, wanted: &[GroupKind]) -> bool {
        let any = |patterns: &Option<Vec<String>>, names: fn(&str, &ResourceInfo) -> bool| {
            patterns.as_ref().is_none_or(|list| list.iter().any(|pattern| names(pattern, info)))
        };
        is_wanted(info, wanted) && any(&self.groups, names_group) && any(&self.kinds, names_kind)
    }

    pub fn covers_question(&self, question: Question) -> bool {
        self.questions.as_ref().is_none_or(|questions| questions.contains(&question))
    }

    pub fn covers_member(&self, member: &str) -> bool {
        admits(&self.members, member)
    }

    pub fn covers_namespace(&self, namespace: &str) -> bool {
        admits(&self.namespaces, namespace)
    }
}

fn is_wanted(info: &ResourceInfo, wanted: &[GroupKind]) -> bool {
    let is_it = |GroupKind { group, kind }: &GroupKind| {
        [&*info.id.group, "*"].contains(&&**group)
            && [&*info.kind, &info.id.plural, "*"].contains(&&**kind)
    };
    wanted.is_empty() || wanted.iter().any(is_it)
}

pub(super) fn names_group(pattern: &str, info: &ResourceInfo) -> bool {
    let group = &info.id.group;
    fits_pattern(pattern, group) || (group.is_empty() && fits_pattern(pattern, "core"))
}

/// As kubectl reads it: a kind, a plural or a short name, then perhaps a group, or a version and a group.
pub fn names_kind(pattern: &str, info: &ResourceInfo) -> bool {
    let (word, place) = pattern.split_once('.').unwrap_or((pattern, "*"));
    let is_version = |text: &str| {
        text.strip_prefix('v').is_some_and(|rest| rest.starts_with(|it: char| it.is_ascii_digit()))
    };
    let after_version = place.split_once('.').filter(|(version, _)| is_version(version));
    let is_in_group =
        names_group(place, info) || after_version.is_some_and(|(_, it)| names_group(it, info));
    let mut names = [&info.kind, &info.id.plural, &info.singular].into_iter();
    is_in_group
        && (names.any(|name| fits_pattern(word, name))
            || info.short_names.iter().any(|short| short.eq_ignore_ascii_case(word)))
}

pub fn check_lookup_grant(
    grant: &LookupGrant,
    is_on_hub: bool,
    info: &ResourceInfo,
) -> Result<(), lookup::Error> {
    let (key, granted) = if is_on_hub { ("hub", &grant.hub) } else { ("mirror", &grant.mirror) };
    if granted.iter().any(|pattern| names_kind(pattern, info)) {
        return Ok(());
    }
    let name = format!("{}.{}", info.kind, info.id.group);
    let name = name.trim_end_matches('.');
    let present = if granted.is_empty() {
        String::new()
    } else {
        format!(", which has only {}", granted.join(", "))
    };
    Err(lookup::Error::Denied(format!(
        "it may not look up {name}; add that to `grants.lookups.{key}`{present}"
    )))
}

fn admits(patterns: &Option<Vec<String>>, name: &str) -> bool {
    patterns.as_ref().is_none_or(|list| list.iter().any(|pattern| fits_pattern(pattern, name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_read_as_kubectl_reads_it() {
        let deployments = ResourceInfo::usual("apps", "v1", "Deployment");
        for name in
            "Deployment deployments deploy deploy.apps deployments.v1.apps *.apps".split(' ')
        {
            assert!(names_kind(name, &deployments), "{name}");
        }
        for name in ["Deploymnet", "deployments.batch", "po"] {
            assert!(!names_kind(name, &deployments), "{name}");
        }
    }

    #[test]
    fn a_filter_runs_only_in_the_directions_that_it_declares() {
        for (text, declared, goes) in [
            ("{}", Directions::empty(), Some([true, false])),
            ("{}", Directions::OUTBOUND, Some([false, true])),
            ("{}", Directions::all(), Some([true, true])),
            ("{directions: [outbound]}", Directions::all(), Some([false, true])),
            ("{directions: [inbound]}", Directions::OUTBOUND, None),
        ] {
            let mut matching: Match = moorline_core::yaml::settings(text).unwrap();
            let fitted = matching.fit_directions(declared).ok();
            let found = [Direction::Inbound, Direction::Outbound].map(|it| matching.goes(it));
            assert_eq!(fitted.map(|()| found), goes, "{text} {declared:?}");
        }
    }

    #[test]
    fn a_match_narrows_what_the_plugin_asks_for() {
        let pods_only = [GroupKind { group: String::new(), kind: "Pod".into() }];
        for (text, wanted, covered) in [
            ("{}", &[][..], true),
            ("{kinds: [secrets]}", &[], true),
            ("{kinds: [Secret], groups: [core], members: ['prod-*-1']}", &[], true),
            ("{groups: ['']}", &[], true),
            ("{groups: [apps]}", &[], false),
            ("{members: [prod]}", &[], false),
            ("{members: ['*-eu-*-2']}", &[], false),
            ("{kinds: [Secret]}", &pods_only, false),
        ] {
            let matching: Match = moorline_core::yaml::settings(text).unwrap();
            assert_eq!(
                matching.covers_member("prod-eu-1")
                    && matching.covers_type(&ResourceInfo::usual("", "v1", "Secret"), wanted),
                covered,
                "{text}"
            );
        }
    }
}
