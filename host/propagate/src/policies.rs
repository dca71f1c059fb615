//! The four kinds of policy, and Bundles: their types, their status, and all of them as they were at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use moorline_core::condition::Condition;
use moorline_core::id::{Id, Name};
use moorline_core::resource::{ResourceInfo, ResourceType, group_and_version, usual_plural};
use moorline_hub::is_deleting;
use moorline_rules::bundle;
use moorline_rules::overrides::Override;
use moorline_rules::policy::Policy;
use moorline_store::local_objects::column;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::binding::condition_column;
use crate::kinds::Type;

const GROUP: &str = "policy.karmada.io";
/// With the value `true` on a policy, volumes and claims are deleted when they are withdrawn.
const DELETE_VOLUMES: &str = "moorline.io/delete-volumes";

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyStatus {
    pub observed_generation: u64,
    /// How many templates it has claimed, or for an override policy has changed.
    pub matched: usize,
    /// The first few of those.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub templates: Vec<String>,
    /// Valid, and for a Bundle also the conditions of its binding.
    pub conditions: Vec<Condition>,
}

/// The policies of one family, the cluster's and the namespaces', by namespace and name.
pub struct Policies<T>(pub BTreeMap<Name, Arc<Parsed<T>>>);

pub struct Parsed<T> {
    pub object: Arc<Value>,
    pub policy: T,
}

/// The cluster's and the namespaced propagation policies, and then the override policies likewise.
pub fn infos() -> [ResourceInfo; 4] {
    let kinds = [
        ("ClusterPropagationPolicy", "cpp"),
        ("PropagationPolicy", "pp"),
        ("ClusterOverridePolicy", "cop"),
        ("OverridePolicy", "op"),
    ];
    kinds.map(|(kind, short)| {
        let id = ResourceType::new(GROUP, "v1alpha1", &usual_plural(kind));
        let columns = vec![
            condition_column("Valid"),
            column("Matched", "integer", ".status.matched", false),
            column("Problem", "string", ".status.conditions[0].message", true),
        ];
        let plain = ResourceInfo::plain(id, kind, !kind.starts_with("Cluster"));
        ResourceInfo { columns: Some(columns), short_names: vec![short.into()], ..plain }
    })
}

pub fn bundles() -> ResourceInfo {
    let (group, version) = group_and_version(bundle::API_VERSION);
    let columns = vec![
        column("Objects", "integer", ".status.matched", false),
        condition_column("FullyApplied"),
        condition_column("Healthy"),
        column("Waiting", "string", ".status.conditions[?(@.status == 'False')].message", true),
    ];
    let plain =
        ResourceInfo::plain(ResourceType::new(group, version, "bundles"), bundle::KIND, false);
    ResourceInfo { columns: Some(columns), ..plain }
}

/// Bundles, ClusterTaintPolicies and WorkloadRebalancers.
pub fn other_infos() -> [ResourceInfo; 3] {
    let plain = |group, kind| {
        ResourceInfo::plain(ResourceType::new(group, "v1alpha1", &usual_plural(kind)), kind, false)
    };
    [
        bundles(),
        plain(GROUP, moorline_rules::taint_policy::KIND),
        plain("apps.karmada.io", "WorkloadRebalancer"),
    ]
}

/// The types that a policy or a Bundle may have templates of.
pub fn types_of(policy: &Policy) -> impl Iterator<Item = Type> {
    let selected =
        policy.spec.resource_selectors.iter().map(|it| (it.api_version.clone(), it.kind.clone()));
    let bundled = policy.bundle.iter().flat_map(|bundle| bundle.contents.types.clone());
    selected.chain(bundled).map(|(api_version, kind)| (api_version.into(), kind.into()))
}

impl<T> Default for Policies<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Policies<T> {
    /// Parses only what has changed since `self`.
    pub fn next<'a>(
        &self,
        objects: impl Iterator<Item = (&'a Name, &'a Arc<Value>)>,
        parse: impl Fn(&Value) -> T,
    ) -> Self {
        let read = |(name, object): (&Name, &Arc<Value>)| {
            let same = self.0.get(name).filter(|held| Arc::ptr_eq(&held.object, object)).cloned();
            (
                name.clone(),
                same.unwrap_or_else(|| {
                    Arc::new(Parsed { object: object.clone(), policy: parse(object) })
                }),
            )
        };
        Self(objects.filter(|(_, object)| !is_deleting(object)).map(read).collect())
    }

    /// Those that can select a template in this namespace.
    pub fn over<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a T> + Clone {
        let within = move |namespace: &'a str| {
            self.0
                .range((namespace.into(), Default::default())..)
                .take_while(move |((own, _), _)| own == namespace)
        };
        let own = (!namespace.is_empty()).then(|| within(namespace)).into_iter().flatten();
        within("").chain(own).map(|(_, parsed)| &parsed.policy)
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Parsed<T>> {
        self.0.get(&(namespace.into(), name.into())).map(|parsed| &**parsed)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.0.values().map(Arc::as_ptr).eq(other.0.values().map(Arc::as_ptr))
    }

    /// Both versions of each policy that says something else than in `earlier`.
    pub fn changed_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = &'a T> {
        let only_in = |one: &'a Self, other: &'a Self| {
            let says_the_same = |one: &Arc<Parsed<T>>, other: &Arc<Parsed<T>>| {
                Arc::ptr_eq(one, other)
                    || (one.object["spec"] == other.object["spec"]
                        && one.object["metadata"]["labels"] == other.object["metadata"]["labels"]
                        && one.object["metadata"]["annotations"]
                            == other.object["metadata"]["annotations"])
            };
            one.0.iter().filter(move |(name, parsed)| {
                !other.0.get(*name).is_some_and(|other| says_the_same(parsed, other))
            })
        };
        only_in(self, earlier).chain(only_in(earlier, self)).map(|(_, parsed)| &parsed.policy)
    }
}

impl<T> Parsed<T> {
    pub fn deletes_volumes(&self) -> bool {
        self.object["metadata"]["annotations"][DELETE_VOLUMES] == "true"
    }
}

pub type Propagations = Policies<Policy>;
pub type Overrides = Policies<Override>;

/// `family` is the namespaced kind.
pub fn id(family: &str, namespace: &str, name: &str) -> Id {
    let kind = if namespace.is_empty() { format!("Cluster{family}") } else { family.into() };
    Id { group: GROUP.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
}

/// How a policy is named in a Work and in messages.
pub fn title(namespace: &str, name: &str) -> String {
    if namespace.is_empty() { name.into() } else { format!("{namespace}/{name}") }
}
