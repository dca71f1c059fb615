//! What a pass knows of a move that the placement does not ask for, and the words for it.

use std::time::Duration;

use jiff::Timestamp;
use moorline_core::condition;
use moorline_core::resource::timestamp;
use moorline_core::text::some_of;
use moorline_rules::availability::Cordon;
use moorline_rules::schedule::Target;
use serde_json::Value;

use super::Subject;
use super::degradation::Observation;
use super::history::History;
use crate::binding::{Binding, MoveReason};

/// A binding has this condition, and it is false, while it should leave a member and has not.
pub(super) const EVICTED: &str = "Evicted";

/// What one pass knows and finds about moving its template.
pub struct Relocation<'a> {
    pub history: History,
    pub observation: Option<&'a Observation>,
    pub failback: Option<Duration>,
    pub template: &'a Value,
    pub moved: Option<Moved>,
    /// One for each member that it should leave, and has not.
    pub obstacles: Vec<(Obstacle, String)>,
}

pub struct Moved {
    pub reason: MoveReason,
    pub message: String,
}

/// Why a template has not left a member, the least grave first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    /// No other member can take its place, but others have it too.
    Duplicated,
    RateLimited,
    Tolerated,
    Braked,
    FailsEverywhere,
    StateUnknown,
    MayBeRunning,
    NoReplacement,
}

impl Obstacle {
    pub(super) const NAMES: [(Self, &'static str); 8] = [
        (Self::Duplicated, "Duplicated"),
        (Self::RateLimited, "RateLimited"),
        (Self::Tolerated, "Tolerated"),
        (Self::Braked, "Braked"),
        (Self::FailsEverywhere, "FailsEverywhere"),
        (Self::StateUnknown, "StateUnknown"),
        (Self::MayBeRunning, "MayBeRunning"),
        (Self::NoReplacement, "NoReplacement"),
    ];

    /// Whether only a person can help.
    pub fn is_stuck(self) -> bool {
        self > Self::Braked
    }
}

/// The gravest reason why the binding has not left a member, with all of them in words.
pub fn obstacle_of(binding: &Binding) -> Option<(Obstacle, &str)> {
    let found = condition::find(&binding.status.conditions, EVICTED)?;
    let (obstacle, _) = Obstacle::NAMES.into_iter().find(|(_, name)| found.reason == *name)?;
    Some((obstacle, &found.message))
}

/// It follows a member's name.
pub fn describe_cordon(cordon: Cordon) -> &'static str {
    match cordon {
        Cordon::Cordoned => "is cordoned",
        Cordon::Draining => "is being drained",
        Cordon::Lost => "has been declared lost",
    }
}

pub fn describe_targets(targets: &[Target]) -> String {
    let describe = |Target { name, replicas }: &Target| {
        replicas.map_or(name.clone(), |it| format!("{name} ({it})"))
    };
    some_of(targets.iter().map(describe), 8).replace(';', ",")
}

pub(super) fn time_of(milliseconds: u64) -> String {
    let time = milliseconds.try_into().ok().and_then(|it| Timestamp::from_millisecond(it).ok());
    timestamp(time.unwrap_or(Timestamp::MAX))
}

impl<'a> Relocation<'a> {
    pub(super) fn new(
        history: History,
        observation: Option<&'a Observation>,
        subject: &Subject,
        template: &'a Value,
    ) -> Self {
        let failback = subject.policy.and_then(|policy| policy.failback);
        Self { history, observation, failback, template, moved: None, obstacles: Vec::new() }
    }
}
