//! Where the members differ from the Works, as found by one list of each type before anything is written. It does no I/O.
//!
//! After a restore or a lost data folder the records are behind the members. What is noted here stays until a pass has
//! settled it, and keeps the applier from writing until then.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use moorline_core::id::Id;
use moorline_hub::is_deleting;
use moorline_rules::kinds::{Interpreter, JobEnd};
use serde_json::Value;
use smol_str::SmolStr;

use crate::annotations::{DIGEST, revision_of};
use crate::binding::Template;
use crate::kinds::is_job;
use crate::ownership::our_entry;
use crate::work::{Dependency, OnConflict, Work, WorkExt};

/// A group and a kind.
type Kind = (SmolStr, SmolStr);

#[derive(Default)]
pub struct Inventory {
    /// Every member counts as read, and as being what the Works say.
    is_trusting: bool,
    /// How often the Works had been listed. A hub that is restored meanwhile shows as one more list.
    epoch: u64,
    /// A member has shown a version that no Work knew of.
    pub has_found_unrecorded: bool,
    kinds: HashMap<Kind, Progress>,
    differences: HashMap<Id, BTreeMap<String, Difference>>,
    /// The workloads whose status is from before their member was listed, each with whether a pass has asked about it.
    unreported: HashMap<(SmolStr, Id), bool>,
}

#[derive(Default)]
struct Progress {
    /// The members that have answered: with a list, or with why they give none.
    outcomes: HashMap<String, Result<(), String>>,
    awaited: BTreeSet<String>,
    /// The templates whose passes wait for those members.
    waiting: BTreeSet<Id>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Difference {
    /// The member lacks what a Work holds. It may have been withdrawn since the Work was stored.
    Missing,
    /// The member has a version that no Work knows of.
    Unrecorded(Copy),
}

/// Why an object may not be written or deleted yet.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unsettled {
    #[error("the member's objects of this kind are being read")]
    Unread,
    #[error("the member's objects of this kind must be read first: {0}")]
    Unlisted(String),
    #[error("the member lacks it, and it is created only once a whole snapshot asks for it")]
    Missing,
    #[error("the member has a later version than its Work, and keeps that")]
    Newer,
}

/// An object of ours in a member.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Copy {
    /// With the UID that it has there.
    pub object: Template,
    pub digest: SmolStr,
    pub revision: u64,
    pub replicas: Option<u32>,
    pub dependencies: Vec<Dependency>,
    pub job_end: Option<JobEnd>,
}

impl Copy {
    /// None for an object that only has our label: a controller may have copied that, as from a Service to its Endpoints.
    pub fn of(live: &Value, interpreter: &Interpreter) -> Option<Self> {
        let digest = our_entry(live).and(live["metadata"]["annotations"][DIGEST].as_str())?;
        (!is_deleting(live)).then(|| Self {
            object: Template::of(live),
            digest: digest.into(),
            revision: revision_of(live),
            replicas: interpreter.replicas(live).map(|(replicas, _)| replicas),
            dependencies: interpreter.dependencies(live).into_iter().map(Into::into).collect(),
            job_end: JobEnd::of(&live["status"]).filter(|_| is_job(&Template::of(live).id())),
        })
    }

    fn is_newer_than(&self, work: &Work) -> bool {
        let last_applied = work.status.last_applied.as_ref();
        let is_known = self.digest == work.spec.workload.digest
            || last_applied.is_some_and(|last| last.digest == self.digest);
        // Where neither has a revision, only the digest can tell.
        self.revision > work.revision() || (work.revision() == 0 && !is_known)
    }
}

impl Inventory {
    pub fn trusting() -> Self {
        Self { is_trusting: true, ..Self::default() }
    }

    pub fn enter_epoch(&mut self, epoch: u64) {
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.kinds.values_mut().for_each(|progress| progress.outcomes.clear());
            self.differences.clear();
        }
    }

    pub fn is_listed(&self, member: &str, id: &Id) -> bool {
        self.is_trusting || self.outcome(member, id).is_some_and(Result::is_ok)
    }

    /// Whether a Work may be carried out. `revision` is the one that its member has now.
    pub fn check(&mut self, work: &Work, revision: u64) -> Result<(), Unsettled> {
        let id = work.id();
        let member = &work.spec.member;
        match (self.outcome(member, &id), self.difference(member, &id)) {
            _ if self.is_trusting => Ok(()),
            (None, _) => Err(Unsettled::Unread),
            (Some(Err(why)), _) => Err(Unsettled::Unlisted(why.clone())),
            (_, Some(Difference::Unrecorded(_))) => Err(Unsettled::Newer),
            _ if revision > work.revision() => {
                self.kinds
                    .get_mut(&kind_of(&id))
                    .map(|progress| progress.outcomes.remove(member.as_str()));
                Err(Unsettled::Unread)
            }
            (_, Some(Difference::Missing)) if !work.spec.withdrawing => Err(Unsettled::Missing),
            _ => Ok(()),
        }
    }

    /// Returns those of `members` that have yet to list the type of `example`. The template `id` is handed back once
    /// they all have.
    pub fn await_members<'a>(
        &mut self,
        example: &Id,
        id: &Id,
        members: impl Iterator<Item = &'a String>,
    ) -> BTreeSet<String> {
        if self.is_trusting {
            return BTreeSet::new();
        }
        let progress = self.kinds.entry(kind_of(example)).or_default();
        let unread: BTreeSet<_> =
            members.filter(|member| !progress.outcomes.contains_key(*member)).cloned().collect();
        if !unread.is_empty() {
            progress.awaited.clone_from(&unread);
            progress.waiting.insert(id.clone());
        }
        unread
    }

    /// Notes a member's copies of the type of `example`, and returns the templates that need a pass. `works` are that
    /// member's, of that type.
    pub fn note<'a>(
        &mut self,
        member: &str,
        example: &Id,
        listed: Result<Vec<Copy>, String>,
        works: impl Iterator<Item = (&'a Id, &'a Arc<Work>)> + Clone,
    ) -> Vec<Id> {
        let progress = self.kinds.entry(kind_of(example)).or_default();
        progress.outcomes.insert(member.into(), listed.as_ref().map(drop).map_err(String::clone));
        progress.awaited.remove(member);
        let mut concerned = Vec::new();
        if progress.awaited.is_empty() {
            concerned.extend(std::mem::take(&mut progress.waiting));
        }
        let Ok(copies) = listed else { return concerned };
        for (id, _) in works.clone().filter(|(_, work)| work.spec.replicas.is_some()) {
            self.unreported.entry((member.into(), id.clone())).or_default();
        }
        for (id, difference) in compare(copies, works) {
            self.has_found_unrecorded |= difference != Difference::Missing;
            self.differences.entry(id.clone()).or_default().insert(member.into(), difference);
            concerned.push(id);
        }
        concerned
    }

    pub fn differences(&self, id: &Id) -> BTreeMap<String, Difference> {
        self.differences.get(id).cloned().unwrap_or_default()
    }

    /// Whether the member is known to be as the template's Work supposes, or is meant to become so.
    pub fn is_settled(&self, member: &str, id: &Id) -> bool {
        self.is_listed(member, id) && self.difference(member, id).is_none()
    }

    /// Whether the Work's status tells how its copy is. One that was stored may be far older, as after a restore.
    pub fn is_reported(&mut self, work: &Work) -> bool {
        let key = (work.spec.member.clone(), work.id());
        if let Some(was_asked) = self.unreported.get_mut(&key) {
            *was_asked = true;
            return false;
        }
        self.is_listed(&key.0, &key.1)
    }

    /// Returns whether a pass has been waiting for that.
    pub fn note_report(&mut self, work: &Work) -> bool {
        self.unreported.remove(&(work.spec.member.clone(), work.id())).unwrap_or_default()
    }

    pub fn is_missing(&self, member: &str, id: &Id) -> bool {
        self.difference(member, id) == Some(&Difference::Missing)
    }

    pub fn settle(&mut self, member: &str, id: &Id) {
        let Some(members) = self.differences.get_mut(id) else { return };
        members.remove(member);
        if members.is_empty() {
            self.differences.remove(id);
        }
    }

    fn outcome(&self, member: &str, id: &Id) -> Option<&Result<(), String>> {
        self.kinds.get(&kind_of(id))?.outcomes.get(member)
    }

    fn difference(&self, member: &str, id: &Id) -> Option<&Difference> {
        self.differences.get(id)?.get(member)
    }
}

fn compare<'a>(
    copies: Vec<Copy>,
    works: impl Iterator<Item = (&'a Id, &'a Arc<Work>)>,
) -> Vec<(Id, Difference)> {
    let mut copies: HashMap<_, _> = copies.into_iter().map(|it| (it.object.id(), it)).collect();
    let mut differences = Vec::new();
    for (id, work) in works {
        // A namespace of the member's own has no label of ours to be listed by.
        let is_accepted =
            work.spec.on_conflict == OnConflict::Accept && work.status.last_applied.is_none();
        match copies.remove(id) {
            None if is_accepted && work.is_applied() => {}
            None => differences.push((id.clone(), Difference::Missing)),
            Some(copy) if copy.is_newer_than(work) => {
                differences.push((id.clone(), Difference::Unrecorded(copy)));
            }
            Some(_) => {}
        }
    }
    differences.extend(copies.into_iter().map(|(id, copy)| (id, Difference::Unrecorded(copy))));
    differences
}

fn kind_of(id: &Id) -> Kind {
    (id.group.clone(), id.kind.clone())
}
