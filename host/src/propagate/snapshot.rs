//! All that decisions rest on, as it was at one moment, and which templates a newer snapshot concerns. It does no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use moorline_rules::kinds::Interpreter;
use serde_json::Value;

use super::books::Type;
use super::members::Members;
use super::policies::{Overrides, Propagations};
use super::unsupported::Refusal;
use crate::hub::{Id, Name, UNREAD, is_deleting};
use crate::plugins::Chain;
use crate::resource::{group_of, usual_plural};

/// Each takes a watch, so a policy cannot name just any number.
pub const MOST_TYPES: usize = 1000;

#[derive(Clone, Default)]
pub struct Snapshot {
    /// Why nothing can be decided now.
    pub doubt: Option<String>,
    pub shelves: BTreeMap<Type, Arc<Shelf>>,
    pub policies: Arc<Propagations>,
    pub overrides: Arc<Overrides>,
    pub refusals: Vec<Refusal>,
    /// A kind that a policy names, but that is not followed, since the policies name too many.
    pub unfollowed: Option<String>,
    pub members: Arc<Members>,
    pub chain: Arc<Chain>,
    /// Moorline's own namespace, which holds members' credentials and so no templates.
    pub own_namespace: String,
}

/// The hub's objects of one type.
#[derive(Default)]
pub struct Shelf {
    pub objects: BTreeMap<Name, Arc<Value>>,
    pub is_pending: bool,
    /// Why they may be out of date.
    pub doubt: Option<String>,
    pub plural: String,
    pub interpreter: Arc<Interpreter>,
}

pub enum Presence<'a> {
    /// At each version that is followed.
    Present(Vec<&'a Arc<Value>>),
    Absent,
    /// It will be known in a moment.
    Pending,
    Unknown(&'a str),
}

impl Snapshot {
    pub fn starting() -> Self {
        Self { doubt: Some(UNREAD.into()), ..Self::default() }
    }

    pub fn is_starting(&self) -> bool {
        self.doubt.as_deref() == Some(UNREAD)
    }

    /// Whether any policy is another object than in `earlier`, if only by its status.
    pub fn has_other_policy_objects(&self, earlier: &Self) -> bool {
        !self.policies.is_same(&earlier.policies) || !self.overrides.is_same(&earlier.overrides)
    }

    pub fn template(&self, id: &Id) -> Presence<'_> {
        let name = (id.namespace.clone(), id.name.clone());
        let (mut found, mut doubt, mut is_sure) = (Vec::new(), None, false);
        for shelf in self.shelves_of(id) {
            if shelf.is_pending {
                return Presence::Pending;
            }
            (doubt, is_sure) = (doubt.or(shelf.doubt.as_deref()), is_sure || shelf.doubt.is_none());
            found.extend(shelf.objects.get(&name).map(|object| (shelf.doubt.is_none(), object)));
        }
        let found: Vec<_> = found
            .into_iter()
            .filter(|(is_current, _)| *is_current || !is_sure)
            .map(|(_, object)| object)
            .collect();
        match doubt {
            _ if found.iter().any(|object| is_deleting(object)) => Presence::Absent,
            _ if !found.is_empty() && self.is_being_deleted(&id.namespace) => Presence::Absent,
            _ if !found.is_empty() => Presence::Present(found),
            _ if is_sure => Presence::Absent,
            Some(doubt) => Presence::Unknown(doubt),
            None => Presence::Pending,
        }
    }

    /// What is asked for on the hub, and is not done.
    pub fn objections(&self) -> impl Iterator<Item = String> {
        let unfollowed = self.unfollowed.iter().map(|kind| {
            format!("policies name more than the limit of {MOST_TYPES} types, so {kind} is left out; name fewer")
        });
        let refused = self.refusals.iter().map(|refusal| refusal.message.clone());
        refused.chain(unfollowed).chain(super::slips::in_policies(self))
    }

    pub fn may_be_template(&self, id: &Id) -> bool {
        let home = if super::is_namespace(id) { &id.name } else { &id.namespace };
        moorline_rules::policy::is_template(&id.group, &id.kind, &id.namespace, &id.name)
            && (*home != self.own_namespace || (home == "default" && !id.is_secret()))
    }

    pub fn interpreter(&self, id: &Id) -> Arc<Interpreter> {
        self.shelves_of(id).next().map(|shelf| shelf.interpreter.clone()).unwrap_or_default()
    }

    pub fn plural(&self, id: &Id) -> String {
        self.shelves_of(id)
            .next()
            .map_or_else(|| usual_plural(&id.kind), |shelf| shelf.plural.clone())
    }

    /// The name that this kind's CRD has.
    pub fn crd_of(&self, id: &Id) -> Id {
        let name = format!("{}.{}", self.plural(id), id.group);
        Id {
            group: "apiextensions.k8s.io".into(),
            kind: "CustomResourceDefinition".into(),
            namespace: String::new(),
            name,
        }
    }

    /// Whether every template may be concerned by what has changed since `earlier`.
    pub fn differs_throughout(&self, earlier: &Self) -> bool {
        let standing = |snapshot: &Self| -> Vec<_> {
            let shelves = snapshot.shelves.iter();
            shelves
                .map(|(key, shelf)| {
                    (key.clone(), shelf.is_pending, shelf.doubt.clone(), shelf.interpreter.clone())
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
        self.doubt != earlier.doubt
            || self.refusals != earlier.refusals
            || self.members != earlier.members
            || !Arc::ptr_eq(&self.chain, &earlier.chain)
            || standing(self) != standing(earlier)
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
        for (key, shelf) in &self.shelves {
            let before = earlier.and_then(|earlier| earlier.shelves.get(key));
            if policies.is_empty()
                && overridden.is_empty()
                && before.is_some_and(|before| Arc::ptr_eq(before, shelf))
            {
                continue;
            }
            let changed = shelf.objects.iter().filter(|(name, object)| {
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
                .filter(|(name, _)| !shelf.objects.contains_key(*name));
            concerned.extend(changed.chain(gone).map(|((namespace, name), _)| Id {
                group: group_of(&key.0).into(),
                kind: key.1.clone(),
                namespace: namespace.clone(),
                name: name.clone(),
            }));
        }
        concerned
    }

    fn shelves_of<'a>(&'a self, id: &Id) -> impl Iterator<Item = &'a Arc<Shelf>> {
        let shelves = self.shelves.iter().filter(|((api_version, kind), _)| {
            *kind == id.kind && group_of(api_version) == id.group
        });
        shelves.map(|(_, shelf)| shelf)
    }

    fn namespaces(&self) -> Option<&BTreeMap<Name, Arc<Value>>> {
        self.shelves.get(&("v1".into(), "Namespace".into())).map(|shelf| &shelf.objects)
    }

    /// A hub with no controllers never empties a namespace, so its content does not go by itself.
    fn is_being_deleted(&self, namespace: &str) -> bool {
        self.namespaces()
            .and_then(|all| all.get(&(String::new(), namespace.into())))
            .is_some_and(|namespace| is_deleting(namespace))
    }
}
