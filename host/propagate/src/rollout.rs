//! One version of a Bundle, and what the passes over the Bundle and over its objects tell each other. It does no I/O.
//!
//! 1. Each object's pass reports that its records are up to date with the members.
//! 2. The Bundle's pass chooses the members.
//! 3. Each object's pass reports how it stands in those.
//! 4. The Bundle's pass asks the gates, and says how far each member may go. The last two steps repeat.
//!
//! A snapshot in which anything of the Bundle has changed has a new rollout, so no report outlives its version.

use std::collections::BTreeMap;
use std::sync::Arc;

use moorline_core::id::Id;
use moorline_core::text::some_of;
use moorline_rules::bundle::Step;
use moorline_rules::kinds::Health;
use parking_lot::Mutex;
use serde_json::Value;
use smol_str::SmolStr;

use crate::binding::{Binding, MemberStatus};

/// By the Bundle's name.
pub type Rollouts = BTreeMap<String, Arc<Rollout>>;

#[derive(Default)]
pub struct Rollout {
    pub objects: BTreeMap<Id, Arc<Value>>,
    /// Why nothing of it may be released.
    pub fault: Option<String>,
    /// Some of its types have not been read.
    pub is_incomplete: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    members: Option<Arc<Members>>,
    reports: BTreeMap<Id, Report>,
    verdicts: Arc<BTreeMap<String, BundleDecision>>,
}

/// The members that the Bundle is placed on, each with whether this is its install there.
pub type Members = BTreeMap<String, bool>;

struct Report {
    binding: Arc<Binding>,
    /// None until it is about the present members. It leaves out those that do not get the object.
    progress: Option<BTreeMap<String, Progress>>,
}

/// How one object stands in one member.
#[derive(Clone, PartialEq)]
pub struct Progress {
    pub step: Step,
    /// Whether later steps may follow.
    pub is_done: bool,
    pub is_up_to_date: bool,
    pub health: Health,
    /// Known only with application failover.
    pub is_degraded: bool,
    pub healthy_since: Option<SmolStr>,
}

/// How the whole Bundle stands in one member.
pub struct BundleState {
    pub status: MemberStatus,
    /// The first object that is not done.
    pub next: Option<(Step, Id)>,
    /// What keeps it from being healthy.
    pub problem: Option<String>,
    pub is_degraded: bool,
}

#[derive(Clone, Default, PartialEq)]
pub struct BundleDecision {
    /// Why nothing is released to the member.
    pub hold: Option<String>,
    /// No later step is released.
    pub next: Option<(Step, Id)>,
    /// The gates are asked only about a member that is behind.
    pub is_asked: bool,
    pub is_healthy: bool,
}

impl Rollout {
    pub fn members(&self) -> Option<Arc<Members>> {
        self.state.lock().members.clone()
    }

    /// Whether the Bundle's binding speaks of this version.
    pub fn is_decided(&self) -> bool {
        let state = self.state.lock();
        state.members.as_ref().is_some_and(|members| members.len() == state.verdicts.len())
    }

    /// None until every object has reported.
    pub fn bindings(&self) -> Option<Vec<Arc<Binding>>> {
        let state = self.state.lock();
        let bindings = state.reports.values().map(|report| report.binding.clone());
        (state.reports.len() == self.objects.len()).then(|| bindings.collect())
    }

    /// Returns whether that is news. `progress` comes with the members that it is about.
    pub fn report(
        &self,
        id: &Id,
        binding: Binding,
        progress: Option<(&Arc<Members>, BTreeMap<String, Progress>)>,
    ) -> bool {
        let state = &mut *self.state.lock();
        let progress = progress.filter(|(members, _)| state.members.as_ref() == Some(members));
        let report = Report { binding: Arc::new(binding), progress: progress.map(|(_, it)| it) };
        let is_news =
            state.reports.get(id).is_none_or(|earlier| earlier.progress != report.progress);
        state.reports.insert(id.clone(), report);
        is_news
    }

    /// Returns whether they are others than before.
    pub fn place(&self, members: Members) -> bool {
        let state = &mut *self.state.lock();
        if state.members.as_deref() == Some(&members) {
            return false;
        }
        state.members = Some(Arc::new(members));
        state.verdicts = Arc::default();
        state.reports.values_mut().for_each(|report| report.progress = None);
        true
    }

    /// None until every object has reported on the present members.
    pub fn bundle_states(&self) -> Option<BTreeMap<String, BundleState>> {
        let state = self.state.lock();
        let reports =
            self.objects.keys().map(|id| Some((id, state.reports.get(id)?.progress.as_ref()?)));
        let reports: Vec<_> = reports.collect::<Option<_>>()?;
        let bundle_state = |member: &String| {
            let objects = reports.iter().filter_map(|(id, all)| Some((*id, all.get(member)?)));
            (member.clone(), BundleState::of(member, &objects.collect::<Vec<_>>()))
        };
        Some(state.members.as_ref()?.keys().map(bundle_state).collect())
    }

    /// Returns the objects that may now do something else.
    pub fn decide(&self, verdicts: BTreeMap<String, BundleDecision>) -> Vec<Id> {
        let state = &mut *self.state.lock();
        if *state.verdicts == verdicts {
            return Vec::new();
        }
        state.verdicts = Arc::new(verdicts);
        let is_behind = |report: &Report| {
            report.progress.iter().flat_map(BTreeMap::values).any(|it| !it.is_up_to_date)
        };
        state
            .reports
            .iter()
            .filter(|(_, report)| is_behind(report))
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// Why an object of this step is not released to the member yet.
    pub fn delay(&self, member: &str, step: Option<&Step>) -> Option<String> {
        let verdicts = self.state.lock().verdicts.clone();
        let Some(verdict) = verdicts.get(member).filter(|verdict| verdict.is_asked) else {
            return Some("its Bundle is still being reconciled".into());
        };
        let earlier =
            verdict.next.as_ref().filter(|(next, _)| step.is_some_and(|step| next < step));
        verdict.hold.clone().or_else(|| earlier.map(|(_, id)| format!("it comes after {id}")))
    }

    /// Why nothing of the Bundle may leave this member yet. What a new version drops goes last, and a member that the
    /// Bundle leaves keeps all of it until it is healthy in the others.
    pub fn removal_delay(&self, member: &str) -> Option<String> {
        let is_decided = self.is_decided();
        let state = self.state.lock();
        match (is_decided, state.verdicts.get(member)) {
            (false, _) => Some("its Bundle is still being reconciled".into()),
            (_, Some(verdict)) => verdict.hold.clone().or_else(|| {
                verdict.next.as_ref().map(|(_, id)| format!("its Bundle still waits for {id}"))
            }),
            (_, None) => {
                let (name, _) = state.verdicts.iter().find(|(_, verdict)| !verdict.is_healthy)?;
                Some(format!("its Bundle is not healthy in {name} yet"))
            }
        }
    }

    pub(crate) fn says_the_same(&self, other: &Self) -> bool {
        (&self.fault, self.is_incomplete) == (&other.fault, other.is_incomplete)
            && self.objects.keys().eq(other.objects.keys())
            && self.objects.values().zip(other.objects.values()).all(|(a, b)| says_the_same(a, b))
    }
}

impl BundleState {
    fn of(member: &str, objects: &[(&Id, &Progress)]) -> Self {
        let undone = objects.iter().filter(|(_, progress)| !progress.is_done);
        let next = undone.map(|(id, progress)| (progress.step.clone(), (*id).clone())).min();
        let behind = objects.iter().find(|(_, it)| !it.is_up_to_date).map(|(id, _)| *id);
        let behind = next.as_ref().map(|(_, id)| id).or(behind);
        let worst = [Health::Unhealthy, Health::Unknown].into_iter().find_map(|health| {
            let such = objects.iter().filter(|(_, it)| it.health == health).map(|(id, _)| id);
            Some((health, such.collect::<Vec<_>>())).filter(|(_, ids)| !ids.is_empty())
        });
        let has_failed = |id: &Id| {
            let mut own = objects.iter().filter(|(other, _)| *other == id).map(|(_, it)| it);
            own.any(|it| {
                it.is_up_to_date && it.step.must_complete() && it.health == Health::Unhealthy
            })
        };
        let problem = match (behind, &worst) {
            (Some(id), _) if has_failed(id) => Some(format!(
                "the hook {id} fails; release a fix, or to run it again delete it there and then delete its Work"
            )),
            (Some(id), _) => Some(format!("it waits for {id}")),
            (None, Some((health, ids))) => Some(format!("{health:?}: {}", some_of(ids.iter(), 3))),
            (None, None) => None,
        };
        let latest = objects.iter().filter_map(|(_, it)| it.healthy_since.clone()).max();
        let status = MemberStatus {
            cluster_name: member.into(),
            applied: behind.is_none(),
            up_to_date: behind.is_none(),
            health: worst.map_or(Health::Healthy, |(health, _)| health),
            healthy_since: latest.filter(|_| problem.is_none()),
            ..MemberStatus::default()
        };
        Self { status, next, problem, is_degraded: objects.iter().any(|(_, it)| it.is_degraded) }
    }
}

pub fn says_the_same(one: &Arc<Value>, other: &Arc<Value>) -> bool {
    fn content(object: &Value) -> impl Iterator<Item = &Value> {
        let parts = object.as_object().into_iter().flatten();
        let parts = parts.filter(|(key, _)| !["metadata", "status"].contains(&key.as_str()));
        let metadata = ["uid", "labels", "annotations", "finalizers", "deletionTimestamp"];
        parts.map(|(_, part)| part).chain(metadata.map(|key| &object["metadata"][key]))
    }
    Arc::ptr_eq(one, other) || content(one).eq(content(other))
}
