//! A running predicate plugin. Its reasons come back printable, and without the secrets of its settings.

use crate::bindings::wit::Member;
use crate::bindings::wit::gate::{self, Binding, Hold, Placement, Timing};
use crate::bindings::wit::lifecycle::Manifest;
use crate::component::Compiled;
use crate::error::{CallError, LoadError};
use crate::pool::{Pool, call, exports};
use crate::setup::Setup;
use crate::stats::Counted;
use crate::world::World;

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
        let answer = self.0.shielded(async { call!(self.0, call_may_sync(binding, now)) }).await;
        Ok(self.received(self.0.flatten(answer)?))
    }

    pub async fn may_place(
        &self,
        binding: &Binding,
        member: &Member,
    ) -> Result<Placement, CallError> {
        let answer =
            self.0.shielded(async { call!(self.0, call_may_place(binding, member)) }).await;
        let mut placement = self.0.flatten(answer)?;
        let verdict =
            if matches!(placement, Placement::Allow(_)) { Counted::Allow } else { Counted::Refuse };
        self.0.context.setup.stats.count(verdict);
        let (Placement::Allow(reason) | Placement::Refuse(reason)) = &mut placement;
        *reason = self.0.context.printable(reason);
        Ok(placement)
    }

    pub async fn may_write(
        &self,
        binding: &Binding,
        member: &Member,
        placed: &[Member],
        now: u64,
    ) -> Result<Timing, CallError> {
        let call = async { call!(self.0, call_may_write(binding, member, placed, now)) };
        Ok(self.received(self.0.flatten(self.0.shielded(call).await)?))
    }

    fn received(&self, mut timing: Timing) -> Timing {
        let verdict =
            if matches!(timing, Timing::Proceed(_)) { Counted::Proceed } else { Counted::Hold };
        self.0.context.setup.stats.count(verdict);
        let (Timing::Proceed(reason) | Timing::Hold(Hold { reason, .. })) = &mut timing;
        *reason = self.0.context.printable(reason);
        timing
    }
}
