//! Delays between attempts that never give up.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Doubles from a first delay to a longest one. Jitter keeps the streams of one member from retrying in step.
#[derive(Debug)]
pub struct Backoff {
    policy: ExponentialBuilder,
    delays: ExponentialBackoff,
}

impl Backoff {
    pub fn new(first: Duration, longest: Duration) -> Self {
        // The jitter adds up to as much again.
        let policy = ExponentialBuilder::new()
            .with_min_delay(first)
            .with_max_delay(longest / 2)
            .with_jitter()
            .without_max_times();
        Self { policy, delays: policy.build() }
    }

    pub fn next_delay(&mut self) -> Duration {
        self.delays.next().expect("the policy has no limit on attempts")
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_delay()).await;
    }

    pub fn reset(&mut self) {
        self.delays = self.policy.build();
    }
}

/// Somewhere between `period` and a third more.
pub fn jittered(period: Duration) -> Duration {
    period.mul_f64(rand::random_range(1.0..1.33))
}
