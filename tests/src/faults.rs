//! Rounds of faults against a hub, two members and a propagating host, while all three clusters keep changing.
//!
//! A seed fixes the faults, their timing and the sequence of changes. How they interleave is up to the machine, so a
//! failure may take several runs of its seed to come back.

mod bystanders;
mod check;
mod churn;
mod disk;
mod harm;
mod history;
mod kinds;
mod plugins;
mod policies;
mod schedule;
mod watcher;
mod world;

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

pub use self::check::Check;
pub use self::kinds::{MIRRORED, PROPAGATED};
use self::schedule::Fault;
pub use self::schedule::ROUNDS_WITH_EVERY_FAULT;
pub use self::world::{HISTORY, Site, World};

/// Between two changes of one member.
const PAUSE: Duration = Duration::from_millis(30);

/// Runs the rounds against the host at `program`, and prints a line for each.
pub fn run(program: &Path, seed: u64, rounds: usize) -> Result<()> {
    let world =
        World::start(program, seed).with_context(|| format!("seed {seed}, at the start"))?;
    for (number, faults) in (1..=rounds).zip(schedule::rounds(seed)) {
        let names = faults.iter().map(Fault::to_string).collect::<Vec<_>>().join(", ");
        let start = Instant::now();
        let changes = play(&world, &faults)
            .with_context(|| world.account())
            .with_context(|| format!("seed {seed}, round {number}: {names}"))?;
        println!("round {number}: {changes} changes, {:.1?}: {names}", start.elapsed());
    }
    Ok(())
}

/// Returns how many changes the clusters took.
fn play(world: &World, faults: &[Fault]) -> Result<usize> {
    let changes = world.churn_while(PAUSE, || {
        thread::scope(|scope| {
            let running: Vec<_> =
                faults.iter().map(|fault| scope.spawn(|| world.suffer(fault))).collect();
            running.into_iter().try_for_each(joined)
        })
    })?;
    world.release_traps()?;
    world.verify()?;
    Ok(changes)
}

fn joined<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under this lock")
}
