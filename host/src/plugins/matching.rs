//! Which members, types, namespaces and directions a plugin is for.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::sandbox::wit::lifecycle::GroupKind;
use crate::text::{self, slips};

/// What gates and masks are mostly for, so that a slip in one would let it through unseen.
const USUAL_KINDS: [&str; 7] =
    ["ConfigMap", "CronJob", "DaemonSet", "Deployment", "Secret", "Service", "StatefulSet"];

/// A list that is left out matches everything, except that the default direction is inbound.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Match {
    pub members: Option<Vec<String>>,
    pub groups: Option<Vec<String>>,
    pub kinds: Option<Vec<String>>,
    pub namespaces: Option<Vec<String>>,
    pub directions: Option<Vec<Direction>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Inbound,
    Outbound,
}

impl Match {
    pub(super) fn check(&self) -> Result<()> {
        let Self { members, groups, kinds, namespaces, directions } = self;
        let lengths = [members, groups, kinds, namespaces].map(|list| list.as_ref().map(Vec::len));
        let keys = ["members", "groups", "kinds", "namespaces", "directions"];
        for (key, length) in
            keys.into_iter().zip(lengths.into_iter().chain([directions.as_ref().map(Vec::len)]))
        {
            ensure!(
                length != Some(0),
                "`match.{key}` is empty, so nothing would match; leave it out, or set `enabled: false`"
            );
        }
        for typed in kinds.iter().flatten().filter(|_| groups.is_none()) {
            if let Some(kind) = mistaken_for(typed) {
                bail!(
                    "`match.kinds` has `{}`; write `{kind}`, or for a custom kind add `match.groups`",
                    text::printable(typed)
                );
            }
        }
        Ok(())
    }

    pub fn goes(&self, direction: Direction) -> bool {
        self.directions
            .as_ref()
            .map_or(direction == Direction::Inbound, |directions| directions.contains(&direction))
    }

    /// `names` are the type's kind and, if it is known, its plural. `wanted` is what the plugin itself asks for.
    pub fn covers_type(&self, group: &str, names: &[&str], wanted: &[GroupKind]) -> bool {
        let is_wanted = |wanted: &GroupKind| {
            [group, "*"].contains(&&*wanted.group)
                && (wanted.kind == "*" || names.contains(&&*wanted.kind))
        };
        (wanted.is_empty() || wanted.iter().any(is_wanted))
            && (admits(&self.groups, group) || (group.is_empty() && admits(&self.groups, "core")))
            && names.iter().any(|name| admits(&self.kinds, name))
    }

    pub fn covers_member(&self, member: &str) -> bool {
        admits(&self.members, member)
    }

    pub fn covers_namespace(&self, namespace: &str) -> bool {
        admits(&self.namespaces, namespace)
    }
}

/// The usual kind whose name or plural is one slip away.
fn mistaken_for(typed: &str) -> Option<&'static str> {
    let is_near = |kind: &&str| slips(typed, kind).min(slips(typed, &format!("{kind}s"))) == 1;
    USUAL_KINDS.into_iter().find(is_near).filter(|_| !typed.contains('*'))
}

fn admits(patterns: &Option<Vec<String>>, name: &str) -> bool {
    patterns.as_ref().is_none_or(|patterns| {
        patterns.iter().any(|pattern| fits(pattern.as_bytes(), name.as_bytes()))
    })
}

/// `*` stands for any text, and case does not matter.
fn fits(pattern: &[u8], mut name: &[u8]) -> bool {
    let mut parts = pattern.split(|&byte| byte == b'*');
    let (first, last) = (parts.next().unwrap_or_default(), parts.next_back());
    match name.split_at_checked(first.len()) {
        Some((start, rest)) if start.eq_ignore_ascii_case(first) => name = rest,
        _ => return false,
    }
    let Some(last) = last else { return name.is_empty() };
    for part in parts.filter(|part| !part.is_empty()) {
        let Some(at) =
            name.windows(part.len()).position(|window| window.eq_ignore_ascii_case(part))
        else {
            return false;
        };
        name = &name[at + part.len()..];
    }
    name.len().checked_sub(last.len()).is_some_and(|at| name[at..].eq_ignore_ascii_case(last))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_in_a_usual_kind_is_refused() {
        for (text, meant) in [
            ("kinds: [Pod, Deploymnet]", Some("Deployment")),
            ("kinds: [secerts]", Some("Secret")),
            ("kinds: [Deployment, deployments, 'Secret*', SealedSecret, Pool]", None),
            ("{kinds: [XService], groups: [example.com]}", None),
        ] {
            let refusal = crate::yaml::settings::<Match>(text).unwrap().check().err();
            let advice =
                refusal.map(|error| error.to_string().split('`').nth(5).unwrap().to_owned());
            assert_eq!(advice.as_deref(), meant, "{text}");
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
            let matching: Match = crate::yaml::settings(text).unwrap();
            assert_eq!(
                matching.covers_member("prod-eu-1")
                    && matching.covers_type("", &["Secret", "secrets"], wanted),
                covered,
                "{text}"
            );
        }
    }
}
