//! The rules of the guard. They do no I/O, and are told the time, as a span since the Unix epoch.
//!
//! Removals that come together are judged together, and each scope by itself: a policy that empties one member of fifty
//! is a small share of the fleet.

use std::collections::BTreeMap;
use std::time::Duration;

use moorline_core::id::Id;
use serde::{Deserialize, Serialize};

use super::group::{Group, Item};
use super::request::{Request, Scope};

/// A request must have stood this long, with no other beginning meanwhile.
pub const SETTLE: Duration = Duration::from_millis(1500);
/// Steady deleting does not put off the judgement for longer than this.
const MAX_SETTLE: Duration = Duration::from_secs(15);
/// How long a removal counts toward the limits, and how long an approval is remembered.
const WINDOW: Duration = Duration::from_secs(600);

/// More removals than `count` wait, if they are also more than `percent` of their scope.
#[derive(Clone, Copy, Default)]
pub struct Limits {
    pub count: usize,
    pub percent: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GuardDecision {
    Settling,
    /// Since this time.
    Approved(Duration),
    /// Only `moorline confirm` lets it go, for this reason.
    Waiting(String),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Stage {
    /// Since the first judgement that saw it.
    Settling(Option<Duration>),
    Waiting(String),
    Approved(Duration),
    Confirmed(Duration),
}

#[derive(Clone, Serialize, Deserialize)]
struct PendingDeletion {
    request: Request,
    stage: Stage,
    /// The state's revision that must be saved before an approval counts.
    #[serde(skip)]
    revision: u64,
}

#[derive(Default)]
struct Removals {
    pending: BTreeMap<Id, PendingDeletion>,
    recent: Vec<Duration>,
    /// What was needed by something that has been let go.
    followers: BTreeMap<Id, Duration>,
}

#[derive(Default)]
pub struct State {
    limits: Limits,
    scopes: BTreeMap<Scope, Removals>,
    /// The UIDs of a folder's objects that the operator has let go, and so is not asked about again.
    agreed: BTreeMap<String, Duration>,
    is_new: bool,
    /// When it first judged. It starts anew after a restore.
    born: Option<Duration>,
    revision: u64,
    saved: u64,
    /// Those whose verdict has changed, each with the revision that did that.
    changed: Vec<(Id, u64)>,
}

#[derive(Serialize, Deserialize)]
pub struct Stored {
    is_new: bool,
    born: Option<Duration>,
    scopes: Vec<StoredScope>,
    agreed: BTreeMap<String, Duration>,
}

#[derive(Serialize, Deserialize)]
struct StoredScope {
    scope: Scope,
    pending: Vec<(Id, PendingDeletion)>,
    recent: Vec<Duration>,
    followers: Vec<(Id, Duration)>,
}

impl State {
    pub fn resume(stored: Option<Stored>, limits: Limits) -> Self {
        let Some(Stored { is_new, born, scopes, agreed }) = stored else {
            return Self { limits, is_new: true, revision: 1, ..Self::default() };
        };
        let scopes = scopes.into_iter().map(|StoredScope { scope, pending, recent, followers }| {
            let pending = pending.into_iter().collect();
            (scope, Removals { pending, recent, followers: followers.into_iter().collect() })
        });
        Self { limits, is_new, born, scopes: scopes.collect(), agreed, ..Self::default() }
    }

    pub fn to_stored(&self) -> Stored {
        let scopes = self.scopes.iter().map(|(scope, removals)| {
            let decided = removals.pending.iter().filter(|(_, one)| !one.is_settling());
            StoredScope {
                scope: scope.clone(),
                pending: decided.map(|(id, one)| (id.clone(), one.clone())).collect(),
                recent: removals.recent.clone(),
                followers: removals.followers.clone().into_iter().collect(),
            }
        });
        Stored {
            is_new: self.is_new,
            born: self.born,
            scopes: scopes.collect(),
            agreed: self.agreed.clone(),
        }
    }

    /// Whether it began with nothing stored, so that it cannot know what was waiting before. That lasts through
    /// restarts, until its owner has accounted for all that is older.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    pub fn note_accounted_for(&mut self) {
        self.revision += u64::from(std::mem::take(&mut self.is_new));
    }

    /// Whether it has been kept ever since this time, with no restore or loss.
    pub fn dates_from(&self, time: Duration) -> bool {
        self.born.is_some_and(|born| born <= time)
    }

    /// Asks to remove something. It is judged once the requests of its scope have settled.
    pub fn request(&mut self, scope: &Scope, id: &Id, request: Request) -> GuardDecision {
        let pending = &mut self.scopes.entry(scope.clone()).or_default().pending;
        let Some(held) = pending.get_mut(id) else {
            let stage = Stage::Settling(None);
            pending.insert(id.clone(), PendingDeletion { request, stage, revision: 0 });
            return GuardDecision::Settling;
        };
        let is_another = held.request.uid != request.uid;
        let has_new_hold_reason = request.hold_reason.is_some()
            && held.request.hold_reason.is_none()
            && matches!(held.stage, Stage::Approved(_));
        self.revision += u64::from(held.request.version != request.version && !held.is_settling());
        if is_another || has_new_hold_reason {
            self.revision += 1;
            if !matches!(held.stage, Stage::Waiting(_)) {
                held.stage = Stage::Settling(None);
            }
        }
        held.request = Request {
            hold_reason: request.hold_reason.or(held.request.hold_reason.take()),
            ..request
        };
        held.verdict(self.saved)
    }

    /// Makes a removal wait from now on, unless the operator has confirmed it.
    pub fn hold(&mut self, scope: &Scope, id: &Id, uid: &str, reason: &str) -> GuardDecision {
        let pending = &mut self.scopes.entry(scope.clone()).or_default().pending;
        if let Some(held) = pending.get(id).filter(|held| held.request.uid == uid) {
            return held.verdict(self.saved);
        }
        self.revision += 1;
        let request = Request { uid: uid.into(), ..Request::default() };
        let stage = Stage::Waiting(reason.into());
        pending.insert(id.clone(), PendingDeletion { request, stage, revision: 0 });
        GuardDecision::Waiting(reason.into())
    }

    pub fn verdict(&self, scope: &Scope, id: &Id) -> Option<GuardDecision> {
        Some(self.scopes.get(scope)?.pending.get(id)?.verdict(self.saved))
    }

    /// None if what was asked about has another UID.
    pub fn verdict_on(&self, scope: &Scope, id: &Id, uid: &str) -> Option<GuardDecision> {
        let held = self.scopes.get(scope)?.pending.get(id)?;
        (held.request.uid == uid).then(|| held.verdict(self.saved))
    }

    pub fn verdicts(&self, scope: &Scope) -> impl Iterator<Item = (&Id, GuardDecision)> {
        let pending = self.scopes.get(scope).into_iter().flat_map(|removals| &removals.pending);
        pending.map(|(id, one)| (id, one.verdict(self.saved)))
    }

    /// All that is asked about, some more than once.
    pub fn ids(&self) -> impl Iterator<Item = &Id> {
        self.scopes.values().flat_map(|removals| removals.pending.keys())
    }

    /// Cancels a scope's other requests: they are carried out, or no longer wanted.
    pub fn retain_in(&mut self, scope: &Scope, is_wanted: impl Fn(&Id) -> bool) {
        let Some(removals) = self.scopes.get_mut(scope) else { return };
        let cancelled = removals.pending.extract_if(.., |id, _| !is_wanted(id));
        self.revision += cancelled.filter(|(_, one)| !one.is_settling()).count() as u64;
    }

    /// As [`Self::retain_in`], for one thing in all scopes.
    pub fn retain_for(&mut self, id: &Id, is_wanted: impl Fn(&Scope, &GuardDecision) -> bool) {
        for (scope, Removals { pending, .. }) in &mut self.scopes {
            if pending.get(id).is_some_and(|one| !is_wanted(scope, &one.verdict(one.revision))) {
                self.revision += u64::from(pending.remove(id).is_some_and(|it| !it.is_settling()));
            }
        }
    }

    pub fn judge(&mut self, population: impl Fn(&Scope) -> usize, now: Duration) {
        self.born.get_or_insert(now);
        let is_recent = |since: &Duration| now.saturating_sub(*since) < WINDOW;
        self.agreed.retain(|_, since| is_recent(since));
        let mut decided = Vec::new();
        self.scopes.retain(|scope, removals| {
            removals.recent.retain(is_recent);
            removals.followers.retain(|_, since| is_recent(since));
            if removals.has_settled(now) {
                let excess = removals.excess(scope, population(scope), self.limits, &self.agreed);
                let ids = removals.decide(excess, &self.agreed, now, self.revision + 1);
                decided.extend(ids);
            }
            !(removals.pending.is_empty()
                && removals.recent.is_empty()
                && removals.followers.is_empty())
        });
        self.note_changed(decided);
    }

    pub fn groups(&self) -> Vec<Group> {
        self.waiting().iter().map(|(scope, items)| Group::of(scope, items)).collect()
    }

    /// Approves the group that has this id now. Returns it, and the UIDs that other guards need not ask about.
    pub fn confirm(&mut self, group_id: &str, now: Duration) -> Option<(Group, Vec<String>)> {
        let waiting = self.waiting();
        let mut groups =
            waiting.iter().map(|(scope, items)| (scope, items, Group::of(scope, items)));
        let (scope, items, group) = groups.find(|(.., group)| group.id == group_id)?;
        let agreed = items.iter().filter(|_| **scope == Scope::Folder);
        let agreed = agreed.map(|(_, request, _)| request.uid.clone()).collect();
        let ids: Vec<_> = items.iter().map(|(id, ..)| Id::clone(id)).collect();
        self.confirm_each(&Scope::clone(scope), ids, now);
        Some((group, agreed))
    }

    /// Approves those of `ids` that wait. Returns whether there were any.
    pub fn confirm_each(&mut self, scope: &Scope, mut ids: Vec<Id>, now: Duration) -> bool {
        ids.retain(|id| matches!(self.verdict(scope, id), Some(GuardDecision::Waiting(_))));
        let Some(removals) = self.scopes.get_mut(scope).filter(|_| !ids.is_empty()) else {
            return false;
        };
        removals.recent.clear();
        for id in &ids {
            removals.enter(id, Stage::Confirmed(now), self.revision + 1);
        }
        self.note_changed(ids);
        true
    }

    pub fn agree(&mut self, uids: &[String], now: Duration) {
        self.agreed.extend(uids.iter().map(|uid| (uid.clone(), now)));
        self.revision += u64::from(!uids.is_empty());
    }

    /// Rises with each change that is to be stored.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn is_saved(&self) -> bool {
        self.saved == self.revision
    }

    pub fn note_saved(&mut self, revision: u64) {
        self.saved = revision;
    }

    /// Those whose new verdict has been saved since the last call.
    pub fn take_changed(&mut self) -> Vec<Id> {
        let saved = self.changed.extract_if(.., |(_, revision)| *revision <= self.saved);
        saved.map(|(id, _)| id).collect()
    }

    /// Judges, for a guard that is kept nowhere. Returns those whose verdict has changed.
    pub fn judge_unsaved(
        &mut self,
        population: impl Fn(&Scope) -> usize,
        now: Duration,
    ) -> Vec<Id> {
        self.judge(population, now);
        self.note_saved(self.revision);
        self.take_changed()
    }

    fn note_changed(&mut self, ids: Vec<Id>) {
        self.revision += u64::from(!ids.is_empty());
        self.changed.extend(ids.into_iter().map(|id| (id, self.revision)));
    }

    /// The groups. Forcing one move must not force another.
    fn waiting(&self) -> Vec<(&Scope, Vec<Item<'_>>)> {
        let mut groups = Vec::new();
        for (scope, removals) in &self.scopes {
            let items = removals.pending.iter().filter_map(|(id, one)| match &one.stage {
                Stage::Waiting(reason) => Some((id, &one.request, reason.as_str())),
                _ => None,
            });
            let items: Vec<_> = items.collect();
            let size = if matches!(scope, Scope::Move(_)) { 1 } else { usize::MAX };
            groups.extend(items.chunks(size).map(|items| (scope, items.to_vec())));
        }
        groups
    }
}

impl PendingDeletion {
    fn is_settling(&self) -> bool {
        matches!(self.stage, Stage::Settling(_))
    }

    fn verdict(&self, saved: u64) -> GuardDecision {
        match &self.stage {
            Stage::Waiting(reason) => GuardDecision::Waiting(reason.clone()),
            Stage::Approved(since) | Stage::Confirmed(since) if self.revision <= saved => {
                GuardDecision::Approved(*since)
            }
            _ => GuardDecision::Settling,
        }
    }

    fn age(&self, now: Duration) -> Option<Duration> {
        let Stage::Settling(since) = self.stage else { return None };
        Some(now.abs_diff(since?))
    }
}

impl Removals {
    fn has_settled(&mut self, now: Duration) -> bool {
        for one in self.pending.values_mut() {
            if let Stage::Settling(since) = &mut one.stage {
                since.get_or_insert(now);
            }
        }
        let ages = || self.pending.values().filter_map(|one| one.age(now));
        ages().min().is_some_and(|youngest| youngest >= SETTLE)
            || ages().any(|age| age >= MAX_SETTLE)
    }

    fn is_agreed(&self, id: &Id, agreed: &BTreeMap<String, Duration>) -> bool {
        let request = &self.pending[id].request;
        request.is_expected || self.followers.contains_key(id) || agreed.contains_key(&request.uid)
    }

    /// Why so many must wait, if they must.
    fn excess(
        &self,
        scope: &Scope,
        population: usize,
        limits: Limits,
        agreed: &BTreeMap<String, Duration>,
    ) -> Option<String> {
        let is_open =
            |one: &PendingDeletion| matches!(one.stage, Stage::Settling(_) | Stage::Waiting(_));
        let open = self.pending.iter().filter(|(_, one)| is_open(one));
        let count = open.clone().filter(|(id, _)| !self.is_agreed(id, agreed)).count();
        let count = count + self.recent.len();
        // What is approved but still there is among the recent ones already.
        let approved = self.pending.len() - open.count();
        let of = population.saturating_sub(approved) + self.recent.len();
        let when = if self.recent.is_empty() {
            ""
        } else {
            &format!(", with those of the last {} minutes", WINDOW.as_secs() / 60)
        };
        (count > limits.count && count * 100 > of * limits.percent).then(|| match scope {
            Scope::Members => format!("{count} of {of} members are being removed{when}"),
            _ => format!("{count} of its {of} objects are leaving{when}"),
        })
    }

    fn decide(
        &mut self,
        excess: Option<String>,
        agreed: &BTreeMap<String, Duration>,
        now: Duration,
        revision: u64,
    ) -> Vec<Id> {
        let due = self.pending.iter().filter(|(_, one)| one.age(now) >= Some(SETTLE));
        let due: Vec<_> = due.map(|(id, _)| (id.clone(), self.is_agreed(id, agreed))).collect();
        for (id, is_agreed) in &due {
            let stage = match self.pending[id].request.hold_reason.as_ref().or(excess.as_ref()) {
                _ if *is_agreed => Stage::Confirmed(now),
                Some(reason) => Stage::Waiting(reason.clone()),
                None => {
                    self.recent.push(now);
                    Stage::Approved(now)
                }
            };
            self.enter(id, stage, revision);
        }
        due.into_iter().map(|(id, _)| id).collect()
    }

    fn enter(&mut self, id: &Id, stage: Stage, revision: u64) {
        let Some(one) = self.pending.get_mut(id) else { return };
        if let Stage::Approved(now) | Stage::Confirmed(now) = stage {
            self.followers.extend(one.request.needs.iter().map(|need| (need.clone(), now)));
        }
        one.stage = stage;
        one.revision = revision;
    }
}
