//! Gives up history: in the course of time, when storage is full, and at once when it must leave no trace.

use std::collections::HashMap;
use std::mem::take;
use std::time::Duration;

use moorline_core::resource::ResourceType;
use moorline_sandbox::wit::store::Budget;

use super::{Storage, StorageError, explain};

/// Small enough that commits get their turn in between.
const STEP: Budget = Budget { items: 1000, bytes: 1 << 20 };

/// For each type, the revision after which its changes are still needed.
pub type Holds = HashMap<ResourceType, u64>;

impl Storage {
    /// Keeps each change for between one and two periods, and for longer while it is held and storage has room.
    /// Never returns.
    ///
    /// A type is compacted only up to its own last change, so a revision of a quiet type stays good.
    pub async fn keep_history_for<F: Future<Output = Holds>>(
        self,
        period: Duration,
        holds: impl Fn() -> F,
    ) {
        let stored = self.checkpoints().await.unwrap_or_default();
        let mut due: Vec<_> =
            stored.into_iter().map(|(_, resource, _)| (resource, self.head())).collect();
        due.sort();
        due.dedup();
        loop {
            let is_full = tokio::time::timeout(period, self.0.full.notified()).await.is_ok();
            let holds = if is_full { Holds::new() } else { holds().await };
            if is_full {
                due.extend(take(&mut *self.0.uncompacted.lock()));
            }
            let next = take(&mut *self.0.uncompacted.lock()).into_iter().collect();
            for (resource, through) in std::mem::replace(&mut due, next) {
                let allowed = holds.get(&resource).map_or(through, |held| through.min(*held));
                let compacted = self.compact(&resource, allowed, false).await;
                if let Err(error) = &compacted {
                    tracing::warn!("cannot remove old versions of {resource}: {error}");
                }
                if compacted.is_err() || allowed < through {
                    self.0.uncompacted.lock().entry(resource).or_insert(through);
                }
            }
        }
    }

    /// Removes every trace of the versions that were replaced or deleted up to `through`.
    pub async fn erase(&self, resource: &ResourceType, through: u64) -> Result<(), StorageError> {
        self.compact(resource, through, true).await
    }

    async fn compact(
        &self,
        resource: &ResourceType,
        through: u64,
        erase: bool,
    ) -> Result<(), StorageError> {
        loop {
            let _turn = self.0.reservation.lock().await;
            let backend = self.backend();
            if !backend
                .compact(resource.into(), through, erase, STEP)
                .await
                .map_err(|error| explain(&backend, error))?
            {
                return Ok(());
            }
        }
    }
}
