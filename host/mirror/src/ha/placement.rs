//! Decides what this host does about each member's Lease. It does no I/O.
//!
//! A host takes a Lease only if no live host has it. Otherwise the holder hands it over, in one write.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use moorline_hub::member_state::{Member, OrderKind};
use tokio::time::Instant;

use super::lease::Lease;
use super::spread::{Candidate, Hosts, Rule, spread};
use crate::context::OwnedMembers;

pub struct Situation<'a> {
    pub me: &'a str,
    /// The live ones.
    pub hosts: &'a Hosts<'a>,
    pub leases: &'a BTreeMap<&'a str, Lease<'a>>,
    /// For each member of the fleet; none for one that this host has no order about.
    pub rules: &'a BTreeMap<String, Option<Rule>>,
    /// The last fence that storage refused, for each member.
    pub refused: &'a BTreeMap<String, u64>,
}

#[derive(Debug, PartialEq)]
pub enum Move<'a> {
    /// With a higher fence.
    Grant(&'a str),
    Delete,
}

#[derive(Default)]
pub struct Outcome<'a> {
    pub owned_members: OwnedMembers,
    /// The members that no host mirrors or is about to.
    pub unassigned: BTreeSet<String>,
    pub moves: Vec<(&'a str, Move<'a>)>,
}

pub struct Placement {
    /// After this long, a member that another host was expected to take is taken by any that may.
    time_limit: Duration,
    waiting_since: HashMap<String, Instant>,
}

/// One that cannot be synced as it is declared stays, since another host may lack its last good settings.
pub fn rule_of(member: &Member, is_fixed: bool) -> Option<Rule> {
    let is_sound = member.trouble.is_none() && member.refusal.is_none();
    Some(match member.order_kind {
        OrderKind::Unknown => return None,
        OrderKind::Sync if is_fixed => Rule::Kubeconfig,
        OrderKind::Sync if is_sound && member.declaration.is_some() => {
            Rule::Shard(member.sharding_name().to_owned())
        }
        OrderKind::Sync | OrderKind::Keep | OrderKind::Purge => Rule::Stay,
    })
}

impl Placement {
    pub fn new(time_limit: Duration) -> Self {
        Self { time_limit, waiting_since: HashMap::new() }
    }

    pub fn decide<'a>(&mut self, situation: &Situation<'a>, now: Instant) -> Outcome<'a> {
        let &Situation { me, hosts, leases, rules, refused } = situation;
        let names: BTreeSet<&str> =
            rules.keys().map(String::as_str).chain(leases.keys().copied()).collect();
        let rule = |name: &str| rules.get(name).and_then(Option::as_ref);
        let candidate = |name| Candidate {
            name,
            rule: rule(name).unwrap_or(&Rule::Stay),
            holder: leases
                .get(name)
                .and_then(|lease| lease.holder())
                .filter(|holder| hosts.contains_key(holder)),
        };
        let members: Vec<_> = names.into_iter().map(candidate).collect();
        let placed = spread(hosts, &members);
        let waiting_since = std::mem::take(&mut self.waiting_since);
        let mut outcome = Outcome::default();
        for member in &members {
            let name = member.name;
            let lease = leases.get(member.name);
            let is_refused = lease.is_some_and(|lease| refused.get(name) >= Some(&lease.fence()));
            if let Some(lease) = lease.filter(|_| member.holder == Some(me) && !is_refused) {
                outcome.owned_members.insert(name.to_owned(), lease.fence());
            }
            let step = match (member.holder, placed.get(name).copied()) {
                (Some(holder), _) if holder != me => None,
                (Some(_), None) => Some(Move::Delete),
                (Some(_), _) if rule(name).is_none() => Some(Move::Delete),
                (Some(_), Some(to)) => (to != me || is_refused).then_some(Move::Grant(to)),
                (None, Some(to)) => {
                    let since = waiting_since.get(name).copied().unwrap_or(now);
                    self.waiting_since.insert(name.to_owned(), since);
                    let is_overdue = now - since > self.time_limit && member.may_go_to(me, hosts);
                    (to == me || is_overdue).then_some(Move::Grant(me))
                }
                (None, None) if rule(name) == Some(&Rule::Stay) => Some(Move::Grant(me)),
                (None, None) => {
                    outcome.unassigned.insert(name.to_owned());
                    // One that this host does not know may be another's to take.
                    lease
                        .filter(|_| !rules.contains_key(name) || rule(name).is_some())
                        .map(|_| Move::Delete)
                }
            };
            outcome.moves.extend(step.map(|step| (name, step)));
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ha::lease::{self, Profile};

    #[test]
    fn a_lease_is_taken_only_from_the_dead_and_handed_over_only_by_its_holder() {
        let any = Some(Rule::Shard(String::new()));
        let pinned = |name: &str| Some(Rule::Shard(name.into()));
        let eu = Profile { sharding_name: "eu".into(), ..Profile::default() };
        let hosts =
            Hosts::from([("another", Profile::default()), ("eu", eu), ("me", Profile::default())]);
        for (case, rule, holder, refused, waited, owned, want) in [
            ("mine", any.clone(), "me", 4, 0, true, None),
            (
                "mine, but storage has a higher fence",
                any.clone(),
                "me",
                5,
                0,
                false,
                Some(Move::Grant("me")),
            ),
            ("another's", any.clone(), "another", 0, 60, false, None),
            ("for another to take", any.clone(), "dead", 0, 0, false, None),
            ("which it has not", any, "dead", 0, 60, false, Some(Move::Grant("me"))),
            ("pinned elsewhere", pinned("eu"), "me", 0, 0, true, Some(Move::Grant("eu"))),
            ("not mine to take", pinned("eu"), "dead", 0, 60, false, None),
            ("pinned to no host", pinned("us"), "me", 0, 0, true, Some(Move::Delete)),
            ("to be purged", Some(Rule::Stay), "dead", 0, 0, false, Some(Move::Grant("me"))),
            ("unknown here", None, "me", 0, 0, true, Some(Move::Delete)),
        ] {
            let content = lease::grant("m", holder, 5);
            let situation = Situation {
                me: "me",
                hosts: &hosts,
                leases: &[("m", Lease(&content))].into(),
                rules: &[("m".into(), rule)].into(),
                refused: &[("m".into(), refused)].into(),
            };
            let mut placement = Placement::new(Duration::from_secs(5));
            let start = Instant::now();
            placement.decide(&situation, start);
            let mut outcome = placement.decide(&situation, start + Duration::from_secs(waited));
            assert_eq!(
                (
                    outcome.owned_members.contains_key("m"),
                    outcome.moves.pop().map(|(_, step)| step)
                ),
                (owned, want),
                "{case}"
            );
        }
    }
}
