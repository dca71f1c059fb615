//! Finds the words of a selector that fit nothing, but would fit one member or template if a letter were corrected.
//!
//! A selector may name what is yet to come, so a word that merely fits nothing is no typo.

use std::fmt;

use serde_json::Value;

use crate::json::{at, text};
use crate::member::Traits;
use crate::selector::{ClusterAffinity, ResourceSelector};

/// With the value `true` on a policy, its words are taken as they are written.
pub const ALLOW_UNMATCHED: &str = "moorline.io/allow-unmatched";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Typo {
    pub typed: String,
    pub meant: String,
}

impl Typo {
    pub fn between(typed: &str, meant: &str) -> Option<Self> {
        is_typo(typed, meant).then(|| Self { typed: typed.into(), meant: meant.into() })
    }
}

impl fmt::Display for Typo {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "`{}`, which may be a typo for `{}`", self.typed, self.meant)
    }
}

/// Whether one letter was added, lost, changed or swapped, or only the case differs. Names of a series, such as `web-1`
/// and `web-2` or `zone-a` and `zone-b`, are not typos for each other.
pub fn is_typo(typed: &str, meant: &str) -> bool {
    fn series(name: &str) -> impl Iterator<Item = &str> {
        let words = name.split(|letter: char| !letter.is_alphabetic());
        words.filter(|word| word.len() > 1)
    }
    typed.len().abs_diff(meant.len()) <= 1
        && !series(typed).eq(series(meant))
        && strsim::damerau_levenshtein(&typed.to_lowercase(), &meant.to_lowercase()) <= 1
}

pub(crate) fn allows_unmatched(policy: &Value) -> bool {
    at(policy, "/metadata/annotations")[ALLOW_UNMATCHED] == "true"
}

/// The typo without which `is_chosen` would answer otherwise for `member`.
pub(crate) fn about_member<'a>(
    affinities: impl Iterator<Item = &'a ClusterAffinity>,
    member: &Traits,
    fleet: &[&Traits],
    is_chosen: impl Fn(&Traits) -> bool,
) -> Option<Typo> {
    let mut respellings = affinities.flat_map(|affinity| respellings(affinity, member, fleet));
    respellings.find(|(_, respelt)| is_chosen(respelt) != is_chosen(member)).map(|(typo, _)| typo)
}

pub(crate) fn in_name(typed: &str, member: &Traits, fleet: &[&Traits]) -> Option<Typo> {
    Typo::between(typed, &member.name).filter(|_| fleet.iter().all(|other| other.name != typed))
}

/// Each typo, with the member as it would be if it had that spelling.
fn respellings(
    affinity: &ClusterAffinity,
    member: &Traits,
    fleet: &[&Traits],
) -> Vec<(Typo, Traits)> {
    let names = affinity.cluster_names.iter().chain(&affinity.exclude);
    let mut found: Vec<_> = names
        .filter_map(|name| in_name(name, member, fleet))
        .map(|typo| (typo.clone(), Traits { name: typo.typed, ..member.clone() }))
        .collect();
    let with_label = |key: &String, value: &String| {
        let mut respelt = member.clone();
        respelt.labels.insert(key.clone(), value.clone());
        respelt
    };
    for (key, values) in affinity.label_selector.iter().flat_map(|selector| selector.terms()) {
        let Some(own) = member.labels.get(key) else {
            let near = member.labels.iter().filter_map(|(own, value)| {
                Some((Typo::between(key, own)?, with_label(key, value)))
            });
            found.extend(near);
            continue;
        };
        // Swapped letters are a typo on the member's side too, where others have the selector's spelling.
        let is_suspect = |value: &&String| {
            letters(value) == letters(own)
                || fleet.iter().all(|other| other.labels.get(key) != Some(value))
        };
        found.extend(
            values
                .iter()
                .filter(is_suspect)
                .filter_map(|value| Some((Typo::between(value, own)?, with_label(key, value)))),
        );
    }
    found
}

fn letters(word: &str) -> Vec<char> {
    let mut letters: Vec<_> = word.to_lowercase().chars().collect();
    letters.sort_unstable();
    letters
}

impl ResourceSelector {
    /// The typo without which it would select the template.
    pub fn typo_for(&self, template: &Value) -> Option<Typo> {
        type Field = fn(&mut ResourceSelector) -> &mut String;
        let fields: [(&str, Field); 4] = [
            ("/apiVersion", |selector| &mut selector.api_version),
            ("/kind", |selector| &mut selector.kind),
            ("/metadata/namespace", |selector| &mut selector.namespace),
            ("/metadata/name", |selector| &mut selector.name),
        ];
        let mut corrected = self.clone();
        let typo = fields.into_iter().find_map(|(pointer, field)| {
            let word = field(&mut corrected);
            let typo = Typo::between(word, text(template, pointer))?;
            word.clone_from(&typo.meant);
            Some(typo)
        });
        typo.filter(|_| corrected.selects(template))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn one_wrong_letter_is_a_typo_but_the_next_of_a_series_is_not() {
        for (typed, meant, want) in [
            ("wset", "west", true),
            ("West", "west", true),
            ("frontend", "front-end", true),
            ("bb", "b", true),
            ("west", "west", false),
            ("prod-east", "prod-west", false),
            ("member3", "member1", false),
            ("member10", "member1", false),
            ("us-east-1b", "us-east-1a", false),
            ("c", "a", false),
        ] {
            assert_eq!(is_typo(typed, meant), want, "{typed} for {meant}");
        }
    }

    #[test]
    fn a_typo_counts_only_where_it_decides_about_the_member() {
        let member = |name: &str, key: &str, value: &str| Traits {
            name: name.into(),
            labels: [(key.into(), value.into())].into(),
            ..Traits::default()
        };
        let labels =
            |key: &str, value: &str| json!({"labelSelector": {"matchLabels": {key: value}}});
        let not_in = json!([{"key": "evn", "operator": "NotIn", "values": ["prod"]}]);
        let west = || member("west", "env", "prod");
        for (affinity, member, typed) in [
            (json!({"exclude": ["wset"]}), west(), Some("wset")),
            (json!({"exclude": ["wset", "west"]}), west(), None),
            (json!({"exclude": ["test"]}), west(), None),
            (json!({"exclude": ["north"]}), west(), None),
            (labels("env", "prd"), west(), Some("prd")),
            (labels("env", "prod"), member("west", "evn", "prod"), Some("env")),
            (labels("env", "prod"), member("west", "env", "prdo"), Some("prod")),
            (labels("env", "prod"), member("west", "env", "retired"), None),
            (json!({"labelSelector": {"matchExpressions": not_in}}), west(), Some("evn")),
        ] {
            let other = Traits { name: "test".into(), ..west() };
            let parsed: ClusterAffinity = serde_json::from_value(affinity.clone()).unwrap();
            let admits = |member: &Traits| parsed.admits(member);
            let found = about_member([&parsed].into_iter(), &member, &[&member, &other], admits);
            assert_eq!(found.as_ref().map(|typo| &*typo.typed), typed, "{affinity}");
        }
    }
}
