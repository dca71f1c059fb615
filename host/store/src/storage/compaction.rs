//! Gives up history: in the course of time, when storage is full, and at once when it must leave no trace.

use std::mem::take;
use std::time::Duration;

use moorline_core::resource::ResourceType;
use moorline_sandbox::wit::store::Budget;

use super::{Storage, StorageError, explain};

/// Small enough that commits get their turn in between.
const STEP: Budget = Budget { items: 1000, bytes: 1 << 20 };

impl Storage {
    /// Keeps each change for between one and two periods. Never returns.
    ///
    /// A type is compacted only up to its own last change, so a revision of a quiet type stays good.
    pub async fn keep_history_for(self, period: Duration) {
        let stored = self.checkpoints().await.unwrap_or_default();
        let mut due: Vec<_> =
            stored.into_iter().map(|(_, resource, _)| (resource, self.head())).collect();
        due.sort();
        due.dedup();
        loop {
            tokio::select! {
                () = tokio::time::sleep(period) => {}
                () = self.0.full.notified() => due.extend(take(&mut *self.0.uncompacted.lock())),
            }
            let next = take(&mut *self.0.uncompacted.lock()).into_iter().collect();
            for (resource, through) in std::mem::replace(&mut due, next) {
                if let Err(error) = self.compact(&resource, through, false).await {
                    tracing::warn!("cannot remove old versions of {resource}: {error}");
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
