//! What a propagation policy and a Bundle can ask for.

use crate::failover::Failover;
use crate::member::Traits;
use crate::placement::Placement;
use crate::selector::{self, ResourceSelector};
use crate::shape::{Faults, api_types, api_words, each};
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
        /// Moves the templates off a member that fails. Without it, they stay.
        pub failover: Option<Failover>,
        /// Which templates are placed and moved first, when many are due.
        pub schedule_priority: Option<SchedulePriority>,
    }

    /// A priority, by a PriorityClass on the hub.
    pub struct SchedulePriority {
        /// KubePriorityClass, which is the only one.
        pub priority_class_source: Option<PrioritySource>,
        /// The class's name.
        pub priority_class_name: String,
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

    pub enum PrioritySource { KubePriorityClass }
}

impl PropagationSpec {
    pub fn is_lazy(&self) -> bool {
        self.activation_preference == Some(Activation::Lazy)
    }

    pub fn priority_class(&self) -> Option<&str> {
        Some(self.schedule_priority.as_ref()?.priority_class_name.as_str())
            .filter(|it| !it.is_empty())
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
        if let Some(failover) = &self.failover {
            failover.check(self.preserve_resources_on_deletion, faults);
            crate::failover::check_tolerations(&self.placement.cluster_tolerations, faults);
        }
        faults.require(
            self.priority_class().is_some()
                || self.schedule_priority.iter().all(|it| it.priority_class_source.is_none()),
            "spec.schedulePriority.priorityClassName",
            "must be given",
        );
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
