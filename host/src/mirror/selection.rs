//! Which of a member's resources are mirrored: the meaning of `--sync`.

use anyhow::{Result, ensure};

use crate::resource::ResourceInfo;
use crate::text;

/// Sensitive, or changing all the time with little to search for.
const LEFT_OUT_BY_DEFAULT: [&str; 4] =
    ["secrets", "events", "events.events.k8s.io", "leases.coordination.k8s.io"];

/// With no names, it is the default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    names: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Choice<'a> {
    pub resources: Vec<&'a ResourceInfo>,
    /// A message for each name that leads to nothing.
    pub unmet: Vec<String>,
}

impl Selection {
    /// Each of `lists` is names with commas between.
    pub fn parse(lists: &[String]) -> Result<Self> {
        let names: Vec<_> = lists
            .iter()
            .flat_map(|list| list.split(','))
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .map(str::to_lowercase)
            .collect();
        ensure!(
            lists.is_empty() || !names.is_empty(),
            "--sync names nothing; list resources, or leave it out for the default"
        );
        for name in &names {
            let is_label = |label: &str| {
                !label.is_empty()
                    && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
            };
            ensure!(
                name == "*" || name.strip_prefix("*.").unwrap_or(name).split('.').all(is_label),
                "--sync has `{}`, which is not a resource's name; write one like pods, deployments.apps, *.example.com or *",
                text::printable(name)
            );
        }
        Ok(Self { names })
    }

    pub fn choose<'a>(&self, served: &'a [ResourceInfo]) -> Choice<'a> {
        let can_sync = |info: &&ResourceInfo| info.supports("list") && info.supports("watch");
        if self.names.is_empty() {
            let resources = served
                .iter()
                .filter(can_sync)
                .filter(|info| !LEFT_OUT_BY_DEFAULT.contains(&&*info.id.qualified_name()));
            return Choice { resources: resources.collect(), unmet: Vec::new() };
        }
        let mut choice = Choice::default();
        for name in &self.names {
            let named = named(name, served);
            if named.iter().any(can_sync) {
                choice.resources.extend(named.into_iter().filter(can_sync));
            } else if named.is_empty() {
                choice.unmet.push(format!(
                    "it does not serve `{name}`{}; that will be synced if it appears",
                    suggestion(name, served)
                ));
            } else {
                choice
                    .unmet
                    .push(format!("`{name}` cannot be listed and watched; remove it from --sync"));
            }
        }
        choice.resources.sort_by_key(|info| &info.id);
        choice.resources.dedup_by_key(|info| &info.id);
        choice
    }
}

/// Reads a name as kubectl does: a plural, singular or short name, then perhaps a group, or a version and a group.
fn named<'a>(name: &str, served: &'a [ResourceInfo]) -> Vec<&'a ResourceInfo> {
    if let Some(suffix) = name.strip_prefix('*') {
        return served.iter().filter(|info| info.id.qualified_name().ends_with(suffix)).collect();
    }
    let (word, place) = name.split_once('.').unwrap_or((name, ""));
    let is_called = |info: &&ResourceInfo| {
        [&info.id.plural, &info.singular, &info.kind]
            .into_iter()
            .chain(&info.short_names)
            .any(|own| own.eq_ignore_ascii_case(word))
    };
    let is_placed = |info: &&ResourceInfo| {
        info.id.group == place || place.split_once('.') == Some((&info.id.version, &info.id.group))
    };
    let found: Vec<_> = served.iter().filter(is_called).filter(is_placed).collect();
    if found.is_empty() && place.is_empty() {
        served.iter().filter(is_called).collect()
    } else {
        found
    }
}

fn suggestion(name: &str, served: &[ResourceInfo]) -> String {
    let spellings = served.iter().flat_map(|info| {
        [info.id.qualified_name(), info.id.plural.clone(), format!("*.{}", info.id.group)]
    });
    text::nearest(name, spellings)
        .map(|nearest| format!(" (did you mean `{}`?)", text::printable(&nearest)))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resource::ResourceType;

    fn choose(list: &str) -> (String, Vec<String>) {
        let info = |group, version, plural, kind| {
            ResourceInfo::plain(ResourceType::new(group, version, plural), kind, true)
        };
        let served = [
            ResourceInfo { short_names: vec!["po".into()], ..info("", "v1", "pods", "Pod") },
            info("", "v1", "secrets", "Secret"),
            info("apps", "v1", "deployments", "Deployment"),
            info("a.example.com", "v1", "pods", "Pod"),
            info("a.example.com", "v2", "pods", "Pod"),
            ResourceInfo {
                verbs: vec!["list".into()],
                ..info("metrics.k8s.io", "v1", "pods", "PodMetrics")
            },
        ];
        let lists: Vec<_> = list.split_whitespace().map(String::from).collect();
        let choice = Selection::parse(&lists).unwrap().choose(&served);
        (
            choice.resources.iter().map(|info| info.id.to_string()).collect::<Vec<_>>().join(" "),
            choice.unmet,
        )
    }

    #[test]
    fn names_mean_what_they_do_to_kubectl() {
        for (list, chosen) in [
            ("", "pods/v1 deployments.apps/v1 pods.a.example.com/v1 pods.a.example.com/v2"),
            (
                "*",
                "pods/v1 secrets/v1 pods.a.example.com/v1 pods.a.example.com/v2 deployments.apps/v1",
            ),
            ("pods,po,Pod,", "pods/v1"),
            ("secrets deployment", "secrets/v1 deployments.apps/v1"),
            ("*.example.com", "pods.a.example.com/v1 pods.a.example.com/v2"),
            ("pods.v2.a.example.com", "pods.a.example.com/v2"),
        ] {
            assert_eq!(choose(list), (chosen.to_owned(), Vec::new()), "{list}");
        }
    }

    #[test]
    fn a_name_that_leads_to_nothing_says_why_and_spoils_no_other() {
        let (chosen, unmet) = choose("pods,deploymnets.apps,pods.metrics.k8s.io");
        assert_eq!(chosen, "pods/v1");
        assert!(
            unmet[0].contains("did you mean `deployments.apps`")
                && unmet[1].contains("cannot be listed and watched"),
            "{unmet:?}"
        );
        for wrong in [",", "apps/v1/deployments", "po*", "pods..v1"] {
            assert!(Selection::parse(&[wrong.into()]).is_err(), "{wrong}");
        }
    }
}
