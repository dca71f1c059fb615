//! Keeps count of the calls that block a thread. They use the runtime's timers, which panic once it has shut down.

use tokio::sync::{RwLock, RwLockReadGuard};

static UNDER_WAY: RwLock<()> = RwLock::const_new(());

/// To be held until the call returns.
pub(super) async fn begin() -> RwLockReadGuard<'static, ()> {
    UNDER_WAY.read().await
}

/// Waits for the calls that are under way, and lets no other begin in this process.
pub async fn finish_blocking_calls() {
    std::mem::forget(UNDER_WAY.write().await);
}
