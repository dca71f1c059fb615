//! A running predicate plugin.

use super::pool::{Pool, call, exports};
use super::wit::Member;
use super::wit::gate::{self, Binding, Placement, Timing};
use super::wit::lifecycle::Manifest;
use super::{CallError, Compiled, LoadError, Setup, World};

exports!(gate);

pub struct Gate(Pool<gate::Guest>);

impl Gate {
    pub async fn start(compiled: Compiled, setup: Setup) -> Result<Self, LoadError> {
        Pool::start(compiled, setup, World::Predicate).await.map(Self)
    }

    pub fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    pub async fn may_sync(&self, binding: &Binding, now: u64) -> Result<Timing, CallError> {
        self.0.flatten(self.0.shielded(async { call!(self.0, call_may_sync(binding, now)) }).await)
    }

    pub async fn may_place(
        &self,
        binding: &Binding,
        member: &Member,
    ) -> Result<Placement, CallError> {
        self.0.flatten(
            self.0.shielded(async { call!(self.0, call_may_place(binding, member)) }).await,
        )
    }

    pub async fn may_write(
        &self,
        binding: &Binding,
        member: &Member,
        placed: &[Member],
        now: u64,
    ) -> Result<Timing, CallError> {
        self.0.flatten(
            self.0
                .shielded(async { call!(self.0, call_may_write(binding, member, placed, now)) })
                .await,
        )
    }
}
