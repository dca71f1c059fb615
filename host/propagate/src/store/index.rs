//! The bindings and Works by template, by member, and by what they need. It does no I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use moorline_client::queue::Queue;
use moorline_core::id::Id;
use smol_str::SmolStr;

use crate::binding::{Binding, Template};
use crate::kinds::Type;
use crate::task::Task;
use crate::work::{Work, WorkExt};

#[derive(Default)]
pub struct Index {
    pub bindings: HashMap<Id, Arc<Binding>>,
    /// The templates that have a Work in each member.
    pub(super) placed: BTreeMap<SmolStr, BTreeSet<Arc<Id>>>,
    pub(super) spread: HashMap<Arc<Id>, Spread>,
    /// For each template that Works need: those Works' templates, by member.
    pub(super) needed: HashMap<Id, BTreeMap<SmolStr, BTreeSet<Arc<Id>>>>,
    /// How often each type is named.
    pub types: BTreeMap<Type, usize>,
    /// The queues of the members that are being written to.
    pub appliers: HashMap<String, Arc<Queue<Task>>>,
    /// Counts the changes.
    pub revision: u64,
}

/// The Works of one template.
#[derive(Default)]
pub(super) struct Spread {
    /// By member.
    pub(super) works: BTreeMap<SmolStr, Arc<Work>>,
    /// How many have no status for their present generation.
    unreported: usize,
}

/// All that the store says about one template.
pub struct TemplateRecords {
    pub binding: Option<Arc<Binding>>,
    pub works: BTreeMap<String, Arc<Work>>,
    /// The Works that need it, by member.
    pub needed_by: BTreeMap<String, Vec<Arc<Work>>>,
}

impl Index {
    pub fn work(&self, template: &Id, member: &str) -> Option<&Arc<Work>> {
        self.spread.get(template)?.works.get(member)
    }

    /// In no order.
    pub fn works(&self) -> impl Iterator<Item = (&Id, &Arc<Work>)> {
        self.spread.iter().flat_map(|(id, it)| it.works.values().map(|work| (&**id, work)))
    }

    pub fn work_count(&self) -> usize {
        self.placed.values().map(BTreeSet::len).sum()
    }

    /// Those that have Works.
    pub fn members(&self) -> impl Iterator<Item = &SmolStr> {
        self.placed.keys()
    }

    pub fn templates_in(&self, member: &str) -> impl Iterator<Item = Arc<Id>> {
        self.placed.get(member).into_iter().flatten().cloned()
    }

    pub fn works_of(&self, member: &str) -> impl Iterator<Item = (&Id, &Arc<Work>)> + Clone {
        let placed = self.placed.get_key_value(member).into_iter();
        placed.flat_map(|(member, ids)| {
            ids.iter().filter_map(|id| Some((&**id, self.work(id, member)?)))
        })
    }

    /// The one copy of an id that all of a template's Works are filed under.
    pub(super) fn key(&self, template: Id) -> Arc<Id> {
        self.spread
            .get_key_value(&template)
            .map_or_else(|| Arc::new(template), |(id, _)| id.clone())
    }

    pub fn known(&self, template: &Id) -> TemplateRecords {
        let works = self.spread.get(template).into_iter().flat_map(|spread| &spread.works);
        let works = works.map(|(member, work)| (member.to_string(), work.clone()));
        let needed_by = self.needed.get(template).into_iter().flatten().map(|(member, needers)| {
            (
                member.to_string(),
                needers.iter().filter_map(|needer| self.work(needer, member).cloned()).collect(),
            )
        });
        TemplateRecords {
            binding: self.bindings.get(template).cloned(),
            works: works.collect(),
            needed_by: needed_by.collect(),
        }
    }

    pub fn names(&self, template: &Id) -> bool {
        self.bindings.contains_key(template)
            || self.spread.contains_key(template)
            || self.needed.contains_key(template)
    }

    /// How many of a member's Works are not being withdrawn.
    pub fn staying(&self, member: &str) -> usize {
        self.works_of(member).filter(|(_, work)| !work.spec.withdrawing).count()
    }

    /// Every template that the store names, some more than once.
    pub fn templates(&self) -> impl Iterator<Item = &Id> {
        self.bindings.keys().chain(self.spread.keys().map(|id| &**id)).chain(self.needed.keys())
    }

    /// Returns whether this was the last of the template's Works to get a status for its present generation.
    pub(super) fn put(&mut self, id: Arc<Id>, work: Arc<Work>) -> bool {
        let Spread { works, unreported } = self.spread.entry(id).or_default();
        let before = *unreported;
        *unreported += usize::from(!work.is_reported());
        let was = works.insert(work.spec.member.clone(), work);
        *unreported -= usize::from(was.is_some_and(|was| !was.is_reported()));
        before > 0 && *unreported == 0
    }

    pub(super) fn remove(&mut self, id: &Id, member: &str) {
        if self.placed.get_mut(member).is_some_and(|ids| ids.remove(id) && ids.is_empty()) {
            self.placed.remove(member);
        }
        let Some(Spread { works, unreported }) = self.spread.get_mut(id) else { return };
        *unreported -= usize::from(works.remove(member).is_some_and(|was| !was.is_reported()));
        if works.is_empty() {
            self.spread.remove(id);
        }
    }

    /// Returns whether the type came into use or went out of it.
    pub(super) fn count(&mut self, template: &Template, is_added: bool) -> bool {
        let key = (template.api_version.clone(), template.kind.clone());
        let count = self.types.entry(key.clone()).or_default();
        *count = if is_added { *count + 1 } else { count.saturating_sub(1) };
        match *count {
            0 => self.types.remove(&key).is_some(),
            count => is_added && count == 1,
        }
    }
}
