//! The order in which a Bundle's objects go to a member.

use serde_json::Value;

use crate::json::{group_and_kind, text};
use crate::kinds::{is_built_in_group, pod_spec_pointer};

const HOOK: &str = "/metadata/annotations/helm.sh~1hook";
const HOOK_WEIGHT: &str = "/metadata/annotations/helm.sh~1hook-weight";

/// What becomes of an object in one member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    Delivered(Step),
    /// A hook that ran when the Bundle was installed. It stays as it is.
    Spent,
    /// A hook for another occasion.
    Skipped,
}

/// An object is released to a member once those of all earlier steps are done there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    phase: Phase,
    weight: i64,
    rank: Rank,
    /// Hooks that run do so one after another, by name.
    runner: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Definitions,
    PreHooks,
    Main,
    PostHooks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Configuration,
    Workload,
    /// Webhooks, admission policies and APIServices. They come once their backends exist, not once those are healthy,
    /// because many a backend needs its webhook to start.
    Extension,
    /// Its kind may be served, or checked, by all of the above.
    Custom,
}

impl Role {
    /// `is_install` until the member has run one version of the Bundle whole, and for as long as it has no other.
    pub fn of(object: &Value, is_install: bool) -> Self {
        let rank = rank(object);
        let step = |phase, weight, runner| Self::Delivered(Step { phase, weight, rank, runner });
        let runs = matches!(group_and_kind(object), ("batch", "Job") | ("", "Pod"));
        if let ("", "Namespace") | ("apiextensions.k8s.io", _) = group_and_kind(object) {
            return step(Phase::Definitions, 0, None);
        }
        if !is_hook(object) {
            return step(Phase::Main, 0, None);
        }
        let occasion = if is_install { "install" } else { "upgrade" };
        let phase = match (phase(object, occasion), phase(object, "install")) {
            (None, None) => return Self::Skipped,
            (None, Some(_)) if runs => return Self::Spent,
            (Some(phase), _) | (None, Some(phase)) => phase,
        };
        let weight = text(object, HOOK_WEIGHT).trim().parse().unwrap_or_default();
        step(phase, weight, runs.then(|| text(object, "/metadata/name").into()))
    }
}

impl Step {
    /// Whether its object is done only once it has run to its end.
    pub fn must_complete(&self) -> bool {
        self.runner.is_some()
    }
}

pub fn is_hook(object: &Value) -> bool {
    !text(object, HOOK).is_empty()
}

pub fn runs_on_upgrade(object: &Value) -> bool {
    phase(object, "upgrade").is_some()
}

fn phase(hook: &Value, occasion: &str) -> Option<Phase> {
    let has = |when| {
        text(hook, HOOK).split(',').any(|it| it.trim().split_once('-') == Some((when, occasion)))
    };
    has("pre").then_some(Phase::PreHooks).or(has("post").then_some(Phase::PostHooks))
}

fn rank(object: &Value) -> Rank {
    match group_and_kind(object) {
        _ if pod_spec_pointer(object).is_some() => Rank::Workload,
        ("autoscaling", _) | ("networking.k8s.io", "Ingress") => Rank::Workload,
        ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Rank::Extension,
        (group, _) if is_built_in_group(group) => Rank::Configuration,
        _ => Rank::Custom,
    }
}
