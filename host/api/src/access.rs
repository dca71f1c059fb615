//! What a caller may read, as scopes that become part of each query. Rules only grant; nothing is granted by default.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use moorline_query::Scope;
use serde::Deserialize;

use crate::caller::Caller;
use crate::error::ApiError;

/// The resources of the verb `connect`.
pub const CONNECTIONS: [&str; 3] = ["pods/exec", "pods/attach", "pods/portforward"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Get,
    List,
    Watch,
    /// Read from the member itself, past the filters.
    Forward,
    /// Run commands in a pod, attach to it, or reach its ports.
    Connect,
}

impl Verb {
    pub const READS: [Self; 3] = [Self::Get, Self::List, Self::Watch];

    pub fn name(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Forward => "forward",
            Self::Connect => "connect",
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[serde(default)]
    users: Vec<String>,
    #[serde(default)]
    groups: Vec<String>,
    // Not optional: a key left blank by mistake must not read as "all".
    #[serde(default = "everything")]
    members: BTreeSet<String>,
    #[serde(default = "everything")]
    namespaces: BTreeSet<String>,
    resources: Vec<String>,
    #[serde(default = "reads")]
    verbs: Vec<Verb>,
}

fn everything() -> BTreeSet<String> {
    ["*".to_owned()].into()
}

fn reads() -> Vec<Verb> {
    Verb::READS.into()
}

pub fn is_resource_name(name: &str) -> bool {
    let is_valid = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    name.split('.').all(|part| !part.is_empty() && part.bytes().all(is_valid))
}

impl Rule {
    pub(super) fn check(&self) -> Result<()> {
        ensure!(
            !self.users.is_empty() || !self.groups.is_empty(),
            "it is for nobody; add users or groups"
        );
        for (key, names) in [("members", &self.members), ("namespaces", &self.namespaces)] {
            ensure!(!names.is_empty(), "its {key} are empty; name some, or leave the key out");
            let is_odd = |name: &&String| name.is_empty() || name.contains('*') && *name != "*";
            if let Some(name) = names.iter().find(is_odd) {
                bail!("its {key} have {name:?}; give whole names, or '*' for all");
            }
        }
        ensure!(!self.resources.is_empty(), "its resources are empty; name some, or '*' for all");
        ensure!(!self.verbs.is_empty(), "its verbs are empty; name some, or leave the key out");
        ensure!(
            self.verbs.contains(&Verb::Forward) || self.resources.iter().all(|it| it != "pods/log"),
            "pods/log comes from the member itself; give it the verb forward"
        );
        let is_connection = |it: &&String| CONNECTIONS.contains(&it.as_str());
        match (self.resources.iter().find(is_connection), self.verbs.contains(&Verb::Connect)) {
            (Some(resource), false) => bail!("{resource} needs the verb connect; add it"),
            (None, true) if !self.resources.iter().any(|it| it == "*") => {
                bail!("connect applies to {}; name some", CONNECTIONS.join(", "))
            }
            _ => {}
        }
        let is_type = |it: &&String| *it != "*" && *it != "pods/log" && !is_connection(it);
        for pattern in self.resources.iter().filter(is_type) {
            let name = pattern.strip_prefix("*.").unwrap_or(pattern);
            ensure!(
                is_resource_name(name),
                "its resources have {pattern:?}; write one like pods, pods/log, pods/portforward, \
                 deployments.apps, '*.example.com' or '*'"
            );
        }
        Ok(())
    }

    fn scope(&self) -> Scope {
        let limited = |names: &BTreeSet<String>| (!names.contains("*")).then(|| names.clone());
        Scope { members: limited(&self.members), namespaces: limited(&self.namespaces) }
    }

    fn touches(&self, place: Place<'_>) -> bool {
        [(&self.members, place.member), (&self.namespaces, place.namespace)].iter().all(
            |(names, name)| name.is_none_or(|name| names.contains("*") || names.contains(name)),
        )
    }

    pub(super) fn names_group(&self, group: &String) -> bool {
        self.groups.contains(group)
    }

    fn is_for(&self, caller: &Caller) -> bool {
        self.users.contains(&caller.name)
            || self.groups.iter().any(|group| caller.groups.contains(group))
    }

    fn covers(&self, group: &str, resource: &str) -> bool {
        self.resources.iter().any(|pattern| {
            let (own, own_group) = pattern.split_once('.').unwrap_or((pattern, ""));
            pattern == "*" || own_group == group && (own == "*" || own == resource)
        })
    }
}

/// The rules that apply to one caller.
#[derive(Clone)]
pub struct Grants {
    user: String,
    rules: Vec<Arc<Rule>>,
}

impl Grants {
    pub fn of(caller: &Caller, rules: &[Arc<Rule>]) -> Self {
        let user = caller.name.clone();
        // With no rule at all, the hub's RBAC alone decides on its users, as it does for Clusterpedia.
        let is_left_to_hub = caller.on_hub.is_some() && rules.is_empty();
        if !caller.is_administrator && !is_left_to_hub {
            let rules = rules.iter().filter(|rule| rule.is_for(caller)).cloned().collect();
            return Self { user, rules };
        }
        let all = Rule {
            users: Vec::new(),
            groups: Vec::new(),
            members: everything(),
            namespaces: everything(),
            resources: vec!["*".into()],
            verbs: Verb::READS
                .into_iter()
                .chain(
                    [Verb::Forward, Verb::Connect].into_iter().filter(|_| caller.is_administrator),
                )
                .collect(),
        };
        Self { user, rules: vec![Arc::new(all)] }
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// Whom else the rules are for makes no difference.
    pub fn is_same(&self, other: &Self) -> bool {
        let [own, its] = [self, other].map(|it| {
            it.rules().map(|rule| (&rule.members, &rule.namespaces, &rule.resources, &rule.verbs))
        });
        own.eq(its)
    }

    fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().map(Arc::as_ref)
    }

    /// `resource` is a plural, or one with a subresource; `*` asks about all of a group.
    fn granting(&self, verb: Verb, group: &str, resource: &str) -> impl Iterator<Item = &Rule> {
        self.rules().filter(move |rule| rule.verbs.contains(&verb) && rule.covers(group, resource))
    }

    /// Where the verb is granted.
    pub fn scopes(&self, verb: Verb, group: &str, resource: &str) -> Vec<Scope> {
        self.granting(verb, group, resource).map(Rule::scope).collect()
    }

    /// Whether the verb is granted on all of a namespace, or with none on all of the member.
    pub fn allows_all(&self, verb: Verb, group: &str, resource: &str, place: Place<'_>) -> bool {
        let place =
            Place { member: place.member.or(Some("*")), namespace: place.namespace.or(Some("*")) };
        self.allows_some(verb, group, resource, place)
    }

    /// Whether the verb is granted on any part of the place.
    pub fn allows_some(&self, verb: Verb, group: &str, resource: &str, place: Place<'_>) -> bool {
        self.granting(verb, group, resource).any(|rule| rule.touches(place))
    }

    /// To a caller with no rule about a member, that member does not exist.
    pub fn knows_member(&self, member: &str) -> bool {
        self.rules().any(|rule| rule.touches(Place { member: Some(member), namespace: None }))
    }

    pub fn refusal(&self, verb: Verb, resource: &str, place: Place<'_>) -> ApiError {
        let namespace = place.namespace.filter(|namespace| !namespace.is_empty());
        let namespace = namespace.map(|name| format!(" in the namespace {name:?}"));
        let member = place.member.map(|name| format!(" in the cluster {name:?}"));
        ApiError::forbidden(format!(
            "{resource} is forbidden: user {:?} cannot {} it{}{}; the host's access.rules do not grant that",
            self.user,
            verb.name(),
            namespace.unwrap_or_default(),
            member.unwrap_or_default(),
        ))
    }
}

/// What a request's path narrows it to. A cluster-scoped type has the empty namespace.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place<'a> {
    pub member: Option<&'a str>,
    pub namespace: Option<&'a str>,
}

impl Place<'_> {
    pub fn overlaps(self, scope: &Scope) -> bool {
        let meets = |set: &Option<BTreeSet<String>>, name: Option<&str>| {
            set.as_ref().zip(name).is_none_or(|(set, name)| set.contains(name))
        };
        meets(&scope.members, self.member) && meets(&scope.namespaces, self.namespace)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(text: &str) -> Result<Rule> {
        let rule = moorline_core::yaml::documents::<Rule>(text)?.remove(0);
        rule.check().map(|()| rule)
    }

    fn grants(name: &str, group: &str) -> Grants {
        let rules = [
            "{users: [ann], members: [east], namespaces: [shop], resources: [pods, '*.apps']}",
            "{groups: [ops], members: [west], resources: ['*'], verbs: [list]}",
        ];
        let rules = rules.map(|text| Arc::new(rule(text).unwrap()));
        Grants::of(&Caller::user(name, vec![group.into()]), &rules)
    }

    #[test]
    fn rules_add_up_without_mixing() {
        let both = grants("ann", "ops");
        for (verb, group, resource, member, namespace, allowed) in [
            (Verb::Get, "", "pods", "east", "shop", true),
            (Verb::Watch, "apps", "deployments", "east", "shop", true),
            (Verb::List, "", "nodes", "west", "", true),
            (Verb::List, "", "pods", "east", "blog", false),
            (Verb::Get, "", "pods", "west", "shop", false),
            (Verb::Get, "metrics.k8s.io", "pods", "east", "shop", false),
            (Verb::Get, "other.apps", "things", "east", "shop", false),
            (Verb::Get, "", "pods/log", "east", "shop", false),
            (Verb::Forward, "", "pods", "east", "shop", false),
        ] {
            let place = Place { member: Some(member), namespace: Some(namespace) };
            assert_eq!(
                both.allows_all(verb, group, resource, place),
                allowed,
                "{resource} {place:?}"
            );
        }
    }

    #[test]
    fn one_namespace_is_some_of_a_member_but_not_all() {
        let ann = grants("ann", "none");
        let east = Place { member: Some("east"), namespace: None };
        assert!(ann.allows_some(Verb::List, "", "pods", east));
        assert!(!ann.allows_all(Verb::List, "", "pods", east));
        assert!(ann.knows_member("east") && !ann.knows_member("west"));
    }

    #[test]
    fn the_administrators_name_grants_nothing() {
        assert_eq!(grants("moorline-admin", "system:masters").rules().count(), 0);
    }

    #[test]
    fn a_rule_that_may_not_mean_what_it_says_is_refused() {
        for (text, named) in [
            ("{resources: [pods]}", "nobody"),
            ("{users: [a], resources: [pods], members: []}", "members"),
            ("users: [a]\nresources: [pods]\nnamespaces:\n", ""),
            ("{users: [a], resources: [pods], namespaces: [team-*]}", "team-*"),
            ("{users: [a], resources: [Pod]}", "Pod"),
            ("{users: [a], resources: [pods/log]}", "forward"),
            ("{users: [a], resources: [pods], verbs: [delete]}", "delete"),
            ("{users: [a], resources: [pods], namespace: [shop]}", "namespace"),
        ] {
            let error = rule(text).unwrap_err().to_string();
            assert!(error.contains(named), "{text}: {error}");
        }
    }
}
