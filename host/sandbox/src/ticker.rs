//! Advances the engine's epoch while any guest runs, which is what makes guests yield. An idle host does not tick.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(5);

pub struct Ticker {
    running: Arc<AtomicUsize>,
    thread: Thread,
}

/// Keeps the ticks coming for as long as it lives.
pub struct Ticking<'a>(&'a Ticker);

impl Ticker {
    /// An OS thread, since guests that spin could occupy every thread of the runtime.
    pub fn start(engine: &Engine) -> std::io::Result<Self> {
        let running = Arc::new(AtomicUsize::new(0));
        let watched = Arc::downgrade(&running);
        let engine = engine.weak();
        let thread = thread::Builder::new().name("epoch".into()).spawn(move || {
            while let Some(count) = watched.upgrade().map(|running| running.load(Ordering::SeqCst))
            {
                if count == 0 {
                    thread::park();
                }
                thread::sleep(TICK);
                if let Some(engine) = engine.upgrade() {
                    engine.increment_epoch();
                }
            }
        })?;
        Ok(Self { running, thread: thread.thread().clone() })
    }

    pub fn hold(&self) -> Ticking<'_> {
        if self.running.fetch_add(1, Ordering::SeqCst) == 0 {
            self.thread.unpark();
        }
        Ticking(self)
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        // The thread wakes, and ends once it finds the counter gone.
        self.running.fetch_add(1, Ordering::SeqCst);
        self.thread.unpark();
    }
}
