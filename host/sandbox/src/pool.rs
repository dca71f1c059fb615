//! The instances of one plugin, and the limits around each call to one.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;
use tokio::time::error::Elapsed;

use crate::blocking;
use crate::component::Compiled;
use crate::context::Context;
use crate::error::{CallError, LoadError};
use crate::instance::{Exports, Instance};
use crate::manifest::Manifest;
use crate::scope;
use crate::setup::Setup;
use crate::ticker::Ticking;
use crate::world::World;

/// Enough that a few calls which hang until their time is up leave room for the other members.
const MAX_INSTANCES: usize = 16;
const MAX_IDLE: usize = 4;

pub struct Pool<E> {
    pub manifest: Manifest,
    pub compiled: Compiled,
    pub context: Arc<Context>,
    idle: Mutex<Vec<Instance<E>>>,
    permits: Semaphore,
    /// Its one instance holds its data, so it is never replaced behind the owner's back.
    resident: bool,
}

/// An instance on loan for one call. Dropped before [`Call::finish`], it takes the instance with it, since a cancelled
/// call leaves an instance unusable.
pub struct Call<'a, E> {
    pub instance: Instance<E>,
    pub deadline: Instant,
    pool: &'a Pool<E>,
    _permit: SemaphorePermit<'a>,
    _ticking: Ticking<'a>,
}

/// Calls one export of a plugin within its limits, giving a `Result<_, CallError>`.
macro_rules! call {
    ($pool:expr, $function:ident($($argument:expr),*) $(, about $question:expr)?) => {
        match $pool.begin().await {
            Err(error) => Err(error),
            Ok(mut call) => {
                $(call.instance.store.data_mut().scope.question = Some($question.clone());)?
                let answer = call.instance.exports.$function(&mut call.instance.store, $($argument),*);
                let outcome = tokio::time::timeout_at(call.deadline, answer).await;
                call.finish(outcome)
            }
        }
    };
}
pub(super) use call;

impl<E: Exports> Pool<E> {
    /// Checks the plugin's imports and settings by starting its first instance.
    pub async fn start(compiled: Compiled, setup: Setup, world: World) -> Result<Self, LoadError> {
        compiled.check(world, &setup.grants)?;
        let manifest = compiled.describe(&setup.name).await?;
        let context: Arc<Context> = setup.into();
        let checked = manifest.check_settings(&context.setup.settings);
        checked.map_err(|reason| LoadError::Settings(context.printable(&reason)))?;
        let idle = Mutex::new(vec![Instance::start(&compiled, &context).await?]);
        Ok(Self {
            manifest,
            compiled,
            context,
            idle,
            permits: Semaphore::new(MAX_INSTANCES),
            resident: false,
        })
    }

    pub fn into_resident(self) -> Self {
        Self { permits: Semaphore::new(1), resident: true, ..self }
    }

    pub async fn begin(&self) -> Result<Call<'_, E>, CallError> {
        let permit = self.permits.acquire().await.expect("the semaphore is never closed");
        let idle = self.idle.lock().pop();
        let mut instance = match idle {
            Some(instance) => instance,
            None if self.resident => return Err(CallError::Lost),
            None => {
                let started = Box::pin(Instance::start(&self.compiled, &self.context)).await;
                started.map_err(|error| self.failed(CallError::Failed(error.to_string())))?
            }
        };
        self.context.setup.stats.calls.fetch_add(1, Ordering::Relaxed);
        let deadline = Instant::now() + self.context.setup.limits.time;
        instance.store.data_mut().deadline = deadline;
        if !self.context.setup.grants.lookups.is_empty() {
            instance.store.data_mut().scope.lookups = scope::current_lookups();
        }
        instance.store.set_epoch_deadline(1);
        Ok(Call {
            instance,
            deadline,
            pool: self,
            _permit: permit,
            _ticking: self.compiled.sandbox.0.ticker.hold(),
        })
    }

    /// Counts a failure that the plugin reported as a value.
    pub fn flatten<T>(&self, answer: Result<Result<T, String>, CallError>) -> Result<T, CallError> {
        answer?.map_err(|reason| self.failed(CallError::Failed(self.context.printable(&reason))))
    }

    pub fn failed(&self, error: CallError) -> CallError {
        self.context.setup.stats.failed(error)
    }

    /// [`Self::shielded`], and then [`Self::flatten`].
    pub async fn answer<T>(
        &self,
        call: impl Future<Output = Result<Result<T, String>, CallError>>,
    ) -> Result<T, CallError> {
        self.flatten(self.shielded(call).await)
    }

    /// Runs a call so that SQL, which blocks its thread, holds up no other task.
    pub async fn shielded<T>(&self, call: impl Future<Output = T>) -> T {
        if self.context.setup.grants.sql.is_empty() {
            return call.await;
        }
        let _under_way = blocking::begin().await;
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(call))
    }
}

impl<E: Exports> Call<'_, E> {
    pub fn finish<T>(
        mut self,
        outcome: Result<wasmtime::Result<T>, Elapsed>,
    ) -> Result<T, CallError> {
        let Setup { stats, limits, .. } = &self.pool.context.setup;
        stats.nanoseconds.fetch_add(
            (self.deadline - limits.time).elapsed().as_nanos() as u64,
            Ordering::Relaxed,
        );
        let answer = self.instance.store.data_mut().conclude(outcome).map_err(|error| {
            stats.traps.fetch_add(1, Ordering::Relaxed);
            stats.failed(error)
        })?;
        let mut idle = self.pool.idle.lock();
        if self.pool.resident || (idle.len() < MAX_IDLE && !self.instance.is_bloated()) {
            idle.push(self.instance);
        }
        Ok(answer)
    }
}

/// Says which generated interface a pool's instances export.
macro_rules! exports {
    ($interface:ident) => {
        impl $crate::instance::Exports for $interface::Guest {
            fn load(
                pre: &wasmtime::component::InstancePre<$crate::state::State>,
                store: &mut wasmtime::Store<$crate::state::State>,
                instance: &wasmtime::component::Instance,
            ) -> wasmtime::Result<Self> {
                $interface::GuestIndices::new(pre)?.load(store, instance)
            }
        }
    };
}
pub(super) use exports;
