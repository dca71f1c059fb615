//! What a store that several hosts use adds: learning of the others' commits, noticing a loss, claims and notes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use moorline_core::resource::ResourceType;
use moorline_sandbox::Backend;
use moorline_sandbox::wit::sharing::Standing;
pub use moorline_sandbox::wit::sharing::{Note, NotePage};
use moorline_sandbox::wit::store;
use tokio::sync::{Notify, watch};

use super::{Storage, StorageError, explain};

/// How soon a change is noticed if its announcement is lost.
const POLL: Duration = Duration::from_secs(1);

/// Lets a burst of announcements share one question.
const PAUSE: Duration = Duration::from_millis(2);

/// What has last been heard of a shared store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SharedStoreState {
    pub is_down: bool,
    /// Changes whenever the store may have lost its latest notes.
    pub generation: u64,
    /// The highest serial of any note.
    pub noted: u64,
}

#[derive(Default)]
pub(super) struct Sharing {
    shared_state: watch::Sender<SharedStoreState>,
    /// The fence of each member that has been claimed.
    claims: parking_lot::Mutex<BTreeMap<String, u64>>,
    /// For each member, the last of our fences that storage has refused.
    refused: watch::Sender<BTreeMap<String, u64>>,
}

impl Storage {
    /// Whether several hosts can use the store.
    pub fn is_shared(&self) -> bool {
        self.backend().is_shareable()
    }

    /// Keeps up with what others do to a shared store, and to the database beneath it. Never returns.
    pub async fn follow(self) {
        let first = self.backend();
        let wake = Arc::new(Notify::new());
        let ask = async {
            let mut since = self.0.activity.borrow().through();
            loop {
                let cause = self.catch_up(&mut since).await.err();
                self.0.sharing.shared_state.send_if_modified(|shared_state| {
                    match (&cause, shared_state.is_down) {
                        (Some(cause), false) => tracing::warn!(
                            "{cause}; queries fail and watches wait until it is back"
                        ),
                        (None, true) => tracing::info!("storage is back"),
                        _ => return false,
                    }
                    shared_state.is_down = cause.is_some();
                    true
                });
                tokio::time::sleep(PAUSE).await;
                tokio::time::timeout(POLL, wake.notified()).await.ok();
            }
        };
        tokio::join!(first.listen(&wake), ask);
    }

    async fn catch_up(&self, since: &mut u64) -> Result<(), StorageError> {
        let backend = self.backend();
        let mut standing = news(&backend, *since).await?;
        if standing == Standing::Unopened {
            let floor = self.0.reservation.lock().await.floor_above(self.head());
            backend.open(floor).await.map_err(|error| explain(&backend, error))?;
            standing = news(&backend, *since).await?;
        }
        let activity = match standing {
            Standing::Sound(activity) => activity,
            Standing::Unopened => return Err(unsound(&backend)),
            Standing::Lost => {
                backend.give_up();
                return Ok(());
            }
        };
        self.advance(&backend, activity.head);
        *since = activity.head;
        let changed: Vec<_> = activity.changed.into_iter().map(ResourceType::from).collect();
        changed.iter().for_each(|resource| self.signal(resource));
        self.0.activity.send_if_modified(|it| it.advance(activity.head, changed.into_iter()));
        self.0.sharing.shared_state.send_if_modified(|shared_state| {
            let heard = SharedStoreState {
                generation: activity.generation,
                noted: activity.noted,
                ..*shared_state
            };
            std::mem::replace(shared_state, heard) != heard
        });
        Ok(())
    }

    /// The head as it is now, also if another host has just raised it.
    pub async fn latest(&self) -> Result<u64, StorageError> {
        self.generation_and_head().await.map(|(_, head)| head)
    }

    /// As they are now. See [`SharedStoreState::generation`].
    pub async fn generation_and_head(&self) -> Result<(u64, u64), StorageError> {
        let backend = self.backend();
        if !backend.is_shareable() {
            return Ok((0, self.head()));
        }
        match news(&backend, u64::MAX).await? {
            Standing::Sound(activity) => Ok((activity.generation, activity.head)),
            Standing::Unopened | Standing::Lost => Err(unsound(&backend)),
        }
    }

    pub fn shared_state(&self) -> watch::Receiver<SharedStoreState> {
        self.0.sharing.shared_state.subscribe()
    }

    /// Completes once the store is not known to be out of reach.
    pub async fn reachable(&self) {
        self.shared_state().wait_for(|shared_state| !shared_state.is_down).await.ok();
    }

    /// Shuts out whoever has a lower fence, and then returns the member's checkpoints. Nothing here may be writing it.
    pub async fn claim(
        &self,
        member: &str,
        fence: u64,
    ) -> Result<Vec<(ResourceType, String)>, StorageError> {
        let backend = self.backend();
        let claimed = backend.claim(member.to_owned(), fence).await;
        let checkpoints =
            claimed.map_err(|error| self.write_failed(&backend, member, fence, error))?;
        self.0.sharing.claims.lock().insert(member.to_owned(), fence);
        Ok(checkpoints.into_iter().map(|(resource, text)| (resource.into(), text)).collect())
    }

    pub fn refused_fences(&self) -> watch::Receiver<BTreeMap<String, u64>> {
        self.0.sharing.refused.subscribe()
    }

    pub async fn leave_notes(&self, notes: Vec<Note>) -> Result<(), StorageError> {
        let backend = self.backend();
        backend.leave_notes(notes).await.map_err(|error| explain(&backend, error))
    }

    /// One step through the notes whose serial is above `after`.
    pub async fn notes(&self, after: u64) -> Result<NotePage, StorageError> {
        let backend = self.backend();
        backend.notes(after).await.map_err(|error| explain(&backend, error))
    }

    /// Reserves the store for a while, or returns the other tenant that has it.
    pub async fn reserve(
        &self,
        tenant: &str,
        period: Duration,
    ) -> Result<Option<String>, StorageError> {
        let backend = self.backend();
        let reserved = backend.reserve(tenant.to_owned(), period.as_millis() as u32).await;
        reserved.map_err(|error| explain(&backend, error))
    }

    pub(super) fn claimed_fence(&self, member: &str) -> Option<u64> {
        self.0.sharing.claims.lock().get(member).copied()
    }

    pub(super) fn write_failed(
        &self,
        backend: &Backend,
        member: &str,
        fence: u64,
        error: store::Error,
    ) -> StorageError {
        match error {
            store::Error::Full => self.0.full.notify_one(),
            store::Error::Fenced => self
                .0
                .sharing
                .refused
                .send_modify(|refused| _ = refused.insert(member.to_owned(), fence)),
            _ => {}
        }
        explain(backend, error)
    }
}

async fn news(backend: &Backend, since: u64) -> Result<Standing, StorageError> {
    backend.news(since).await.map_err(|error| explain(backend, error))
}

fn unsound(backend: &Backend) -> StorageError {
    explain(
        backend,
        store::Error::Unavailable("the store has changed, and is being opened again".into()),
    )
}
