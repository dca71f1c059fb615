//! Decides whether a member, an object or a plugin may be removed unasked, and keeps what must wait for the operator.
//!
//! It knows nothing of how a removal is carried out. Each owner opens a guard, asks it about what is to go, and cancels
//! what has gone or come back.
//!
//! # Guarantees
//!
//! - What waits, keeps waiting until it is confirmed or cancelled, also through a restart.
//! - An approval is given only once it is stored, together with the count of recent removals.
//! - A confirmation covers exactly the group that had its id.

mod approvals;
mod group;
mod request;
mod state;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use moorline_core::data_dir;
use moorline_core::id::Id;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

pub use self::approvals::Approvals;
pub use self::group::{Group, pending_deletions};
pub use self::request::{Request, Scope};
pub use self::state::{GuardDecision, Limits, SETTLE, State};
use crate::state_store::StateStore;

const TICK: Duration = Duration::from_millis(200);
const RETRY_SAVE: Duration = Duration::from_secs(1);

pub struct DeletionGuard {
    state: Mutex<State>,
    /// With the name of its document. None for one that is kept nowhere.
    store: Option<(StateStore, &'static str)>,
    confirmed: Notify,
}

impl DeletionGuard {
    pub fn in_memory(state: State) -> Self {
        Self { state: Mutex::new(state), store: None, confirmed: Notify::new() }
    }

    /// Goes on from the stored document of this name, if there is one.
    pub async fn open(store: StateStore, name: &'static str, limits: Limits) -> Result<Self> {
        let state = State::resume(store.load(name).await?, limits);
        Ok(Self { store: Some((store, name)), ..Self::in_memory(state) })
    }

    /// Do not hold it across an `await`.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Judges, saves, and shows what waits in `approvals`. Never returns.
    ///
    /// `population` counts a scope's things, those that are to go included. `on_verdicts` gets those whose verdict has
    /// changed.
    pub async fn run(
        self: &Arc<Self>,
        approvals: &Approvals,
        population: impl Fn(&Scope) -> usize,
        on_verdicts: impl Fn(Vec<Id>),
    ) {
        let _registration = approvals.register(self);
        let mut shown = None;
        let mut is_failing = false;
        loop {
            self.state().judge(&population, now());
            let saved = self.save().await;
            if let Some(error) = saved.as_ref().err().filter(|_| !is_failing) {
                tracing::error!("{error:#}; no removal goes ahead until that works");
            }
            is_failing = saved.is_err();
            let (changed, revision) = {
                let mut state = self.state();
                (state.take_changed(), state.revision())
            };
            if shown.replace(revision) != Some(revision) {
                approvals.refresh();
            }
            if !changed.is_empty() {
                on_verdicts(changed);
            }
            let pause = if is_failing { RETRY_SAVE } else { TICK };
            tokio::time::timeout(pause, self.confirmed.notified()).await.ok();
        }
    }

    async fn save(&self) -> Result<()> {
        let (revision, text) = {
            let state = self.state();
            if state.is_saved() {
                return Ok(());
            }
            (state.revision(), data_dir::encode(&state.to_stored()))
        };
        if let Some((store, name)) = &self.store {
            store.save(name, text).await?;
        }
        self.state().note_saved(revision);
        Ok(())
    }
}

/// The wall clock, since the times are stored.
pub fn now() -> Duration {
    Duration::from_millis(jiff::Timestamp::now().as_millisecond().unsigned_abs())
}
