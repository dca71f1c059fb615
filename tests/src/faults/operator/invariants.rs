//! Judges each change in a member by what the operator has asked for. It does no I/O.
//!
//! The members' events come on separate watches, in no common order. So replicas count as available from the moment
//! that the kubelet starts them, which is before the host can learn of them and take others away.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::intent::{Content, Intent, MEMBERS, SETTINGS};
use crate::faults::check::Check;
use crate::faults::kinds::Kind;
use crate::objects;

/// For each check. Later ones mostly follow from the first.
const MAX_VIOLATIONS: usize = 4;

pub struct Invariants {
    /// The members in which nothing may change.
    pub held: Vec<&'static str>,
    /// The objects whose removal waits for a confirmation.
    pub waiting: Vec<String>,
    latest: Intent,
    /// The other intents since the members last had all that was asked for.
    earlier: Vec<Intent>,
    /// The fewest replicas of each Deployment that must be available.
    floors: BTreeMap<&'static str, u64>,
    /// By member and name.
    copies: BTreeMap<(&'static str, String), Observed>,
    violations: Vec<(Check, String)>,
}

/// An object in a member. A ConfigMap has zero for all the numbers.
#[derive(Clone, Debug)]
pub struct Observed {
    kind: Kind,
    pub uid: Value,
    content: Content,
    pub replicas: u64,
    pub generation: u64,
    observed_generation: u64,
    available: u64,
    /// When this generation was first seen.
    since: Instant,
}

impl Observed {
    fn read(kind: Kind, object: &Value, now: Instant) -> Self {
        let number = |pointer| object.pointer(pointer).and_then(Value::as_u64).unwrap_or_default();
        let label = |key| object["metadata"]["labels"][key].as_str();
        let release = label("release").and_then(|text| text.parse().ok()).unwrap_or_default();
        Self {
            kind,
            uid: object["metadata"]["uid"].clone(),
            content: Content { release, site: label("site").map(str::to_owned) },
            replicas: number("/spec/replicas"),
            generation: number("/metadata/generation"),
            observed_generation: number("/status/observedGeneration"),
            available: 0,
            since: now,
        }
    }

    fn is_rolled_out(&self) -> bool {
        self.kind != Kind::Deployment
            || (self.observed_generation == self.generation && self.available == self.replicas)
    }
}

impl Invariants {
    pub fn new(intent: &Intent) -> Self {
        Self {
            held: Vec::new(),
            waiting: Vec::new(),
            latest: intent.clone(),
            earlier: Vec::new(),
            floors: BTreeMap::new(),
            copies: BTreeMap::new(),
            violations: Vec::new(),
        }
    }

    /// To be called just before the folder becomes a whole snapshot of `intent`.
    pub fn ask(&mut self, intent: &Intent) {
        for (name, total) in intent.totals() {
            self.floors.entry(name).and_modify(|floor| *floor = total.min(*floor));
        }
        self.earlier.push(std::mem::replace(&mut self.latest, intent.clone()));
    }

    /// To be called once [`Self::check_settled`] has passed.
    pub fn forget_earlier_intents(&mut self) {
        self.earlier.clear();
        self.floors = self.latest.totals().into();
    }

    /// Takes in all objects of one kind, which shows what has changed since the last watch ended.
    pub fn listed(&mut self, member: &'static str, kind: Kind, items: &[Value], now: Instant) {
        let is_listed =
            |copy: &Observed| items.iter().any(|item| item["metadata"]["uid"] == copy.uid);
        let gone = self.in_member(member).filter(|(_, copy)| copy.kind == kind && !is_listed(copy));
        let gone: Vec<_> = gone.map(|(name, _)| name.clone()).collect();
        gone.iter().for_each(|name| self.deleted(member, name));
        items.iter().for_each(|item| self.written(member, kind, item, now));
    }

    pub fn written(&mut self, member: &'static str, kind: Kind, object: &Value, now: Instant) {
        let name = objects::name(object);
        let mut copy = Observed::read(kind, object, now);
        let before = self.copy(member, name).cloned();
        if let Some(before) = &before {
            // Surplus pods stop at once. The others keep serving through a rolling update.
            copy.available = before.available.min(copy.replicas);
            if before.generation == copy.generation {
                copy.since = before.since;
            }
        }
        self.copies.insert((member, name.to_owned()), copy.clone());
        let is_same =
            |before: &Observed| before.content == copy.content && before.replicas == copy.replicas;
        if before.as_ref().is_some_and(is_same) {
            return;
        }
        let Observed { content, replicas, .. } = &copy;
        let change = format!("{name} in {member} became {content:?} with {replicas} replicas");
        if self.held.contains(&member) {
            self.note(Check::Holds, format!("{change}, though the member is held"));
        }
        if !self.is_asked_for(member, name, content, before.is_none()) {
            self.note(Check::Manifests, format!("{change}, which no whole snapshot asks for"));
        } else if before.is_some_and(|before| before.content.release > content.release) {
            self.note(Check::Manifests, format!("{change}, which is older than what it was"));
        }
        self.judge_availability(name, &change);
    }

    pub fn deleted(&mut self, member: &'static str, name: &str) {
        self.copies.remove(&(member, name.to_owned()));
        let change = format!("{name} in {member} was deleted");
        if self.held.contains(&member) {
            self.note(Check::Holds, format!("{change}, though the member is held"));
        } else if self.waiting.iter().any(|waiting| waiting == name) {
            self.note(Check::Holds, format!("{change}, though that waits for a confirmation"));
        } else if self.intents().all(|intent| intent.names(member).contains(name)) {
            self.note(Check::Holds, format!("{change}, though no whole snapshot lacks it"));
        }
        self.judge_availability(name, &change);
    }

    /// Makes the replicas available that a member was given before `cutoff`. Returns the Deployments whose status is due.
    pub fn start_pods(&mut self, member: &str, cutoff: Instant) -> Vec<(String, Observed)> {
        let mut due = Vec::new();
        for ((place, name), copy) in &mut self.copies {
            if *place == member && !copy.is_rolled_out() && copy.since <= cutoff {
                copy.available = copy.replicas;
                due.push((name.clone(), copy.clone()));
            }
        }
        due
    }

    pub fn check(&self, check: Check) -> Result<()> {
        let violations: Vec<_> = self.violations_of(check).collect();
        ensure!(violations.is_empty(), "{}", violations.join("; "));
        Ok(())
    }

    /// Succeeds if the members run what was last asked for, and nothing else.
    pub fn check_settled(&self) -> Result<()> {
        for member in MEMBERS {
            self.check_names(member)?;
            for (name, copy) in self.in_member(member) {
                let is_current = copy.content == self.latest.content(member, name);
                ensure!(is_current && copy.is_rolled_out(), "{name} in {member} is {copy:?}");
            }
        }
        for (name, total) in self.latest.totals() {
            let available = self.available(name);
            ensure!(available == total, "{name} has {available} replicas, not {total}");
        }
        Ok(())
    }

    /// Succeeds if a member has the objects that were last asked for, at whatever release, and no others.
    pub fn check_names(&self, member: &str) -> Result<()> {
        let names: BTreeSet<_> = self.in_member(member).map(|(name, _)| name.clone()).collect();
        ensure!(names == self.latest.names(member), "{member} has {names:?}");
        Ok(())
    }

    /// Succeeds if the latest release has begun to arrive in a member.
    pub fn check_reached(&self, member: &'static str) -> Result<()> {
        let release = self.copy(member, SETTINGS).map(|copy| copy.content.release);
        ensure!(release == Some(self.latest.release), "{member} has the release {release:?}");
        Ok(())
    }

    /// Succeeds if each member has at least its share available, so that a move has only to take away.
    pub fn check_taken_over(&self) -> Result<()> {
        for member in MEMBERS {
            for (name, share) in self.latest.shares(member) {
                let available = self.copy(member, name).map_or(0, |copy| copy.available);
                ensure!(available >= share, "{name} in {member} has {available} of {share}");
            }
        }
        Ok(())
    }

    fn is_asked_for(&self, member: &str, name: &str, content: &Content, is_new: bool) -> bool {
        self.intents().any(|intent| {
            // A copy that is on its way out may still be updated.
            intent.content(member, name) == *content
                && (!is_new || intent.names(member).contains(name))
        })
    }

    fn judge_availability(&mut self, name: &str, change: &str) {
        let floor = self.floors.get(name).copied().unwrap_or_default();
        let available = self.available(name);
        if available < floor {
            let violation = format!("{change}, which left {available} of {floor} available");
            self.note(Check::Availability, violation);
        }
    }

    fn available(&self, name: &str) -> u64 {
        MEMBERS.iter().filter_map(|member| self.copy(member, name)).map(|copy| copy.available).sum()
    }

    fn intents(&self) -> impl Iterator<Item = &Intent> {
        self.earlier.iter().chain([&self.latest])
    }

    fn copy(&self, member: &'static str, name: &str) -> Option<&Observed> {
        self.copies.get(&(member, name.to_owned()))
    }

    fn in_member(&self, member: &str) -> impl Iterator<Item = (&String, &Observed)> {
        let copies = self.copies.iter().filter(move |((place, _), _)| *place == member);
        copies.map(|((_, name), copy)| (name, copy))
    }

    fn violations_of(&self, check: Check) -> impl Iterator<Item = &str> {
        let violations = self.violations.iter().filter(move |(broken, _)| *broken == check);
        violations.map(|(_, violation)| violation.as_str())
    }

    fn note(&mut self, check: Check, violation: String) {
        if self.violations_of(check).count() < MAX_VIOLATIONS {
            self.violations.push((check, violation));
        }
    }
}
