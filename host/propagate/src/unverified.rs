//! The Works that are older than the deletion guard, as after a restore or an upgrade, and that no snapshot has asked
//! for since. Each may have been waiting to be withdrawn.

use std::collections::{BTreeSet, HashMap};

use moorline_core::id::Id;
use moorline_store::deletion_guard::DeletionGuard;
use parking_lot::Mutex;

use crate::store::Store;
use crate::work::WorkExt;

/// The members of each template. None until the first pass, when the Works have been read.
#[derive(Default)]
pub struct Unverified(Mutex<Option<HashMap<Id, BTreeSet<String>>>>);

impl Unverified {
    pub fn begin(&self, guard: &DeletionGuard, store: &Store) {
        self.0.lock().get_or_insert_with(|| {
            let mut templates = HashMap::<_, BTreeSet<_>>::new();
            if guard.state().is_new() {
                for work in store.works.all() {
                    templates.entry(work.id()).or_default().insert(work.spec.member.to_string());
                }
            }
            templates
        });
    }

    pub fn contains(&self, id: &Id, member: &str) -> bool {
        self.0.lock().as_ref().and_then(|all| all.get(id)).is_some_and(|it| it.contains(member))
    }

    /// Drops a template's other members: they are asked for, or have no Work any more.
    pub fn retain(&self, guard: &DeletionGuard, id: &Id, is_leaving: impl Fn(&String) -> bool) {
        let Some(templates) = &mut *self.0.lock() else { return };
        if let Some(members) = templates.get_mut(id) {
            members.retain(is_leaving);
            if members.is_empty() {
                templates.remove(id);
            }
        }
        if templates.is_empty() {
            guard.state().note_accounted_for();
        }
    }
}
