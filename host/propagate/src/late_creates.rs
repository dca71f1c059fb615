//! Remembers the objects that are gone from a member, but whose creation may still be on its way there. It does no I/O.
//!
//! Every other write names a version, and so fails if it is late. Kubernetes has no such guard for a create, so one that
//! arrives after the withdrawal is undone: its Work comes back, to be withdrawn again.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use moorline_core::id::Id;
use tokio::time::Instant;

use crate::binding::Template;
use crate::work::{Work, WorkExt, WorkSpec, Workload};

/// Linux gives up resending on a connection after about this long.
const MAX_DELAY: Duration = Duration::from_secs(15 * 60);
const MAX_FOR_EACH_MEMBER: usize = 10_000;

pub struct LateCreates {
    /// When this host began to lead. Its predecessor sent nothing after that.
    since: Instant,
    withdrawn: HashMap<String, BTreeMap<Id, Withdrawn>>,
}

struct Withdrawn {
    /// Not stored, and without its manifest.
    work: Work,
    /// Of the object that was deleted, which a watch may still show.
    uid: String,
    until: Instant,
}

impl LateCreates {
    pub fn new(now: Instant) -> Self {
        Self { since: now, withdrawn: HashMap::new() }
    }

    /// To be called when the member is seen to lack the object of a withdrawn Work.
    pub fn note_gone(&mut self, work: &Work, uid: &str, now: Instant) {
        // Our own create may be under way only if it never got an answer.
        let sent_by = if work.status.last_applied.is_none() { now } else { self.since };
        let until = sent_by + MAX_DELAY;
        let of_member = self.withdrawn.entry(work.spec.member.to_string()).or_default();
        if until <= now || of_member.len() >= MAX_FOR_EACH_MEMBER {
            return;
        }
        let mut kept = Work::blank(&work.spec.member, Template::clone(&work.spec.template));
        kept.metadata.labels.clone_from(&work.metadata.labels);
        kept.metadata.annotations.clone_from(&work.metadata.annotations);
        let digest = work.spec.workload.digest.clone();
        let workload = Workload { digest, ..Workload::default() }.into();
        kept.spec = WorkSpec { workload, ..work.spec.clone() };
        of_member.insert(work.id(), Withdrawn { work: kept, uid: uid.into(), until });
    }

    /// Forgets those that can no longer arrive. Returns the others in this member.
    pub fn expected(&mut self, member: &str, now: Instant) -> Vec<Template> {
        self.withdrawn.retain(|_, of_member| {
            of_member.retain(|_, it| it.until > now);
            !of_member.is_empty()
        });
        let of_member = self.withdrawn.get(member).into_iter().flatten();
        of_member.map(|(_, it)| Template::clone(&it.work.spec.template)).collect()
    }

    pub fn template(&self, member: &str, id: &Id, now: Instant) -> Option<Template> {
        let withdrawn = self.withdrawn.get(member)?.get(id).filter(|it| it.until > now)?;
        Some(Template::clone(&withdrawn.work.spec.template))
    }

    /// The Work to bring back, if the member's object with this UID and revision is from a late create.
    pub fn work_for(&self, member: &str, id: &Id, uid: &str, revision: u64) -> Option<Work> {
        let withdrawn = self.withdrawn.get(member)?.get(id)?;
        (withdrawn.uid != uid && revision <= withdrawn.work.revision())
            .then(|| withdrawn.work.clone())
    }

    pub fn forget(&mut self, member: &str, id: &Id) {
        self.withdrawn.get_mut(member).map(|of_member| of_member.remove(id));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn work(was_applied: bool) -> Work {
        let mut work = Work::blank("east", Template::default());
        work.set_revision(5);
        work.status.last_applied = was_applied.then(Default::default);
        work
    }

    #[test]
    fn a_create_is_expected_only_while_one_can_be_under_way() {
        let start = Instant::now();
        for (case, was_applied, gone_at, asked_at, want) in [
            ("a former leader's", true, 1, 14, 1),
            ("long after the change of leader", true, 1, 16, 0),
            ("our own, which had no answer", false, 60, 74, 1),
            ("long after that", false, 60, 76, 0),
            ("our own, which was answered", true, 60, 60, 0),
        ] {
            let at = |minutes: u64| start + Duration::from_secs(60 * minutes);
            let mut late = LateCreates::new(start);
            late.note_gone(&work(was_applied), "", at(gone_at));
            assert_eq!(late.expected("east", at(asked_at)).len(), want, "{case}");
        }
    }

    #[test]
    fn only_a_new_object_of_a_withdrawn_version_is_late() {
        let now = Instant::now();
        let work = work(true);
        let mut late = LateCreates::new(now);
        late.note_gone(&work, "deleted", now);
        for (uid, revision, want) in [("new", 5, true), ("deleted", 5, false), ("new", 6, false)] {
            assert_eq!(late.work_for("east", &work.id(), uid, revision).is_some(), want);
        }
    }
}
