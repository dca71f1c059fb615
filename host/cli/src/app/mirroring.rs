//! Keeps a mirror running, and starts a new one whenever storage loses data.

use std::time::Duration;

use anyhow::Result;
use futures::future::OptionFuture;
use moorline_core::backoff::Backoff;
use moorline_core::tuning::Tuning;
use moorline_hub::admin::Commands;
use moorline_mirror::Mirror;
use moorline_mirror::ha::{Peers, StateExchange};
use moorline_mirror::membership::Membership;
use moorline_sandbox::Backend;
use moorline_store::storage::Continuity;
use tokio_util::sync::CancellationToken;

pub struct Mirroring {
    pub membership: Membership,
    pub services: moorline_mirror::Services,
    pub tuning: Tuning,
    pub peers: Option<Peers>,
    /// Takes the commands that other hosts are given.
    pub commands: Commands,
}

/// All that rests on what storage held when it started.
pub struct Running {
    mirror: Mirror,
    exchange: Option<StateExchange>,
}

impl Mirroring {
    pub async fn start(&mut self, continuity: Continuity) -> Result<Running> {
        let mut mirror = Mirror::restore(self.services.clone(), self.tuning, continuity).await?;
        let exchange =
            self.peers.clone().map(|peers| StateExchange::open(peers, self.commands.clone()));
        let exchange = OptionFuture::from(exchange).await.transpose()?;
        self.membership.begin(&mut mirror);
        Ok(Running { mirror, exchange })
    }

    /// Returns after `stop`, once the last commit has ended.
    pub async fn run(mut self, mut running: Running, stop: &CancellationToken) {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(60));
        loop {
            let started = tokio::time::Instant::now();
            let Running { mut mirror, exchange } = running;
            let lost = tokio::select! {
                lost = stop.run_until_cancelled(self.services.storage.lost()) => lost,
                () = self.membership.run(&mut mirror) => None,
                Some(()) = OptionFuture::from(exchange.map(StateExchange::run)) => None,
            };
            mirror.stop().await;
            let Some(lost) = lost else { return };
            tracing::error!(
                "storage plugin `{}` has lost its data, or the latest of it; every member will be listed again",
                lost.name()
            );
            self.services.fleet.forget_objects();
            if started.elapsed() > Duration::from_secs(120) {
                backoff.reset();
            }
            running = loop {
                if stop.run_until_cancelled(backoff.wait()).await.is_none() {
                    return;
                }
                match self.start_over(&lost).await {
                    Ok(running) => break running,
                    Err(error) => tracing::error!("cannot start storage again: {error:#}"),
                }
            };
        }
    }

    async fn start_over(&mut self, lost: &Backend) -> Result<Running> {
        self.services.storage.reopen(lost.restart().await?).await?;
        self.start(Continuity::Lost).await
    }
}
