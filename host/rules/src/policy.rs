//! Propagation policies, and which of them claims a template.

use std::cmp::Reverse;
use std::sync::LazyLock;

use serde_json::Value;

use crate::bundle::Bundle;
use crate::json::text;
use crate::kinds::Source;
use crate::member::Traits;
pub use crate::placement::Placement;
pub use crate::selector::ResourceSelector;
use crate::selector::{self, Rank};
use crate::shape::{self, Faults, api_types, api_words, each, free_form};
use crate::typos::{self, Typo};

api_types! {
    /// Which templates go to which members.
    pub struct PropagationSpec {
        /// The templates. One selector that matches is enough.
        pub resource_selectors: Vec<ResourceSelector>,
        /// Where they go.
        pub placement: Placement,
        /// Of the policies that select an unclaimed template, the highest wins.
        pub priority: i32,
        /// Always takes templates from policies of lower priority. Every selector then needs a name.
        pub preemption: Preemption,
        /// Also sends the ConfigMaps, Secrets, ServiceAccounts and claims that a template names.
        pub propagate_deps: bool,
        /// The older name of propagateDeps.
        pub association: bool,
        /// What to do when a member has such an object already: Abort (the default), or Overwrite it.
        pub conflict_resolution: ConflictResolution,
        /// Pauses writes to members.
        pub suspension: Option<Suspension>,
        /// Leaves the members' objects in place when the template is deleted.
        pub preserve_resources_on_deletion: bool,
        /// Override policies that must exist before anything is sent.
        pub dependent_overrides: Vec<String>,
        /// Lazy lets a change of this policy reach a template only when that template next changes.
        pub activation_preference: Option<Activation>,
        /// The scheduler that places the templates. Moorline's own is default-scheduler.
        pub scheduler_name: Option<String>,
        /// Not supported: a policy that sets it is refused.
        #[schemars(schema_with = "free_form")]
        pub failover: Option<Value>,
        /// Not supported: a policy that sets it is refused.
        #[schemars(schema_with = "free_form")]
        pub schedule_priority: Option<Value>,
    }

    /// What is paused.
    pub struct Suspension {
        /// Pauses writes to every member.
        pub dispatching: Option<bool>,
        /// Pauses writes to some members.
        pub dispatching_on_clusters: Option<SuspendedMembers>,
        /// Pauses scheduling. Only a binding may set it.
        pub scheduling: Option<bool>,
    }

    /// The members that are not written.
    pub struct SuspendedMembers {
        /// Their names.
        pub cluster_names: Vec<String>,
    }
}

api_words! {
    #[derive(Default)]
    pub enum ConflictResolution { #[default] Abort, Overwrite }

    #[derive(Default)]
    pub enum Preemption { Always, #[default] Never }

    pub enum Activation { Lazy }
}

impl PropagationSpec {
    pub fn is_lazy(&self) -> bool {
        self.activation_preference == Some(Activation::Lazy)
    }

    /// A list for each purpose that it names members for.
    pub fn member_names(&self) -> Vec<Vec<&String>> {
        let suspended = self.suspension.iter().flat_map(Suspension::members).collect();
        self.placement.member_names().into_iter().chain([suspended]).collect()
    }

    pub(crate) fn check(&self, scope: &str, faults: &mut Faults) {
        let path = "spec.resourceSelectors";
        selector::check(&self.resource_selectors, scope, faults);
        for (path, selector) in each(path, &self.resource_selectors) {
            faults.require(
                self.preemption == Preemption::Never || !selector.name.is_empty(),
                &format!("{path}.name"),
                "must be given when preemption is Always",
            );
        }
        faults.refuse(self.failover.as_ref(), "spec.failover");
        faults.refuse(self.schedule_priority.as_ref(), "spec.schedulePriority");
        if let Some(suspension) = &self.suspension {
            faults.require(
                suspension.dispatching != Some(true) || suspension.members().is_empty(),
                "spec.suspension.dispatching",
                "excludes dispatchingOnClusters; keep one of them",
            );
            faults.require(
                suspension.scheduling != Some(true),
                "spec.suspension.scheduling",
                "belongs on a binding; remove it",
            );
        }
        self.placement.check(faults);
    }
}

impl Suspension {
    /// Whether writes to the member are paused.
    pub fn covers(&self, member: &str) -> bool {
        self.dispatching == Some(true) || self.members().iter().any(|name| name == member)
    }

    /// The typo without which it would cover the member.
    pub fn typo_for(&self, member: &Traits, fleet: &[&Traits]) -> Option<Typo> {
        let typo = self.members().iter().find_map(|name| typos::in_name(name, member, fleet));
        typo.filter(|_| !self.covers(&member.name))
    }

    fn members(&self) -> &[String] {
        self.dispatching_on_clusters.as_ref().map_or(&[], |members| &members.cluster_names)
    }
}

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
    pub source: Source,
    pub bundle: Option<Bundle>,
}

impl Policy {
    /// Reads as much as can be read, and reports the rest in `fault`.
    pub fn parse(object: &Value) -> Policy {
        static SCHEMA: LazyLock<Value> = LazyLock::new(shape::schema::<PropagationSpec>);
        let (namespace, mut faults) = (selector::scope(object), Faults::default());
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
