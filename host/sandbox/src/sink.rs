//! A running sink plugin.

use crate::bindings::wit::delivery::{self, Event, Reset, ResetReason};
use crate::component::Compiled;
use crate::error::{CallError, LoadError};
use crate::manifest::Manifest;
use crate::pool::{Pool, call, exports};
use crate::setup::Setup;
use crate::stats::Counted;
use crate::world::World;

exports!(delivery);

pub struct Sink(Pool<delivery::Guest>);

impl Sink {
    pub async fn start(compiled: Compiled, setup: Setup) -> Result<Self, LoadError> {
        Pool::start(compiled, setup, World::Sink).await.map(Self)
    }

    pub fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    pub async fn deliver(&self, events: &[Event]) -> Result<(), CallError> {
        self.0.answer(async { call!(self.0, call_deliver(events)) }).await?;
        let stats = &self.0.context.setup.stats;
        for event in events {
            match event {
                Event::Object(_) => stats.count(Counted::Delivered),
                Event::Reset(Reset { reason: ResetReason::Gap, .. }) => stats.count(Counted::Gap),
                Event::Reset(_) | Event::Complete(_) => {}
            }
        }
        Ok(())
    }
}
