//! Limits the lists that run in the whole fleet. While storage is the slower side, each holds about 2 MiB of buffers.
//!
//! A list that waits for its member holds little, and must not hold up other members, so it gives its turn away.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout};

const MAX_LISTS: usize = 64;
/// A list in one response must be read within the member's time limit, so it takes the room of this many more.
const ROOM_FOR_ONE_RESPONSE: u32 = 15;

/// How long a list may have waited for its member, in all, before it goes on without a turn.
const TIMEOUT: Duration = Duration::from_secs(3);

pub struct ListLimiter(Semaphore);

pub struct ListPermit<'a> {
    turns: &'a Semaphore,
    permit: Option<SemaphorePermit<'a>>,
    time_limit: Duration,
}

impl Default for ListLimiter {
    fn default() -> Self {
        Self(Semaphore::new(MAX_LISTS))
    }
}

impl ListLimiter {
    pub async fn take(&self) -> ListPermit<'_> {
        let permit = self.0.acquire().await.ok();
        ListPermit { turns: &self.0, permit, time_limit: TIMEOUT }
    }
}

impl ListPermit<'_> {
    /// Takes the room that one long response needs. False if the host is too busy, or the member too slow, for that.
    pub fn widen(&mut self) -> bool {
        let Some(permit) = &mut self.permit else { return false };
        permit.num_permits() > 1
            || self
                .turns
                .try_acquire_many(ROOM_FOR_ONE_RESPONSE)
                .map(|more| permit.merge(more))
                .is_ok()
    }

    pub fn narrow(&mut self) {
        self.permit.as_mut().map(|permit| permit.split(permit.num_permits() - 1));
    }

    pub async fn wait_for_member<T>(&mut self, answer: impl Future<Output = T>) -> T {
        let mut answer = pin!(answer);
        if self.permit.is_some() {
            let start = Instant::now();
            if let Ok(answer) = timeout(self.time_limit, &mut answer).await {
                self.time_limit = self.time_limit.saturating_sub(start.elapsed());
                return answer;
            }
            self.permit = None;
        }
        answer.await
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_slow_member_keeps_none_of_the_room_for_one_response() {
        let limiter = ListLimiter::default();
        let mut permit = limiter.take().await;
        assert!(permit.widen());
        assert_eq!(limiter.0.available_permits(), MAX_LISTS - 16);
        permit.narrow();
        assert_eq!(limiter.0.available_permits(), MAX_LISTS - 1);
        assert!(permit.widen());
        permit.wait_for_member(sleep(2 * TIMEOUT)).await;
        assert_eq!(limiter.0.available_permits(), MAX_LISTS);
        assert!(!permit.widen());
    }

    #[tokio::test(start_paused = true)]
    async fn lists_wait_for_those_that_storage_slows_but_not_for_those_that_a_member_slows() {
        let step = Duration::from_secs(2);
        for (is_member_slow, last_starts) in [(false, 10 * step), (true, TIMEOUT)] {
            let list_limiter = ListLimiter::default();
            let start = Instant::now();
            let list = async |_| {
                let mut list_permit = list_limiter.take().await;
                let started = start.elapsed();
                for _ in 0..10 {
                    if is_member_slow {
                        list_permit.wait_for_member(sleep(step)).await;
                    } else {
                        list_permit.wait_for_member(async {}).await;
                        sleep(step).await;
                    }
                }
                started
            };
            let starts = join_all((0..=MAX_LISTS).map(list)).await;
            assert_eq!(starts[MAX_LISTS - 1..], [Duration::ZERO, last_starts]);
        }
    }
}
