//! The room that a Bundle's workloads need in the members that take over from an evicted one.

use std::sync::Arc;

use moorline_rules::policy::Placement;
use moorline_rules::schedule::{Failure, Outcome, Target};

use super::Context;
use super::candidates::{MemberFacts, NO_ROOM, has};
use crate::binding::Binding;
use crate::capacity::{CapacityReader, Demand};
use crate::members::Reachability;

pub(super) struct BundleRoom<'a> {
    cx: &'a Context<'a>,
    in_use: &'a [Target],
    evicted: &'a [&'a str],
    placement: &'a Placement,
    /// What has to start elsewhere: once in all, if the placement divides, and else in each new member.
    demands: Vec<Demand>,
}

impl<'a> BundleRoom<'a> {
    /// None unless this is a Bundle that takes workloads out of the evicted members.
    pub fn of(
        cx: &'a Context<'a>,
        in_use: &'a [Target],
        evicted: &'a [&'a str],
        placement: &'a Placement,
    ) -> Option<Self> {
        let rollout = cx.snapshot.rollout(cx.id)?;
        let demand = |(template, binding): (_, Arc<Binding>)| {
            let shares = evicted.iter().filter_map(|name| binding.spec.target(name)?.replicas);
            let replicas = if placement.divides() { shares.sum() } else { shares.max()? };
            let requirements = binding.spec.replica_requirements.as_deref().cloned();
            let is_counted = requirements.is_some() || placement.needs_capacity(true);
            (is_counted && replicas > 0).then_some(Demand { template, requirements, replicas })
        };
        let objects = rollout.objects.keys().cloned().zip(rollout.bindings()?);
        let demands = Vec::from_iter(objects.filter_map(demand));
        (!demands.is_empty()).then_some(Self { cx, in_use, evicted, placement, demands })
    }

    /// Passes over each new member that leaves the workloads without room, for as long as there are others.
    pub async fn choose(
        &self,
        all_facts: &mut [MemberFacts<'_>],
        choose: impl Fn(&[MemberFacts]) -> Outcome,
    ) -> Outcome {
        loop {
            let mut outcome = choose(all_facts);
            let Ok(scheduled) = &outcome.result else { return outcome };
            let Err(full) = self.fit(&scheduled.targets).await else { return outcome };
            let mut has_changed = false;
            for facts in all_facts.iter_mut().filter(|it| full.contains(&it.traits.name)) {
                if !has(self.in_use, &facts.traits.name) {
                    facts.bar.get_or_insert(NO_ROOM.into());
                    has_changed |= !std::mem::replace(&mut facts.is_avoided, true);
                }
            }
            if !has_changed {
                outcome.ruled_out.extend(full.into_iter().map(|name| (name, NO_ROOM.into())));
                let message = "no other member has room".into();
                outcome.result = Err(Failure { reason: "Unschedulable", message });
                return outcome;
            }
        }
    }

    /// The next Bundle must not count on the room that this one is about to take.
    pub async fn take(&self, targets: &[Target]) {
        for (capacity, demand) in self.fit(targets).await.unwrap_or_default() {
            // Such a workload is scheduled by the room that it finds, and takes it itself.
            if self.placement.divides() && self.placement.needs_capacity(true) {
                capacity.reserve(demand).await;
            } else {
                capacity.assume(demand.requirements.as_ref(), demand.replicas).await;
            }
        }
    }

    /// What each member would get, or the members that lack room.
    async fn fit(&self, targets: &[Target]) -> Result<Vec<(&CapacityReader, Demand)>, Vec<String>> {
        let divides = self.placement.divides();
        let mut left = self.demands.clone();
        let mut taken = Vec::new();
        let mut tried = Vec::new();
        for Target { name, .. } in targets {
            let snapshot = self.cx.snapshot;
            let Reachability::Up(link) = &snapshot.members[name].reachability else { continue };
            let is_cordoned =
                snapshot.availability.members.get(name).is_some_and(|it| it.cordon.is_some());
            if is_cordoned || self.evicted.contains(&&**name) || !divides && has(self.in_use, name)
            {
                continue;
            }
            if !divides {
                left.clone_from(&self.demands);
            }
            let fitting = match link.capacity.fit(&left).await {
                Ok(fitting) => fitting,
                Err(_) if self.placement.needs_capacity(true) => Vec::new(),
                Err(_) => left.iter().map(|it| it.replicas).collect(),
            };
            for (demand, replicas) in left.iter_mut().zip(fitting).filter(|(_, count)| *count > 0) {
                demand.replicas -= replicas;
                taken.push((&*link.capacity, Demand { replicas, ..demand.clone() }));
            }
            if !divides && left.iter().any(|it| it.replicas > 0) {
                return Err(vec![name.clone()]);
            }
            tried.push(name.clone());
        }
        if divides && left.iter().any(|it| it.replicas > 0) { Err(tried) } else { Ok(taken) }
    }
}
