//! Which kinds go when.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use moorline_core::resource::{ResourceInfo, group_of};
use moorline_core::text::{edit_distance, printable};
use serde::Deserialize;

use super::inventory::Found;

/// Each with its group, and how many kinds lie between it and its pods, plus one.
const BUILT_IN_CONTROLLERS: [(&str, &str, u8); 7] = [
    ("apps", "Deployment", 2),
    ("batch", "CronJob", 2),
    ("apps", "ReplicaSet", 1),
    ("apps", "StatefulSet", 1),
    ("apps", "DaemonSet", 1),
    ("batch", "Job", 1),
    ("", "ReplicationController", 1),
];
/// A configured kind may manage built-in controllers without owning them.
const CONFIGURED_HEIGHT: u8 = 3;
/// Kinds that own each other would rise for ever.
const GREATEST_HEIGHT: u8 = 8;

const POLICY_NAMES: [&str; 2] = ["networkpolicy", "networkpolicies"];
const POLICY_GROUP: &str = "networking.k8s.io";

/// The `teardown` section of the config file.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Order {
    controllers: Vec<KindName>,
    guards: Vec<KindName>,
}

/// A kind or its plural, in one group or in any.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct KindName {
    name: String,
    group: Option<String>,
}

/// Sorts in the order of deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// By their height above pods, so that no owner is left to replace what it owns.
    Controllers(Reverse<u8>),
    Content,
    Pods,
    Guards,
}

/// The order in one namespace, given what owns what there.
pub struct Stages<'a> {
    order: &'a Order,
    heights: BTreeMap<(String, String), u8>,
}

impl Default for Order {
    fn default() -> Self {
        let policies = KindName { name: "NetworkPolicy".into(), group: Some(POLICY_GROUP.into()) };
        Self { controllers: Vec::new(), guards: vec![policies] }
    }
}

impl TryFrom<String> for KindName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_word = |word: &str| {
            !word.is_empty()
                && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        if !text.split('.').all(is_word) {
            let text = printable(&text);
            return Err(format!("`{text}` is not a kind; write it like Rollout.argoproj.io"));
        }
        if ["pod", "pods"].contains(&text.to_lowercase().as_str()) {
            return Err(format!("`{text}` has a place of its own in the order; leave it out"));
        }
        let kind = match text.split_once('.') {
            Some((name, group)) => Self { name: name.into(), group: Some(group.into()) },
            None => Self { name: text.clone(), group: None },
        };
        if kind.is_mistyped_policy() {
            return Err(format!("`{text}` is not a kind; write NetworkPolicy.{POLICY_GROUP}"));
        }
        Ok(kind)
    }
}

impl KindName {
    /// Any other name may be a custom kind's, but this typo would take the default guard away unseen.
    fn is_mistyped_policy(&self) -> bool {
        let in_name = POLICY_NAMES.iter().map(|policy| edit_distance(&self.name, policy));
        // Unlike a kind, a group is matched by its exact case.
        let group = self.group.as_deref().unwrap_or(POLICY_GROUP);
        let in_group = edit_distance(group, POLICY_GROUP).max(usize::from(group != POLICY_GROUP));
        matches!(in_name.min().map(|in_name| in_name + in_group), Some(1 | 2))
    }

    fn matches(&self, info: &ResourceInfo) -> bool {
        [&info.kind, &info.id.plural].iter().any(|name| name.eq_ignore_ascii_case(&self.name))
            && self.group.as_ref().is_none_or(|group| *group == info.id.group)
    }
}

pub fn is_pod(info: &ResourceInfo) -> bool {
    info.id.group.is_empty() && info.kind == "Pod"
}

impl Order {
    /// Whether objects of this type must outlive the pods of their namespace.
    pub fn is_guard(&self, info: &ResourceInfo) -> bool {
        self.guards.iter().any(|name| name.matches(info))
    }

    pub(super) fn stages<'a>(&'a self, found: &[Found]) -> Stages<'a> {
        let mut heights = BTreeMap::new();
        let mut ownerships = BTreeSet::new();
        for Found { info, objects, .. } in found {
            let kind = (info.id.group.as_str(), info.kind.as_str());
            heights.extend(self.known_height(info).map(|height| (kind, height)));
            let owners = objects.iter().flat_map(|object| &object.owners);
            let owners = owners.map(|owner| (group_of(&owner.api_version), owner.kind.as_str()));
            let others = owners.filter(|owner| *owner != kind && *owner != ("", "Pod"));
            ownerships.extend(others.map(|owner| (owner, kind)));
        }
        for _ in 0..GREATEST_HEIGHT {
            for (owner, owned) in &ownerships {
                if let Some(above) = heights.get(owned).map(|below| GREATEST_HEIGHT.min(below + 1))
                {
                    let height = heights.entry(*owner).or_default();
                    *height = above.max(*height);
                }
            }
        }
        let owned =
            |((group, kind), height): ((&str, &str), u8)| ((group.into(), kind.into()), height);
        Stages { order: self, heights: heights.into_iter().map(owned).collect() }
    }

    /// For pods, and the kinds that make them wherever they are.
    pub(super) fn known_height(&self, info: &ResourceInfo) -> Option<u8> {
        let built_in = BUILT_IN_CONTROLLERS
            .iter()
            .find(|(group, kind, _)| *group == info.id.group && *kind == info.kind);
        let is_configured = self.controllers.iter().any(|name| name.matches(info));
        built_in
            .map(|(_, _, height)| *height)
            .or(is_configured.then_some(CONFIGURED_HEIGHT))
            .or(is_pod(info).then_some(0))
    }
}

impl Stages<'_> {
    pub fn of(&self, info: &ResourceInfo) -> Stage {
        let seen = self.heights.get(&(info.id.group.clone(), info.kind.clone())).copied();
        match seen.max(self.order.known_height(info)) {
            _ if is_pod(info) => Stage::Pods,
            _ if self.order.is_guard(info) => Stage::Guards,
            Some(height) => Stage::Controllers(Reverse(height)),
            None => Stage::Content,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::teardown::tests::{found, object};

    /// Each entry is a kind and the kind that owns it, if any. The answer has a `>` between stages.
    fn order_of(settings: &str, kinds: &[(&str, Option<&str>)]) -> String {
        let order: Order = moorline_core::yaml::settings(settings).unwrap();
        let owned =
            |owner: &Option<&str>| object("x", &Vec::from_iter(owner.map(|kind| (kind, "y"))));
        let all: Vec<_> = kinds.iter().map(|(kind, owner)| found(kind, [owned(owner)])).collect();
        let stages = order.stages(&all);
        let mut sorted = BTreeMap::<_, Vec<_>>::new();
        for Found { info, .. } in &all {
            sorted.entry(stages.of(info)).or_default().push(info.kind.as_str());
        }
        sorted.values().map(|kinds| kinds.join(" ")).collect::<Vec<_>>().join(" > ")
    }

    #[test]
    fn what_makes_pods_goes_first_and_guards_go_last() {
        let policy = "NetworkPolicy.networking.k8s.io";
        let deployment = "Deployment.apps";
        for (case, settings, kinds, want) in [
            (
                "built-in kinds",
                "",
                &[
                    (policy, None),
                    ("Pod", None),
                    ("Secret", None),
                    ("ReplicaSet.apps", None),
                    (deployment, None),
                ][..],
                "Deployment > ReplicaSet > Secret > Pod > NetworkPolicy",
            ),
            (
                "the owner of a pod, and its owner",
                "",
                &[
                    ("Pod", Some("Set.x.io")),
                    ("Set.x.io", Some("App.x.io")),
                    ("App.x.io", None),
                    ("Note.x.io", None),
                ],
                "App > Set > Note > Pod",
            ),
            (
                "the owner of a controller that has no pod",
                "",
                &[(deployment, Some("App.x.io")), ("App.x.io", None)],
                "App > Deployment",
            ),
            (
                "the owner of mere content",
                "",
                &[("Secret", Some("App.x.io")), ("App.x.io", None)],
                "Secret App",
            ),
            (
                "a pod that owns a job",
                "",
                &[("Job.batch", Some("Pod")), ("Pod", None)],
                "Job > Pod",
            ),
            (
                "kinds that own each other",
                "",
                &[("Pod", Some("A.x.io")), ("A.x.io", Some("B.x.io")), ("B.x.io", Some("A.x.io"))],
                "A B > Pod",
            ),
            (
                "configured kinds",
                "{controllers: [apps.x.io], guards: [Wall]}",
                &[
                    ("Wall.x.io", None),
                    (policy, None),
                    ("App.y.io", None),
                    (deployment, None),
                    ("App.x.io", None),
                ],
                "App > Deployment > NetworkPolicy App > Wall",
            ),
            ("no guards", "guards: []", &[("Pod", None), (policy, None)], "NetworkPolicy > Pod"),
        ] {
            assert_eq!(order_of(settings, kinds), want, "{case}");
        }
    }

    #[test]
    fn a_name_that_can_match_nothing_is_refused() {
        for (settings, want) in [
            ("guards: [networking.k8s.io/v1]", "is not a kind"),
            ("controllers: ['']", "is not a kind"),
            ("guards: [pods]", "a place of its own"),
            ("guards: [NetworkPolcy]", "write NetworkPolicy.networking.k8s.io"),
            ("guards: [networkpolicies.networking.k8.io]", "write NetworkPolicy.networking.k8s.io"),
        ] {
            let error =
                format!("{:#}", moorline_core::yaml::settings::<Order>(settings).unwrap_err());
            assert!(error.contains(want), "{error}");
        }
        let real =
            "guards: [networkpolicies, NetworkPolicy.crd.projectcalico.org, MultiNetworkPolicy]";
        assert_eq!(moorline_core::yaml::settings::<Order>(real).unwrap().guards.len(), 3);
    }
}
