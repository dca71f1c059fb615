//! Reconciles one template: from its policy to its binding, and from that to its Works.
//!
//! Each pass reads a snapshot and writes only to the store. It keeps only renders for the next, so every question is
//! asked afresh whenever anything has changed.

mod adopt;
mod affinity;
mod attempt;
mod bundle;
mod bundle_room;
mod bundled;
mod candidates;
mod degradation;
mod draft;
mod eviction;
mod exclusive;
mod failback;
mod gates;
mod handover;
mod history;
mod jobs;
mod leave;
mod place;
mod preserved_state;
mod release;
mod relocation;
mod render;
mod render_cache;
mod rendered;
mod rerun;
mod shortfall;
mod status;
#[cfg(test)]
pub(super) mod tests;
mod typos;

use crate::work::Workload;
use moorline_client::error::RequestError;
use moorline_core::credentials;
use moorline_core::shared::Shared;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use moorline_core::condition::Fault;
use moorline_core::id::Id;
use moorline_core::sealing::Sealer;
use moorline_hub::Hub;
use moorline_hub::lookups::Tracker;
use moorline_hub::records::HUB_LABEL;
use moorline_rules::policy::{Placement, Policy, choose};
use moorline_store::deletion_guard::{self, DeletionGuard, GuardDecision, Scope};
pub use moorline_store::plugins::Question;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use self::bundled::Membership;
use self::degradation::Observation;
use self::draft::Drafter;
pub use self::gates::Asked;
use self::gates::Gates;
use self::handover::{Copies, Handover};
pub use self::history::History;
pub use self::jobs::is_divided_job;
use self::place::{Scheduler, Scheduling};
pub use self::release::SUSPENDED;
use self::relocation::Relocation;
pub use self::relocation::{Moved, Obstacle, describe_cordon, describe_targets, obstacle_of};
use self::render::Renderer;
use self::render_cache::RenderCache;
use self::rendered::Renderings;
pub use self::status::{FULLY_APPLIED, HEALTHY, SCHEDULED, SYNCED};
use crate::binding::{self, Binding, Template};
use crate::event_log::EventLog;
use crate::eviction_rate::EvictionRate;
use crate::interpretation::Interpretation;
use crate::inventory::{Copy, Inventory};
use crate::kinds::{is_job, is_namespace};
use crate::members::Reachability;
use crate::names;
use crate::snapshot::{Presence, Snapshot};
use crate::store::{Store, TemplateRecords};
use crate::unverified::Unverified;
use crate::work::{Work, WorkExt};

const CONCURRENT_WRITES: usize = 8;
const SKIP_COPYING: &str = "namespace.karmada.io/skip-auto-propagation";

pub struct Binder {
    pub store: Store,
    pub guard: Arc<DeletionGuard>,
    /// Locked before the store's index.
    pub inventory: Mutex<Inventory>,
    pub unverified: Unverified,
    pub renders: Mutex<RenderCache>,
    /// What plugins have looked up in the last pass over each template.
    pub reads: Tracker<Id>,
    /// None in a plan.
    pub events: Option<EventLog>,
    /// The time since the Unix epoch.
    pub clock: fn() -> Duration,
    pub sealer: Sealer,
    pub hub_id: String,
    /// The hub's identity, which unlike its id cannot be configured.
    pub origin: String,
    pub copies_namespaces: bool,
    /// False on a hub whose CRDs would drop a binding's eviction tasks.
    pub keeps_tasks: bool,
    pub eviction_rate: Mutex<EvictionRate>,
    /// No failure or taint evicts sooner.
    pub least_toleration: Duration,
    /// Held from reading the members' room until the choice has been counted against it.
    pub choosing: Arc<tokio::sync::Mutex<()>>,
    /// Held from reading where a group of workloads is until the choice has been stored.
    pub grouping: Arc<tokio::sync::Mutex<()>>,
    /// Where the namespaces of Works are made, if they must be.
    pub hub: Option<Hub>,
    /// Only for a plan, whose store reaches no member: it shows what a hold keeps back.
    pub ignores_holds: bool,
    /// Only for a plan, in which no step of a Bundle is ever done.
    pub ignores_order: bool,
}

#[derive(Default)]
pub struct Outcome {
    /// What the template waits for, or what has gone wrong with it, a line each.
    pub waiting: Vec<String>,
    /// The override policies that fail on it, each by its title and with its message.
    pub override_faults: Vec<(String, String)>,
    /// Something failed that may work when it is tried again.
    pub has_failed: bool,
    pub again_in: Option<Duration>,
    pub asked: Vec<Asked>,
    /// Why each of these members does not get, or is not rid of, the present version.
    pub held: BTreeMap<String, String>,
    /// The members that the template is to leave, where that had not begun.
    pub leaving: Vec<String>,
    /// The binding, and why it has just begun to wait.
    pub event: Option<(Value, Fault)>,
    /// The binding, and why it has just been given other members.
    pub moved: Option<(Value, Moved)>,
    /// The template, and the status that it should have.
    pub template_status: Option<(Arc<Value>, Value)>,
}

/// What every step of reconciling one template may read.
struct Context<'a> {
    binder: &'a Binder,
    snapshot: &'a Snapshot,
    id: &'a Id,
    /// Set once the template is known.
    interpretation: Interpretation,
    /// By member.
    works: BTreeMap<String, Arc<Work>>,
    /// The Works of other templates that need this one, by member.
    needed_by: BTreeMap<String, Vec<Arc<Work>>>,
    /// For the Works that get a new version.
    revision: u64,
}

/// Takes one template through the steps, and decides what becomes of its Works. The steps that only compute something
/// are [`Drafter`], [`Scheduler`], [`Renderer`] and [`Handover`].
struct Reconciler<'a> {
    cx: Context<'a>,
    gates: Gates,
    membership: Option<Membership<'a>>,
    /// For a Bundle: what keeps it from being healthy in each member.
    problems: BTreeMap<String, String>,
    /// Why each of these members does not get, or is not rid of, the present version.
    held: BTreeMap<String, String>,
    changes: Vec<Change>,
    /// The members that the template is to leave, where that has not begun.
    leaving: Vec<String>,
    /// Where the guard has been asked about it.
    requested: Vec<Scope>,
    handover: Handover,
    /// How the workload is doing in its members, if its policy has application failover and that is known.
    observation: Option<Observation>,
    /// The members that would be written if an exclusive copy had gone.
    ready_takers: BTreeSet<String>,
    /// The last workload whose manifest could be read.
    readable: Option<Shared<Workload>>,
    outcome: Outcome,
}

enum Change {
    Put(Box<Work>),
    /// Its member has been removed, or stays under another name. The object stays too.
    Forget(Arc<Work>),
}

/// A template that is to be somewhere.
struct Subject<'a> {
    template: Arc<Value>,
    /// It is a namespace that the hub lacks, but that something needs.
    is_implied: bool,
    policy: Option<&'a Policy>,
    /// The members that get it whatever its placement.
    required: BTreeSet<String>,
}

impl Binder {
    pub fn new(
        store: Store,
        guard: DeletionGuard,
        sealer: Sealer,
        hub_id: String,
        origin: String,
    ) -> Self {
        Self {
            store,
            guard: Arc::new(guard),
            inventory: Mutex::default(),
            unverified: Unverified::default(),
            renders: Mutex::default(),
            reads: Tracker::new(Default::default()),
            events: None,
            clock: deletion_guard::now,
            sealer,
            hub_id,
            origin,
            copies_namespaces: false,
            keeps_tasks: true,
            eviction_rate: Mutex::default(),
            least_toleration: Duration::ZERO,
            choosing: Arc::default(),
            grouping: Arc::default(),
            hub: None,
            ignores_holds: false,
            ignores_order: false,
        }
    }

    /// In milliseconds since the Unix epoch.
    pub fn now(&self) -> u64 {
        u64::try_from((self.clock)().as_millis()).unwrap_or(u64::MAX)
    }

    /// Do not hold it across an `await`.
    pub fn inventory(&self) -> MutexGuard<'_, Inventory> {
        let epoch = self.store.works.lists();
        let mut inventory = self.inventory.lock();
        inventory.enter_epoch(epoch);
        inventory
    }

    /// Takes in a member's list of the type of `example`. Returns the templates of that type that have a Work there.
    pub fn note_copies(
        &self,
        member: &str,
        example: &Id,
        listed: Result<Vec<Copy>, String>,
    ) -> Vec<Id> {
        let mut inventory = self.inventory();
        let index = self.store.index();
        let works = index.works_of(member);
        let works = works.filter(|(id, _)| id.kind == example.kind && id.group == example.group);
        self.store.templates().extend(inventory.note(member, example, listed, works.clone()));
        works.map(|(id, _)| id.clone()).collect()
    }

    /// To be called once the Work has the status that its member has now.
    pub fn note_report(&self, work: &Work) {
        if self.inventory().note_report(work) {
            self.store.templates().push(work.id());
        }
    }

    /// What the guard measures a scope's removals against.
    pub fn population(&self, scope: &Scope) -> usize {
        if let Scope::Withdrawal(member) = scope { self.store.index().staying(member) } else { 0 }
    }

    pub async fn reconcile(&self, snapshot: &Snapshot, id: &Id) -> Outcome {
        self.unverified.begin(&self.guard, &self.store);
        let TemplateRecords { binding, works, needed_by } = self.store.index().known(id);
        let latest = works.values().map(|work| work.revision()).max();
        let revision = revision_after(latest.unwrap_or_default(), (self.clock)());
        let mut reconciler = Reconciler {
            cx: Context {
                binder: self,
                snapshot,
                id,
                interpretation: Interpretation::default(),
                works,
                needed_by,
                revision,
            },
            requested: Vec::new(),
            handover: Handover::default(),
            observation: None,
            ready_takers: BTreeSet::new(),
            readable: None,
            gates: Gates::default(),
            membership: None,
            problems: BTreeMap::new(),
            held: BTreeMap::new(),
            changes: Vec::new(),
            leaving: Vec::new(),
            outcome: Outcome::default(),
        };
        self.reads.forget(id);
        if let Err(error) = self.reads.run(id, Box::pin(reconciler.run(binding))).await {
            reconciler.note_failure(None, &error);
        }
        let Reconciler { gates, mut outcome, held, leaving, .. } = reconciler;
        gates.report_to(&mut outcome);
        Outcome { held, leaving, ..outcome }
    }

    /// It is keyed if `content` has anything to hide, since it is shown in places where that is not.
    fn digest(&self, content: &Value, is_secret: bool) -> String {
        match is_secret || credentials::has_any(content) {
            true => self.sealer.digest(&content.to_string()),
            false => names::plain_digest(content),
        }
    }

    /// `names` are for a new Work.
    async fn carry_out(
        &self,
        change: Change,
        names: &[String; 2],
    ) -> Result<Option<Arc<Work>>, RequestError> {
        let works = &self.store.works;
        let mut work = match change {
            Change::Forget(work) => return works.delete(&work).await.map(|()| None),
            Change::Put(work) if !work.metadata.uid.is_empty() => {
                return works.update(*work).await.map(Some);
            }
            Change::Put(work) => *work,
        };
        work.metadata.labels.insert(HUB_LABEL.into(), self.hub_id.clone());
        let space = work.metadata.namespace.clone();
        match (works.create(work.clone(), names).await, &self.hub) {
            (Err(RequestError::NotFound { .. }), Some(hub)) => {
                hub.create(
                    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": space}}),
                )
                .await
                .or_else(RequestError::unless_conflict)?;
                works.create(work, names).await.map(Some)
            }
            (made, _) => made.map(Some),
        }
    }
}

impl<'a> Reconciler<'a> {
    async fn run(&mut self, stored: Option<Arc<Binding>>) -> Result<(), RequestError> {
        if self.cx.id.is_bundle() {
            return self.run_bundle(stored).await;
        }
        let versions = match self.cx.snapshot.template(self.cx.id) {
            _ if !self.cx.snapshot.may_be_template(self.cx.id) => {
                return self.leave_unchanged("it can no longer be a template");
            }
            Presence::Present(versions) => versions,
            Presence::Absent => Vec::new(),
            Presence::Pending => return self.leave_unchanged(""),
            Presence::Unknown(why) => return self.leave_unchanged(&why.to_string()),
        };
        let subject = self.subject(&versions, stored.as_deref());
        let placement = subject.as_ref().and_then(|subject| Some(&subject.policy?.spec.placement));
        if self.awaits_member(placement)
            || !self.are_members_read(subject.as_ref())
            || !self.is_loss_known(subject.as_ref())
            || self.adopt(subject.as_ref(), stored.as_deref()).await?
        {
            return Ok(());
        }
        match subject {
            Some(subject) => self.bind(subject, stored).await,
            None => self.unbind(stored).await,
        }
    }

    fn awaits_member(&self, placement: Option<&Placement>) -> bool {
        let mut pending = self
            .cx
            .snapshot
            .members
            .iter()
            .filter(|(_, member_state)| member_state.reachability == Reachability::Pending);
        pending.any(|(name, member_state)| {
            self.cx.works.contains_key(name)
                || placement
                    .is_some_and(|placement| placement.may_choose(&member_state.declared.traits))
        })
    }

    /// An absence that looks like a mistake must settle anew.
    fn leave_unchanged(&mut self, why: &str) -> Result<(), RequestError> {
        self.cancel_requests(&BTreeSet::new());
        if !why.is_empty() && (!self.cx.works.is_empty() || !self.cx.needed_by.is_empty()) {
            self.outcome.waiting.push(format!("it stays as it is: {why}"));
        }
        Ok(())
    }

    /// Takes back from the guard what this pass has not asked again. A withdrawal that has been judged stays for as long as
    /// its Work does, unless its member is `staying`.
    fn cancel_requests(&self, staying: &BTreeSet<&String>) {
        let is_due = |member: &String| {
            !staying.contains(member)
                && self.cx.works.get(member).is_some_and(|work| !work.spec.withdrawing)
        };
        let is_undecided = staying.is_empty()
            && !matches!(self.cx.snapshot.template(self.cx.id), Presence::Absent);
        self.cx.binder.unverified.retain(&self.cx.binder.guard, self.cx.id, is_due);
        self.cx.binder.guard.state().retain_for(self.cx.id, |scope, verdict| match scope {
            _ if self.requested.contains(scope) || self.handover.has_requested(scope) => true,
            Scope::Withdrawal(member) => *verdict != GuardDecision::Settling && is_due(member),
            Scope::Rerun(_) => is_undecided,
            _ => false,
        });
    }

    /// None if the template is to be nowhere.
    fn subject(&self, versions: &[&Arc<Value>], stored: Option<&Binding>) -> Option<Subject<'a>> {
        let mut required: BTreeSet<_> = self.cx.needed_by.keys().cloned().collect();
        if versions.is_empty() {
            let template = Arc::new(
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.cx.id.name}}),
            );
            return (is_namespace(self.cx.id) && !required.is_empty()).then_some(Subject {
                template,
                is_implied: true,
                policy: None,
                required,
            });
        }
        let claim = stored.and_then(|stored| binding::claim(&stored.metadata));
        let chosen = versions.iter().map(|&template| {
            (
                template,
                choose(template, claim, self.cx.snapshot.policies.over(&self.cx.id.namespace)),
            )
        });
        let (template, policy) = chosen.max_by_key(|(template, policy)| {
            let is_as_before = stored
                .is_some_and(|stored| template["apiVersion"] == *stored.spec.resource.api_version);
            (policy.is_some(), is_as_before)
        })?;
        if is_namespace(self.cx.id)
            && self.cx.binder.copies_namespaces
            && self.cx.id.name != "default"
        {
            let is_skipped = template["metadata"]["labels"][SKIP_COPYING] == "true";
            let members = self.cx.snapshot.members.iter();
            let copied_to = members.filter(|(name, member_state)| {
                self.cx.works.contains_key(*name)
                    || !(is_skipped || member_state.declared.is_read_only)
            });
            required.extend(copied_to.map(|(name, _)| name.clone()));
        }
        // What a policy has let go of stays, until the operator deletes its binding.
        let is_left_in_place = !self.cx.works.is_empty()
            && !self.drafter().has_left_its_bundle(claim)
            && stored.is_some_and(|stored| {
                stored.spec.placement.is_some() && stored.metadata.deletion_timestamp.is_none()
            });
        (policy.is_some() || !required.is_empty() || is_left_in_place).then(|| Subject {
            template: template.clone(),
            is_implied: false,
            policy,
            required,
        })
    }

    /// Returns the binding as it is stored, and with the draft's status.
    async fn store(
        &self,
        draft: Binding,
        stored: Option<Arc<Binding>>,
    ) -> Result<(Arc<Binding>, Binding), RequestError> {
        let records = self.cx.binder.store.bindings_of(self.cx.id);
        let status = draft.status.clone();
        let stored = match stored {
            Some(stored) if (&stored.metadata, &stored.spec) == (&draft.metadata, &draft.spec) => {
                stored
            }
            Some(_) => records.update(draft).await?,
            None => records.create(draft, &names::of_binding(self.cx.id)).await?,
        };
        Ok((stored.clone(), Binding { status, ..Binding::clone(&stored) }))
    }

    async fn bind(
        &mut self,
        subject: Subject<'a>,
        stored: Option<Arc<Binding>>,
    ) -> Result<(), RequestError> {
        let pruned = rendered::prune(&subject.template, self.cx.snapshot.source);
        self.cx.interpretation =
            self.cx.snapshot.interpretation(&Template::of(&subject.template)).await;
        let sizing = self.cx.interpretation.sizing(&subject.template, &pruned).await;
        self.outcome.has_failed |= sizing.is_err();
        let (mut draft, fault) = self.drafter().draft(&subject, &pruned, sizing, stored.as_deref());
        self.membership = self.membership(&subject);
        if self.membership.as_ref().is_some_and(|membership| !membership.is_placed()) {
            self.report_to_bundle(&draft, None);
            return Ok(());
        }
        self.gates = Gates::new(self.cx.snapshot, &draft.spec.resource);
        let mut hold = fault.as_ref().map(|fault| fault.message.clone());
        let turn = affinity::take_turn(self.cx.binder, &draft).await;
        let (scheduling, moved) = self.place(&mut draft, &subject, &pruned, fault).await;
        if let Some(Err(Fault { reason: jobs::INDIVISIBLE, message })) = &scheduling {
            hold = Some(message.clone());
        }
        Copies { cx: &self.cx }.note_takers(&mut draft);
        let (stored, mut binding) = self.store(draft, stored).await?;
        drop(turn);
        self.outcome.moved = moved.map(|moved| (stored.to_value(), moved));
        status::note_scheduling(&mut binding, scheduling.as_ref());

        let renderings = self.render_all(&subject, &binding).await;
        let staying = renderings.keys().collect();
        binding.status.aggregated_status = self.member_statuses(&renderings);
        self.hold_reruns(&subject, &binding, &renderings);
        self.keep_reruns(&binding, &renderings);
        let hold = self.release_all(&subject, &binding, &renderings, hold).await;
        if hold.is_none() {
            self.leave_all(&binding, &renderings).await;
        }
        self.cancel_requests(&staying);
        self.write_works().await;
        self.note_unreachable().await;
        self.confirm_copies(&binding, &staying);
        binding.status.aggregated_status = self.member_statuses(&renderings);
        self.report_to_bundle(&binding, Some(&binding.status.aggregated_status));
        let summed = self.template_status(&subject, &binding).await;
        self.conclude(binding, Some(&stored), scheduling.and_then(Result::err), hold).await?;
        match summed {
            Ok(status) => self.outcome.template_status = status.map(|it| (subject.template, it)),
            Err(why) if self.outcome.waiting.contains(&why) => {}
            Err(why) => {
                self.outcome.has_failed = true;
                self.outcome.waiting.push(why);
            }
        }
        Ok(())
    }

    fn drafter(&self) -> Drafter<'_> {
        Drafter { cx: &self.cx }
    }

    /// The scheduling is none if it is for another scheduler to do. With a `fault`, the members stay as they are.
    async fn place(
        &mut self,
        draft: &mut Binding,
        subject: &Subject<'_>,
        pruned: &Value,
        fault: Option<Fault>,
    ) -> (Option<Scheduling>, Option<Moved>) {
        let mut history = History::of(draft);
        if !self.cx.id.is_bundle() {
            history.enter_version(&draft.spec.template_digest);
            self.observation = degradation::observe(&self.cx, &draft.spec, &mut history);
        } else if let Some(rollout) = self.cx.snapshot.rollout(self.cx.id)
            && let Some(version) = degradation::bundle_version(rollout)
        {
            history.enter_version(&version);
        }
        let mut scheduler = Scheduler {
            cx: &self.cx,
            membership: self.membership.as_ref(),
            gates: &mut self.gates,
            again_in: None,
            has_failed: false,
            relocation: Relocation::new(history, self.observation.as_ref(), subject, pruned),
        };
        let scheduling = match fault {
            Some(fault) => Some(Err(fault)),
            None if is_job(self.cx.id) => scheduler.place_job(draft, pruned).await,
            None => scheduler.place(draft).await,
        };
        scheduler.record_relocation(draft);
        let Scheduler { has_failed, again_in, relocation, .. } = scheduler;
        let moved = relocation.moved;
        self.outcome.has_failed |= has_failed;
        if let Some(delay) = again_in {
            self.look_again_in(delay);
        }
        (scheduling, moved)
    }

    async fn render_all(&mut self, subject: &Subject<'_>, binding: &Binding) -> Renderings {
        let mut renderer = Renderer::new(&self.cx, self.membership.as_ref());
        let renderings = renderer.render_all(subject, binding, &mut self.handover).await;
        self.held.extend(renderer.held);
        self.outcome.override_faults.extend(renderer.override_faults);
        self.outcome.has_failed |= renderer.has_failed;
        renderings
    }

    async fn unbind(&mut self, stored: Option<Arc<Binding>>) -> Result<(), RequestError> {
        let Some(work) = self.cx.works.values().next() else {
            self.leave_unchanged("")?;
            return match stored.filter(|stored| stored.metadata.deletion_timestamp.is_none()) {
                Some(stored) => {
                    self.tell_sinks(&stored, None).await;
                    self.cx.binder.store.bindings_of(self.cx.id).delete(&stored).await
                }
                None => Ok(()),
            };
        };
        let mut binding =
            stored.as_deref().cloned().unwrap_or_else(|| self.drafter().binding_like(work));
        binding.status.aggregated_status = Vec::new();
        let ending = self.drafter().ending(&binding);
        self.gates = Gates::new(self.cx.snapshot, &binding.spec.resource);
        self.leave_all(&ending, &Renderings::new()).await;
        self.cancel_requests(&BTreeSet::new());
        self.write_works().await;
        self.conclude(binding, stored.as_deref(), None, None).await
    }

    /// One member's failure does not stop the others.
    async fn write_works(&mut self) {
        if self.changes.is_empty() {
            return;
        }
        let binder = self.cx.binder;
        let names = &names::of_work(self.cx.id);
        let writes = std::mem::take(&mut self.changes).into_iter().map(move |change| async move {
            let member = match &change {
                Change::Put(work) => work.spec.member.to_string(),
                Change::Forget(work) => work.spec.member.to_string(),
            };
            (member, binder.carry_out(change, names).await)
        });
        let written: Vec<_> =
            futures::stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).collect().await;
        for (member, outcome) in written {
            match outcome {
                Ok(Some(work)) => _ = self.cx.works.insert(member, work),
                Ok(None) => _ = self.cx.works.remove(&member),
                Err(error) => self.note_failure(Some(member), &error),
            }
        }
    }

    fn look_again_in(&mut self, delay: Duration) {
        self.outcome.again_in = Some(self.outcome.again_in.map_or(delay, |held| held.min(delay)));
    }

    fn note_failure(&mut self, member: Option<String>, error: &RequestError) {
        self.outcome.has_failed = true;
        match member {
            _ if error.is_conflict() => {}
            Some(member) => _ = self.held.insert(member, format!("cannot write its Work: {error}")),
            None => self.outcome.waiting.push(format!("cannot write its binding: {error}")),
        }
    }
}

/// It follows the clock, so that it is also later than any revision that lost records have given out.
fn revision_after(latest: u64, now: Duration) -> u64 {
    let now = u64::try_from(now.as_millis()).unwrap_or(u64::MAX);
    now.max(latest.saturating_add(1))
}
