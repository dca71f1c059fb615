//! Keeps one member in line with its Works, and their status in line with the member.
//!
//! # Guarantees
//!
//! - An object that is as it was last applied is not written, whether or not the host has restarted since.
//! - An object without this hub's label is neither changed nor deleted, unless its Work says `Overwrite`.
//! - An object is written only after its Work is stored, and what it needs is in place.
//! - Nothing is written before the member has been listed, or over a later revision than the Work's.
//! - An object is deleted to be changed only if a new one is valid, and it asks for that or is a finished Job.
//! - An object that a delayed request creates after its withdrawal is withdrawn again.
//! - Writes of one version of one object back off, be they failures or repairs.

mod in_place;
mod late_create;
mod list_copies;
mod live;
mod rate_limit;
mod repairs;
mod replace;
mod request;
mod sweep;
mod write;

use moorline_client::error::RequestError;
use moorline_core::shared::Shared;
use moorline_hub::records::Flush;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use moorline_client::connection::Connection;
use moorline_client::discovery::Discovery;
use moorline_client::queue::Queue;
use moorline_client::teardown;
use moorline_core::condition::{self, ConditionResult, Fault};
use moorline_core::id::Id;
use moorline_core::resource::timestamp;
use moorline_rules::kinds::Health;
use parking_lot::Mutex;
use tokio::sync::RwLock;
use tokio::time::Instant;

pub use self::list_copies::list_copies;
pub use self::live::Live;
use self::live::Watches;
use self::rate_limit::RateLimiter;
pub use self::request::Objects;
pub use self::sweep::{why_disowned, why_kept};
use self::write::Written;
#[cfg(test)]
pub use self::write::prepare;
pub use self::write::{Prepared, prepare_retained};
use crate::binding::Template;
use crate::interpretation::Interpretation;
use crate::kinds::{Type, is_crd, is_job, is_namespace};
use crate::propagator::Propagator;
use crate::snapshot::{Presence, Snapshot};
use crate::task::Task;
use crate::work::{APPLIED, LastApplied, ManifestStatus, Work, WorkExt, WorkStatus};

const CONCURRENT_OBJECTS: usize = 16;
/// A wait for something else is reported only when it has lasted this long, and is looked at again as often.
const BRIEF: Duration = Duration::from_secs(3);

const INTERPRETER_RETRY: Duration = Duration::from_secs(35);

const WAITING_FOR_DEPENDENCY: &str = "WaitingForDependency";

pub struct Applier {
    shared: Arc<Propagator>,
    member: String,
    /// For writes, which must not wait behind lists.
    client: kube::Client,
    discovery: Discovery,
    engine: teardown::Cluster,
    queue: Arc<Queue<Task>>,
    watches: Watches,
    rate_limiter: Mutex<RateLimiter>,
    /// What has been applied, but is not yet in its Work's status.
    unsaved: Mutex<HashMap<Id, Shared<LastApplied>>>,
    /// Shared by applies, so that a sweep can wait for those that began before their Works were withdrawn.
    applying: RwLock<()>,
}

/// Why an object is not as its Work says.
enum ApplyError {
    /// It waits for something that normally takes a moment.
    Waiting(Fault),
    Failed(Fault),
    /// Its last attempt was too recent.
    Paused(Duration),
}

impl Applier {
    pub fn new(
        shared: Arc<Propagator>,
        member: &str,
        connection: &Connection,
        discovery: Discovery,
    ) -> Self {
        let queue = Arc::new(Queue::new(|task| match task {
            Task::Apply(id) => is_namespace(id) || is_crd(id),
            Task::Sweep(_) => false,
            Task::ListCopies(_) => true,
        }));
        let client = connection.separate_client();
        Self {
            engine: teardown::Cluster::new(
                client.clone(),
                discovery.clone(),
                shared.setup.order.clone(),
            ),
            watches: Watches::new(connection.client(), &shared.binder.hub_id, queue.clone()),
            shared,
            member: member.into(),
            client,
            discovery,
            queue,
            rate_limiter: Mutex::default(),
            unsaved: Mutex::default(),
            applying: RwLock::default(),
        }
    }

    /// Never returns.
    pub async fn run(self) {
        let store = &self.shared.binder.store;
        let mut catalog = self.discovery.catalog();
        store.index().appliers.insert(self.member.clone(), self.queue.clone());
        let look_at_all = async {
            while catalog.changed().await.is_ok() {
                self.queue.extend(store.index().templates_in(&self.member).map(Task::Apply));
                let expected = self.expected_creates();
                self.queue.extend(expected.iter().map(|it| Task::apply(it.id())));
            }
        };
        let work = async |task| match task {
            // Boxed, since thousands wait at once.
            Task::Apply(id) => self.shared.turns.take(|| Box::pin(self.reconcile_work(&id))).await,
            Task::Sweep(namespace) => Box::pin(self.sweep(&namespace)).await,
            Task::ListCopies(key) => Box::pin(self.list_copies(Type::clone(&key))).await,
        };
        tokio::join!(look_at_all, self.queue.drive(CONCURRENT_OBJECTS, &work));
    }

    async fn reconcile_work(&self, id: &Id) -> Option<Duration> {
        let _applying = self.applying.read().await;
        let work = self.shared.binder.store.index().work(id, &self.member).cloned();
        let snapshot = self.shared.snapshot();
        let has_work = work.is_some();
        let Some(work) = work.filter(|work| !work.spec.withdrawing) else {
            self.unsaved.lock().remove(id);
            self.watches.forget(id);
            self.queue.push(Task::Sweep(id.namespace.clone()));
            return if has_work { None } else { self.undo_late_create(id, &snapshot).await };
        };
        self.shared.late_creates.lock().forget(&self.member, id);
        // Only the snapshot can say how healthy an object of a custom kind is.
        if matches!(snapshot.template(id), Presence::Pending) {
            return Some(BRIEF / 10);
        }
        let interpretation = snapshot.interpretation(&work.spec.template).await;
        // Its plugin or script may be on its way.
        if interpretation.is_broken() && snapshot.stale_reason.is_some() {
            return Some(BRIEF / 3);
        }
        let mut live = None;
        let mut last =
            self.unsaved.lock().get(id).cloned().or_else(|| work.status.last_applied.clone());
        let converged = self.converge(&work, &snapshot, &interpretation, &mut live, &mut last);
        let (verdict, mut again) = match converged.await {
            Ok(reason) => (Ok(reason), None),
            Err(ApplyError::Paused(pause))
                if work.outcome().is_some_and(|outcome| outcome.status == "False") =>
            {
                return Some(pause);
            }
            Err(ApplyError::Paused(pause)) => match (self.rate_limiter.lock().repair(id), &live) {
                (Some(repair), _) => (Err(repair.as_contest()), Some(pause)),
                (None, Some(_)) if work.is_applied() => (Ok("AppliedSuccessful"), Some(pause)),
                (None, _) => return Some(pause),
            },
            Err(ApplyError::Waiting(_))
                if self.rate_limiter.lock().waited(id, Instant::now()) < BRIEF =>
            {
                return Some(BRIEF / 3);
            }
            Err(ApplyError::Waiting(fault)) => (Err(fault), Some(BRIEF)),
            Err(ApplyError::Failed(fault)) => (
                Err(fault),
                Some(self.rate_limiter.lock().pause(id, Instant::now()).max(BRIEF / 10)),
            ),
        };
        self.rate_limiter.lock().note(id, verdict.is_ok(), Instant::now());
        // A member that cannot be read must not cost the record of a Job's end.
        let mut live = live.or_else(|| Live::of_finished_job(&work).map(Arc::new));
        if let Some(whole) = live.take_if(|_| interpretation.needs_objects()) {
            let (interpreted, has_failed) = Box::pin(whole.interpreted(&interpretation)).await;
            live = Some(interpreted);
            again = again.or(has_failed.then_some(INTERPRETER_RETRY));
        }
        let status = status_of(&work, verdict, live.as_deref(), last.clone());
        if self.save_status(&work, status).await.is_ok() {
            self.shared.binder.note_report(&work);
            self.unsaved.lock().remove(id);
            return again;
        }
        self.unsaved.lock().extend(last.map(|last| (id.clone(), last)));
        Some(BRIEF)
    }

    /// Leaves in `live` what the member has of ours, and in `last` what was last applied.
    async fn converge(
        &self,
        work: &Work,
        snapshot: &Snapshot,
        interpretation: &Interpretation,
        live: &mut Option<Arc<Live>>,
        last: &mut Option<Shared<LastApplied>>,
    ) -> Result<&'static str, ApplyError> {
        let id = work.id();
        let template = &work.spec.template;
        let waiting = |reason| move |why| ApplyError::Waiting(Fault::new(reason, why));
        let catalog = self.discovery.current().ok_or_else(|| {
            waiting("Discovering")("the member's resources are not known yet".into())
        })?;
        let unserved = || {
            format!(
                "the member does not serve {} at {}; install or propagate its CRD",
                template.kind, template.api_version
            )
        };
        let info = catalog
            .by_kind(&template.api_version, &template.kind)
            .ok_or_else(unserved)
            .map_err(waiting("NotServed"))?;
        if info.namespaced == id.namespace.is_empty() {
            let fix = if info.namespaced {
                "has namespaces; give it"
            } else {
                "has no namespaces; remove its"
            };
            return Err(waiting("WrongScope")(format!(
                "in the member, {} {fix} `metadata.namespace`",
                id.kind
            )));
        }
        let watch = self
            .watches
            .of(info, interpretation)
            .await
            .map_err(|why| ApplyError::Waiting(Fault::new("CannotWatch", why)))?;
        *live = watch.get(&id);
        let digest = &work.spec.workload.digest;
        let is_repair = last.as_ref().is_some_and(|last| last.digest == *digest);
        if is_job(&id)
            && live.as_ref().is_none_or(|live| live.is_deleting)
            && let Some(finished) = self.finished_job(work, live.clone(), is_repair)?
        {
            *live = Some(finished);
            return Ok("Finished");
        }
        if live.as_ref().is_some_and(|live| live.is_deleting) {
            return Err(waiting("Terminating")(
                "it is being deleted in the member, and is created again after that".into(),
            ));
        }
        if work.is_adopted() && live.as_ref().is_some_and(|live| live.digest == *digest) {
            return Ok("Adopted");
        }
        if let (Some(live), Some(last)) = (&live, last.as_mut())
            && live.is_in_line(work, last)
        {
            if last.dependencies != work.spec.dependencies {
                last.dependencies.clone_from(&work.spec.dependencies);
            }
            return Ok("AppliedSuccessful");
        }
        if work.spec.suspend_dispatching {
            return Err(waiting("Suspended")(
                "it differs from its Work, but dispatching is suspended".into(),
            ));
        }
        self.check_inventory(work, live.as_ref().map_or(0, |live| live.revision))
            .map_err(waiting("Undecided"))?;
        if live.as_ref().is_none_or(|live| live.digest != *digest) {
            work.needs()
                .try_for_each(|need| self.is_in_place(&need, snapshot))
                .map_err(waiting(WAITING_FOR_DEPENDENCY))?;
        }
        let unreadable = || {
            "its content is not available until its template can be read and released again"
                .to_owned()
        };
        let manifest = work
            .manifest(&self.shared.binder.sealer)
            .ok_or_else(unreadable)
            .map_err(waiting("Unreadable"))?;
        let flushed = self.shared.binder.store.works.flush(Flush::Decisions).await;
        flushed.map_err(|error| waiting("NotStored")(error.to_string()))?;
        self.rate_limiter.lock().begin(&id, work, Instant::now()).map_err(ApplyError::Paused)?;
        let Some(Written { answer, repair }) =
            Box::pin(self.write(work, info, manifest, live.is_some(), interpretation))
                .await
                .map_err(ApplyError::Failed)?
        else {
            // Nothing was written.
            self.rate_limiter.lock().forget(&id);
            *live = Some(Arc::new(Live::accepted()));
            return Ok("AlreadyExists");
        };
        let written = live.insert(watch.note_answer(&answer));
        if is_repair && repair.is_real() {
            self.report(work, &repair).await;
            self.rate_limiter.lock().note_repair(&id, repair);
        }
        *last = Some(
            LastApplied {
                digest: digest.clone(),
                fields: written.fields.clone(),
                dependencies: work.spec.dependencies.clone(),
            }
            .into(),
        );
        if !is_repair {
            self.rate_limiter.lock().note_new_version(&id);
        }
        Ok("AppliedSuccessful")
    }

    /// For a Job that has gone from the member, or is `going`. None if it is to be created.
    fn finished_job(
        &self,
        work: &Work,
        going: Option<Arc<Live>>,
        has_started: bool,
    ) -> Result<Option<Arc<Live>>, ApplyError> {
        let seen = going.or_else(|| self.watches.gone_job(&work.id()));
        let seen =
            seen.filter(|it| it.digest == work.spec.workload.digest && it.job_end().is_some());
        let finished = seen.or_else(|| Live::of_finished_job(work).map(Arc::new));
        let cleans_up = || work.shown()["spec"]["ttlSecondsAfterFinished"].is_number();
        if finished.is_none() && has_started && cleans_up() {
            let why = "it was deleted before it was seen to finish, and may have run; to run it again, delete its Work";
            return Err(ApplyError::Waiting(Fault::new("EndUnknown", why)));
        }
        Ok(finished)
    }

    /// What the hub does not have is for the member to provide.
    fn is_in_place(&self, need: &Template, snapshot: &Snapshot) -> Result<(), String> {
        let id = need.id();
        let work = self.shared.binder.store.index().work(&id, &self.member).cloned();
        match (&work, snapshot.template(&id)) {
            (Some(work), _) if work.is_in_place() => Ok(()),
            (_, Presence::Absent) if !is_namespace(&id) => Ok(()),
            (None, Presence::Unknown(why)) => Err(format!("it needs {id}: {why}")),
            (Some(work), _) if let Some(why) = own_failure(work) => {
                Err(format!("it needs {id}, which is not in the member: {why}"))
            }
            _ => Err(format!("it needs {id}, which is not in the member yet")),
        }
    }

    /// The status is about `work`'s generation, whatever the Work has become meanwhile.
    async fn save_status(&self, work: &Work, status: WorkStatus) -> Result<(), RequestError> {
        let works = &self.shared.binder.store.works;
        let mut outcome = Ok(());
        for _ in 0..3 {
            let Some(present) = works.get(&work.name()).filter(|present| {
                present.metadata.uid == work.metadata.uid && present.status != status
            }) else {
                return Ok(());
            };
            outcome = works
                .update_status(Work { status: status.clone(), ..Work::clone(&present) })
                .await
                .map(drop);
            if !outcome.as_ref().is_err_and(RequestError::is_conflict) {
                break;
            }
        }
        outcome
    }
}

impl Drop for Applier {
    fn drop(&mut self) {
        self.shared
            .binder
            .store
            .index()
            .appliers
            .retain(|_, queue| !Arc::ptr_eq(queue, &self.queue));
    }
}

/// Not a wait for another object, so that messages cannot grow along a chain.
fn own_failure(work: &Work) -> Option<&str> {
    let failure = work.outcome().filter(|it| it.status == "False");
    failure.filter(|it| it.reason != WAITING_FOR_DEPENDENCY).map(|it| it.message.as_str())
}

pub fn status_of(
    work: &Work,
    verdict: ConditionResult,
    live: Option<&Live>,
    last_applied: Option<Shared<LastApplied>>,
) -> WorkStatus {
    let earlier = &work.status;
    let is_applied = verdict.is_ok();
    let mut conditions = earlier.conditions.clone();
    let suspended = || Fault::new("SuspendDispatching", "its policy suspends dispatching");
    let dispatching =
        if work.spec.suspend_dispatching { Err(suspended()) } else { Ok("Dispatching") };
    for (kind, verdict) in [(APPLIED, verdict), ("Dispatching", dispatching)] {
        if !condition::is_set(&conditions, kind, &verdict) {
            condition::set(&mut conditions, kind, verdict);
        }
    }
    let digest = |applied: &Option<Shared<LastApplied>>| {
        applied.as_ref().map(|applied| applied.digest.clone())
    };
    let kept = earlier
        .healthy_since
        .clone()
        .filter(|_| digest(&earlier.last_applied) == digest(&last_applied));
    let is_healthy = is_applied && live.is_some_and(|live| live.health == Health::Healthy);
    let reported = live.map(|live| ManifestStatus {
        identifier: Template { uid: live.uid.clone(), ..Template::clone(&work.spec.template) },
        status: live.status.clone(),
        health: live.health,
        health_message: live.health_message.clone(),
    });
    WorkStatus {
        observed_generation: work.metadata.generation,
        conditions,
        manifest_statuses: reported.into_iter().collect(),
        last_applied,
        healthy_since: is_healthy
            .then(|| kept.unwrap_or_else(|| timestamp(jiff::Timestamp::now()).into())),
    }
}
