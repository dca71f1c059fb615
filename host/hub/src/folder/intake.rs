//! Decides when a reading of the files becomes the folder's objects. It does no I/O, and is told the time.
//!
//! # Guarantees
//!
//! - For a host that propagates, the objects change only to a reading that is whole, and has stayed as it is for a moment.
//! - An object goes only with such a reading.
//! - An object whose absence ever looked like a mistake stays until it is back, or the operator confirms.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use moorline_core::id::Id;
use moorline_store::deletion_guard::{DeletionGuard, GuardDecision, Scope};
use serde_json::Value;
use tokio::time::Instant;

use super::declarations::Declarations;
use super::object_table::ObjectTable;
use super::tree::Reading;
use crate::report::Progress;

/// How long the tree must be still when objects have gone or come back, or rsync has been seen: a copy may be pausing.
pub const COPY_PAUSE: Duration = Duration::from_secs(2);

pub struct Intake {
    root: PathBuf,
    settle: Duration,
    /// The mirror alone can use the readable files of a tree, and at once.
    takes_parts: bool,
    /// When the files last changed; none once they are taken in.
    changed_at: Option<Instant>,
    has_transfer: bool,
    troubled_since: Option<Instant>,
    /// Whether the object table has ever had files taken in.
    pub is_read: bool,
    /// The objects that stay although their files are gone, each with the reason.
    pub absent: Arc<BTreeMap<Id, String>>,
    pub commit: Option<String>,
    pub notes: Vec<String>,
}

impl Intake {
    pub fn new(root: PathBuf, settle: Duration, takes_parts: bool, is_read: bool) -> Self {
        Self {
            root,
            settle,
            takes_parts,
            changed_at: None,
            has_transfer: false,
            troubled_since: None,
            is_read,
            absent: Arc::default(),
            commit: None,
            notes: Vec::new(),
        }
    }

    pub fn note_change(&mut self, is_transfer: bool, now: Instant) {
        self.changed_at = Some(now);
        self.has_transfer |= is_transfer;
    }

    /// Takes the reading in if it is time to. Otherwise also returns when time alone may change that.
    pub fn step(
        &mut self,
        object_table: &mut ObjectTable,
        reading: &Reading,
        guard: &DeletionGuard,
        digest: impl Fn(&Value) -> String,
        now: Instant,
    ) -> (Progress, Option<Instant>) {
        let mut declarations = Declarations::of(&self.root, reading, object_table);
        let is_whole = declarations.problems.is_empty();
        let mut absences =
            is_whole.then(|| declarations.absences(&self.root, reading, object_table));
        for (id, hold_reason) in absences.iter().flatten() {
            if let Some(hold_reason) = hold_reason {
                guard.state().hold(&Scope::Folder, id, &object_table.entries[id].uid, hold_reason);
            }
        }
        absences
            .iter_mut()
            .for_each(|it| hold_with_bundles(it, &mut declarations, object_table, guard));
        object_table.refill(&declarations.places, &digest);
        if self.takes_parts {
            object_table.take_in(&declarations.places, &digest);
            self.is_read = true;
        }
        let Some(absences) = absences else { return self.wait_out(declarations.problems, now) };
        self.troubled_since = None;

        let may_be_copying = self.has_transfer || !absences.keys().eq(self.absent.keys());
        let pause = if may_be_copying { COPY_PAUSE.max(self.settle) } else { self.settle };
        if let Some(due) = self.changed_at.map(|time| time + pause).filter(|due| *due > now) {
            return (Progress::Changing, Some(due));
        }
        object_table.take_in(&declarations.places, &digest);
        self.remove(object_table, absences.into_keys().collect(), guard);
        self.changed_at = None;
        self.has_transfer = false;
        self.is_read = true;
        self.commit.clone_from(&reading.commit);
        for note in reading.notes.iter().filter(|note| !self.notes.contains(note)) {
            tracing::warn!("{note}");
        }
        self.notes.clone_from(&reading.notes);
        (Progress::Current, None)
    }

    /// A problem is reported once it has lasted, since every save leaves a file open or half-written for an instant.
    fn wait_out(&mut self, problems: Vec<String>, now: Instant) -> (Progress, Option<Instant>) {
        match *self.troubled_since.get_or_insert(now) + self.settle {
            due if due > now => (Progress::Changing, Some(due)),
            _ => (Progress::Blocked(problems), None),
        }
    }

    fn remove(
        &mut self,
        object_table: &mut ObjectTable,
        absences: BTreeSet<Id>,
        guard: &DeletionGuard,
    ) {
        let mut guard = guard.state();
        let mut staying = BTreeMap::new();
        for id in absences {
            match guard.verdict(&Scope::Folder, &id) {
                None | Some(GuardDecision::Approved(_)) => _ = object_table.entries.remove(&id),
                Some(GuardDecision::Waiting(reason)) => _ = staying.insert(id, reason),
                Some(GuardDecision::Settling) => {
                    _ = staying.insert(id, "it is just confirmed".into())
                }
            }
        }
        guard.retain_in(&Scope::Folder, |id| staying.contains_key(id));
        if staying.is_empty() {
            object_table.root.clone_from(&self.root);
        }
        self.absent = Arc::new(staying);
    }
}

/// While a Bundle's removal waits, so does that of its objects, and no policy can take its manifests for its own.
fn hold_with_bundles(
    absences: &mut BTreeMap<Id, Option<&'static str>>,
    declarations: &mut Declarations,
    object_table: &ObjectTable,
    guard: &DeletionGuard,
) {
    let mut guard = guard.state();
    for bundle in Vec::from_iter(absences.keys().filter(|id| id.is_bundle()).cloned()) {
        let Some(GuardDecision::Waiting(reason)) = guard.verdict(&Scope::Folder, &bundle) else {
            continue;
        };
        for id in declarations.withhold_bundle(&bundle.name, object_table) {
            guard.hold(&Scope::Folder, &id, &object_table.entries[&id].uid, &reason);
            absences.insert(id, None);
        }
    }
}

#[cfg(test)]
mod tests;
