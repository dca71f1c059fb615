//! Feeds the sinks. Among several hosts, only the leader does.
//!
//! # Guarantees
//!
//! - A sink gets every change that it matches at least once and in order, or else a reset that tells of the gap.
//! - A sink reads storage for itself. However slow it is, it holds up neither the mirror nor another sink.
//! - A cursor is saved only after the sink has taken the events before it.

mod batch;
mod context;
mod cursor;
mod delivery;
mod types;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use moorline_core::backoff::Backoff;
use moorline_core::data_dir;
use moorline_store::plugins::SinkLink;
use moorline_store::state_store::StateStore;
use moorline_store::storage::Holds;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

pub use self::context::Services;
use self::cursor::Cursors;
use self::delivery::Delivery;

const DOCUMENT: &str = "cursors";
/// After a crash, a sink gets about this much again.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);

/// Runs until `stop`.
pub async fn run(services: Services, stop: CancellationToken) {
    let Some(mut saved) = stop.run_until_cancelled(load(&services)).await else { return };
    let cursors = watch::Sender::new(saved.clone());
    let mut changes = cursors.subscribe();
    let keep_saved = async {
        loop {
            let is_last = stop.run_until_cancelled(changes.changed()).await.is_none();
            let present = changes.borrow_and_update().clone();
            if present != saved {
                match services.state_store.save(DOCUMENT, data_dir::encode(&present)).await {
                    Ok(()) => saved = present,
                    Err(error) => {
                        tracing::warn!("cannot save how far the sinks have got: {error:#}");
                        changes.mark_changed();
                    }
                }
            }
            if is_last {
                break;
            }
            stop.run_until_cancelled(sleep(SAVE_INTERVAL)).await;
        }
    };
    tokio::join!(
        keep_saved,
        stop.run_until_cancelled(follow_chain(&services, &cursors)),
        stop.run_until_cancelled(follow_generation(&services.state_store, &cursors)),
    );
}

/// The history that the sinks still need. `limit` is how far behind a sink may be, and still hold it.
pub async fn holds(state_store: StateStore, limit: Duration) -> Holds {
    // A sink whose cursor cannot be read is told of any gap that comes of it.
    let cursors: Option<Cursors> = state_store.load(DOCUMENT).await.unwrap_or_default();
    cursors.unwrap_or_default().holds(Timestamp::now(), limit)
}

async fn load(services: &Services) -> Cursors {
    let began = Timestamp::now();
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
    loop {
        match load_checked(services).await {
            Ok(cursors) => return cursors,
            Err(error) => tracing::error!("the sinks wait: {error:#}"),
        }
        services.chain.borrow().sinks().for_each(|sink| sink.set_behind_since(Some(began)));
        backoff.wait().await;
    }
}

async fn load_checked(services: &Services) -> anyhow::Result<Cursors> {
    let mut cursors: Cursors = services.state_store.load(DOCUMENT).await?.unwrap_or_default();
    if let StateStore::Shared(storage) = &services.state_store {
        let (generation, head) = storage.generation_and_head().await?;
        cursors.enter_generation(generation, head);
    }
    Ok(cursors)
}

/// A running host takes on a new generation only if the database has all that the host has seen.
async fn follow_generation(state_store: &StateStore, cursors: &watch::Sender<Cursors>) {
    let StateStore::Shared(storage) = state_store else { return };
    let mut states = storage.shared_state();
    while states.changed().await.is_ok() {
        let generation = states.borrow().generation;
        cursors
            .send_if_modified(|it| std::mem::replace(&mut it.generation, generation) != generation);
    }
}

/// Keeps one task running for each sink in the chain.
async fn follow_chain(services: &Services, cursors: &watch::Sender<Cursors>) {
    let mut chain = services.chain.clone();
    let mut tasks = JoinSet::new();
    let mut running: BTreeMap<String, (SinkLink, tokio::task::AbortHandle)> = BTreeMap::new();
    loop {
        let sinks: Vec<_> = chain.borrow_and_update().sinks().collect();
        let is_current = |old: &SinkLink| sinks.iter().any(|sink| sink.is_same(old));
        running
            .extract_if(.., |_, (old, _)| !is_current(old))
            .for_each(|(_, (_, task))| task.abort());
        // Two versions of one sink must never be called at once.
        while tasks.len() > running.len() {
            tasks.join_next().await.into_iter().for_each(pass_on_panic);
        }
        cursors.send_modify(|it| {
            it.sinks.retain(|name, _| sinks.iter().any(|sink| sink.name() == name))
        });
        for sink in sinks {
            running.entry(sink.name().to_owned()).or_insert_with(|| {
                let delivery = Delivery::new(services.clone(), sink.clone(), cursors.clone());
                (sink, tasks.spawn(delivery.run()))
            });
        }
        tokio::select! {
            Ok(()) = chain.changed() => {}
            Some(ended) = tasks.join_next() => pass_on_panic(ended),
            else => return,
        }
    }
}

fn pass_on_panic(ended: Result<(), tokio::task::JoinError>) {
    if let Err(Ok(panic)) = ended.map_err(tokio::task::JoinError::try_into_panic) {
        std::panic::resume_unwind(panic);
    }
}
