//! Among several hosts: takes a member over, and stands by while another has it.

use std::time::Duration;

use moorline_core::backoff::Backoff;
use moorline_hub::member_state::{Phase, Stream};
use moorline_hub::members::Order;
use moorline_store::storage::Continuity;

use super::{Member, Supervisor, saved};
use crate::checkpoint::Checkpoint;
use crate::context::OwnedMembers;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ShardOwnership {
    /// There are no other hosts.
    Alone,
    /// With this fence.
    Held(u64),
    Elsewhere,
}

impl Supervisor {
    /// Returns true if this host is to carry the order out, and false once there is another order or owner.
    pub(super) async fn take_ownership(&mut self, order: &Order) -> bool {
        self.member.ownership = self.member.present_ownership();
        let fence = match self.member.ownership {
            ShardOwnership::Alone => return true,
            ShardOwnership::Held(fence) => fence,
            ShardOwnership::Elsewhere => {
                self.let_go().await;
                self.continuity = Continuity::Kept;
                self.member.stand_by(order).await;
                return false;
            }
        };
        if self.claim != Some(fence) {
            self.let_go().await;
            let checkpoints = tokio::select! {
                () = self.member.another_order(order) => return false,
                checkpoints = self.member.claim(fence) => checkpoints,
            };
            self.member.show_claimed(fence, &checkpoints);
            let continuity = std::mem::replace(&mut self.continuity, Continuity::Kept);
            self.saved = saved(
                checkpoints.into_iter().map(|checkpoint| checkpoint.after(continuity)).collect(),
            );
            self.claim = Some(fence);
        }
        // It may have been purged, and have joined the fleet again.
        self.member.update(|member| member.claim = Some(fence));
        true
    }
}

impl Member {
    pub(super) fn present_ownership(&self) -> ShardOwnership {
        self.context
            .services
            .owned_members
            .as_ref()
            .map_or(ShardOwnership::Alone, |owned_members| {
                self.ownership_in(&owned_members.borrow())
            })
    }

    pub(super) async fn ownership_change(&self) {
        if let Some(mut owned_members) = self.context.services.owned_members.clone()
            && owned_members
                .wait_for(|owned_members| self.ownership_in(owned_members) != self.ownership)
                .await
                .is_ok()
        {
            return;
        }
        std::future::pending().await
    }

    fn ownership_in(&self, owned_members: &OwnedMembers) -> ShardOwnership {
        owned_members
            .get(&self.name)
            .map_or(ShardOwnership::Elsewhere, |&fence| ShardOwnership::Held(fence))
    }

    /// Keeps the way to the member at hand, for relayed requests and for the jobs of the leader.
    async fn stand_by(&self, order: &Order) {
        if let Order::Sync(plan) = order {
            self.adopt(plan);
            return self.fit_successor(plan).await;
        }
        self.update(|member| member.connection = None);
        self.another_order(order).await;
    }

    async fn claim(&self, fence: u64) -> Vec<Checkpoint> {
        let storage = &self.context.services.storage;
        let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));
        loop {
            storage.reachable().await;
            let read = async {
                let stored = storage.claim(&self.name, fence).await?;
                let read = stored
                    .iter()
                    .filter_map(|(resource, text)| Checkpoint::read(text, resource).transpose());
                read.collect::<anyhow::Result<_>>()
            };
            match read.await {
                Ok(checkpoints) => return checkpoints,
                Err(error) => {
                    tracing::warn!(member = %self.name, "cannot take it over yet: {error:#}")
                }
            }
            backoff.wait().await;
        }
    }

    /// Only the checkpoints know what is stored: the last host may not have told all, or have told too much.
    fn show_claimed(&self, fence: u64, checkpoints: &[Checkpoint]) {
        tracing::info!(member = %self.name, "this host mirrors it from now on");
        self.update(|member| {
            member.claim = Some(fence);
            member.notices.clear();
            for stream in member.streams.values_mut() {
                stream.listed = false;
                stream.enter(Phase::Pending);
            }
            let stream = |saved: &Checkpoint| {
                (saved.info.id.clone(), Stream::new(saved.info.clone(), saved.listed))
            };
            member.streams.extend(checkpoints.iter().map(stream));
        });
    }
}
