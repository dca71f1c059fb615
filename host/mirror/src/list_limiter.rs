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
        ListPermit { permit: self.0.acquire().await.ok(), time_limit: TIMEOUT }
    }

    /// None while the host is too busy to read a long response in time.
    pub fn room_for_one_response(&self) -> Option<SemaphorePermit<'_>> {
        self.0.try_acquire_many(ROOM_FOR_ONE_RESPONSE).ok()
    }
}

impl ListPermit<'_> {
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
