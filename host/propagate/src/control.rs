//! The loops of a running propagation: making snapshots, passing over templates, and judging withdrawals.

use moorline_client::cache::StaleReason;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use moorline_core::id::Id;
use moorline_core::resource::pediaclusters;
use moorline_core::{data_dir, text};
use moorline_hub::{Progress, Selector};
use moorline_store::history::{self, History};
use moorline_store::state_store::StateStore;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};

use crate::members::Reachability;
use crate::propagator::Propagator;
use crate::publisher::{Publisher, Reading, news};
use crate::reader::Reader;
use crate::services::Services;
use crate::sessions::Sessions;
use crate::setup::SNAPSHOT;
use crate::snapshot::Snapshot;
use crate::status::Stamp;
use crate::store::Store;
use crate::task::Task;
use crate::{members, report};

const CONCURRENT_TEMPLATES: usize = 32;
/// Lets a burst of changes share one snapshot.
const PAUSE: Duration = Duration::from_millis(10);
/// While members are connecting, each snapshot gives every template a pass. So the pause grows with the Works.
const PAUSE_FOR_A_WORK: Duration = Duration::from_micros(10);
const MAX_PAUSE: Duration = Duration::from_secs(2);
/// The fleet signals every step of every stream, and few of those concern propagation.
const FLEET_PAUSE: Duration = Duration::from_millis(100);
/// A member that stays pending says nothing more.
const MAX_SLEEP: Duration = Duration::from_secs(5);

/// Snapshots that wait to be noted in history while storage is down.
const MAX_UNNOTED: usize = 4096;

/// Never returns.
pub async fn run(shared: Arc<Propagator>, services: &Services) {
    let store = &shared.binder.store;
    let reconcile = async |id| reconcile(&shared, id).await;
    let wake_on_fleet = async {
        let mut changes = services.fleet.changes();
        while changes.changed().await.is_ok() {
            shared.wake.notify_one();
            sleep(FLEET_PAUSE).await;
        }
    };
    let follow_lookups = async {
        loop {
            store.templates().extend(shared.binder.reads.outdated().await);
        }
    };
    let guard = &shared.binder.guard;
    let population = |scope: &_| shared.binder.population(scope);
    let (stamps, new_stamps) = watch::channel(None);
    let (noted, unnoted) = mpsc::channel(MAX_UNNOTED);
    tokio::join!(
        store.follow(),
        keep_snapshot(&shared, services, stamps, noted),
        note_snapshots(&services.history, unnoted),
        store_stamps(&services.state_store, new_stamps),
        store.templates().drive(CONCURRENT_TEMPLATES, &reconcile),
        guard.run(&services.approvals, population, |ids| store.templates().extend(ids)),
        report::run(&shared),
        shared.availability.keep_saved(),
        crate::rebalancer::run(&shared),
        shared.template_status.keep_looking(),
        wake_on_fleet,
        follow_lookups,
        OptionFuture::from(shared.binder.events.as_ref().map(|events| events.run())),
    );
}

async fn keep_snapshot(
    shared: &Arc<Propagator>,
    services: &Services,
    stamps: watch::Sender<Option<Stamp>>,
    noted: mpsc::Sender<(u64, history::Snapshot)>,
) {
    let Propagator { hub, setup, wake, .. } = &**shared;
    let store = &shared.binder.store;
    let fleet = &services.fleet;
    let mut chain = services.chain.clone();
    let mut report = hub.report();
    let mut reader = Reader::new(hub.clone(), wake.clone(), setup.settings.kinds.clone());
    let mut publisher = Publisher::new(hub.connection().map(|_| setup.settle), Instant::now());
    let mut sessions = Sessions::default();
    let clusters = hub.follow(Selector::all(&pediaclusters()), wake);
    let mut has_read_store = false;
    loop {
        sessions.end_unhealthy(&fleet.members());
        let store_stale_reason = store.stale_reason();
        if store_stale_reason.is_none() && !std::mem::replace(&mut has_read_store, true) {
            // Storage may not remember a member that has gone from the configuration.
            let with_works = BTreeSet::from_iter(store.index().members().map(|it| it.to_string()));
            let removed = &shared.availability.current().removed;
            with_works.difference(removed).for_each(|member| fleet.add_if_missing(member));
        }
        let types = store.index().types.keys().cloned().collect();
        let mut snapshot = publisher.latest().clone();
        let mut member_list = Err(StaleReason::Unread);
        let mut progress = Progress::Changing;
        let mut commit = None;
        let read_the_rest = || {
            member_list =
                members::member_list(&setup.fixed, &clusters.view.borrow(), &fleet.members());
            let report = report.borrow_and_update();
            progress = report.progress.clone();
            commit = report.commit.clone();
        };
        reader.read(&mut snapshot, types, read_the_rest).await;
        match member_list {
            Ok(member_list) => {
                let removed = has_read_store.then(|| {
                    let index = store.index();
                    index
                        .members()
                        .map(|it| it.to_string())
                        .filter(|it| !member_list.contains_key(it))
                        .collect()
                });
                let states = fleet.members();
                snapshot.members = Arc::new(sessions.update(shared, member_list, &states));
                snapshot.availability = shared.availability.update(|availability| {
                    if let Some(removed) = removed {
                        availability.removed = removed;
                    }
                    let readiness = |name: &str| crate::availability::readiness(&states, name);
                    snapshot.observe(
                        availability,
                        readiness,
                        setup.settings.max_unhealthy_percent,
                        shared.binder.now(),
                    );
                });
                drop(states);
                hub.note_members(|| members::catalogs(&snapshot.members));
            }
            Err(stale_reason) => _ = snapshot.stale_reason.get_or_insert(stale_reason),
        }
        let has_scripts = !snapshot.interpreters.customizations().is_empty();
        snapshot.stale_reason =
            (snapshot.stale_reason.or(store_stale_reason).or_else(|| store.stale_reason()))
                .or_else(|| services.freshness.delay(has_scripts).map(StaleReason::Unavailable));
        snapshot.set_chain(chain.borrow_and_update().clone());

        let is_changing = progress == Progress::Changing;
        let reading = Reading { snapshot, progress, commit };
        let (snapshot, due) = publisher.step(reading, &shared.snapshot(), store, Instant::now());
        shared.results.lock().set_settling(is_changing || publisher.has_edits());
        if stamps.send_if_modified(|held| std::mem::replace(held, snapshot.stamp.clone()) != *held)
            && let Some(Stamp { number, commit, .. }) = snapshot.stamp.clone()
        {
            let hub = shared.binder.hub_id.clone();
            noted.try_send((shared.binder.now(), history::Snapshot { hub, number, commit })).ok();
        }
        let pause = pause_after(&snapshot, store);
        publish(shared, snapshot);
        tokio::select! {
            () = wake.notified() => sleep(pause).await,
            Ok(()) = chain.changed() => {}
            Ok(()) = report.changed() => {}
            () = sleep_until(due.into_iter().fold(Instant::now() + MAX_SLEEP, Ord::min)) => {}
        }
    }
}

fn pause_after(snapshot: &Snapshot, store: &Store) -> Duration {
    if snapshot.members.values().all(|member| member.reachability != Reachability::Pending) {
        return PAUSE;
    }
    let works = u32::try_from(store.index().work_count()).unwrap_or(u32::MAX);
    PAUSE_FOR_A_WORK.saturating_mul(works).clamp(PAUSE, MAX_PAUSE)
}

fn publish(shared: &Propagator, mut snapshot: Snapshot) {
    snapshot.continue_rollouts(&shared.snapshot());
    let waiting = || shared.results.lock().waiting.keys().cloned().collect();
    if let Some(concerned) = news(&snapshot, &shared.snapshot(), &shared.binder, waiting) {
        // Under one lock, so that whoever sees the snapshot also sees what has yet to be decided by it.
        let mut published = shared.snapshot.lock();
        let [was, now] = [&published.interpreters, &snapshot.interpreters];
        let reads_anew = !Arc::ptr_eq(was, now) && (was.has_any() || now.has_any());
        *published = Arc::new(snapshot);
        shared.binder.store.templates().extend(concerned);
        drop(published);
        if reads_anew {
            let index = shared.binder.store.index();
            for (member, queue) in &index.appliers {
                queue.extend(index.templates_in(member).map(Task::Apply));
            }
        }
    }
}

/// So that history can name the snapshot that a change came from.
async fn note_snapshots(
    history: &History,
    mut snapshots: mpsc::Receiver<(u64, history::Snapshot)>,
) {
    while let Some((time, snapshot)) = snapshots.recv().await {
        while history.note_snapshot(time, &snapshot).await.is_err() {
            sleep(MAX_SLEEP).await;
        }
    }
}

/// So that the numbers go on rising after a restart.
async fn store_stamps(store: &StateStore, mut stamps: watch::Receiver<Option<Stamp>>) {
    while stamps.changed().await.is_ok() {
        let text = stamps.borrow_and_update().as_ref().map(data_dir::encode);
        if let Some(text) = text
            && let Err(error) = store.save(SNAPSHOT, text).await
        {
            tracing::warn!("cannot store the snapshot's number: {error:#}");
        }
    }
}

async fn reconcile(shared: &Propagator, id: Id) -> Option<Duration> {
    let snapshot = shared.snapshot();
    // All are reconciled again once the snapshot is current.
    if snapshot.stale_reason.is_some() {
        return None;
    }
    let mut outcome = shared.binder.reconcile(&snapshot, &id).await;
    if let Some((binding, moved)) = outcome.moved.take() {
        tracing::info!("{}", text::printable(&format!("{id} moves: {}", moved.message)));
        crate::metrics::moved(moved.reason);
        shared
            .hub
            .event(&binding, moved.reason.is_failure(), moved.reason.name(), &moved.message)
            .await;
    }
    if let Some((binding, fault)) = outcome.event.take() {
        tracing::info!("{}", text::printable(&format!("{id} waits: {}", fault.message)));
        shared.hub.event(&binding, true, fault.reason, &fault.message).await;
    }
    if let Some((template, status)) = outcome.template_status.take()
        && let Err(error) =
            shared.template_status.write(&template, &snapshot.plural(&id), status).await
    {
        outcome.has_failed = true;
        outcome.waiting.push(format!("cannot write its status: {error}"));
    }
    shared.results.lock().note(&id, outcome)
}
