//! Finds each Bundle's objects in a snapshot.

use std::collections::BTreeSet;
use std::sync::Arc;

use moorline_core::id::Id;
use moorline_rules::bundle::Bundle;
use moorline_rules::policy::Policy;

use crate::binding::Template;
use crate::rollout::Rollout;
use crate::snapshot::Snapshot;

impl Rollout {
    fn of(policy: &Policy, snapshot: &Snapshot) -> Self {
        let mut rollout = Self::default();
        let rivals: Vec<_> = snapshot.bundles().filter(|other| other.name != policy.name).collect();
        for key in crate::policies::types_of(policy) {
            let Some(type_cache) =
                snapshot.type_caches.get(&key).filter(|type_cache| !type_cache.is_pending)
            else {
                rollout.is_incomplete |= snapshot.may_be_followed(&key);
                continue;
            };
            rollout.fault = rollout.fault.take().or_else(|| type_cache.problem());
            for object in type_cache.objects.values().filter(|object| policy.selects(object)) {
                let id = Template::of(object).id();
                if !snapshot.may_be_template(&id) || !snapshot.has(&id) {
                    if policy.bundle.iter().any(Bundle::has_path)
                        && id.namespace == snapshot.own_namespace
                    {
                        rollout.fault =
                            Some(format!("{id} is in the hub's own namespace; give it another"));
                    }
                    continue;
                }
                if let Some(rival) = rivals.iter().find(|rival| rival.selects(object)) {
                    rollout.fault =
                        Some(format!("{} selects {id} too; narrow one of them", rival.name));
                }
                rollout.objects.insert(id, object.clone());
            }
        }
        rollout
    }
}

impl Snapshot {
    /// Goes on with those rollouts of `earlier` for which nothing has changed.
    pub fn continue_rollouts(&mut self, earlier: &Self) {
        // No pass runs meanwhile, so a new rollout would only lose what is known.
        if self.stale_reason.is_some() {
            self.rollouts = earlier.rollouts.clone();
            return;
        }
        let mut bundles =
            self.bundles().filter_map(|policy| Some((policy, policy.bundle.as_ref()?))).peekable();
        let is_steady = bundles.peek().is_some()
            && !self.differs_throughout(earlier)
            && self.overrides.changed_since(&earlier.overrides).next().is_none();
        let changed: BTreeSet<_> =
            self.policies.changed_since(&earlier.policies).map(|it| &it.name).collect();
        let rollouts = bundles.map(|(policy, bundle)| {
            let fresh = Rollout::of(policy, self);
            let same = earlier.rollouts.get(&bundle.name).filter(|rollout| {
                is_steady && !changed.contains(&policy.name) && rollout.says_the_same(&fresh)
            });
            (bundle.name.clone(), same.cloned().unwrap_or_else(|| Arc::new(fresh)))
        });
        self.rollouts = Arc::new(rollouts.collect());
    }

    /// The Bundles whose rollouts are others than in `earlier`, and all their objects.
    pub fn in_other_rollouts(&self, earlier: &Self) -> Vec<Id> {
        let mut concerned = Vec::new();
        for (one, other) in [(self, earlier), (earlier, self)] {
            for (name, rollout) in one.rollouts.iter() {
                if !other.rollouts.get(name).is_some_and(|other| Arc::ptr_eq(other, rollout)) {
                    concerned.extend(rollout.objects.keys().cloned().chain([Id::of_bundle(name)]));
                }
            }
        }
        concerned
    }
}
