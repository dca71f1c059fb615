//! All that waits for the operator, whichever guard holds it.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;

use super::group::{self, Group, pending_deletions};
use super::{DeletionGuard, now};
use crate::local_objects::LocalObjects;

#[derive(Clone, Default)]
pub struct Approvals {
    sources: Arc<Mutex<Sources>>,
    groups: watch::Sender<Vec<Group>>,
}

#[derive(Default)]
struct Sources {
    guards: Vec<Arc<DeletionGuard>>,
    /// What another host waits for, as the leader.
    leaders: Vec<Group>,
}

/// A guard's groups are shown for as long as this lives.
pub(super) struct Registration<'a> {
    approvals: &'a Approvals,
    guard: &'a Arc<DeletionGuard>,
}

impl Approvals {
    pub fn groups(&self) -> watch::Receiver<Vec<Group>> {
        self.groups.subscribe()
    }

    /// Approves the group that has this id now. One of another host's is only returned, for the command to be passed on.
    pub fn confirm(&self, id: &str) -> Option<Group> {
        let sources = self.sources.lock();
        let own = sources.guards.iter().find_map(|guard| guard.state().confirm(id, now()));
        let Some((group, agreed)) = own else {
            return sources.leaders.iter().find(|group| group.id == id).cloned();
        };
        tracing::info!("confirmed: {}", group.summary);
        for guard in &sources.guards {
            guard.state().agree(&agreed, now());
            guard.confirmed.notify_one();
        }
        drop(sources);
        self.refresh();
        Some(group)
    }

    pub fn show_leaders(&self, groups: Vec<Group>) {
        if std::mem::replace(&mut self.sources.lock().leaders, groups.clone()) != groups {
            self.refresh();
        }
    }

    /// Serves the groups on the host's own API, and logs each new one. The future never completes.
    pub fn publish(&self, local_objects: LocalObjects) -> impl Future<Output = ()> + use<> {
        local_objects.register(group::info());
        let mut groups = self.groups();
        groups.mark_changed();
        async move {
            let mut shown = BTreeSet::<String>::new();
            while groups.changed().await.is_ok() {
                let present = groups.borrow_and_update().clone();
                for group in &present {
                    if !shown.remove(&group.id) {
                        tracing::warn!("{}", group.question());
                    }
                    local_objects.publish(
                        &pending_deletions(),
                        "",
                        &group.id,
                        Some(json!({"status": group})),
                    );
                }
                shown
                    .iter()
                    .for_each(|id| local_objects.publish(&pending_deletions(), "", id, None));
                shown = present.into_iter().map(|group| group.id).collect();
            }
        }
    }

    pub(super) fn register<'a>(&'a self, guard: &'a Arc<DeletionGuard>) -> Registration<'a> {
        self.sources.lock().guards.push(guard.clone());
        Registration { approvals: self, guard }
    }

    pub(super) fn refresh(&self) {
        let sources = self.sources.lock();
        let own = sources.guards.iter().flat_map(|guard| guard.state().groups());
        let groups: Vec<_> = own.chain(sources.leaders.clone()).collect();
        self.groups.send_if_modified(|held| std::mem::replace(held, groups) != *held);
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.approvals.sources.lock().guards.retain(|guard| !Arc::ptr_eq(guard, self.guard));
        self.approvals.refresh();
    }
}
