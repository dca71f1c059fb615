//! Waiting for conditions.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// How long anything may take. It is generous because it only has to tell a hang from a busy machine.
pub const TIMEOUT: Duration = Duration::from_secs(90);

/// Calls `check` until it succeeds. After [`TIMEOUT`] it fails with the last error.
pub fn eventually<T>(what: &str, check: impl FnMut() -> Result<T>) -> Result<T> {
    eventually_within(TIMEOUT, what, check)
}

/// [`eventually`], with another limit.
pub fn eventually_within<T>(
    limit: Duration,
    what: &str,
    mut check: impl FnMut() -> Result<T>,
) -> Result<T> {
    let start = Instant::now();
    loop {
        match check() {
            Err(_) if start.elapsed() < limit => {
                sleep(
                    (start.elapsed() / 4)
                        .clamp(Duration::from_millis(10), Duration::from_millis(250)),
                );
            }
            outcome => {
                return outcome.with_context(|| format!("waited {limit:?} in vain until {what}"));
            }
        }
    }
}
