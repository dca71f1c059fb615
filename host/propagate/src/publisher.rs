//! Decides when a reading of the inputs becomes the snapshot that passes act on. It does no I/O, and is told the time.
//!
//! # Guarantees
//!
//! - Edits that follow each other within a moment come out in one snapshot, which has a number of its own.
//! - Until then the previous one stands, with the members' present health.

use moorline_client::cache::StaleReason;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use moorline_core::id::Id;
use moorline_core::resource::timestamp;
use moorline_core::text::{printable, some_of};
use moorline_hub::Progress;
use moorline_rules::typos::Typo;
use moorline_sdk::fits_pattern;
use moorline_store::plugins::UNMATCHED_FIX;
use tokio::time::Instant;

use crate::bind::Binder;
use crate::members::{MemberState, Reachability};
use crate::snapshot::Snapshot;
use crate::status::Stamp;
use crate::store::Store;

/// A cluster that is edited without a pause gets a snapshot after this many times the usual wait.
const MAX_WAITS: u32 = 30;

pub struct Publisher {
    /// How long edits must have stopped. None for a folder, whose readings have been still already.
    settle: Option<Duration>,
    latest: Snapshot,
    /// When the first and the last edit came that no whole snapshot has yet.
    edits: Option<(Instant, Instant)>,
    /// A folder's views may show what was stored, until its files have been taken in.
    has_read_files: bool,
}

/// The inputs as they are at one moment.
pub struct Reading {
    pub snapshot: Snapshot,
    pub progress: Progress,
    pub commit: Option<String>,
}

impl Publisher {
    pub fn new(settle: Option<Duration>, now: Instant) -> Self {
        let latest = Snapshot::starting();
        Self { settle, latest, edits: Some((now, now)), has_read_files: false }
    }

    /// The next reading starts from this one, and so parses only what has changed.
    pub fn latest(&self) -> &Snapshot {
        &self.latest
    }

    pub fn has_edits(&self) -> bool {
        self.edits.is_some()
    }

    /// Returns the snapshot to act on now, and when time alone may bring another.
    pub fn step(
        &mut self,
        Reading { mut snapshot, progress, commit }: Reading,
        published: &Snapshot,
        store: &Store,
        now: Instant,
    ) -> (Snapshot, Option<Instant>) {
        self.has_read_files |= progress == Progress::Current;
        snapshot.stale_reason = match &progress {
            Progress::Blocked(problems) => {
                Some(StaleReason::Unavailable(some_of(problems.iter(), 5)))
            }
            _ if !self.has_read_files => Some(StaleReason::Unread),
            _ => snapshot.stale_reason.take().or_else(|| {
                let mistake = unmatched_plugin(&snapshot).or_else(|| mistyped_namespace(&snapshot));
                mistake.map(StaleReason::Unavailable)
            }),
        };
        let has_other_commit = published.stamp.as_ref().is_some_and(|it| it.commit != commit);
        if has_other_commit || snapshot.is_edit_of(&self.latest, |id| store.index().names(id)) {
            self.edits = Some((self.edits.map_or(now, |(first, _)| first), now));
        }
        self.latest = snapshot.clone();
        snapshot.stamp.clone_from(&published.stamp);
        let Some((first, last)) = self.edits.filter(|_| snapshot.stale_reason.is_none()) else {
            return (snapshot, None);
        };
        let due = self.settle.map(|settle| match has_lagging_type(&snapshot) {
            true => first + settle * MAX_WAITS,
            false => (last + settle).min(first + settle * MAX_WAITS),
        });
        if progress == Progress::Changing || due.is_some_and(|due| due > now) {
            return (with_health_of(published, &snapshot), due);
        }
        self.edits = None;
        snapshot.stamp = Some(Stamp {
            number: published.stamp.as_ref().map_or(0, |stamp| stamp.number) + 1,
            time: timestamp(jiff::Timestamp::now()),
            commit,
        });
        (snapshot, None)
    }
}

/// The templates that need a pass. None if `snapshot` says nothing new. `waiting` gives those that wait for something.
pub fn news(
    snapshot: &Snapshot,
    earlier: &Snapshot,
    binder: &Binder,
    waiting: impl FnOnce() -> Vec<Id>,
) -> Option<Vec<Id>> {
    let is_throughout = snapshot.differs_throughout(earlier);
    let mut concerned = snapshot.concerned(Some(earlier).filter(|_| !is_throughout));
    concerned.extend(snapshot.in_other_rollouts(earlier));
    if is_throughout {
        concerned.extend(binder.store.index().templates().cloned());
        concerned.extend(binder.guard.state().ids().cloned());
    } else if snapshot.policies.changed_since(&earlier.policies).next().is_some() {
        // The policy of a template that has gone may be what holds its withdrawal.
        concerned.extend(waiting());
    }
    snapshot.sort_by_priority(&mut concerned);
    let is_other = snapshot.stamp != earlier.stamp || snapshot.has_other_policy_objects(earlier);
    (is_throughout || is_other || !concerned.is_empty()).then_some(concerned)
}

/// An edit of a member's name or labels can leave a gate with nothing to hold.
fn unmatched_plugin(snapshot: &Snapshot) -> Option<String> {
    let members = snapshot.members.values().map(|member_state| match member_state.reachability {
        Reachability::Unknown(_) => None,
        _ => Some(moorline_sdk::Member {
            name: member_state.declared.shown.name.clone(),
            labels: member_state.declared.shown.labels.clone(),
        }),
    });
    snapshot.chain.unmatched(&members.collect::<Option<Vec<_>>>()?)
}

/// A gate may be set up before its namespace, so only one that is nearly a present namespace is refused.
fn mistyped_namespace(snapshot: &Snapshot) -> Option<String> {
    let mut required = snapshot.chain.required_namespaces().peekable();
    required.peek()?;
    let names = snapshot.type_caches.values().flat_map(|type_cache| type_cache.objects.keys());
    let present: BTreeSet<_> = names.map(|(namespace, _)| namespace).collect();
    required.find_map(|(plugin, pattern)| {
        let typo = present.iter().find_map(|namespace| Typo::between(pattern, namespace))?;
        (!present.iter().any(|namespace| fits_pattern(pattern, namespace))).then(|| {
            printable(&format!("plugin `{plugin}`: `match.namespaces` has {typo}; {UNMATCHED_FIX}"))
        })
    })
}

/// A watch that has broken may be missing an edit that belongs with the others.
fn has_lagging_type(snapshot: &Snapshot) -> bool {
    snapshot
        .type_caches
        .values()
        .any(|type_cache| type_cache.stale_reason.is_some() && !type_cache.objects.is_empty())
}

fn with_health_of(published: &Snapshot, latest: &Snapshot) -> Snapshot {
    let members = published.members.iter().map(|(name, member_state)| {
        let present = latest.members.get(name).unwrap_or(member_state);
        (name.clone(), MemberState { declared: member_state.declared.clone(), ..present.clone() })
    });
    Snapshot {
        members: Arc::new(members.collect()),
        availability: latest.availability.clone(),
        ..published.clone()
    }
}

#[cfg(test)]
mod tests {
    use moorline_rules::policy::Policy;
    use serde_json::{Value, json};

    use super::*;
    use crate::snapshot::TypeCache;

    const SETTLE: Duration = Duration::from_millis(500);

    /// A cluster hub whose one policy selects the ConfigMap `app`.
    struct Hub {
        publisher: Publisher,
        published: Snapshot,
        store: Store,
        start: Instant,
    }

    impl Hub {
        /// The number of the snapshot that stands after this reading, and what `app` has in it.
        fn read(&mut self, millisecond: u64, app: Value, other: u64) -> (u64, Value) {
            let name = |name: &str| ("default".into(), name.into());
            let map = |own: &str, mut content: Value| {
                content["apiVersion"] = "v1".into();
                content["kind"] = "ConfigMap".into();
                content["metadata"] = json!({"name": own, "namespace": "default"});
                (name(own), Arc::new(content))
            };
            let objects = [map("app", app), map("other", json!({"data": other}))].into();
            let selector = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "app"});
            let policy = Arc::new(json!({
                "metadata": {"name": "all", "namespace": "default"},
                "spec": {"resourceSelectors": [selector]},
            }));
            let mut snapshot = Snapshot { stale_reason: None, ..self.publisher.latest().clone() };
            let policies = [(&name("all"), &policy)];
            snapshot.policies =
                Arc::new(snapshot.policies.next(policies.into_iter(), Policy::parse));
            let key = ("v1".into(), "ConfigMap".into());
            snapshot
                .type_caches
                .insert(key.clone(), Arc::new(TypeCache { objects, ..TypeCache::default() }));
            let reading = Reading { snapshot, progress: Progress::Current, commit: None };
            let now = self.start + Duration::from_millis(millisecond);
            self.published = self.publisher.step(reading, &self.published, &self.store, now).0;
            let type_cache = self.published.type_caches.get(&key);
            let number = self.published.stamp.as_ref().map_or(0, |stamp| stamp.number);
            (number, json!(type_cache.map(|type_cache| &type_cache.objects[&name("app")]["data"])))
        }
    }

    #[test]
    fn edits_that_follow_each_other_come_out_together_but_not_later_than_the_limit() {
        let start = Instant::now();
        let mut hub = Hub {
            publisher: Publisher::new(Some(SETTLE), start),
            published: Snapshot::starting(),
            store: Store::scratch(Vec::new(), Vec::new(), Arc::default()),
            start,
        };
        for (millisecond, version, want) in [
            (0, 1, (0, json!(null))),
            (500, 1, (1, json!(1))),
            (1000, 2, (1, json!(1))),
            (1400, 3, (1, json!(1))),
            (1800, 3, (1, json!(1))),
            (1900, 3, (2, json!(3))),
        ] {
            // Neither a status nor an object that nothing selects is an edit.
            let app = json!({"data": version, "status": millisecond});
            assert_eq!(hub.read(millisecond, app, millisecond), want, "at {millisecond} ms");
        }
        let mut times = (2000..).step_by(250);
        let next = times.find(|time| hub.read(*time, json!({"data": time}), 0).0 == 3);
        assert_eq!(next, Some(2000 + 500 * u64::from(MAX_WAITS)));
    }
}
