//! Keeps one caller from taking the whole server.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::error::ApiError;
use crate::settings::Limits;

/// Watches that send their initial events at once. Each holds a few megabytes meanwhile.
const MAX_STARTING_WATCHES: usize = 16;

pub struct Quotas {
    limits: Limits,
    starting: Arc<Semaphore>,
    running: Arc<Semaphore>,
    /// Only callers with a request under way, and those since the last sweep.
    callers: Mutex<HashMap<String, Arc<Share>>>,
}

struct Share {
    admitted: Arc<Semaphore>,
    running: Arc<Semaphore>,
    watches: Arc<Semaphore>,
    starting: Arc<Semaphore>,
}

/// A request's place, given back when dropped.
pub struct Permit {
    _share: Arc<Share>,
    _held: Vec<OwnedSemaphorePermit>,
}

impl Quotas {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            starting: slots(MAX_STARTING_WATCHES),
            running: slots(limits.requests),
            callers: Mutex::default(),
        }
    }

    /// Waits for a turn. One caller runs at most half of all requests, so the others are never shut out.
    pub async fn request(&self, caller: &str) -> Result<Permit, ApiError> {
        let share = self.share(caller);
        let mut held = vec![share.admitted.clone().try_acquire_owned().map_err(|_| {
            exceeded(caller, self.limits.requests_per_caller, "requests", "requestsPerCaller")
        })?];
        for semaphore in [&share.running, &self.running] {
            held.extend(semaphore.clone().acquire_owned().await);
        }
        Ok(Permit { _share: share, _held: held })
    }

    pub fn watch(&self, caller: &str) -> Result<Permit, ApiError> {
        let share = self.share(caller);
        let held = share.watches.clone().try_acquire_owned().map_err(|_| {
            exceeded(caller, self.limits.watches_per_caller, "watches", "watchesPerCaller")
        })?;
        Ok(Permit { _share: share, _held: vec![held] })
    }

    /// Waits for a turn to send a watch's initial events. One caller has at most half of them.
    pub async fn initial_events(&self, caller: &str) -> Permit {
        let share = self.share(caller);
        let mut held = Vec::new();
        for semaphore in [&share.starting, &self.starting] {
            held.extend(semaphore.clone().acquire_owned().await);
        }
        Permit { _share: share, _held: held }
    }

    fn share(&self, caller: &str) -> Arc<Share> {
        let mut callers = self.callers.lock();
        if let Some(share) = callers.get(caller) {
            return share.clone();
        }
        callers.retain(|_, share| Arc::strong_count(share) > 1);
        let share = Arc::new(Share {
            admitted: slots(self.limits.requests_per_caller),
            running: slots(self.limits.requests.div_ceil(2)),
            watches: slots(self.limits.watches_per_caller),
            starting: slots(MAX_STARTING_WATCHES / 2),
        });
        callers.insert(caller.to_owned(), share.clone());
        share
    }
}

fn slots(count: usize) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(count))
}

fn exceeded(caller: &str, limit: usize, what: &str, key: &str) -> ApiError {
    ApiError::too_many(format!(
        "user {caller:?} already has {limit} {what} open; end some, or raise limits.{key}"
    ))
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_busy_caller_waits_and_then_is_refused_while_another_runs() {
        let quotas =
            Quotas::new(Limits { requests: 2, requests_per_caller: 2, ..Limits::default() });
        let first = quotas.request("busy").await.unwrap();
        let mut second = quotas.request("busy").boxed();
        assert!((&mut second).now_or_never().is_none());
        assert_eq!(quotas.request("busy").await.err().unwrap().code, 429);
        assert!(quotas.request("other").now_or_never().unwrap().is_ok());
        drop(first);
        assert!(second.await.is_ok());
    }

    #[tokio::test]
    async fn one_callers_starting_watches_leave_turns_for_another() {
        let quotas = Quotas::new(Limits::default());
        let turn = |caller| quotas.initial_events(caller).now_or_never();
        let mut held: Vec<_> = std::iter::from_fn(|| turn("busy")).collect();
        held.extend(std::iter::from_fn(|| turn("other")));
        assert_eq!(held.len(), MAX_STARTING_WATCHES);
        assert!(turn("third").is_none());
        held.pop();
        assert!(turn("third").is_some());
    }
}
