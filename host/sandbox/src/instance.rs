//! One running copy of a component, in a store of its own, with what it may reach.

use std::sync::Arc;

use moorline_core::text;
use tokio::time::timeout_at;
use wasmtime::component::InstancePre;
use wasmtime::{Store, UpdateDeadline};

use crate::bindings::wit::declarations::{self, Directions};
use crate::bindings::wit::lifecycle;
use crate::component::Compiled;
use crate::context::Context;
use crate::error::{LoadError, mismatch};
use crate::manifest::Manifest;
use crate::setup::Setup;
use crate::state::State;

const DECLARATIONS: &str = "moorline:plugin/declarations@";

/// The interface by which a plugin is of its world.
pub trait Exports: Sized + Send + 'static {
    fn load(
        pre: &InstancePre<State>,
        store: &mut Store<State>,
        instance: &wasmtime::component::Instance,
    ) -> wasmtime::Result<Self>;
}

pub struct Instance<E> {
    pub store: Store<State>,
    pub exports: E,
    /// Its memory once it was configured.
    baseline: usize,
}

impl Instance<()> {
    pub async fn describe(
        compiled: &Compiled,
        context: &Arc<Context>,
    ) -> Result<Manifest, LoadError> {
        let _ticking = compiled.sandbox.0.ticker.hold();
        let (mut store, instance, lifecycle) = instantiate(compiled, context).await?;
        let described =
            timeout_at(store.data().deadline, lifecycle.call_describe(&mut store)).await;
        let manifest = store.data_mut().conclude(described)?;
        let mut declared = (Directions::empty(), None);
        if compiled.exports().iter().any(|name| name.starts_with(DECLARATIONS)) {
            let exports = declarations::GuestIndices::new(&compiled.pre)
                .and_then(|indices| indices.load(&mut store, &instance))
                .map_err(mismatch)?;
            let deadline = store.data().deadline;
            let ask = async {
                let directions = exports.call_supported_directions(&mut store).await?;
                Ok((directions, exports.call_settings_schema(&mut store).await?))
            };
            let answers = timeout_at(deadline, ask).await;
            declared = store.data_mut().conclude(answers)?;
        }
        let (directions, settings_schema) = declared;
        Ok(Manifest {
            directions,
            settings_schema,
            name: text::printable(&manifest.name),
            version: text::printable(&manifest.version),
            description: text::printable(&manifest.description),
            matches: manifest.matches,
        })
    }
}

impl<E: Exports> Instance<E> {
    /// A configured instance, ready for traffic.
    pub async fn start(compiled: &Compiled, context: &Arc<Context>) -> Result<Self, LoadError> {
        let _ticking = compiled.sandbox.0.ticker.hold();
        let (mut store, instance, lifecycle) = instantiate(compiled, context).await?;
        let exports = E::load(&compiled.pre, &mut store, &instance).map_err(mismatch)?;
        let configured = timeout_at(
            store.data().deadline,
            lifecycle.call_configure(&mut store, &context.setup.settings),
        )
        .await;
        store
            .data_mut()
            .conclude(configured)?
            .map_err(|reason| LoadError::Settings(context.printable(&reason)))?;
        Ok(Self { baseline: store.data().memory, store, exports })
    }

    /// Linear memory never shrinks, so an instance that once met a huge object is worth replacing.
    pub fn is_bloated(&self) -> bool {
        self.store.data().memory > self.baseline * 2 + (16 << 20)
    }
}

async fn instantiate(
    compiled: &Compiled,
    context: &Arc<Context>,
) -> Result<(Store<State>, wasmtime::component::Instance, lifecycle::Guest), LoadError> {
    let state = State::new(compiled.sandbox.0.databases.clone(), context)?;
    let mut store = Store::new(&compiled.sandbox.0.engine, state);
    store.limiter(|state| state);
    store.set_hostcall_fuel(context.setup.limits.result.0);
    // Ticks only make a guest yield. The timeout around each call ends it, also while it waits in the host.
    store.epoch_deadline_callback(|_| {
        Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
    });
    store.set_epoch_deadline(1);
    let instantiated =
        timeout_at(store.data().deadline, compiled.pre.instantiate_async(&mut store)).await;
    let instance = store.data_mut().conclude(instantiated)?;
    let lifecycle = lifecycle::GuestIndices::new(&compiled.pre)
        .and_then(|indices| indices.load(&mut store, &instance));
    Ok((store, instance, lifecycle.map_err(mismatch)?))
}

impl Compiled {
    /// Asks an instance with no settings and no grants what it is.
    pub async fn describe(&self, name: &str) -> Result<Manifest, LoadError> {
        Instance::describe(self, &Setup::bare(name, self.world).into()).await
    }
}
