//! An entry of `syncResources`, as Clusterpedia has it, with our namespaces and label selector.

use kube::core::{Expression, Selector};
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use moorline_client::listwatch::Part;
use moorline_core::resource::{ResourceInfo, ResourceType, is_built_in_group};
use moorline_core::text;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::names::{is_called, without_prereleases};

/// Each costs a watch for each resource.
const MAX_NAMESPACES: usize = 256;

/// As many of a custom resource's versions as Clusterpedia takes when none is named.
const PREFERRED_VERSIONS: usize = 3;

/// Resources of one API group to mirror.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SyncResources {
    /// The API group: empty for the core group, `*` for all.
    pub group: String,
    /// Plural or singular names in any case, or `*`.
    pub resources: Vec<String>,
    /// The versions, or `*`. By default, a custom kind's three most preferred, and a built-in kind's stable ones.
    pub versions: Option<Vec<String>>,
    /// Those of `resources` whose Events are mirrored too, or `*`.
    pub events_involved_resources: Option<Vec<String>>,
    /// Only these namespaces, in place of the member's list.
    #[serde(default, deserialize_with = "moorline_sdk::written")]
    pub namespaces: Option<Vec<String>>,
    /// Only objects with these labels, in place of the member's selector.
    pub label_selector: Option<LabelSelector>,
}

/// Which objects the member is asked for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Narrowing {
    pub namespaces: Option<Vec<String>>,
    pub label_selector: Option<LabelSelector>,
}

/// An object is selected if it meets all of these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct LabelSelector {
    /// Labels that it must have, with these values.
    match_labels: BTreeMap<String, String>,
    /// Tests of single labels.
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Requirement {
    key: String,
    operator: Operator,
    /// For `In` and `NotIn` only.
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl SyncResources {
    pub(super) fn check(&self) -> Result<()> {
        ensure!(!self.resources.is_empty(), "`resources` is empty; name at least one, or `*`");
        self.narrowing(&Narrowing::default()).check()
    }

    pub(super) fn narrowing(&self, of_member: &Narrowing) -> Narrowing {
        Narrowing {
            namespaces: self.namespaces.clone().or_else(|| of_member.namespaces.clone()),
            label_selector: self
                .label_selector
                .clone()
                .or_else(|| of_member.label_selector.clone()),
        }
    }

    /// Each of its resources, spelled as kubectl would, with the types that it stands for.
    pub(super) fn find<'a>(
        &self,
        served: &'a [ResourceInfo],
    ) -> Vec<(String, Vec<&'a ResourceInfo>)> {
        if self.group == "*" {
            return vec![("*".into(), without_prereleases(served.iter().collect()))];
        }
        let find = |name: &String| {
            let named = served.iter().filter(|info| {
                info.id.group == self.group && (name == "*" || is_called(info, name))
            });
            let named: Vec<_> = named.collect();
            let usual = without_prereleases(named.clone());
            let wanted = self.versions.as_deref().unwrap_or_default();
            let is_wanted = |info: &ResourceInfo| {
                wanted.iter().any(|version| version == "*" || *version == info.id.version)
            };
            let mut versions_taken = BTreeMap::<&str, usize>::new();
            let found = named.iter().copied().filter(|info| match wanted {
                // Clusterpedia ignores the versions of these, so manifests may name one that is long gone.
                _ if is_built_in_group(&self.group) => {
                    match named.iter().any(|it| it.id.plural == info.id.plural && is_wanted(it)) {
                        true => is_wanted(info),
                        false => usual.contains(info),
                    }
                }
                [] => {
                    let taken = versions_taken.entry(&info.id.plural).or_default();
                    *taken += 1;
                    *taken <= PREFERRED_VERSIONS
                }
                _ => is_wanted(info),
            });
            (
                ResourceType::new(&self.group, "", &name.to_lowercase()).qualified_name(),
                found.collect(),
            )
        };
        self.resources.iter().map(find).collect()
    }

    pub(super) fn records_events_of(&self, info: &ResourceInfo) -> bool {
        self.events_involved_resources
            .iter()
            .flatten()
            .any(|name| name == "*" || is_called(info, name))
    }
}

impl Narrowing {
    pub(super) fn check(&self) -> Result<()> {
        if let Some(namespaces) = &self.namespaces {
            ensure!(
                (1..=MAX_NAMESPACES).contains(&namespaces.len()),
                "`namespaces` must name from 1 to {MAX_NAMESPACES}; leave it out for all"
            );
            for name in namespaces {
                let is_label =
                    name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
                ensure!(
                    is_label && (1..=63).contains(&name.len()),
                    "`namespaces` has `{}`, which is not a namespace's name",
                    text::printable(name)
                );
            }
        }
        self.label_selector.iter().try_for_each(LabelSelector::check)
    }

    pub(super) fn parts(&self, namespaced: bool) -> Vec<Part> {
        let whole = Part {
            labels: self.label_selector.iter().map(LabelSelector::to_query).collect(),
            ..Part::default()
        };
        match self.namespaces.as_ref().filter(|_| namespaced) {
            Some(names) => BTreeSet::from_iter(names)
                .into_iter()
                .map(|name| Part { namespace: Some(name.clone()), ..whole.clone() })
                .collect(),
            None => vec![whole],
        }
    }
}

impl LabelSelector {
    /// Refuses whatever would change the selector's meaning once it is spelled as text.
    fn check(&self) -> Result<()> {
        for Requirement { operator, values, .. } in &self.match_expressions {
            let needs_values = matches!(operator, Operator::In | Operator::NotIn);
            ensure!(
                values.is_empty() != needs_values,
                "in `labelSelector`, In and NotIn need `values`, and the other operators take none"
            );
        }
        let labels = self.match_labels.iter().flat_map(|(key, value)| [key, value]);
        for word in labels.chain(
            self.match_expressions.iter().flat_map(|test| test.values.iter().chain([&test.key])),
        ) {
            let is_plain =
                word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte));
            ensure!(
                is_plain,
                "`labelSelector` has `{}`, which cannot be a label's key or value",
                text::printable(word)
            );
        }
        Ok(())
    }

    fn to_query(&self) -> String {
        let equalities =
            self.match_labels.clone().into_iter().map(|(key, value)| Expression::Equal(key, value));
        let tests =
            self.match_expressions.iter().cloned().map(|Requirement { key, operator, values }| {
                match operator {
                    Operator::In => Expression::In(key, values.into_iter().collect()),
                    Operator::NotIn => Expression::NotIn(key, values.into_iter().collect()),
                    Operator::Exists => Expression::Exists(key),
                    Operator::DoesNotExist => Expression::DoesNotExist(key),
                }
            });
        Selector::from_iter(equalities.chain(tests)).to_string()
    }
}
