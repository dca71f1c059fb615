//! The host's own parts, wired as `control` wires them, and what of them outlives a restart.

use std::collections::BTreeMap;
use std::sync::Arc;

use moorline_client::queue::Queue;
use moorline_core::id::{Id, Name};
use moorline_core::sealing::Sealer;
use moorline_hub::in_memory::{Kept, MemoryFolder};
use moorline_hub::members::Profile;
use moorline_hub::{Progress, labels_of};
use moorline_rules::availability::{Cordon, FleetAvailability};
use moorline_rules::member::Readiness;
use moorline_rules::overrides::Override;
use moorline_rules::policy::Policy;
use moorline_store::deletion_guard::{DeletionGuard, GuardDecision, Limits, Scope, State};
use moorline_store::plugins::Chain;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use ring::hmac;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::member::Member;
use super::{PlantedFault, now};
use crate::bind::Binder;
use crate::binding::Binding;
use crate::inventory::Inventory;
use crate::members::{Declared, MemberState};
use crate::publisher::{Publisher, Reading, news};
use crate::reconcile_results::ReconcileResults;
use crate::snapshot::{Snapshot, TypeCache};
use crate::store::Store;
use crate::task::Task;
use crate::work::Work;

const LIMITS: Limits = Limits { count: 2, percent: 25 };

pub struct Host {
    pub folder: MemoryFolder,
    pub binder: Binder,
    pub snapshot: Snapshot,
    availability: FleetAvailability,
    folder_guard: DeletionGuard,
    publisher: Publisher,
    results: ReconcileResults,
    /// The templates that have asked for another pass.
    timers: Vec<Id>,
    /// The members that have an applier.
    appliers: BTreeMap<&'static str, Arc<Queue<Task>>>,
    backup: Data,
    chain: Arc<Chain>,
    plant: Option<PlantedFault>,
}

/// What a backup holds.
#[derive(Clone, Default)]
struct Data {
    object_table: Option<Kept>,
    bindings: Vec<Arc<Binding>>,
    works: Vec<Arc<Work>>,
}

impl Host {
    pub fn new(chain: Arc<Chain>, plant: Option<PlantedFault>) -> Self {
        Self {
            folder: MemoryFolder::new(plant == Some(PlantedFault::TakesPartsOfTheFolder)),
            binder: binder(Data::default(), State::resume(None, LIMITS), plant),
            snapshot: Snapshot::starting(),
            availability: FleetAvailability::default(),
            folder_guard: DeletionGuard::in_memory(State::default()),
            publisher: Publisher::new(None, Instant::now()),
            results: ReconcileResults::default(),
            timers: Vec::new(),
            appliers: BTreeMap::new(),
            backup: Data::default(),
            chain,
            plant,
        }
    }

    pub fn save(&mut self, path: &str, objects: Option<Vec<Value>>) {
        match objects {
            Some(objects) => self.folder.write(path, Ok(objects)),
            None => self.folder.remove(path),
        }
    }

    pub fn knows_override(&self) -> bool {
        self.folder.objects().any(|(id, _)| id.kind == "OverridePolicy")
    }

    pub fn cordon(&mut self, member: &str, cordon: Option<Cordon>) {
        let own = self.availability.members.entry(member.into()).or_default();
        match cordon {
            None => own.uncordon(self.binder.now()),
            _ => own.cordon = own.cordon.max(cordon),
        }
    }

    pub fn back_up(&mut self) {
        self.backup = self.data();
    }

    pub fn restart(&mut self) {
        let stored = match self.plant {
            Some(PlantedFault::ForgetsWhatWaits) => State::default().to_stored(),
            _ => self.binder.guard.state().to_stored(),
        };
        // Not all of its fields are saved.
        let guard = State::resume(serde_json::from_value(json!(stored)).unwrap(), LIMITS);
        self.start(self.data(), guard);
    }

    pub fn restore(&mut self) {
        self.folder_guard = DeletionGuard::in_memory(State::default());
        self.start(self.backup.clone(), State::resume(None, LIMITS));
    }

    pub fn lose_data(&mut self) {
        self.backup = Data::default();
        self.restore();
    }

    pub fn applier(&self, member: &str) -> Option<&Queue<Task>> {
        self.appliers.get(member).map(|queue| &**queue)
    }

    /// The templates whose withdrawal waits for the operator.
    pub fn waiting(&self) -> Vec<Id> {
        let guard = self.binder.guard.state();
        let scope = Scope::Withdrawal(super::intent::MEMBERS[0].into());
        let waiting =
            guard.verdicts(&scope).filter(|(_, it)| matches!(it, GuardDecision::Waiting(_)));
        waiting.map(|(id, _)| id.clone()).collect()
    }

    pub fn status(&self) -> String {
        format!("{:?}", self.results.waiting)
    }

    pub fn confirm(&self) {
        confirm_all(&self.folder_guard, &Scope::Folder);
        for member in super::intent::MEMBERS {
            confirm_all(&self.binder.guard, &Scope::Withdrawal(member.into()));
        }
    }

    pub fn is_at_rest(&self) -> bool {
        self.results.waiting.is_empty() && !self.publisher.has_edits()
    }

    /// Takes in the folder and the members' health, and lets the guards judge.
    pub fn read(&mut self, members: &[Member], random: &mut StdRng) {
        let is_confirmed = !self.folder_guard.state().judge_unsaved(|_| 0, now()).is_empty();
        let mut progress = Progress::Current;
        if is_confirmed || self.folder.has_changes() {
            progress = self.folder.step(&self.folder_guard);
        }
        if self.plant == Some(PlantedFault::TakesPartsOfTheFolder) {
            progress = Progress::Current;
        }
        members.iter().for_each(|member| self.follow_health(member));
        let mut snapshot = self.reading(members);
        let readiness = |name: &str| {
            let is_up = members.iter().any(|it| it.name == name && it.is_up);
            Some(if is_up { Readiness::Ready } else { Readiness::Unreachable })
        };
        snapshot.observe(&mut self.availability, readiness, 50, self.binder.now());
        snapshot.availability = self.availability.clone().into();
        let reading = Reading { snapshot, progress, commit: None };
        let binder = &self.binder;
        let (snapshot, _) =
            self.publisher.step(reading, &self.snapshot, &binder.store, Instant::now());
        let waiting = || self.results.waiting.keys().cloned().collect();
        let mut due = std::mem::take(&mut self.timers);
        if let Some(concerned) = news(&snapshot, &self.snapshot, binder, waiting) {
            self.snapshot = snapshot;
            due.extend(concerned);
        }
        due.extend(binder.guard.state().judge_unsaved(|scope| binder.population(scope), now()));
        due.sort();
        due.dedup();
        due.shuffle(random);
        binder.store.templates().extend(due);
    }

    /// Goes on to each next template with this `chance`.
    pub async fn reconcile(&mut self, random: &mut StdRng, chance: f64) {
        while random.random_bool(chance.sqrt())
            && let Some(id) = self.binder.store.templates().pop()
        {
            if self.snapshot.stale_reason.is_some() {
                continue;
            }
            let outcome = self.binder.reconcile(&self.snapshot, &id).await;
            self.timers.extend(self.results.note(&id, outcome).map(|_| id));
        }
    }

    fn data(&self) -> Data {
        let bindings = self.binder.store.index().bindings.values().cloned().collect();
        Data { object_table: self.folder.kept(), bindings, works: self.binder.store.works.all() }
    }

    fn start(&mut self, data: Data, guard: State) {
        self.folder.restart(data.object_table.clone());
        self.binder = binder(data, guard, self.plant);
        self.availability = serde_json::from_value(json!(self.availability)).unwrap();
        // Their order would be that of a hash map.
        while self.binder.store.templates().pop().is_some() {}
        self.snapshot = Snapshot::starting();
        self.publisher = Publisher::new(None, Instant::now());
        self.results = ReconcileResults::default();
        self.timers.clear();
        self.appliers.clear();
    }

    fn follow_health(&mut self, member: &Member) {
        let mut index = self.binder.store.index();
        if !member.is_up {
            self.appliers.remove(member.name);
            index.appliers.remove(member.name);
        } else if !self.appliers.contains_key(member.name) {
            let queue = Arc::new(Queue::new(|_| false));
            let works = index.works_of(member.name);
            queue.extend(works.map(|(id, _)| Task::apply(id.clone())));
            index.appliers.insert(member.name.into(), queue.clone());
            self.appliers.insert(member.name, queue);
        }
    }

    fn reading(&self, members: &[Member]) -> Snapshot {
        let of_kind = |kind: &str| -> BTreeMap<Name, Arc<Value>> {
            let objects = self.folder.objects().filter(|(id, _)| id.kind == kind);
            objects.map(|(id, it)| ((id.namespace.clone(), id.name.clone()), it.clone())).collect()
        };
        let latest = self.publisher.latest();
        let type_caches =
            [("apps/v1", "Deployment"), ("v1", "ConfigMap")].map(|(api_version, kind)| {
                let type_cache = TypeCache { objects: of_kind(kind), ..TypeCache::default() };
                ((api_version.into(), kind.into()), Arc::new(type_cache))
            });
        let member_states =
            of_kind("PediaCluster").into_iter().zip(members).map(|((_, object), member)| {
                let declared = Declared::new(member.name, labels_of(&object), Profile::default());
                let member_state = MemberState {
                    declared: Arc::new(declared),
                    reachability: member.reachability(),
                    cluster: None,
                };
                (member.name.to_owned(), member_state)
            });
        let policies = latest.policies.next(of_kind("PropagationPolicy").iter(), Policy::parse);
        let overrides = latest.overrides.next(of_kind("OverridePolicy").iter(), Override::parse);
        Snapshot {
            type_caches: type_caches.into(),
            absent: self.folder.absent(),
            policies: Arc::new(policies),
            overrides: Arc::new(overrides),
            members: Arc::new(member_states.collect()),
            chain: self.chain.clone(),
            ..Snapshot::default()
        }
    }
}

fn binder(data: Data, guard: State, plant: Option<PlantedFault>) -> Binder {
    let store = Store::scratch(data.bindings, data.works, Arc::default());
    let sealer = Sealer::new(&hmac::Key::new(hmac::HMAC_SHA256, b"key"));
    let guard = DeletionGuard::in_memory(guard);
    let mut binder = Binder::new(store, guard, sealer, "hub".into(), "hub".into());
    binder.clock = now;
    binder.ignores_holds =
        matches!(plant, Some(PlantedFault::MovesWithoutWaiting | PlantedFault::IgnoresHolds));
    if plant == Some(PlantedFault::TrustsRestoredRecords) {
        binder.inventory = Inventory::trusting().into();
    }
    binder
}

fn confirm_all(guard: &DeletionGuard, scope: &Scope) {
    let mut state = guard.state();
    let ids = state.verdicts(scope).map(|(id, _)| id.clone()).collect();
    state.confirm_each(scope, ids, now());
}
