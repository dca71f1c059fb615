//! Which types make up a collection.

use anyhow::{Result, ensure};
use moorline_core::resource::{ResourceType, built_in_groups};
use moorline_query::OptionError;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::access::is_resource_name;
use crate::parameters::Parameters;

pub const ANY: &str = "any";

/// A collection in the config file.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Collection {
    name: String,
    resources: Vec<String>,
}

pub struct Definition {
    pub name: String,
    pub patterns: Vec<Pattern>,
}

/// `None` stands for all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pattern {
    group: Option<String>,
    version: Option<String>,
    plural: Option<String>,
}

impl Definition {
    /// The built-in collections, then the operator's, in the order that they are listed in.
    pub fn all(configured: &[Collection]) -> Result<Vec<Self>> {
        let workloads = ["deployments", "daemonsets", "statefulsets"];
        let workloads = workloads.map(|plural| Pattern::new("apps", Some("v1"), Some(plural)));
        let built_in = built_in_groups().map(|group| Pattern::new(&group, None, None));
        let mut all = vec![
            Self { name: ANY.into(), patterns: Vec::new() },
            Self { name: "workloads".into(), patterns: workloads.into() },
            Self { name: "kuberesources".into(), patterns: built_in.collect() },
        ];
        for Collection { name, resources } in configured {
            ensure!(
                is_resource_name(name),
                "the collection {name:?} needs a name of lower-case letters, digits and dashes"
            );
            ensure!(
                all.iter().all(|other| other.name != *name),
                "there are two collections named {name:?}; rename one"
            );
            ensure!(!resources.is_empty(), "the collection {name:?} has no resources; name some");
            let patterns = resources.iter().map(|text| {
                Pattern::configured(text).ok_or_else(|| {
                    anyhow::anyhow!(
                        "the collection {name:?} has {text:?}; write one like pods, deployments.apps, '*.example.com' or '*'"
                    )
                })
            });
            all.push(Self { name: name.clone(), patterns: patterns.collect::<Result<_>>()? });
        }
        Ok(all)
    }

    pub fn resource_types(&self) -> Value {
        let describe = |Pattern { group, version, plural }: &Pattern| {
            let text = |part: &Option<String>| part.clone().unwrap_or_default();
            json!({"group": group.as_deref().unwrap_or("*"), "version": text(version), "resource": text(plural)})
        };
        self.patterns.iter().map(describe).collect()
    }
}

impl Pattern {
    fn new(group: &str, version: Option<&str>, plural: Option<&str>) -> Self {
        let given = |text: Option<&str>| text.filter(|text| *text != "*").map(String::from);
        Self { group: given(Some(group)), version: given(version), plural: given(plural) }
    }

    fn configured(text: &str) -> Option<Self> {
        let (plural, group) = text.split_once('.').unwrap_or((text, ""));
        let is_valid = is_resource_name(text.strip_prefix("*.").unwrap_or(text));
        if text == "*" {
            Some(Self::default())
        } else {
            is_valid.then(|| Self::new(group, None, Some(plural)))
        }
    }

    /// What the `groups` and `resources` parameters choose for the collection `any`.
    pub fn chosen(query: &Parameters) -> Result<Vec<Self>, OptionError> {
        let mut patterns = Vec::new();
        for (option, forms) in [
            ("groups", "GROUP, GROUP/VERSION or *; the core group is empty"),
            (
                "resources",
                "GROUP/RESOURCE or GROUP/VERSION/RESOURCE, such as apps/deployments or /pods",
            ),
        ] {
            for item in query.values(option).flat_map(|list| list.split(',')) {
                let item = item.replace(' ', "");
                patterns.push(
                    match (option, &item.split('/').collect::<Vec<_>>()[..]) {
                        ("resources", [""]) => continue,
                        (_, [_, rest @ ..]) if rest.contains(&"") => None,
                        ("groups", [group]) => Some(Self::new(group, None, None)),
                        ("groups", [group, version]) => Some(Self::new(group, Some(version), None)),
                        ("resources", [group, plural]) => {
                            Some(Self::new(group, None, Some(plural)))
                        }
                        ("resources", [group, version, plural]) => {
                            Some(Self::new(group, Some(version), Some(plural)))
                        }
                        _ => None,
                    }
                    .ok_or_else(|| OptionError::new(option, format!("{item:?} is not {forms}")))?,
                );
            }
        }
        if patterns.is_empty() {
            return Err(OptionError::new(
                "groups",
                "the collection `any` needs groups or resources; add one",
            ));
        }
        Ok(patterns)
    }

    pub fn matches(&self, id: &ResourceType) -> bool {
        [(&self.group, &id.group), (&self.version, &id.version), (&self.plural, &id.plural)]
            .iter()
            .all(|(wanted, actual)| wanted.as_ref().is_none_or(|wanted| wanted == *actual))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_and_resources_choose_types() {
        let types = [("", "v1", "pods"), ("apps", "v1", "deployments"), ("x.io", "v2", "pods")];
        let types = types.map(|(group, version, plural)| ResourceType::new(group, version, plural));
        for (query, chosen) in [
            ("groups=", Some([true, false, false])),
            ("groups=*", Some([true, true, true])),
            ("groups=/v1,x.io/v1", Some([true, false, false])),
            ("groups=apps&resources=x.io/v2/pods", Some([false, true, true])),
            ("resources=/pods,+apps/deployments", Some([true, true, false])),
            ("resources=pods", None),
            ("resources=apps/", None),
            ("resources=", None),
            ("groups=a/b/c", None),
        ] {
            let patterns = Pattern::chosen(&Parameters::parse(Some(query))).ok();
            let matched = |patterns: Vec<Pattern>| {
                types.each_ref().map(|id| patterns.iter().any(|it| it.matches(id)))
            };
            assert_eq!(patterns.map(matched), chosen, "{query}");
        }
    }
}
