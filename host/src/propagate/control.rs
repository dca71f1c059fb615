//! The loops of a running propagation: making snapshots, passing over templates, and judging withdrawals.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::members;
use super::reader::Reader;
use super::sessions::Sessions;
use super::snapshot::Snapshot;
use super::{Services, Shared, report};
use crate::fleet::status::pediaclusters;
use crate::hub::{Id, Selector};
use crate::text;

const CONCURRENT_TEMPLATES: usize = 32;
/// Lets a burst of changes share one snapshot.
const PAUSE: Duration = Duration::from_millis(10);
/// The fleet signals every step of every stream, and few of those concern propagation.
const FLEET_PAUSE: Duration = Duration::from_millis(100);
const JUDGE_EVERY: Duration = Duration::from_millis(200);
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
    tokio::join!(
        books.follow(),
        keep_snapshot(&shared, services),
        books.templates().drive(CONCURRENT_TEMPLATES, &pass),
        judge_withdrawals(&shared),
        report::run(&shared),
        shared.template_status.keep_looking(),
        wake_on_fleet,
    );
}

async fn keep_snapshot(shared: &Arc<Shared>, services: &Services) {
    let (books, fleet, mut chain) = (&shared.binder.books, &services.fleet, services.chain.clone());
    let mut reader =
        Reader::new(shared.hub.clone(), shared.wake.clone(), shared.setup.settings.kinds.clone());
    let (clusters, mut sessions) =
        (shared.hub.follow(Selector::all(&pediaclusters()), &shared.wake), Sessions::default());
    loop {
        sessions.end_unhealthy(&fleet.members());
        let (earlier, types) = (shared.snapshot(), books.index().types.keys().cloned().collect());
        let (mut snapshot, mut roll) = (Snapshot::clone(&earlier), Err(String::new()));
        reader
            .read(&mut snapshot, types, || {
                roll = members::roll(&shared.setup.fixed, &clusters.view.borrow(), &fleet.members())
            })
            .await;
        match roll {
            Ok(roll) => {
                snapshot.members = Arc::new(sessions.update(shared, roll, &fleet.members()))
            }
            Err(doubt) => _ = snapshot.doubt.get_or_insert(doubt),
        }
        snapshot.doubt = snapshot.doubt.or_else(|| books.doubt());
        if services.freshness.is_behind() {
            snapshot.doubt.get_or_insert_with(|| "changed plugins are being loaded".into());
        }
        snapshot.chain = chain.borrow_and_update().clone();

        let is_throughout = snapshot.differs_throughout(&earlier);
        let mut concerned = snapshot.concerned(Some(&*earlier).filter(|_| !is_throughout));
        if is_throughout {
            concerned.extend(books.index().templates().cloned());
        } else if snapshot.policies.changed_since(&earlier.policies).next().is_some() {
            // The policy of a template that has gone may be what holds its withdrawal.
            concerned.extend(shared.board.lock().waiting.keys().cloned());
        }
        if is_throughout || !concerned.is_empty() || snapshot.has_other_policy_objects(&earlier) {
            // Under one lock, so that whoever sees the snapshot also sees what has yet to be decided by it.
            let mut published = shared.snapshot.lock();
            *published = Arc::new(snapshot);
            books.templates().extend(concerned);
        }
        drop(earlier);
        tokio::select! {
            () = shared.wake.notified() => sleep(PAUSE).await,
            Ok(()) = chain.changed() => {}
            () = sleep(LONGEST_SLEEP) => {}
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

async fn judge_withdrawals(shared: &Shared) {
    let (books, withdrawals, mut confirmations) =
        (&shared.binder.books, &shared.binder.withdrawals, shared.hub.confirmations());
    let staying = |member: &str| {
        books
            .index()
            .works
            .get(member)
            .map_or(0, |works| works.values().filter(|work| !work.spec.withdrawing).count())
    };
    loop {
        let changed = tokio::select! {
            () = sleep(JUDGE_EVERY) => withdrawals.lock().judge(staying, Instant::now()),
            Ok(()) = confirmations.changed() => withdrawals.lock().confirm(&confirmations.borrow(), Instant::now()),
        };
        books.templates().extend(changed);
        shared.hub.ask_operator(withdrawals.lock().questions());
    }
}
