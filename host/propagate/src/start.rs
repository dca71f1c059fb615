//! Starts propagation, and starts it again if the hub is replaced.

use crate::late_creates::LateCreates;
use crate::turns::Turns;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

use anyhow::Result;
use moorline_hub::lookups::Tracker;
use moorline_store::deletion_guard::DeletionGuard;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::bind::Binder;
use crate::control;
use crate::crd_check::check_definitions;
use crate::event_log::EventLog;
use crate::propagator::Propagator;
use crate::services::Services;
use crate::setup::{SNAPSHOT, WITHDRAWALS};
use crate::snapshot::Snapshot;
use crate::status::{self, Status};
use crate::store::Store;
use crate::template_status::TemplateStatus;

const RETRY_START: Duration = Duration::from_secs(3);

/// Propagates until `stop`. It starts over whenever the hub turns out to be another one.
pub async fn run(services: Services, stop: CancellationToken) {
    let propagate = async {
        let mut report = services.hub.report();
        let mut last_problem = None;
        loop {
            let identity = report
                .wait_for(|report| report.identity.is_some())
                .await
                .ok()
                .and_then(|report| report.identity.clone());
            let started = start(&services, identity.clone().unwrap_or_default()).await;
            match started.inspect(|shared| services.explainer.attach(shared)) {
                Ok(shared) => tokio::select! {
                    () = control::run(shared, &services) => {}
                    () = async { report.wait_for(|report| report.identity != identity).await.ok(); } => {}
                },
                Err(error) => {
                    let problem = moorline_core::text::printable(&format!(
                        "propagation cannot start: {error:#}"
                    ));
                    if last_problem.replace(problem.clone()).as_ref() != Some(&problem) {
                        tracing::error!("{problem}");
                    }
                    status::publish(
                        &services.local_objects,
                        Some(&Status { problems: vec![problem], ..Status::default() }),
                    );
                    tokio::time::sleep(RETRY_START).await;
                }
            }
        }
    };
    stop.run_until_cancelled(propagate).await;
    status::publish(&services.local_objects, None);
}

pub async fn start(services: &Services, identity: String) -> Result<Arc<Propagator>> {
    let Services { hub, local_objects, state_store, sealer, setup, .. } = services.clone();
    let keeps_tasks = check_definitions(&hub).await?;
    let hub_id = setup.hub_id(&hub, &identity, &sealer);
    let wake = Arc::new(Notify::new());
    let store = tokio::task::block_in_place(|| Store::open(&hub, &hub_id, wake.clone()))?;
    let stamp = state_store.load(SNAPSHOT).await?;
    let availability = crate::availability::AvailabilityStore::open(state_store.clone()).await?;
    let guard = DeletionGuard::open(state_store, WITHDRAWALS, setup.limits()).await?;
    let template_status = TemplateStatus::new(hub.clone(), setup.settings.template_status);
    template_status.look().await;
    tracing::info!("propagating, as the hub `{hub_id}`");
    let binder = setup.binder(store, guard, sealer, hub_id, identity);
    let binder = Binder {
        hub: Some(hub.clone()),
        keeps_tasks,
        reads: Tracker::new(services.lookups.clone()),
        events: Some(EventLog::new(services.storage.clone())),
        ..binder
    };
    let snapshot = Mutex::new(Arc::new(Snapshot { stamp, ..Snapshot::starting() }));
    Ok(Arc::new(Propagator {
        binder,
        availability,
        hub,
        local_objects,
        setup,
        snapshot,
        results: Mutex::default(),
        turns: Turns::default(),
        late_creates: Mutex::new(LateCreates::new(Instant::now())),
        template_status,
        previewing: Arc::default(),
        wake,
    }))
}
