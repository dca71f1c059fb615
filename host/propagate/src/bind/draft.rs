//! The part of a binding that follows from its template, its policy and what needs it.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use moorline_core::condition::Fault;
use moorline_core::id::Id;
use moorline_core::resource::{group_and_version, is_built_in_group, timestamp};
use moorline_hub::labels_of;
use moorline_hub::records::HUB_LABEL;
use moorline_rules::bundle::{is_hook, named_by};
use moorline_rules::kinds::Source;
use moorline_rules::policy::{Placement, Policy, SuspendedMembers, Suspension};
use moorline_rules::schedule::Target;
use moorline_rules::selector::ResourceSelector;
use serde_json::{Value, json};

use super::bundled::is_kept_by_helm;
use super::{Context, Subject};
use crate::annotations::REVISION;
use crate::binding::{self, APPLIED_PLACEMENT, Binding, BindingSpec, Requirer, Template};
use crate::interpretation::Sizing;
use crate::kinds::{is_namespace, may_run};
use crate::names;
use crate::policies::{self, Parsed};
use crate::work::{Work, WorkExt};

const MAX_REQUIRERS: usize = 20;

pub(super) struct Drafter<'a> {
    pub cx: &'a Context<'a>,
}

impl Drafter<'_> {
    /// The fault says why what is placed must stay as it is.
    pub(super) fn draft(
        &self,
        subject: &Subject,
        pruned: &Value,
        sizing: Result<Sizing, String>,
        stored: Option<&Binding>,
    ) -> (Binding, Option<Fault>) {
        let mut draft =
            stored.cloned().unwrap_or_else(|| self.new_binding(self.recovered(subject)));
        let resource = Template::of(&subject.template);
        let (digest, is_new_version) = self.version(&draft, pruned);
        let is_edited = is_new_version || draft.spec.placement.is_none();
        if is_new_version {
            draft.metadata.annotations.insert(REVISION.into(), self.cx.revision.to_string());
        }
        let claim = stored.and_then(|stored| binding::claim(&stored.metadata));
        draft.metadata.labels = labels_of(pruned).into();
        draft.metadata.labels.insert(HUB_LABEL.into(), self.cx.binder.hub_id.clone());
        draft.metadata.owner_references =
            (!resource.uid.is_empty()).then(|| owner(&resource)).into_iter().collect();
        binding::set_claim(
            &mut draft.metadata,
            subject.policy.map(|policy| (&*policy.namespace, &*policy.name)),
        );

        let spec = &mut draft.spec;
        let uninterpreted = sizing.as_ref().err().map(|why| Fault::new("InterpreterFailed", why));
        let Sizing { replicas, components } = sizing.unwrap_or_default();
        let (replicas, requirements) = replicas.unzip();
        // With no count, every member would get the whole of what is now divided.
        let lacks_count = replicas.is_none()
            && subject.policy.is_some_and(|policy| {
                policy.spec.placement.divides()
                    && (spec.replicas.is_some() || self.is_meant_to_be_divided(policy, pruned))
            });
        if !lacks_count && uninterpreted.is_none() {
            spec.components = components;
            (spec.replicas, spec.replica_requirements) =
                (replicas, requirements.flatten().map(Box::new));
        }
        (spec.resource, spec.template_digest, spec.required_by) =
            (resource, digest, self.requirers(subject));
        let Some(policy) = subject.policy else {
            // Without its claim, it would stay once the Bundle's removal is confirmed.
            let bundle = claim.filter(|(_, name)| named_by(name).is_some());
            binding::set_claim(
                &mut draft.metadata,
                bundle.filter(|_| !self.has_left_its_bundle(claim)),
            );
            // During a move, the only copy may be in a member that the placement no longer has.
            let has_placed_copy = self.cx.works.values().any(|work| work.is_placed())
                || spec.clusters.iter().any(|target| self.cx.works.contains_key(&target.name));
            let keeps_placement =
                !subject.is_implied && !self.has_left_its_bundle(claim) && has_placed_copy;
            if !keeps_placement {
                (spec.placement, spec.clusters, spec.suspension, spec.failover) =
                    Default::default();
            }
            let fault = Fault::new(
                "NoPolicy",
                "no policy selects it any more, so it stays as it is; deleting its binding withdraws it",
            );
            return (draft, keeps_placement.then_some(fault));
        };
        let uncounted = || {
            Fault::new(
                "InvalidReplicas",
                "its policy divides replicas, but its own cannot be counted; set them to a whole number, \
                 give its kind an interpreter or an entry in `propagation.kinds`, or give it a policy that duplicates",
            )
        };
        let is_emptied = spec
            .placement
            .as_ref()
            .is_some_and(|earlier| policy.spec.placement.is_emptied(earlier));
        let emptied = || {
            let problem =
                "its policy's clusterAffinity is empty now; fill it, or leave it out to choose all";
            Fault::new("InvalidPolicy", problem)
        };
        let fault =
            (self.fault_of(policy).or(uninterpreted).or_else(|| lacks_count.then(uncounted)))
                .or_else(|| is_emptied.then(emptied));
        spec.suspension = suspension(policy, spec.suspension.take());
        if fault.is_some() {
            spec.placement.get_or_insert_default();
        } else if is_edited || !policy.spec.is_lazy() {
            let from = &policy.spec;
            (spec.placement, spec.scheduler_name) =
                (Some(Box::new(from.placement.clone())), from.scheduler_name.clone());
            (spec.propagate_deps, spec.conflict_resolution) =
                (from.propagate_deps, from.conflict_resolution);
            spec.failover = from.failover.clone().map(Box::new);
            let priority = from.priority_class().and(self.cx.snapshot.priority(policy));
            spec.schedule_priority = priority.map(|priority| binding::Priority { priority });
            spec.preserve_resources_on_deletion = from.preserve_resources_on_deletion;
            spec.delete_volumes = self
                .cx
                .snapshot
                .policies
                .get(&policy.namespace, &policy.name)
                .is_some_and(Parsed::deletes_volumes);
        }
        if let Some(bundle) = policy.bundle.as_ref().filter(|_| !self.cx.id.is_bundle()) {
            spec.scheduler_name = None;
            spec.preserve_resources_on_deletion |=
                bundle.contents.chart.is_some() && is_kept_by_helm(pruned);
            // A hook prepares each member.
            let of_hook = spec.placement.iter_mut().filter(|_| is_hook(pruned));
            of_hook.for_each(|placement| placement.replica_scheduling = None);
        }
        if stored.is_none() {
            self.resume_scheduling(&mut draft, &policy.spec.placement);
        }
        (draft, fault)
    }

    /// For an object of a custom kind: it has replicas, or its policy selects no other kind that could.
    fn is_meant_to_be_divided(&self, policy: &Policy, template: &Value) -> bool {
        let id = self.cx.id;
        let is_other_workload = |selector: &ResourceSelector| {
            let (group, _) = group_and_version(&selector.api_version);
            let other = Id { group: group.into(), ..Id::named(&selector.kind, "") };
            may_run(&other) && (&other.group, &other.kind) != (&id.group, &id.kind)
        };
        policy.bundle.is_none()
            && !is_built_in_group(&id.group)
            && (template["spec"]["replicas"].is_number()
                || !policy.spec.resource_selectors.iter().any(is_other_workload))
    }

    /// The template's digest, and whether it is another version than the binding's. A binding of format 1 may have the
    /// plain digest of a template whose digest is keyed.
    pub(super) fn version(&self, binding: &Binding, pruned: &Value) -> (String, bool) {
        let digest = self.cx.binder.digest(pruned, self.cx.id.is_secret());
        let stored = &binding.spec.template_digest;
        let is_new = *stored != digest && *stored != names::plain_digest(pruned);
        (digest, is_new)
    }

    /// Has the scheduler go on from a recovered placement, and not take it for that of another policy.
    pub(super) fn resume_scheduling(&self, draft: &mut Binding, placement: &Placement) {
        let member_states = draft
            .spec
            .clusters
            .iter()
            .filter_map(|target| self.cx.snapshot.members.get(&target.name));
        let members: Vec<_> =
            member_states.map(|member_state| &member_state.declared.traits).collect();
        if let Some(name) = placement.affinity_for(&members).filter(|_| !members.is_empty()) {
            draft.status.scheduler_observing_affinity_name =
                Some(name).filter(|name| !name.is_empty());
            draft
                .metadata
                .annotations
                .insert(APPLIED_PLACEMENT.into(), json!(placement).to_string());
        }
    }

    /// A binding that was lost starts from where its Works are, so that nothing moves.
    fn recovered(&self, subject: &Subject) -> BindingSpec {
        let placed =
            self.cx.works.values().filter(|work| subject.policy.is_some() && work.is_placed());
        BindingSpec {
            clusters: placed.map(|work| work.target()).collect(),
            ..BindingSpec::default()
        }
    }

    /// A folder's Bundle takes its objects along, once its own removal is certain.
    pub(super) fn has_left_its_bundle(&self, claim: Option<(&str, &str)>) -> bool {
        let bundle = claim.and_then(|(_, name)| named_by(name)).map(Id::of_bundle);
        self.cx.snapshot.source == Source::Folder
            && bundle.is_some_and(|bundle| !self.cx.snapshot.absent.contains_key(&bundle))
    }

    pub(super) fn new_binding(&self, spec: BindingSpec) -> Binding {
        let mut binding = Binding::new(
            &binding::info(!self.cx.id.namespace.is_empty()),
            &self.cx.id.namespace,
            spec,
        );
        let [name, _] = names::of_binding(self.cx.id);
        binding.metadata.name = name.into();
        binding
    }

    /// Stands in for a binding that has gone before its Works.
    pub(super) fn binding_like(&self, work: &Work) -> Binding {
        let suspended = self
            .cx
            .works
            .values()
            .filter(|work| work.spec.suspend_dispatching)
            .map(|work| work.spec.member.to_string());
        let dispatching_on_clusters = Some(SuspendedMembers { cluster_names: suspended.collect() });
        let suspension = Some(Suspension { dispatching_on_clusters, ..Suspension::default() });
        let mut binding = self.new_binding(BindingSpec {
            resource: Template::clone(&work.spec.template),
            suspension,
            delete_volumes: self.cx.works.values().any(|work| work.spec.delete_volumes),
            ..BindingSpec::default()
        });
        binding::set_claim(
            &mut binding.metadata,
            self.cx.works.values().find_map(|work| binding::claim(&work.metadata)),
        );
        binding.metadata.labels = labels_of(&work.shown()).into();
        binding
    }

    /// The binding of a template that is to be nowhere. Its policy, while that lasts, still suspends and preserves.
    pub(super) fn ending(&self, binding: &Binding) -> Binding {
        let mut ending = binding.clone();
        ending
            .metadata
            .deletion_timestamp
            .get_or_insert_with(|| timestamp(jiff::Timestamp::now()).into());
        if let Some(parsed) = binding::claim(&binding.metadata)
            .and_then(|(namespace, name)| self.cx.snapshot.policies.get(namespace, name))
        {
            ending.spec.suspension = suspension(&parsed.policy, ending.spec.suspension.take());
            ending.spec.preserve_resources_on_deletion |=
                parsed.policy.spec.preserve_resources_on_deletion;
            ending.spec.delete_volumes &= parsed.deletes_volumes();
        }
        ending
    }

    fn fault_of(&self, policy: &Policy) -> Option<Fault> {
        let title = || policies::title(&policy.namespace, &policy.name);
        if let Some(fault) = &policy.fault {
            return Some(Fault::new(
                "InvalidPolicy",
                format!("its policy {} is invalid: {fault}", title()),
            ));
        }
        if let Some(refusal) =
            self.cx.snapshot.refusals.iter().find(|refusal| refusal.holds(self.cx.id))
        {
            return Some(Fault::new("Unsupported", &refusal.message));
        }
        let spec = &policy.spec;
        if !self.cx.binder.keeps_tasks
            && (spec.failover.is_some()
                || policy.failback.is_some()
                || spec.priority_class().is_some())
        {
            return Some(Fault::new("Unsupported", crate::crd_check::OUTDATED_CRDS));
        }
        if let Some(class) =
            spec.priority_class().filter(|_| self.cx.snapshot.priority(policy).is_none())
        {
            let why = format!(
                "its policy {} waits for the PriorityClass `{class}`; put that on the hub",
                title()
            );
            return Some(Fault::new("MissingPriorityClass", why));
        }
        let exists = |name: &&String| {
            ["", &self.cx.id.namespace]
                .iter()
                .any(|namespace| self.cx.snapshot.overrides.get(namespace, name).is_some())
        };
        let missing = policy.spec.dependent_overrides.iter().find(|name| !exists(name))?;
        Some(Fault::new(
            "MissingOverride",
            format!(
                "its policy {} waits for the override policy `{missing}`; create that",
                title()
            ),
        ))
    }

    fn requirers(&self, subject: &Subject) -> Vec<Requirer> {
        let target = |member: &String| Target { name: member.clone(), replicas: None };
        if is_namespace(self.cx.id) {
            let content = Requirer {
                namespace: self.cx.id.name.to_string(),
                name: "*".into(),
                clusters: subject.required.iter().map(target).collect(),
            };
            return (!content.clusters.is_empty()).then_some(content).into_iter().collect();
        }
        let mut requirers = BTreeMap::<_, Vec<_>>::new();
        for (member, works) in &self.cx.needed_by {
            works
                .iter()
                .for_each(|work| requirers.entry(work.id()).or_default().push(target(member)));
        }
        let index = self.cx.binder.store.index();
        let describe = |(id, clusters)| {
            let name = index.bindings.get(&id).map_or_else(
                || names::of_binding(&id)[0].clone(),
                |binding| binding.metadata.name.to_string(),
            );
            Requirer { namespace: id.namespace.into(), name, clusters }
        };
        requirers.into_iter().take(MAX_REQUIRERS).map(describe).collect()
    }
}

/// An invalid policy can suspend, but cannot lift a suspension. `scheduling` is set on the binding itself.
fn suspension(policy: &Policy, held: Option<Suspension>) -> Option<Suspension> {
    let asked = policy.spec.suspension.clone();
    let held = held.unwrap_or_default();
    let suspension = match asked {
        None if policy.fault.is_some() => held,
        asked => Suspension { scheduling: held.scheduling, ..asked.unwrap_or_default() },
    };
    Some(suspension).filter(|suspension| *suspension != Suspension::default())
}

fn owner(template: &Template) -> OwnerReference {
    let Template { api_version, kind, name, uid, .. } = template.clone();
    OwnerReference {
        api_version: api_version.into(),
        kind: kind.into(),
        name: name.into(),
        uid: uid.into(),
        controller: Some(true),
        block_owner_deletion: None,
    }
}
