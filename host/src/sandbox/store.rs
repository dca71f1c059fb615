//! A running storage plugin.
//!
//! Each call runs on a blocking thread, to its end: SQL then needs no hop between threads, and a caller who gives up
//! cannot break an instance, which for a resident backend would lose the data.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::pool::{Pool, call, exports};
use super::wit::lifecycle::Manifest;
use super::wit::store::{
    self, Batch, Budget, ChangePage, CheckpointPage, Cursor, Error, Instancing, Key, Opened, Page,
    ResourceType, Row, Search, StampPage,
};
use super::{CallError, Compiled, LoadError, Setup, World};

/// More readers than this would only compete for the processor.
const MOST_READERS: usize = 4;

exports!(store);

#[derive(Clone)]
pub struct Backend(Arc<Shared>);

struct Shared {
    pool: Pool<store::Guest>,
    instancing: Instancing,
    /// Callers wait here, and not on a thread of their own. The writer has its own lane, so that neither side waits
    /// for the other.
    readers: Arc<Semaphore>,
    writers: Arc<Semaphore>,
    lost: CancellationToken,
}

macro_rules! step {
    ($backend:expr, $lane:ident, $function:ident($($argument:expr),*)) => {{
        let shared = $backend.0.clone();
        let turn = shared.$lane.clone().acquire_owned().await.expect("the semaphore is never closed");
        let finished = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            shared.settle(Handle::current().block_on(async { call!(shared.pool, $function($($argument),*)) }))
        });
        finished.await.unwrap_or_else(|error| Err(Error::Unavailable(error.to_string())))
    }};
}

impl Backend {
    pub async fn start(compiled: Compiled, setup: Setup) -> Result<Self, LoadError> {
        let pool: Pool<store::Guest> = Pool::start(compiled, setup, World::Storage).await?;
        let instancing = call!(pool, call_instances())?;
        Ok(Self(Arc::new(Shared {
            pool: if instancing == Instancing::Resident { pool.into_resident() } else { pool },
            instancing,
            readers: Arc::new(Semaphore::new(MOST_READERS)),
            writers: Arc::new(Semaphore::new(1)),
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

    /// Completes once a resident backend has lost its instance. Every call fails from then on.
    pub async fn lost(&self) {
        self.0.lost.cancelled().await;
    }

    pub async fn open(&self, floor: u64) -> Result<Opened, Error> {
        step!(self, writers, call_open(floor))
    }

    pub async fn commit(&self, batch: Batch) -> Result<u64, Error> {
        step!(self, writers, call_commit(&batch))
    }

    pub async fn compact(
        &self,
        resource: ResourceType,
        through: u64,
        erase: bool,
        budget: Budget,
    ) -> Result<bool, Error> {
        step!(self, writers, call_compact(&resource, through, erase, budget))
    }

    pub async fn checkpoints(
        &self,
        cursor: Option<Cursor>,
        budget: Budget,
    ) -> Result<CheckpointPage, Error> {
        step!(self, readers, call_checkpoints(cursor.as_ref(), budget))
    }

    pub async fn stamps(
        &self,
        member: String,
        resource: ResourceType,
        cursor: Option<Cursor>,
        budget: Budget,
    ) -> Result<StampPage, Error> {
        step!(self, readers, call_stamps(&member, &resource, cursor.as_ref(), budget))
    }

    pub async fn get(&self, resource: ResourceType, key: Key) -> Result<Option<Row>, Error> {
        step!(self, readers, call_get(&resource, &key))
    }

    pub async fn query(
        &self,
        search: Arc<Search>,
        cursor: Option<Cursor>,
        budget: Budget,
    ) -> Result<Page, Error> {
        step!(self, readers, call_query(&search, cursor.as_ref(), budget))
    }

    pub async fn count(&self, search: Arc<Search>) -> Result<Option<u64>, Error> {
        step!(self, readers, call_count(&search))
    }

    pub async fn changes(
        &self,
        resource: ResourceType,
        after: u64,
        budget: Budget,
    ) -> Result<ChangePage, Error> {
        step!(self, readers, call_changes(&resource, after, budget))
    }
}

impl Shared {
    fn settle<T>(&self, answer: Result<Result<T, Error>, CallError>) -> Result<T, Error> {
        let counted = |reason: &str| {
            self.pool.failed(CallError::Failed(self.pool.context.printable(reason))).to_string()
        };
        match answer {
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
