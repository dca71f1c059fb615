//! Passes over every template until nothing changes, as if each released Work were applied at once.
//!
//! It does that twice: as things stand, and then with every hold lifted. What only the second brings about is held.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use moorline_core::condition;
use moorline_core::id::Id;
use moorline_hub::Hub;
use moorline_store::deletion_guard::{self, SETTLE};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::TIMEOUT;
use super::report::{GateAnswer, Plan, Wait};
use crate::bind::{Binder, Outcome, Question, SCHEDULED};
use crate::kinds::Type;
use crate::reader::Reader;
use crate::setup::Setup;
use crate::snapshot::Snapshot;
use crate::work::{ManifestStatus, Work, WorkExt};

/// Far more than any chain of dependencies takes. Only a predicate that keeps changing its mind reaches it.
const MAX_PASSES: usize = 200;
/// Why a binding may be unscheduled without anything being wrong.
const INTENDED: [&str; 3] = ["Suspended", "NoPolicy", "WaitingForScheduler"];

/// A member, and a template.
type Place = (String, Id);

/// What is to become of one object in one member.
pub struct Intent {
    pub work: Arc<Work>,
    /// As it was before the plan.
    pub earlier: Option<Arc<Work>>,
    pub is_leaving: bool,
    /// Why it does not happen now.
    pub held: Option<String>,
}

pub struct DryRun {
    pub binder: Binder,
    pub snapshot: Snapshot,
    /// None in a running host, whose snapshot is given.
    reader: Option<Reader>,
    /// If set, the other templates stay as they are.
    pub only: Option<BTreeSet<Id>>,
    wake: Arc<Notify>,
    findings: BTreeMap<Id, Finding>,
    withdrawn: BTreeMap<Place, Arc<Work>>,
}

#[derive(Default)]
struct Finding {
    passes: usize,
    last: Outcome,
    /// The latest of each, since a pass asks nothing about what an earlier one has released.
    verdicts: BTreeMap<(Question, Option<String>, String), GateAnswer>,
}

impl DryRun {
    pub async fn start(
        binder: Binder,
        snapshot: Snapshot,
        hub: &Hub,
        setup: &Setup,
    ) -> Result<Self> {
        let wake = Arc::new(Notify::new());
        let reader = Reader::new(hub.clone(), wake.clone(), setup.settings.kinds.clone());
        let mut dry_run =
            Self { reader: Some(reader), wake, ..Self::of_snapshot(binder, snapshot) };
        dry_run.read().await.map(|()| dry_run)
    }

    pub fn of_snapshot(binder: Binder, snapshot: Snapshot) -> Self {
        let (wake, findings, withdrawn) = Default::default();
        Self { binder, snapshot, reader: None, only: None, wake, findings, withdrawn }
    }

    /// Adds to `plan` what the templates wait for, and what the predicates say.
    ///
    /// `hub` is told to let go of what waits for a confirmation, so it must not be a running host's.
    pub async fn run(&mut self, hub: Option<&Hub>, plan: &mut Plan) -> Result<Vec<Intent>> {
        let before = self.works();
        self.settle().await?;
        let released = self.works();
        let findings = std::mem::take(&mut self.findings);
        findings.iter().for_each(|(id, finding)| self.report(id, finding, plan));

        let unconfirmed = hub.map(|hub| hub.report().borrow().absent.clone()).unwrap_or_default();
        if let Some(hub) = hub {
            hub.suppose_confirmed().await;
        }
        self.binder.ignores_holds = true;
        self.settle().await?;

        let why_held = |(member, id): &Place| {
            let outcome = findings.get(id).map(|finding| &finding.last);
            let own = outcome.and_then(|Outcome { held, waiting, .. }| {
                // What holds the whole binding comes before the line for each held member.
                held.get(member).or(waiting.first().filter(|_| waiting.len() > held.len()))
            });
            (unconfirmed.get(id))
                .map(|why| format!("{why}, so it waits for `moorline confirm`"))
                .or(own.cloned())
                .unwrap_or_else(|| "it follows another change that is held".into())
        };
        let terms = |work: &Work| (work.spec.workload.digest.clone(), work.spec.on_conflict);
        let staying = self.works();
        let mut intents = Vec::new();
        for (place, work) in &staying {
            let is_held = released.get(place).is_none_or(|now| terms(now) != terms(work));
            let held = is_held.then(|| why_held(place));
            intents.push(Intent {
                work: work.clone(),
                earlier: before.get(place).cloned(),
                is_leaving: false,
                held,
            });
        }
        for (place, work) in before.iter().filter(|(place, _)| !staying.contains_key(place)) {
            let work = self.withdrawn.get(place).unwrap_or(work).clone();
            let held = released.contains_key(place).then(|| why_held(place));
            intents.push(Intent { earlier: Some(work.clone()), work, is_leaving: true, held });
        }
        Ok(intents)
    }

    /// Goes on from these records, as if no pass had run.
    pub fn restart_from(
        &mut self,
        bindings: Vec<Arc<crate::binding::Binding>>,
        works: Vec<Arc<Work>>,
    ) {
        self.binder.store = crate::store::Store::scratch(bindings, works, self.wake.clone());
        self.findings.clear();
    }

    fn report(&self, id: &Id, finding: &Finding, plan: &mut Plan) {
        let binding = self.binder.store.index().bindings.get(id).cloned();
        let conditions = binding.as_ref().map_or(&[][..], |binding| &binding.status.conditions);
        let is_unschedulable = condition::find(conditions, SCHEDULED)
            .is_some_and(|found| found.status == "False" && !INTENDED.contains(&&*found.reason));
        let Outcome { waiting, override_faults, has_failed, .. } = &finding.last;
        if is_unschedulable || *has_failed || !override_faults.is_empty() {
            plan.errors.push(format!("{id}: {}", waiting.join("; ")));
        } else {
            let wait = |reason: &String| Wait { object: id.clone(), reason: reason.clone() };
            plan.waiting.extend(waiting.iter().map(wait));
        }
        plan.verdicts.extend(finding.verdicts.values().cloned());
    }

    fn works(&self) -> BTreeMap<Place, Arc<Work>> {
        let index = self.binder.store.index();
        let works = index.works().map(|(_, work)| work);
        works.map(|work| ((work.spec.member.to_string(), work.id()), work.clone())).collect()
    }

    /// Until the policies have been read, and so has every type that they or the store names.
    async fn read(&mut self) -> Result<()> {
        let Some(reader) = &mut self.reader else { return Ok(()) };
        let read = async {
            let mut earlier = None;
            loop {
                let types = self.binder.store.index().types.keys().cloned().collect();
                reader.read(&mut self.snapshot, types, || {}).await;
                let type_caches = &self.snapshot.type_caches;
                if self.snapshot.is_starting()
                    || type_caches.values().any(|type_cache| type_cache.is_pending)
                {
                    earlier = None;
                    timeout(Duration::from_millis(50), self.wake.notified()).await.ok();
                    continue;
                }
                let followed: BTreeSet<_> = type_caches.keys().cloned().collect();
                if earlier.replace(followed.clone()) == Some(followed) {
                    return;
                }
            }
        };
        timeout(TIMEOUT, read).await.context("the hub did not list its objects in time")?;
        if let Some(stale_reason) = &self.snapshot.stale_reason {
            bail!("{stale_reason}");
        }
        Ok(())
    }

    pub async fn settle(&mut self) -> Result<()> {
        let mut must_read = true;
        loop {
            if must_read {
                self.read().await?;
                let starting = Snapshot::starting();
                self.snapshot.continue_rollouts(&starting);
                let mut all = self.snapshot.concerned(None);
                all.extend(self.snapshot.in_other_rollouts(&starting));
                all.extend(self.binder.store.index().templates().cloned());
                self.snapshot.sort_by_priority(&mut all);
                self.binder.store.templates().extend(all);
            }
            while let Some(id) = self.binder.store.templates().pop() {
                if self.only.as_ref().is_none_or(|only| only.contains(&id)) {
                    self.reconcile(id).await?;
                    // So that it can be cancelled.
                    tokio::task::yield_now().await;
                }
            }
            let is_unread = |key: &Type| !self.snapshot.type_caches.contains_key(key);
            must_read =
                self.reader.is_some() && self.binder.store.index().types.keys().any(is_unread);
            if !must_read && !self.act_as_members().await? && !self.let_absences_settle() {
                return Ok(());
            }
        }
    }

    async fn reconcile(&mut self, id: Id) -> Result<()> {
        let mut outcome = self.binder.reconcile(&self.snapshot, &id).await;
        let finding = self.findings.entry(id.clone()).or_default();
        finding.passes += 1;
        ensure!(
            finding.passes <= MAX_PASSES,
            "{id} keeps changing while it is planned; check that its predicates give steady answers"
        );
        for asked in std::mem::take(&mut outcome.asked) {
            let key = (asked.question, asked.member.clone(), asked.verdict.plugin.clone());
            finding.verdicts.insert(key, GateAnswer::of(&id, asked));
        }
        finding.last = outcome;
        Ok(())
    }

    /// Returns whether that changed any Work. Nothing becomes healthy, so a later wave stays held.
    async fn act_as_members(&mut self) -> Result<bool> {
        let works = &self.binder.store.works;
        let revision = self.binder.store.index().revision;
        for (place, work) in self.works() {
            let finding = self.findings.get(&place.1).filter(|_| self.binder.ignores_holds);
            if work.spec.withdrawing || finding.is_some_and(|it| it.last.leaving.contains(&place.0))
            {
                works.delete(&work).await?;
                self.withdrawn.insert(place, work);
            } else if !work.is_applied() {
                let mut status = work.status.clone();
                status.conditions.clear();
                status.manifest_statuses.resize_with(1, ManifestStatus::default);
                let applied = status.last_applied.get_or_insert_default();
                applied.dependencies.clone_from(&work.spec.dependencies);
                if status != work.status {
                    works.update_status(Work { status, ..Work::clone(&work) }).await?;
                }
            }
        }
        Ok(self.binder.store.index().revision != revision)
    }

    /// Returns whether that changed any verdict.
    fn let_absences_settle(&self) -> bool {
        let binder = &self.binder;
        let now = deletion_guard::now();
        let judge = |time| binder.guard.state().judge_unsaved(|it| binder.population(it), time);
        let judged = [now, now + SETTLE].map(judge).concat();
        binder.store.templates().extend(judged.iter().cloned());
        !judged.is_empty()
    }
}
