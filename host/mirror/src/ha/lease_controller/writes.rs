//! Writes Leases beside the lease controller's passes, so that a slow write delays no renewal.

use moorline_client::error::RequestError;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use moorline_hub::Hub;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use crate::ha::lease::{self, LEAD, Lease};

const MAX_AT_ONCE: usize = 16;

pub struct Writes {
    hub: Hub,
    /// Between renewals.
    period: Duration,
    list_limiter: Arc<Semaphore>,
    running: JoinSet<(String, Instant, Result<(), RequestError>)>,
    /// The version of each Lease that was lately written to, and when. The view has yet to show what came of it.
    recent: HashMap<String, (String, Instant)>,
    lead_renewed: Option<Instant>,
    failure: Option<(String, Instant)>,
}

impl Writes {
    pub fn new(hub: Hub, period: Duration) -> Self {
        let list_limiter = Arc::new(Semaphore::new(MAX_AT_ONCE));
        let running = JoinSet::new();
        Self {
            hub,
            period,
            list_limiter,
            running,
            recent: HashMap::new(),
            lead_renewed: None,
            failure: None,
        }
    }

    /// Creates a Lease, or patches the one that is `held`.
    pub fn put(&mut self, name: &str, held: Option<Lease<'_>>, content: Value, now: Instant) {
        let write = self.write_of(name, held, content);
        self.start(name, held, now, write);
    }

    /// [`Self::put`], for writes that come in numbers.
    pub fn put_in_turn(
        &mut self,
        name: &str,
        held: Option<Lease<'_>>,
        content: Value,
        now: Instant,
    ) {
        let write = self.in_turn(self.write_of(name, held, content));
        self.start(name, held, now, write);
    }

    pub fn delete(&mut self, held: Lease<'_>, now: Instant) {
        let hub = self.hub.clone();
        let object = held.0.clone();
        let write = self.in_turn(async move { hub.delete(&object).await });
        self.start(held.name(), Some(held), now, write);
    }

    /// When the last write of the leader's Lease that succeeded was sent.
    pub fn lead_renewed(&self) -> Option<Instant> {
        self.lead_renewed
    }

    /// Why a write has lately failed.
    pub fn failure(&self) -> Option<String> {
        self.failure
            .as_ref()
            .filter(|(_, at)| at.elapsed() < self.period * 2)
            .map(|(cause, _)| cause.clone())
    }

    /// Completes when a write has ended, and takes in all that have. Cancel-safe.
    pub async fn ended(&mut self) {
        let Some(first) = self.running.join_next().await else {
            return std::future::pending().await;
        };
        for ended in [first].into_iter().chain(std::iter::from_fn(|| self.running.try_join_next()))
        {
            match ended.expect("a write neither panics nor is aborted") {
                (name, sent, Ok(())) if name == LEAD => {
                    self.lead_renewed = self.lead_renewed.max(Some(sent))
                }
                (_, _, Ok(()) | Err(RequestError::Conflict(_))) => {}
                (_, _, Err(error)) => self.failure = Some((error.to_string(), Instant::now())),
            }
        }
        self.recent.retain(|_, (_, at)| at.elapsed() < self.period);
    }

    pub async fn abandon(&mut self) {
        self.running.shutdown().await;
    }

    fn write_of(
        &self,
        name: &str,
        held: Option<Lease<'_>>,
        content: Value,
    ) -> impl Future<Output = Result<(), RequestError>> + use<> {
        let hub = self.hub.clone();
        let name = name.to_owned();
        let held = held.map(|held| held.0.clone());
        async move {
            match held {
                Some(held) => hub.patch(&held, content).await,
                None => hub.create(lease::object(hub.namespace(), &name, content)).await,
            }
        }
    }

    fn in_turn<F: Future>(&self, write: F) -> impl Future<Output = F::Output> + use<F> {
        let list_permit = self.list_limiter.clone().acquire_owned();
        async move {
            let _permit = list_permit.await;
            write.await
        }
    }

    fn start(
        &mut self,
        name: &str,
        held: Option<Lease<'_>>,
        now: Instant,
        write: impl Future<Output = Result<(), RequestError>> + Send + 'static,
    ) {
        let version = held.map(Lease::version).unwrap_or_default();
        if self.recent.get(name).is_some_and(|(was, at)| was == version && now - *at < self.period)
        {
            return;
        }
        let name = name.to_owned();
        let time_limit = self.period * 2;
        self.recent.insert(name.clone(), (version.to_owned(), now));
        self.running.spawn(async move {
            let late = |_| {
                Err(RequestError::Failed(format!("the hub did not answer within {time_limit:?}")))
            };
            (name, now, timeout(time_limit, write).await.unwrap_or_else(late))
        });
    }
}
