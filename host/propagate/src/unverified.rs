//! The Works that are older than the deletion guard, as after a restore or an upgrade, and that no snapshot has asked
//! for since. Each may have been waiting to be withdrawn.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use moorline_core::id::Id;
use moorline_store::deletion_guard::DeletionGuard;
use parking_lot::Mutex;
use serde_json::Value;

use crate::store::Store;
use crate::work::WorkExt;

#[derive(Default)]
pub struct Unverified {
    /// The members of each template. None until the first pass, when the Works have been read.
    works: Mutex<Option<HashMap<Id, BTreeSet<String>>>>,
    /// None unless the guard was new at the first pass.
    jobs: Mutex<Option<FirstJobs>>,
}

/// The Jobs that were on the hub before the guard. Each may have run already.
struct FirstJobs {
    until: Timestamp,
    judged: BTreeSet<Id>,
    /// There were Works too, so those may be from a backup.
    had_works: bool,
}

impl Unverified {
    pub fn begin(&self, guard: &DeletionGuard, store: &Store) {
        self.works.lock().get_or_insert_with(|| {
            let mut templates = HashMap::<_, BTreeSet<_>>::new();
            if guard.state().is_new() {
                let had_works = store.index().work_count() > 0;
                let jobs =
                    FirstJobs { until: Timestamp::now(), judged: BTreeSet::new(), had_works };
                *self.jobs.lock() = Some(jobs);
                for work in store.works.all() {
                    templates.entry(work.id()).or_default().insert(work.spec.member.to_string());
                }
            }
            templates
        });
    }

    pub fn contains(&self, id: &Id, member: &str) -> bool {
        self.works.lock().as_ref().and_then(|all| all.get(id)).is_some_and(|it| it.contains(member))
    }

    pub fn has_job(&self, id: &Id, job: &Value) -> bool {
        let created = job["metadata"]["creationTimestamp"].as_str().and_then(|it| it.parse().ok());
        let jobs = self.jobs.lock();
        jobs.as_ref().zip(created).is_some_and(|(jobs, created): (_, Timestamp)| {
            created <= jobs.until && !jobs.judged.contains(id)
        })
    }

    pub fn had_works(&self) -> bool {
        self.jobs.lock().as_ref().is_some_and(|jobs| jobs.had_works)
    }

    pub fn note_judged(&self, job: &Id) {
        self.jobs.lock().as_mut().map(|jobs| jobs.judged.insert(job.clone()));
    }

    /// Drops a template's other members: they are asked for, or have no Work any more.
    pub fn retain(&self, guard: &DeletionGuard, id: &Id, is_leaving: impl Fn(&String) -> bool) {
        let Some(templates) = &mut *self.works.lock() else { return };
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
