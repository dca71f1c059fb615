//! Limits how many namespaces of one cluster make requests at once, and spaces out retries.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

const CONCURRENT_NAMESPACES: usize = 16;
const MAX_TURN: Duration = Duration::from_secs(3);
/// Between any two retries, however many things fail.
const RETRY_SPACING: Duration = Duration::from_millis(100);

pub struct Throttle {
    turns: Semaphore,
    last_retry: Mutex<Instant>,
}

impl Default for Throttle {
    fn default() -> Self {
        Self {
            turns: Semaphore::new(CONCURRENT_NAMESPACES),
            last_retry: Mutex::new(Instant::now()),
        }
    }
}

impl Throttle {
    /// Runs `work` once it is its turn. Work that hangs, as on a dead webhook, goes on but makes room for the next.
    pub async fn in_turn<T>(&self, work: impl Future<Output = T>) -> T {
        let turn = self.turns.acquire().await;
        let mut work = std::pin::pin!(work);
        if let Ok(done) = timeout(MAX_TURN, &mut work).await {
            return done;
        }
        drop(turn);
        work.await
    }

    /// When to try again: after one's own `delay`, and after the retries that others have booked.
    pub fn retry_at(&self, delay: Duration) -> Instant {
        let mut last = self.last_retry.lock();
        let now = Instant::now();
        *last = now.max(*last + RETRY_SPACING);
        (now + delay).max(*last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn retries_are_spaced_and_work_that_hangs_makes_room() {
        let throttle = Throttle::default();
        let start = Instant::now();
        let last = (0..100).map(|_| throttle.retry_at(Duration::ZERO)).max();
        assert_eq!(last, Some(start + Duration::from_secs(10)));

        let hanging =
            (0..CONCURRENT_NAMESPACES).map(|_| throttle.in_turn(std::future::pending::<()>()));
        tokio::select! {
            biased;
            _ = futures::future::join_all(hanging) => unreachable!(),
            () = throttle.in_turn(async {}) => assert_eq!(start.elapsed(), MAX_TURN),
        }
    }
}
