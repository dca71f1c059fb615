//! All that decisions rest on, as it was at one moment, and which templates a newer snapshot concerns. It does no I/O.

use moorline_client::cache::StaleReason;
use std::collections::BTreeMap;
use std::sync::Arc;

use moorline_core::id::{Id, Name};
use moorline_core::resource::{
    ResourceInfo, group_and_version, group_of, pediaclusters, usual_plural,
};
use moorline_hub::is_deleting;
use moorline_rules::availability::FleetAvailability;
use moorline_rules::kinds::{Interpreter, Source};
use moorline_rules::member::Readiness;
use moorline_rules::policy::Policy;
use moorline_rules::taint_policy::TaintPolicy;
use moorline_store::plugins::Chain;
use serde_json::Value;

use crate::binding::Template;
use crate::interpretation::{Interpretation, Interpreters};
use crate::kinds::Type;
use crate::members::Members;
use crate::policies::{self, Overrides, Propagations};
use crate::rollout::{Rollout, Rollouts, says_the_same};
use crate::status::Stamp;
use crate::unsupported::{UnsupportedObject, misaimed};

/// Each takes a watch, so a policy cannot name just any number.
pub const MAX_TYPES: usize = 1000;

#[derive(Clone, Default)]
pub struct Snapshot {
    /// Why nothing can be decided now.
    pub stale_reason: Option<StaleReason>,
    /// Of the last whole one.
    pub stamp: Option<Stamp>,
    pub type_caches: BTreeMap<Type, Arc<TypeCache>>,
    /// A folder's objects whose files are gone, but whose removal waits for the operator.
    pub absent: Arc<BTreeMap<Id, String>>,
    pub policies: Arc<Propagations>,
    pub overrides: Arc<Overrides>,
    pub rollouts: Arc<Rollouts>,
    pub refusals: Vec<UnsupportedObject>,
    /// A kind that a policy names, but that is not followed, since the policies name too many.
    pub unfollowed: Option<String>,
    pub members: Arc<Members>,
    pub availability: Arc<FleetAvailability>,
    pub taint_policies: TaintPolicies,
    pub chain: Arc<Chain>,
    pub interpreters: Arc<Interpreters>,
    /// Moorline's own namespace, which holds members' credentials and so no templates.
    pub own_namespace: String,
    pub source: Source,
}

#[derive(Clone, Default, PartialEq)]
pub struct TaintPolicies {
    pub all: Arc<[TaintPolicy]>,
    pub stale_reason: Option<StaleReason>,
}

/// The hub's objects of one type.
#[derive(Default)]
pub struct TypeCache {
    pub objects: BTreeMap<Name, Arc<Value>>,
    pub is_pending: bool,
    /// Why they may be out of date.
    pub stale_reason: Option<StaleReason>,
    pub plural: String,
    /// Those that its CRD gives.
    pub short_names: Vec<String>,
    pub interpreter: Arc<Interpreter>,
}

pub enum Presence<'a> {
    /// At each version that is followed.
    Present(Vec<&'a Arc<Value>>),
    Absent,
    /// It will be known in a moment.
    Pending,
    Unknown(&'a StaleReason),
}

impl Snapshot {
    pub fn starting() -> Self {
        Self { stale_reason: Some(StaleReason::Unread), ..Self::default() }
    }

    pub fn is_starting(&self) -> bool {
        self.stale_reason == Some(StaleReason::Unread)
    }

    /// Whether any policy is another object than in `earlier`, if only by its status.
    pub fn has_other_policy_objects(&self, earlier: &Self) -> bool {
        !self.policies.is_same(&earlier.policies) || !self.overrides.is_same(&earlier.overrides)
    }

    pub fn template(&self, id: &Id) -> Presence<'_> {
        let name = (id.namespace.clone(), id.name.clone());
        let mut found = Vec::new();
        let mut stale_reason = None;
        let mut is_sure = false;
        for type_cache in self.type_caches_of(id) {
            if type_cache.is_pending {
                return Presence::Pending;
            }
            stale_reason = stale_reason.or(type_cache.stale_reason.as_ref());
            is_sure |= type_cache.stale_reason.is_none();
            found.extend(
                type_cache
                    .objects
                    .get(&name)
                    .map(|object| (type_cache.stale_reason.is_none(), object)),
            );
        }
        let found: Vec<_> = found
            .into_iter()
            .filter(|(is_current, _)| *is_current || !is_sure)
            .map(|(_, object)| object)
            .collect();
        match stale_reason {
            _ if found.iter().any(|object| is_deleting(object)) => Presence::Absent,
            _ if !found.is_empty() && self.is_being_deleted(&id.namespace) => Presence::Absent,
            _ if !found.is_empty() => Presence::Present(found),
            _ if is_sure => Presence::Absent,
            Some(stale_reason) => Presence::Unknown(stale_reason),
            None => Presence::Pending,
        }
    }

    pub fn has(&self, id: &Id) -> bool {
        matches!(self.template(id), Presence::Present(_))
    }

    pub fn bundles(&self) -> impl Iterator<Item = &Policy> {
        self.policies.over("").filter(|policy| policy.bundle.is_some())
    }

    /// Whether the type is followed, or soon will be.
    pub fn may_be_followed(&self, (api_version, kind): &Type) -> bool {
        moorline_rules::policy::is_template(group_of(api_version), kind, "", "")
    }

    /// An input of this template for this member whose file is gone. It may be about to come back in another version,
    /// the one that belongs with the other files.
    pub fn absent_input(
        &self,
        template: &Value,
        policy: Option<&Policy>,
        member: &str,
    ) -> Option<&Id> {
        if self.absent.is_empty() {
            return None;
        }
        let own = Template::of(template).id();
        let cluster = Id {
            group: pediaclusters().group.into(),
            kind: "PediaCluster".into(),
            namespace: Default::default(),
            name: member.into(),
        };
        let policy = policy.map(|it| match &it.bundle {
            Some(bundle) => Id::of_bundle(&bundle.name),
            None => policies::id("PropagationPolicy", &it.namespace, &it.name),
        });
        let overrides = self.overrides.over(&own.namespace).filter(|it| it.selects(template));
        let overrides = overrides.map(|it| policies::id("OverridePolicy", &it.namespace, &it.name));
        let mut inputs = [own.clone(), cluster].into_iter().chain(policy).chain(overrides);
        inputs.find_map(|id| Some(self.absent.get_key_value(&id)?.0))
    }

    /// What is asked for on the hub, and is not done.
    pub fn objections(&self) -> impl Iterator<Item = String> {
        let unfollowed = self.unfollowed.iter().map(|kind| {
            format!("policies name more than the limit of {MAX_TYPES} types, so {kind} is left out; name fewer")
        });
        let refused = self.refusals.iter().map(|refusal| refusal.message.clone());
        let aliases = crate::members::aliases(&self.members).into_iter().map(|names| {
            format!("{} are names for one cluster, which counts as one member", names.join(" and "))
        });
        let typos = crate::typo_hints::in_policies(&self.policies, &self.overrides, &self.members);
        let customizations = self.interpreters.customizations().iter();
        let misaimed = customizations.filter_map(|it| misaimed(it, self.type_caches.keys()));
        let TaintPolicies { all, stale_reason } = &self.taint_policies;
        let of_taints = all.iter().filter_map(|it| {
            Some(format!("the ClusterTaintPolicy {} is invalid: {}", it.name, it.fault.as_ref()?))
        });
        let unread = stale_reason
            .iter()
            .filter(|it| **it != StaleReason::Unread)
            .map(|why| format!("taint policies are not followed: {why}"));
        refused
            .chain(unfollowed)
            .chain(typos)
            .chain(aliases)
            .chain(misaimed)
            .chain(of_taints)
            .chain(unread)
    }

    /// Takes this snapshot's members and taint policies into `availability`.
    pub fn observe(
        &self,
        availability: &mut FleetAvailability,
        readiness: impl Fn(&str) -> Option<Readiness>,
        max_percent: usize,
        now: u64,
    ) {
        let seen = self.members.iter().map(|(name, it)| (&it.declared.traits, readiness(name)));
        let policies =
            self.taint_policies.stale_reason.is_none().then_some(&*self.taint_policies.all);
        availability.observe(&Vec::from_iter(seen), policies, max_percent, now);
    }

    /// None unless `id` is a Bundle's.
    pub fn rollout(&self, id: &Id) -> Option<&Arc<Rollout>> {
        self.rollouts.get(id.name.as_str()).filter(|_| id.is_bundle())
    }

    /// Why nothing fails over, if the brake is on and anything would.
    pub fn brake(&self) -> Option<String> {
        let has_failover = || self.policies.0.values().any(|it| it.policy.spec.failover.is_some());
        let (failing, all) = self.availability.failing();
        (self.availability.brake.is_on && has_failover()).then(|| {
            format!(
                "{failing} of {all} members look unhealthy, so the fault may be this host's, and nothing is evicted; \
                 check its network, or use `moorline drain` on those that have really failed"
            )
        })
    }

    /// None if the policy names a class that the hub lacks.
    pub fn priority(&self, policy: &Policy) -> Option<i32> {
        let Some(name) = policy.spec.priority_class() else { return Some(0) };
        let classes = &self.type_caches.get(&crate::kinds::priority_classes())?.objects;
        classes.get(&(Default::default(), name.into()))?["value"].as_i64()?.try_into().ok()
    }

    /// The distinct priorities of the policies. Empty if none names a class.
    pub fn priorities(&self) -> std::collections::BTreeSet<i32> {
        let is_followed = self.type_caches.contains_key(&crate::kinds::priority_classes());
        self.policies
            .0
            .values()
            .take_while(|_| is_followed)
            .filter_map(|it| self.priority(&it.policy))
            .collect()
    }

    /// Puts the templates of the highest priority first.
    pub fn sort_by_priority(&self, ids: &mut [Id]) {
        if self.priorities().len() < 2 {
            return;
        }
        let priority = |id: &Id| match self.template(id) {
            _ if id.is_bundle() => self.priority(
                &self.policies.get("", &moorline_rules::bundle::policy_name(&id.name))?.policy,
            ),
            Presence::Present(versions) => self.priority(moorline_rules::policy::choose(
                versions[0],
                None,
                self.policies.over(&id.namespace),
            )?),
            _ => None,
        };
        ids.sort_by_cached_key(|id| std::cmp::Reverse(priority(id).unwrap_or_default()));
    }

    pub fn may_be_template(&self, id: &Id) -> bool {
        let home = if crate::kinds::is_namespace(id) { &id.name } else { &id.namespace };
        moorline_rules::policy::is_template(&id.group, &id.kind, &id.namespace, &id.name)
            && (*home != self.own_namespace || (home == "default" && !id.is_secret()))
    }

    pub fn set_chain(&mut self, chain: Arc<Chain>) {
        self.interpreters = self.interpreters.with_chain(&chain);
        self.chain = chain;
    }

    pub async fn interpretation(&self, template: &Template) -> Interpretation {
        let rules = self.interpreter(&template.id());
        Interpretation::new(rules, &self.interpreters, || self.info(template)).await
    }

    /// The host's own rules for the kind. Whatever a plugin may know better goes through [`Self::interpretation`].
    pub fn interpreter(&self, id: &Id) -> Arc<Interpreter> {
        self.type_caches_of(id)
            .next()
            .map(|type_cache| type_cache.interpreter.clone())
            .unwrap_or_default()
    }

    pub fn plural(&self, id: &Id) -> String {
        self.type_caches_of(id)
            .next()
            .map_or_else(|| usual_plural(&id.kind), |type_cache| type_cache.plural.clone())
    }

    /// The template's type, with every name that a plugin's `match` may have for it.
    pub fn info(&self, template: &Template) -> ResourceInfo {
        let (group, version) = group_and_version(&template.api_version);
        let id = template.id();
        let mut info = ResourceInfo::usual(group, version, &template.kind);
        info.id.plural = self.plural(&id);
        info.namespaced = !id.namespace.is_empty();
        info.short_names
            .extend(self.type_caches_of(&id).flat_map(|type_cache| type_cache.short_names.clone()));
        info
    }

    /// The name that this kind's CRD has.
    pub fn crd_of(&self, id: &Id) -> Id {
        let name = format!("{}.{}", self.plural(id), id.group);
        Id {
            group: "apiextensions.k8s.io".into(),
            kind: "CustomResourceDefinition".into(),
            namespace: Default::default(),
            name: name.into(),
        }
    }

    /// Whether every template may be concerned by what has changed since `earlier`.
    pub fn differs_throughout(&self, earlier: &Self) -> bool {
        let type_states = |snapshot: &Self| -> Vec<_> {
            let type_caches = snapshot.type_caches.iter();
            type_caches
                .map(|(key, type_cache)| {
                    (
                        key.clone(),
                        type_cache.is_pending,
                        type_cache.stale_reason.clone(),
                        type_cache.interpreter.clone(),
                    )
                })
                .collect()
        };
        let deleted = |snapshot: &Self| -> Vec<_> {
            let namespaces = snapshot.namespaces().into_iter().flatten();
            namespaces
                .filter(|(_, namespace)| is_deleting(namespace))
                .map(|(name, _)| name.clone())
                .collect()
        };
        let classes = |snapshot: &Self| {
            snapshot.type_caches.get(&crate::kinds::priority_classes()).map(Arc::as_ptr)
        };
        self.stale_reason != earlier.stale_reason
            || self.refusals != earlier.refusals
            || self.members != earlier.members
            || self.availability != earlier.availability
            || self.taint_policies != earlier.taint_policies
            || classes(self) != classes(earlier)
            || self.absent != earlier.absent
            || !Arc::ptr_eq(&self.chain, &earlier.chain)
            || !Arc::ptr_eq(&self.interpreters, &earlier.interpreters)
            || type_states(self) != type_states(earlier)
            || deleted(self) != deleted(earlier)
    }

    /// The templates that have changed since `earlier`, or whose policies have. Without `earlier`, all.
    pub fn concerned(&self, earlier: Option<&Self>) -> Vec<Id> {
        let policies: Vec<_> = earlier
            .iter()
            .flat_map(|earlier| self.policies.changed_since(&earlier.policies))
            .collect();
        // An override can select what another has relabelled, and a policy can wait for one that selects nothing yet.
        let overrides =
            earlier.iter().flat_map(|earlier| self.overrides.changed_since(&earlier.overrides));
        let overridden: Vec<_> = overrides.map(|policy| &policy.namespace).collect();
        let mut concerned = Vec::new();
        for (key, type_cache) in &self.type_caches {
            let before = earlier.and_then(|earlier| earlier.type_caches.get(key));
            if policies.is_empty()
                && overridden.is_empty()
                && before.is_some_and(|before| Arc::ptr_eq(before, type_cache))
            {
                continue;
            }
            let changed = type_cache.objects.iter().filter(|(name, object)| {
                before
                    .and_then(|before| before.objects.get(*name))
                    .is_none_or(|was| !Arc::ptr_eq(was, object))
                    || overridden
                        .iter()
                        .any(|namespace| namespace.is_empty() || **namespace == name.0)
                    || policies
                        .iter()
                        .any(|policy| policy.fault.is_some() || policy.selects(object))
            });
            let gone = before
                .iter()
                .flat_map(|before| &before.objects)
                .filter(|(name, _)| !type_cache.objects.contains_key(*name));
            concerned.extend(changed.chain(gone).map(|(name, _)| id_of(key, name)));
        }
        concerned
    }

    /// Whether anything that decides what a member gets says something else than in `earlier`. A status does not, nor
    /// does an object that no policy selects and that is not `in_use`.
    pub fn is_edit_of(&self, earlier: &Self, in_use: impl Fn(&Id) -> bool) -> bool {
        let declared = |snapshot: &Self| -> Vec<_> {
            snapshot.members.values().map(|member_state| member_state.declared.clone()).collect()
        };
        let has_edits = |(key, type_cache): (&Type, &Arc<TypeCache>)| {
            let before = earlier.type_caches.get(key).filter(|before| !before.is_pending);
            let Some(before) = before.filter(|before| !Arc::ptr_eq(before, type_cache)) else {
                return false;
            };
            let mut edited = type_cache.edited_since(before).chain(before.edited_since(type_cache));
            edited.any(|(name, object)| {
                let id = id_of(key, name);
                let is_selected =
                    || self.policies.over(&id.namespace).any(|policy| policy.selects(object));
                self.may_be_template(&id) && (in_use(&id) || is_selected())
            })
        };
        !Arc::ptr_eq(&self.chain, &earlier.chain)
            || !Arc::ptr_eq(&self.interpreters, &earlier.interpreters)
            || self.refusals != earlier.refusals
            || declared(self) != declared(earlier)
            || self.policies.changed_since(&earlier.policies).next().is_some()
            || self.overrides.changed_since(&earlier.overrides).next().is_some()
            || self.type_caches.iter().any(has_edits)
    }

    pub fn namespace(&self, name: &str) -> Option<&Arc<Value>> {
        self.namespaces()?.get(&(Default::default(), name.into()))
    }

    fn type_caches_of<'a>(&'a self, id: &Id) -> impl Iterator<Item = &'a Arc<TypeCache>> {
        let type_caches = self.type_caches.iter().filter(|((api_version, kind), _)| {
            *kind == id.kind && group_of(api_version) == id.group
        });
        type_caches.map(|(_, type_cache)| type_cache)
    }

    fn namespaces(&self) -> Option<&BTreeMap<Name, Arc<Value>>> {
        self.type_caches
            .get(&("v1".into(), "Namespace".into()))
            .map(|type_cache| &type_cache.objects)
    }

    /// A hub with no controllers never empties a namespace, so its content does not go by itself.
    fn is_being_deleted(&self, namespace: &str) -> bool {
        self.namespace(namespace).is_some_and(|namespace| is_deleting(namespace))
    }
}

impl TypeCache {
    pub fn problem(&self) -> Option<String> {
        self.stale_reason.as_ref().map(StaleReason::to_string)
    }

    fn edited_since<'a>(
        &'a self,
        earlier: &'a Self,
    ) -> impl Iterator<Item = (&'a Name, &'a Arc<Value>)> {
        self.objects.iter().filter(|(name, object)| {
            !earlier.objects.get(*name).is_some_and(|was| says_the_same(was, object))
        })
    }
}

fn id_of((api_version, kind): &Type, (namespace, name): &Name) -> Id {
    Id {
        group: group_of(api_version).into(),
        kind: kind.clone(),
        namespace: namespace.clone(),
        name: name.clone(),
    }
}
