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
use crate::bindings::wit::{grouping, history};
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

struct Interfaces {
    store: store::Guest,
    sharing: Option<sharing::Guest>,
    history: Option<history::Guest>,
    grouping: Option<grouping::Guest>,
}

impl Exports for Interfaces {
    fn load(
        pre: &InstancePre<State>,
        state: &mut Store<State>,
        instance: &wasmtime::component::Instance,
    ) -> wasmtime::Result<Self> {
        let component = pre.component().component_type();
        let exports = |interface: &str| {
            let start = format!("moorline:plugin/{interface}@");
            component.exports(pre.engine()).any(|(name, _)| name.starts_with(&start))
        };
        let sharing = exports("sharing")
            .then(|| sharing::GuestIndices::new(pre)?.load(&mut *state, instance));
        let history = exports("history")
            .then(|| history::GuestIndices::new(pre)?.load(&mut *state, instance));
        let grouping = exports("grouping")
            .then(|| grouping::GuestIndices::new(pre)?.load(&mut *state, instance));
        Ok(Self {
            store: store::GuestIndices::new(pre)?.load(state, instance)?,
            sharing: sharing.transpose()?,
            history: history.transpose()?,
            grouping: grouping.transpose()?,
        })
    }
}

impl Interfaces {
    fn store(&self) -> wasmtime::Result<&store::Guest> {
        Ok(&self.store)
    }

    fn sharing(&self) -> wasmtime::Result<&sharing::Guest> {
        self.sharing.as_ref().ok_or_else(|| wasmtime::Error::msg("it does not export `sharing`"))
    }

    fn history(&self) -> wasmtime::Result<&history::Guest> {
        self.history.as_ref().ok_or_else(|| wasmtime::Error::msg("it does not export `history`"))
    }

    /// The calls that take more than one function of the guest's, or give no `result`.
    fn combined(&self) -> wasmtime::Result<&Self> {
        Ok(self)
    }

    async fn commit_recorded(
        &self,
        state: &mut Store<State>,
        (batch, recording): &(Batch, history::Recording),
    ) -> wasmtime::Result<Result<u64, Error>> {
        self.history()?.call_record(&mut *state, recording).await?;
        self.store.call_commit(state, batch).await
    }

    async fn count_groups(
        &self,
        state: &mut Store<State>,
        request: &grouping::Request,
    ) -> wasmtime::Result<Result<Option<Vec<grouping::Group>>, Error>> {
        let Some(grouping) = &self.grouping else { return Ok(Ok(None)) };
        grouping.call_count_groups(state, request).await.map(Ok)
    }
}

#[derive(Clone)]
pub struct Backend(Arc<BackendInner>);

struct BackendInner {
    pool: Pool<Interfaces>,
    instancing: Instancing,
    is_shareable: bool,
    has_history: bool,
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
        let has_history = exports.history.is_some();
        let outcome =
            tokio::time::timeout_at(call.deadline, exports.store.call_instances(store)).await;
        let instancing = call.finish(outcome)?;
        Ok(Self(Arc::new(BackendInner {
            pool: if instancing == Instancing::Resident { pool.into_resident() } else { pool },
            instancing,
            is_shareable,
            has_history,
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

/// The optional interfaces `history` and `grouping`.
impl Backend {
    pub fn has_history(&self) -> bool {
        self.0.has_history
    }

    /// None if it leaves that to the host.
    pub async fn count_groups(
        &self,
        request: grouping::Request,
    ) -> Result<Option<Vec<grouping::Group>>, Error> {
        step!(self, readers, combined.count_groups(&request))
    }

    pub async fn commit_recorded(
        &self,
        commit: Arc<(Batch, history::Recording)>,
    ) -> Result<u64, Error> {
        step!(self, writers, combined.commit_recorded(&commit))
    }

    pub async fn priors(
        &self,
        part: history::Part,
        intents: Vec<history::Intent>,
        budget: history::Budget,
    ) -> Result<history::PriorPage, Error> {
        step!(self, writers, history.call_priors(&part, &intents, budget))
    }

    pub async fn past(
        &self,
        (resource, time): (history::ResourceType, u64),
        (scopes, name): (Vec<history::Scope>, Option<String>),
        after: Option<history::Key>,
        budget: history::Budget,
    ) -> Result<history::PastPage, Error> {
        step!(
            self,
            readers,
            history.call_past(&resource, time, &scopes, name.as_deref(), after.as_ref(), budget)
        )
    }

    pub async fn timeline(
        &self,
        timeline: history::Timeline,
        before: history::Place,
        budget: history::Budget,
    ) -> Result<history::ChangePage, Error> {
        step!(self, readers, history.call_changes(&timeline, before, budget))
    }

    pub async fn note_spans(
        &self,
        spans: Vec<(history::Span, Vec<history::ResourceType>)>,
        keep_since: u64,
    ) -> Result<(), Error> {
        step!(self, writers, history.call_note_spans(&spans, keep_since))
    }

    pub async fn spans(
        &self,
        resource: history::ResourceType,
        member: Option<String>,
        begun_by: u64,
        most: u32,
    ) -> Result<Vec<history::Span>, Error> {
        step!(self, readers, history.call_spans(&resource, member.as_deref(), begun_by, most))
    }

    pub async fn usages(&self) -> Result<Vec<history::Usage>, Error> {
        step!(self, readers, history.call_usages())
    }

    pub async fn trim(
        &self,
        resource: history::ResourceType,
        through: u64,
        budget: history::Budget,
    ) -> Result<bool, Error> {
        step!(self, writers, history.call_trim(&resource, through, budget))
    }

    pub async fn parts(&self, cursor: Option<u64>) -> Result<history::PartPage, Error> {
        step!(self, readers, history.call_parts(cursor))
    }

    pub async fn read_series(
        &self,
        part: history::Part,
        start: Option<history::Key>,
        budget: history::Budget,
    ) -> Result<Vec<history::Series>, Error> {
        step!(self, readers, history.call_read_series(&part, start.as_ref(), budget))
    }

    pub async fn rewrite(
        &self,
        part: history::Part,
        filters: String,
        series: Vec<history::Series>,
    ) -> Result<(), Error> {
        step!(self, writers, history.call_rewrite(&part, &filters, &series))
    }

    pub async fn forget(&self, member: String, budget: history::Budget) -> Result<bool, Error> {
        step!(self, writers, history.call_forget(&member, budget))
    }
}

impl From<history::Error> for Error {
    fn from(error: history::Error) -> Self {
        match error {
            history::Error::Expired => Self::Expired,
            history::Error::Unavailable(cause) => Self::Unavailable(cause),
            history::Error::Failed(cause) => Self::Failed(cause),
        }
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
