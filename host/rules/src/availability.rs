//! How each member has been doing and since when, what the operator has said of it, and when it is to be left.
//!
//! Times are in milliseconds since the Unix epoch.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::failover::{DEFAULT_TOLERATION, NOT_READY, UNREACHABLE};
use crate::member::{Readiness, Taint, Traits};
use crate::placement::Placement;
use crate::taint_policy::{self, TaintPolicy};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FleetAvailability {
    pub members: BTreeMap<String, Availability>,
    pub brake: Brake,
    /// The members that have been removed and still have Works, which must not bring them back.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub removed: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Availability {
    pub readiness: Readiness,
    /// Since when it has been failing, or else has been ready with nothing to keep templates away.
    pub since: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cordon: Option<Cordon>,
    /// Those of its declaration and of taint policies, each with when it was first seen.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<(Taint, u64)>,
    /// False while `readiness` is only what an earlier run had found.
    #[serde(skip)]
    pub is_probed: bool,
    /// For a rehearsal, which shows what follows once the operator has said so.
    #[serde(skip)]
    pub is_supposed_lost: bool,
}

/// Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cordon {
    /// It takes nothing new.
    Cordoned,
    /// What can move leaves it.
    Draining,
    /// The operator vouches that nothing runs there.
    Lost,
}

/// Stops evictions while so many members look unhealthy that the fault is probably the host's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Brake {
    pub is_on: bool,
    /// Tolerations start anew from here, since members come back one by one.
    pub released_at: u64,
    /// It would be on if the members that have not been probed yet were unhealthy.
    #[serde(skip)]
    pub is_undecided: bool,
}

/// Why a member is to be left.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    /// The taint, or none for a member that has failed.
    pub taint: Option<Taint>,
    /// None if the placement tolerates it for ever.
    pub due: Option<u64>,
}

impl FleetAvailability {
    /// Takes in every member, with its readiness if it has been probed. `policies` are none while they are not known.
    pub fn observe(
        &mut self,
        seen: &[(&Traits, Option<Readiness>)],
        policies: Option<&[TaintPolicy]>,
        max_percent: usize,
        now: u64,
    ) {
        let mut earlier = std::mem::take(&mut self.members);
        for (traits, readiness) in seen {
            let mut member = earlier.remove(&traits.name).unwrap_or_default();
            member.observe(traits, *readiness, policies, now);
            self.members.insert(traits.name.clone(), member);
        }
        let (failing, counted) = self.failing();
        let unprobed = self.counted().filter(|it| !it.is_probed).count();
        let is_excess = |count| count * 100 > counted * max_percent;
        let brake = &mut self.brake;
        brake.is_undecided = !is_excess(failing) && is_excess(failing + unprobed);
        if !brake.is_undecided
            && std::mem::replace(&mut brake.is_on, is_excess(failing))
            && !brake.is_on
        {
            brake.released_at = now;
        }
    }

    /// How many members look unhealthy, and of how many.
    pub fn failing(&self) -> (usize, usize) {
        (self.counted().filter(|it| it.has_failed()).count(), self.counted().count())
    }

    /// The operator knows about one that is being drained.
    fn counted(&self) -> impl Iterator<Item = &Availability> {
        self.members.values().filter(|it| it.cordon < Some(Cordon::Draining))
    }

    /// The cause that is due first. None is due within `least_wait`, in which the brake has time to come on.
    pub fn cause(&self, member: &str, placement: &Placement, least_wait: u64) -> Option<Cause> {
        let member = self.members.get(member)?;
        let due = |since: u64, seconds: u64| {
            since
                .max(self.brake.released_at)
                .saturating_add(seconds.saturating_mul(1000).max(least_wait))
        };
        let keys = match member.readiness {
            Readiness::Unreachable => [UNREACHABLE, NOT_READY],
            _ => [NOT_READY, UNREACHABLE],
        };
        let failure = member.has_failed().then(|| {
            let taints = keys.map(|key| Taint {
                key: key.into(),
                value: String::new(),
                effect: "NoExecute".into(),
            });
            let seconds = taints.iter().find_map(|taint| placement.toleration_seconds(taint));
            let seconds = seconds.unwrap_or(Some(DEFAULT_TOLERATION.as_secs()));
            Cause { taint: None, due: seconds.map(|seconds| due(member.since, seconds)) }
        });
        let taints = member.taints.iter().filter(|(taint, _)| taint.evicts()).filter_map(
            |(taint, since)| {
                let seconds = placement.toleration_seconds(taint).unwrap_or(Some(0))?;
                Some(Cause { taint: Some(taint.clone()), due: Some(due(*since, seconds)) })
            },
        );
        failure.into_iter().chain(taints).min_by_key(|cause| cause.due.unwrap_or(u64::MAX))
    }
}

impl Availability {
    pub fn has_failed(&self) -> bool {
        self.is_probed && self.readiness.is_failure()
    }

    pub fn is_lost(&self) -> bool {
        self.cordon == Some(Cordon::Lost) || self.is_supposed_lost
    }

    pub fn uncordon(&mut self, now: u64) {
        if self.cordon.take().is_some() && !self.readiness.is_failure() {
            self.since = now;
        }
    }

    fn observe(
        &mut self,
        traits: &Traits,
        readiness: Option<Readiness>,
        policies: Option<&[TaintPolicy]>,
        now: u64,
    ) {
        self.is_probed = readiness.is_some();
        if let Some(readiness) = readiness {
            if readiness != self.readiness
                && !(readiness.is_failure() && self.readiness.is_failure())
            {
                self.since = now;
            }
            self.readiness = readiness;
            // The word was about this outage, and not the next.
            if readiness == Readiness::Ready {
                self.cordon = self.cordon.min(Some(Cordon::Draining));
            }
        }
        let held: Vec<_> = self.taints.iter().map(|(taint, _)| taint.clone()).collect();
        let others = policies.map_or_else(
            || held.clone(),
            |policies| taint_policy::taints(policies, traits, readiness.unwrap_or_default(), &held),
        );
        let mut taints = Vec::<(Taint, u64)>::new();
        for taint in traits.taints.iter().chain(&others) {
            if !taints.iter().any(|(other, _)| other.is_same(taint)) {
                let earlier = self.taints.iter().find(|(other, _)| other.is_same(taint));
                taints.push((taint.clone(), earlier.map_or(now, |(_, since)| *since)));
            }
        }
        let is_gone = |taint: &Taint| !taints.iter().any(|(other, _)| other.is_same(taint));
        if !self.readiness.is_failure() && held.iter().any(is_gone) {
            self.since = now;
        }
        self.taints = taints;
    }
}
