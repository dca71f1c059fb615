//! Keeps the members' availability current and stored, so that timers and cordons outlast a restart.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use moorline_client::connection::Failure;
use moorline_core::data_dir;
use moorline_hub::member_state::{Member, State};
use moorline_rules::availability::FleetAvailability;
use moorline_rules::member::Readiness;
use moorline_store::state_store::StateStore;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::setup::AVAILABILITY;

const SAVE_PAUSE: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(5);

pub struct AvailabilityStore {
    store: StateStore,
    current: Mutex<Arc<FleetAvailability>>,
    changed: Notify,
    /// Keeps an older text from being written after a newer one.
    saving: tokio::sync::Mutex<()>,
}

impl AvailabilityStore {
    pub async fn open(store: StateStore) -> Result<Self> {
        let current: Arc<FleetAvailability> =
            Arc::new(store.load(AVAILABILITY).await?.unwrap_or_default());
        Ok(Self {
            store,
            current: current.into(),
            changed: Notify::new(),
            saving: Default::default(),
        })
    }

    pub fn current(&self) -> Arc<FleetAvailability> {
        self.current.lock().clone()
    }

    /// Returns the result, which is the same allocation as before if nothing has changed.
    pub fn update(&self, change: impl FnOnce(&mut FleetAvailability)) -> Arc<FleetAvailability> {
        let mut current = self.current.lock();
        let mut next = FleetAvailability::clone(&current);
        change(&mut next);
        if next != **current {
            *current = Arc::new(next);
            self.changed.notify_one();
        }
        current.clone()
    }

    /// Takes effect only once it is stored.
    pub async fn commit(&self, change: impl Fn(&mut FleetAvailability)) -> Result<()> {
        let _turn = self.saving.lock().await;
        let mut next = FleetAvailability::clone(&self.current.lock());
        change(&mut next);
        self.store.save(AVAILABILITY, data_dir::encode(&next)).await?;
        self.update(change);
        Ok(())
    }

    /// Never returns.
    pub async fn keep_saved(&self) {
        loop {
            self.changed.notified().await;
            while let Err(error) = self.commit(|_| {}).await {
                tracing::warn!("cannot store since when members are unhealthy: {error:#}");
                tokio::time::sleep(RETRY).await;
            }
            tokio::time::sleep(SAVE_PAUSE).await;
        }
    }
}

/// None until a probe has said.
pub fn readiness(fleet: &BTreeMap<String, Member>, name: &str) -> Option<Readiness> {
    let member = fleet.get(name)?;
    Some(match (&member.state, member.failure) {
        (State::Connecting | State::Stale, _) => return None,
        (State::Healthy, _) => Readiness::Ready,
        (State::Unhealthy(_), Some(Failure::Unreachable)) => Readiness::Unreachable,
        (State::Unhealthy(_), Some(Failure::Disconnected))
            if member.agent_spec().is_some_and(|it| it["failoverWhenDisconnected"] == true) =>
        {
            Readiness::Unreachable
        }
        (State::Unhealthy(_), Some(Failure::NotReady)) => Readiness::NotReady,
        _ => Readiness::Unknown,
    })
}
