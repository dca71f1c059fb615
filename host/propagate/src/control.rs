//! The loops of a running propagation: making snapshots, passing over templates, and judging withdrawals.

use std::sync::Arc;
use std::time::Duration;

use moorline_core::id::Id;
use moorline_core::resource::pediaclusters;
use moorline_core::{data_dir, text};
use moorline_hub::{Progress, Selector};
use moorline_store::state_store::StateStore;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::publisher::{Publisher, Reading, news};
use crate::reader::Reader;
use crate::services::Services;
use crate::sessions::Sessions;
use crate::setup::SNAPSHOT;
use crate::shared::Shared;
use crate::snapshot::Snapshot;
use crate::status::Stamp;
use crate::{members, report};

const CONCURRENT_TEMPLATES: usize = 32;
/// Lets a burst of changes share one snapshot.
const PAUSE: Duration = Duration::from_millis(10);
/// The fleet signals every step of every stream, and few of those concern propagation.
const FLEET_PAUSE: Duration = Duration::from_millis(100);
/// A member that stays pending says nothing more.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

/// Never returns.
pub async fn run(shared: Arc<Shared>, services: &Services) {
    let books = &shared.binder.books;
    let pass = async |id| pass(&shared, id).await;
    let wake_on_fleet = async {
        let mut changes = services.fleet.changes();
        while changes.changed().await.is_ok() {
            shared.wake.notify_one();
            sleep(FLEET_PAUSE).await;
        }
    };
    let guard = &shared.binder.guard;
    let population = |scope: &_| shared.binder.population(scope);
    let (stamps, new_stamps) = watch::channel(None);
    tokio::join!(
        books.follow(),
        keep_snapshot(&shared, services, stamps),
        store_stamps(&services.store, new_stamps),
        books.templates().drive(CONCURRENT_TEMPLATES, &pass),
        guard.run(&services.approvals, population, |ids| books.templates().extend(ids)),
        report::run(&shared),
        shared.template_status.keep_looking(),
        wake_on_fleet,
    );
}

async fn keep_snapshot(
    shared: &Arc<Shared>,
    services: &Services,
    stamps: watch::Sender<Option<Stamp>>,
) {
    let Shared { hub, setup, wake, .. } = &**shared;
    let books = &shared.binder.books;
    let fleet = &services.fleet;
    let mut chain = services.chain.clone();
    let mut report = hub.report();
    let mut reader = Reader::new(hub.clone(), wake.clone(), setup.settings.kinds.clone());
    let mut publisher = Publisher::new(hub.connection().map(|_| setup.settle), Instant::now());
    let mut sessions = Sessions::default();
    let clusters = hub.follow(Selector::all(&pediaclusters()), wake);
    let mut has_read_books = false;
    loop {
        sessions.end_unhealthy(&fleet.members());
        let books_doubt = books.doubt();
        if books_doubt.is_none() && !std::mem::replace(&mut has_read_books, true) {
            // Storage may not remember a member that has gone from the configuration.
            let with_works: Vec<_> = books.index().works.keys().cloned().collect();
            with_works.iter().for_each(|member| fleet.add_if_missing(member));
        }
        let types = books.index().types.keys().cloned().collect();
        let mut snapshot = publisher.latest().clone();
        let mut roll = Err(String::new());
        let mut progress = Progress::Changing;
        let mut commit = None;
        let read_the_rest = || {
            roll = members::roll(&setup.fixed, &clusters.view.borrow(), &fleet.members());
            let report = report.borrow_and_update();
            progress = report.progress.clone();
            commit = report.commit.clone();
        };
        reader.read(&mut snapshot, types, read_the_rest).await;
        match roll {
            Ok(roll) => {
                snapshot.members = Arc::new(sessions.update(shared, roll, &fleet.members()));
                hub.note_members(|| members::catalogs(&snapshot.members));
            }
            Err(doubt) => _ = snapshot.doubt.get_or_insert(doubt),
        }
        snapshot.doubt = (snapshot.doubt.or(books_doubt).or_else(|| books.doubt()))
            .or_else(|| services.freshness.delay());
        snapshot.chain = chain.borrow_and_update().clone();

        let is_changing = progress == Progress::Changing;
        let reading = Reading { snapshot, progress, commit };
        let (snapshot, due) = publisher.step(reading, &shared.snapshot(), books, Instant::now());
        shared.board.lock().set_settling(is_changing || publisher.has_edits());
        stamps.send_if_modified(|held| std::mem::replace(held, snapshot.stamp.clone()) != *held);
        publish(shared, snapshot);
        tokio::select! {
            () = wake.notified() => sleep(PAUSE).await,
            Ok(()) = chain.changed() => {}
            Ok(()) = report.changed() => {}
            () = sleep_until(due.into_iter().fold(Instant::now() + LONGEST_SLEEP, Ord::min)) => {}
        }
    }
}

fn publish(shared: &Shared, mut snapshot: Snapshot) {
    snapshot.continue_rollouts(&shared.snapshot());
    let waiting = || shared.board.lock().waiting.keys().cloned().collect();
    if let Some(concerned) = news(&snapshot, &shared.snapshot(), &shared.binder, waiting) {
        // Under one lock, so that whoever sees the snapshot also sees what has yet to be decided by it.
        let mut published = shared.snapshot.lock();
        *published = Arc::new(snapshot);
        shared.binder.books.templates().extend(concerned);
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

async fn pass(shared: &Shared, id: Id) -> Option<Duration> {
    let snapshot = shared.snapshot();
    // All are passed over again when the doubt has gone.
    if snapshot.doubt.is_some() {
        return None;
    }
    let mut outcome = shared.binder.pass(&snapshot, &id).await;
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
    shared.board.lock().note(&id, outcome)
}
