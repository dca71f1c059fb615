//! Keeps one cluster changing, whether or not it answers.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, ensure};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::bystanders::{CONTESTED, PINNED};
use super::kinds::{Kind, MIRRORED, PROPAGATED, served};
use super::policies::{self, MOVING, OURS, PLACEMENTS};
use crate::{Api, eventually, objects};

/// How many objects of each kind there are at most.
const IN_A_MEMBER: [(Kind, usize); 4] =
    [(Kind::ConfigMap, 24), (Kind::Secret, 8), (Kind::Pod, 16), (Kind::Widget, 8)];
const ON_THE_HUB: [(Kind, usize); 3] =
    [(Kind::ConfigMap, 10), (Kind::Secret, 4), (Kind::Deployment, 3)];

/// One change on the hub brings several writes there and in the members.
const HUB_SLOWDOWN: u32 = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Member,
    Hub,
}

pub struct Writer {
    api: Api,
    role: Role,
    random: StdRng,
    version: usize,
    /// How often each place has got a new name. Names that never come back show what the host keeps for each.
    renamings: BTreeMap<(Kind, usize), usize>,
}

/// The cluster found a change invalid, which no fault explains.
#[derive(Debug)]
struct Invalid(String);

impl std::fmt::Display for Invalid {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "the lab made an invalid change: {}", self.0)
    }
}

impl Writer {
    pub fn new(api: Api, role: Role, seed: u64) -> Self {
        let random = StdRng::seed_from_u64(seed);
        Self { api, role, random, version: 0, renamings: BTreeMap::new() }
    }

    /// Puts an object in each place.
    pub fn fill(&mut self) -> Result<()> {
        self.places().into_iter().try_for_each(|place| self.put(place))
    }

    /// Goes on until `stop` has no sender, and then until the cluster takes one more change. Returns how many it took.
    pub fn run(&mut self, pause: Duration, stop: &Receiver<()>) -> Result<usize> {
        let pause = if self.role == Role::Hub { pause * HUB_SLOWDOWN } else { pause };
        let mut taken = 0;
        while stop.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            match self.change() {
                Ok(()) => taken += 1,
                Err(error) if error.is::<Invalid>() => return Err(error),
                Err(_) => {}
            }
        }
        eventually("the cluster takes changes again", || self.change())?;
        Ok(taken + 1)
    }

    fn change(&mut self) -> Result<()> {
        let places = self.places();
        let place = places[self.random.random_range(0..places.len())];
        match (self.random.random_range(0..100), self.role) {
            (0..20, _) => self.delete(place),
            (20..23, Role::Member) => self.drift(),
            (20..30, Role::Hub) => self.move_policy(),
            (30..40, Role::Hub) => self.contest(),
            _ => self.put(place),
        }
    }

    fn places(&self) -> Vec<(Kind, usize)> {
        let counts: &[_] = if self.role == Role::Hub { &ON_THE_HUB } else { &IN_A_MEMBER };
        counts.iter().flat_map(|&(kind, count)| (0..count).map(move |at| (kind, at))).collect()
    }

    fn name_and_path(&self, place: (Kind, usize)) -> (String, String) {
        let name = format!("o{}-{}", place.1, self.renamings.get(&place).unwrap_or(&0));
        let namespace = if self.role == Role::Hub { PROPAGATED } else { MIRRORED };
        let path = place.0.path(namespace, &name);
        (name, path)
    }

    fn put(&mut self, place: (Kind, usize)) -> Result<()> {
        let (name, path) = self.name_and_path(place);
        let policy = MOVING.choose(&mut self.random);
        let labels = json!({"policy": policy, "lit": self.random.random_bool(0.5).to_string()});
        self.version += 1;
        self.apply(&path, &objects::labelled(place.0.object(&name, self.version), labels))
    }

    fn delete(&mut self, place: (Kind, usize)) -> Result<()> {
        let is_renamed = self.random.random_bool(0.5);
        self.api.delete(&self.name_and_path(place).1)?;
        *self.renamings.entry(place).or_default() += usize::from(is_renamed);
        Ok(())
    }

    /// Changes or deletes something that the host has put in the member.
    fn drift(&mut self) -> Result<()> {
        let pick = self.random.random::<u16>();
        let deletes = self.random.random_bool(0.5);
        let mut ours =
            served(&self.api, &format!("{}?{OURS}", Kind::ConfigMap.within(PROPAGATED)))?;
        ours.retain(|object| objects::name(object) != PINNED);
        ensure!(!ours.is_empty(), "nothing is placed here");
        let path =
            Kind::ConfigMap.path(PROPAGATED, objects::name(&ours[usize::from(pick) % ours.len()]));
        if deletes {
            return self.api.delete(&path).map(drop);
        }
        self.api.patch(&path, &json!({"data": {"version": "by hand"}})).map(drop)
    }

    fn move_policy(&mut self) -> Result<()> {
        let name = MOVING[self.random.random_range(0..MOVING.len())];
        let members = PLACEMENTS[self.random.random_range(0..PLACEMENTS.len())];
        self.apply(&policies::path(name), &policies::by_label(name, members))
    }

    /// Writes or deletes a template whose name is taken in the members.
    fn contest(&mut self) -> Result<()> {
        let name = CONTESTED[self.random.random_range(0..CONTESTED.len())];
        let path = Kind::ConfigMap.path(PROPAGATED, name);
        if self.random.random_bool(0.4) {
            return self.api.delete(&path).map(drop);
        }
        self.version += 1;
        let template = Kind::ConfigMap.object(name, self.version);
        self.apply(&path, &objects::labelled(template, json!({"policy": PINNED})))
    }

    fn apply(&self, path: &str, object: &Value) -> Result<()> {
        let api = self.api.with_header("content-type", "application/apply-patch+yaml");
        let path = format!("{path}?fieldManager=lab&force=true");
        let answer = api.send("PATCH", &path, &serde_json::to_vec(object)?)?;
        ensure!(![400, 422].contains(&answer.status), Invalid(answer.text()));
        ensure!(answer.status / 100 == 2, "{}", answer.text());
        Ok(())
    }
}
