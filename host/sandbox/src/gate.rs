//! A running predicate plugin. Its reasons come back printable, and without the secrets of its settings.

use std::sync::Arc;

use crate::bindings::wit::Member;
use crate::bindings::wit::gate::{self, Binding, Hold, Placement, Timing};
use crate::component::Compiled;
use crate::error::{CallError, LoadError};
use crate::manifest::Manifest;
use crate::pool::{Pool, call, exports};
use crate::scope::QuestionContext;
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

    pub async fn may_sync(
        &self,
        binding: &Binding,
        now: u64,
        context: &Arc<QuestionContext>,
    ) -> Result<Timing, CallError> {
        let call = async { call!(self.0, call_may_sync(binding, now), about context) };
        Ok(self.received(self.0.answer(call).await?))
    }

    pub async fn may_place(
        &self,
        binding: &Binding,
        member: &Member,
        context: &Arc<QuestionContext>,
    ) -> Result<Placement, CallError> {
        let call = async { call!(self.0, call_may_place(binding, member), about context) };
        let mut placement = self.0.answer(call).await?;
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
        context: &Arc<QuestionContext>,
    ) -> Result<Timing, CallError> {
        let call =
            async { call!(self.0, call_may_write(binding, member, placed, now), about context) };
        Ok(self.received(self.0.answer(call).await?))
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
