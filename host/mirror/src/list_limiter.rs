//! Limits the lists that run in the whole fleet. While storage is the slower side, each holds about 2 MiB of buffers.
//!
//! A list that waits for its member holds little, and must not hold up other members, so it gives its turn away.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout};

const MOST: usize = 64;

/// How long a list may have waited for its member, in all, before it goes on without a turn.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Turns(Semaphore);

pub struct Turn<'a> {
    permit: Option<SemaphorePermit<'a>>,
    patience: Duration,
}

impl Default for Turns {
    fn default() -> Self {
        Self(Semaphore::new(MOST))
    }
}

impl Turns {
    pub async fn take(&self) -> Turn<'_> {
        Turn { permit: self.0.acquire().await.ok(), patience: PATIENCE }
    }
}

impl Turn<'_> {
    pub async fn wait_for_member<T>(&mut self, answer: impl Future<Output = T>) -> T {
        let mut answer = pin!(answer);
        if self.permit.is_some() {
            let start = Instant::now();
            if let Ok(answer) = timeout(self.patience, &mut answer).await {
                self.patience = self.patience.saturating_sub(start.elapsed());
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
        for (is_member_slow, last_starts) in [(false, 10 * step), (true, PATIENCE)] {
            let (turns, start) = (Turns::default(), Instant::now());
            let list = async |_| {
                let mut turn = turns.take().await;
                let started = start.elapsed();
                for _ in 0..10 {
                    if is_member_slow {
                        turn.wait_for_member(sleep(step)).await;
                    } else {
                        turn.wait_for_member(async {}).await;
                        sleep(step).await;
                    }
                }
                started
            };
            let starts = join_all((0..=MOST).map(list)).await;
            assert_eq!(starts[MOST - 1..], [Duration::ZERO, last_starts]);
        }
    }
}
