//! A running storage plugin.
//!
//! Each call runs on a blocking thread, to its end: SQL then needs no hop between threads, and a caller who gives up
//! cannot break an instance, which for a resident backend would lose the data.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;
use wasmtime::Store;
use wasmtime::component::InstancePre;

use crate::bindings::wit::sharing::{self, Note, NotePage, Standing};
use crate::bindings::wit::store::{
    self, Batch, Budget, ChangePage, CheckpointPage, Cursor, Error, Instancing, Key, Opened, Page,
    ResourceType, Row, Search, StampPage,
};
use crate::component::Compiled;
use crate::error::{CallError, LoadError};
use crate::instance::{Exports, Instance};
use crate::manifest::Manifest;
use crate::pool::Pool;
use crate::setup::Setup;
use crate::state::State;
use crate::world::World;
use crate::{blocking, postgres};

/// More readers than this would only compete for the processor.
const MAX_READERS: usize = 4;

const SHARING: &str = "moorline:plugin/sharing@";

struct Interfaces {
    store: store::Guest,
    sharing: Option<sharing::Guest>,
}

impl Exports for Interfaces {
    fn load(
        pre: &InstancePre<State>,
        state: &mut Store<State>,
        instance: &wasmtime::component::Instance,
    ) -> wasmtime::Result<Self> {
        let component = pre.component().component_type();
        let shares = component.exports(pre.engine()).any(|(name, _)| name.starts_with(SHARING));
        let sharing = shares
            .then(|| sharing::GuestIndices::new(pre)?.load(&mut *state, instance))
            .transpose()?;
        Ok(Self { store: store::GuestIndices::new(pre)?.load(state, instance)?, sharing })
    }
}

impl Interfaces {
    fn store(&self) -> wasmtime::Result<&store::Guest> {
        Ok(&self.store)
    }

    fn sharing(&self) -> wasmtime::Result<&sharing::Guest> {
        self.sharing.as_ref().ok_or_else(|| wasmtime::Error::msg("it does not export `sharing`"))
    }
}

#[derive(Clone)]
pub struct Backend(Arc<BackendInner>);

struct BackendInner {
    pool: Pool<Interfaces>,
    instancing: Instancing,
    is_shareable: bool,
    /// The highest revision that the host has seen.
    expected: AtomicU64,
    /// Callers wait here, and not on a thread of their own. Writes and news have lanes of their own, so that
    /// none waits for another.
    readers: Arc<Semaphore>,
    writers: Arc<Semaphore>,
    followers: Arc<Semaphore>,
    lost: CancellationToken,
}

macro_rules! step {
    ($backend:expr, $lane:ident, $interface:ident.$function:ident($($argument:expr),*)) => {{
        let shared = $backend.0.clone();
        let turn = shared.$lane.clone().acquire_owned().await.expect("the semaphore is never closed");
        let under_way = blocking::begin().await;
        let finished = tokio::task::spawn_blocking(move || {
            let _held = (turn, under_way);
            shared.settle(Handle::current().block_on(async {
                let mut call = shared.pool.begin().await?;
                let Instance { store, exports, .. } = &mut call.instance;
                let answer = async {
                    if let Some(sharing) = &exports.sharing {
                        sharing.call_expect(&mut *store, shared.expected.load(Ordering::SeqCst)).await?;
                    }
                    exports.$interface()?.$function(store, $($argument),*).await
                };
                let outcome = tokio::time::timeout_at(call.deadline, answer).await;
                call.finish(outcome)
            }))
        });
        finished.await.unwrap_or_else(|error| Err(Error::Unavailable(error.to_string())))
    }};
}

impl Backend {
    pub async fn start(compiled: Compiled, setup: Setup) -> Result<Self, LoadError> {
        let pool: Pool<Interfaces> = Pool::start(compiled, setup, World::Storage).await?;
        let mut call = pool.begin().await?;
        let Instance { store, exports, .. } = &mut call.instance;
        let is_shareable = exports.sharing.is_some();
        let outcome =
            tokio::time::timeout_at(call.deadline, exports.store.call_instances(store)).await;
        let instancing = call.finish(outcome)?;
        Ok(Self(Arc::new(BackendInner {
            pool: if instancing == Instancing::Resident { pool.into_resident() } else { pool },
            instancing,
            is_shareable,
            expected: AtomicU64::new(0),
            readers: Arc::new(Semaphore::new(MAX_READERS)),
            writers: Arc::new(Semaphore::new(1)),
            followers: Arc::new(Semaphore::new(2)),
            lost: CancellationToken::new(),
        })))
    }

    /// The same plugin with the same setup, in fresh instances.
    pub async fn restart(&self) -> Result<Self, LoadError> {
        Self::start(self.0.pool.compiled.clone(), self.0.pool.context.setup.clone()).await
    }

    pub fn name(&self) -> &str {
        &self.0.pool.context.setup.name
    }

    pub fn manifest(&self) -> &Manifest {
        &self.0.pool.manifest
    }

    pub fn instancing(&self) -> Instancing {
        self.0.instancing
    }

    /// Whether it exports `sharing`.
    pub fn is_shareable(&self) -> bool {
        self.0.is_shareable
    }

    /// From now on a shared store must have this revision in its history.
    pub fn expect(&self, revision: u64) {
        self.0.expected.fetch_max(revision, Ordering::SeqCst);
    }

    /// Notifies `wake` of each announcement in its database. Never returns.
    pub async fn listen(&self, wake: &Arc<Notify>) {
        let Pool { context, compiled, .. } = &self.0.pool;
        if context.setup.grants.sql.iter().any(|label| label == postgres::LABEL) {
            compiled.sandbox.0.databases.postgres.listen(wake).await;
        }
        std::future::pending().await
    }

    /// Its store has lost what the host has seen.
    pub fn give_up(&self) {
        self.0.lost.cancel();
    }

    /// Completes once a resident backend has lost its instance, or after [`Self::give_up`]. Calls fail from then on.
    pub async fn lost(&self) {
        self.0.lost.cancelled().await;
    }

    pub async fn open(&self, floor: u64) -> Result<Opened, Error> {
        step!(self, writers, store.call_open(floor))
    }

    pub async fn commit(&self, batch: Batch) -> Result<u64, Error> {
        step!(self, writers, store.call_commit(&batch))
    }

    pub async fn compact(
        &self,
        resource: ResourceType,
        through: u64,
        erase: bool,
        budget: Budget,
    ) -> Result<bool, Error> {
        step!(self, writers, store.call_compact(&resource, through, erase, budget))
    }

    pub async fn checkpoints(
        &self,
        cursor: Option<Cursor>,
        budget: Budget,
    ) -> Result<CheckpointPage, Error> {
        step!(self, readers, store.call_checkpoints(cursor.as_ref(), budget))
    }

    pub async fn stamps(
        &self,
        member: String,
        resource: ResourceType,
        cursor: Option<Cursor>,
        budget: Budget,
    ) -> Result<StampPage, Error> {
        step!(self, readers, store.call_stamps(&member, &resource, cursor.as_ref(), budget))
    }

    pub async fn get(&self, resource: ResourceType, key: Key) -> Result<Option<Row>, Error> {
        step!(self, readers, store.call_get(&resource, &key))
    }

    pub async fn query(
        &self,
        search: Arc<Search>,
        cursor: Option<Cursor>,
        budget: Budget,
    ) -> Result<Page, Error> {
        step!(self, readers, store.call_query(&search, cursor.as_ref(), budget))
    }

    pub async fn count(&self, search: Arc<Search>) -> Result<Option<u64>, Error> {
        step!(self, readers, store.call_count(&search))
    }

    pub async fn changes(
        &self,
        resource: ResourceType,
        after: u64,
        budget: Budget,
    ) -> Result<ChangePage, Error> {
        step!(self, readers, store.call_changes(&resource, after, budget))
    }

    pub async fn news(&self, since: u64) -> Result<Standing, Error> {
        step!(self, followers, sharing.call_news(since))
    }

    pub async fn claim(
        &self,
        member: String,
        fence: u64,
    ) -> Result<Vec<(sharing::ResourceType, String)>, Error> {
        step!(self, writers, sharing.call_claim(&member, fence))
    }

    pub async fn leave_notes(&self, notes: Vec<Note>) -> Result<(), Error> {
        step!(self, writers, sharing.call_leave_notes(&notes))
    }

    pub async fn notes(&self, after: u64) -> Result<NotePage, Error> {
        step!(self, followers, sharing.call_notes(after))
    }

    pub async fn reserve(
        &self,
        tenant: String,
        milliseconds: u32,
    ) -> Result<Option<String>, Error> {
        step!(self, writers, sharing.call_reserve(&tenant, milliseconds))
    }
}

impl From<sharing::Error> for Error {
    fn from(error: sharing::Error) -> Self {
        match error {
            sharing::Error::Fenced => Self::Fenced,
            sharing::Error::Unavailable(cause) => Self::Unavailable(cause),
            sharing::Error::Failed(cause) => Self::Failed(cause),
        }
    }
}

impl BackendInner {
    fn settle<T>(
        &self,
        answer: Result<Result<T, impl Into<Error>>, CallError>,
    ) -> Result<T, Error> {
        let counted = |reason: &str| {
            self.pool.failed(CallError::Failed(self.pool.context.printable(reason))).to_string()
        };
        match answer.map(|answer| answer.map_err(Into::into)) {
            Ok(Err(Error::Failed(reason))) => Err(Error::Failed(counted(&reason))),
            Ok(Err(Error::Unavailable(reason))) => Err(Error::Unavailable(counted(&reason))),
            Ok(answer) => answer,
            Err(error) => {
                if self.instancing == Instancing::Resident {
                    self.lost.cancel();
                }
                Err(Error::Unavailable(error.to_string()))
            }
        }
    }
}
