//! Bounds the objects that are being applied at once, over all members.

use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::timeout;

const MAX_AT_ONCE: usize = 256;
/// A member that answers later than this must not keep the others waiting.
const MAX_TURN: Duration = Duration::from_secs(3);

pub struct Turns(Semaphore);

impl Default for Turns {
    fn default() -> Self {
        Self(Semaphore::new(MAX_AT_ONCE))
    }
}

impl Turns {
    /// Starts the work once it is its turn. Work that outlasts its turn goes on without one.
    pub async fn take<F: Future + Unpin>(&self, start: impl FnOnce() -> F) -> F::Output {
        let turn = self.0.acquire().await;
        let mut work = start();
        if let Ok(output) = timeout(MAX_TURN, &mut work).await {
            return output;
        }
        drop(turn);
        work.await
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn work_waits_for_a_turn_but_not_for_the_end_of_slow_work() {
        for (lasts, want) in [(1, 1), (60, MAX_TURN.as_secs())] {
            let turns = Turns::default();
            let start = Instant::now();
            let work = async || {
                let began = start.elapsed().as_secs();
                sleep(Duration::from_secs(lasts)).await;
                began
            };
            let began = join_all((0..=MAX_AT_ONCE).map(|_| turns.take(|| Box::pin(work())))).await;
            assert_eq!(began[MAX_AT_ONCE - 1..], [0, want]);
        }
    }
}
