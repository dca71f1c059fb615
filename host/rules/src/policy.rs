//! Propagation policies, and which of them claims a template.

use std::cmp::Reverse;
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::Value;

use crate::annotations::CONTENTS;
use crate::bundle::{Bundle, BundleSpec, policy_name};
use crate::json::text;
use crate::kinds::Source;
pub use crate::placement::Placement;
pub use crate::policy_spec::{
    Activation, ConflictResolution, Preemption, PropagationSpec, SuspendedMembers, Suspension,
};
pub use crate::selector::ResourceSelector;
use crate::selector::{self, Rank};
use crate::shape::{self, Faults};
use crate::typos;

/// A PropagationPolicy, a ClusterPropagationPolicy, or a Bundle in its part as one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    /// Empty for a cluster policy.
    pub namespace: String,
    pub name: String,
    pub spec: PropagationSpec,
    /// Why the policy cannot be followed. It still claims templates, so that no other policy moves them.
    pub fault: Option<String>,
    pub allows_unmatched: bool,
    /// How long a preferred member must have been healthy before templates return to it. None if they do not.
    pub failback: Option<Duration>,
    pub source: Source,
    pub bundle: Option<Bundle>,
}

impl Policy {
    /// Reads as much as can be read, and reports the rest in `fault`.
    pub fn parse(object: &Value) -> Policy {
        static SCHEMA: LazyLock<Value> = LazyLock::new(shape::schema::<PropagationSpec>);
        let namespace = selector::scope(object);
        let mut faults = Faults::default();
        let mut spec: PropagationSpec = shape::read(object, &SCHEMA, &mut faults);
        spec.propagate_deps |= spec.association;
        // What was left out as unreadable would be reported again as missing.
        if !faults.concern("spec") {
            let has_selectors = !spec.resource_selectors.is_empty();
            faults.require(has_selectors, "spec.resourceSelectors", "is empty; add a selector");
            spec.check(&namespace, &mut faults);
        }
        crate::empty_lists::check(object, &mut faults);
        Policy {
            namespace,
            name: text(object, "/metadata/name").into(),
            spec,
            failback: crate::failover::failback(object, &mut faults),
            fault: faults.message(),
            allows_unmatched: typos::allows_unmatched(object),
            source: Source::Cluster,
            bundle: None,
        }
    }

    pub fn selects(&self, template: &Value) -> bool {
        self.rank(template).is_some()
    }

    fn rank(&self, template: &Value) -> Option<Rank> {
        if let Some(bundle) = self.bundle.as_ref().filter(|bundle| bundle.has_path()) {
            return bundle.contains(template).then_some(Rank::Name);
        }
        let namespace = text(template, "/metadata/namespace");
        let usual = self.bundle.as_ref().map_or(&self.namespace, |bundle| &bundle.spec.namespace);
        // On a cluster, those namespaces hold the hub's own parts.
        let must_be_named = self.source == Source::Cluster && is_system_namespace(namespace);
        let reaches = |selector: &&ResourceSelector| {
            !selector.namespace.is_empty()
                || [usual.as_str(), ""].contains(&namespace)
                || (usual.is_empty() && !must_be_named)
        };
        let selectors = self.spec.resource_selectors.iter().filter(reaches);
        selector::rank(selectors, template)
            .filter(|_| selector::is_within(&self.namespace, template))
    }

    fn standing(&self) -> (bool, i32) {
        (!self.namespace.is_empty(), self.spec.priority)
    }

    fn preempts(&self, holder: &Policy) -> bool {
        self.fault.is_none()
            && self.spec.preemption == Preemption::Always
            && self.standing() > holder.standing()
    }
}

/// The policy that a template follows, given the namespace and name of the one that has claimed it.
pub fn choose<'a>(
    template: &Value,
    claim: Option<(&str, &str)>,
    policies: impl Iterator<Item = &'a Policy> + Clone,
) -> Option<&'a Policy> {
    let claimant = policies.clone().find(|policy| claim == Some((&policy.namespace, &policy.name)));
    // Neither its selectors nor its priority can be trusted.
    if claimant.is_some_and(|policy| policy.fault.is_some()) {
        return claimant;
    }
    let holder = claimant.filter(|policy| policy.selects(template));
    let is_its_bundle = |policy: &&Policy| policy.bundle.is_some() && policy.selects(template);
    if let Some(bundle) = holder.into_iter().chain(policies.clone()).find(is_its_bundle) {
        return Some(bundle);
    }
    policies
        .filter(|policy| holder.is_none_or(|holder| policy.preempts(holder)))
        .filter_map(|policy| Some((policy, policy.rank(template)?)))
        .max_by_key(|&(policy, rank)| (policy.standing(), rank, Reverse(&policy.name)))
        .map(|(policy, _)| policy)
        .or(holder)
}

/// Whether a policy may select such an object at all.
pub fn is_template(group: &str, kind: &str, namespace: &str, name: &str) -> bool {
    match (group, kind) {
        _ if is_own_group(group) || is_reserved(namespace) => false,
        ("" | "events.k8s.io", "Event") | ("coordination.k8s.io", _) => false,
        ("", "Namespace") => !is_reserved(name) && !is_system_namespace(name),
        ("", "ConfigMap") => name != "kube-root-ca.crt",
        _ => true,
    }
}

/// The groups and kinds that people write to tell the hub what to do.
pub const OWN_KINDS: [(&str, &str); 10] = [
    ("policy.karmada.io", "PropagationPolicy"),
    ("policy.karmada.io", "ClusterPropagationPolicy"),
    ("policy.karmada.io", "OverridePolicy"),
    ("policy.karmada.io", "ClusterOverridePolicy"),
    ("policy.karmada.io", "ClusterTaintPolicy"),
    ("apps.karmada.io", "WorkloadRebalancer"),
    ("moorline.io", "Bundle"),
    ("cluster.clusterpedia.io", "PediaCluster"),
    ("cluster.clusterpedia.io", "ClusterSyncResources"),
    ("policy.clusterpedia.io", "ClusterImportPolicy"),
];

/// Its objects tell the hub what to do.
pub fn is_own_group(group: &str) -> bool {
    ["karmada.io", "clusterpedia.io", "moorline.io"].iter().any(|own| {
        group.strip_suffix(own).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    })
}

fn is_reserved(namespace: &str) -> bool {
    matches!(namespace, "karmada-system" | "karmada-cluster")
        || namespace.starts_with("karmada-es-")
}

/// Objects may be sent to such a namespace, but it is never created, changed or deleted.
pub fn is_system_namespace(namespace: &str) -> bool {
    namespace.starts_with("kube-")
}

impl Bundle {
    /// Reads as much as can be read, and reports the rest in the policy's `fault`.
    pub fn parse(object: &Value, source: Source) -> Policy {
        static SCHEMA: LazyLock<Value> = LazyLock::new(shape::schema::<BundleSpec>);
        let mut faults = Faults::default();
        let mut spec: BundleSpec = shape::read(object, &SCHEMA, &mut faults);
        // What was left out as unreadable would be reported again as missing.
        if !faults.concern("spec") {
            spec.check(source, &mut faults);
        }
        crate::empty_lists::check(object, &mut faults);
        let is_emptied = object["spec"].get("namespace").is_some() && spec.namespace.is_empty();
        faults.require(!is_emptied, "spec.namespace", "is empty; fill it, or leave it out");
        let mut policy = std::mem::take(&mut spec.policy);
        policy.propagate_deps |= policy.association;
        let name = text(object, "/metadata/name");
        let contents = object["metadata"]["annotations"][CONTENTS].as_str().unwrap_or_default();
        let contents = serde_json::from_str(contents).unwrap_or_default();
        Policy {
            namespace: String::new(),
            name: policy_name(name),
            spec: policy,
            failback: crate::failover::failback(object, &mut faults),
            fault: faults.message(),
            allows_unmatched: typos::allows_unmatched(object),
            source,
            bundle: Some(Self { name: name.into(), spec, contents }),
        }
    }
}
