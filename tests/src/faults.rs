//! Rounds of faults against a hub, two members and a propagating host, while all three clusters keep changing.
//! Meanwhile an operator harms the folder, plugins and data of a second host, and a third loses members and fails over.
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
mod operator;
mod outages;
mod past;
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
pub use self::operator::{OPERATED, Operator, OperatorHarm};
use self::outages::Outages;
use self::schedule::Fault;
pub use self::schedule::ROUNDS_WITH_EVERY_FAULT;
pub use self::world::{HISTORY, Site, World};
use crate::Cluster;

/// Between two changes of one member.
const PAUSE: Duration = Duration::from_millis(30);

/// Runs the rounds against the host at `program`, and prints a line for each. With `has_agent`, one member has an agent.
pub fn run(program: &Path, seed: u64, rounds: usize, has_agent: bool) -> Result<()> {
    let world = World::start_with(program, seed, has_agent)
        .and_then(|world| world.with_operator(program, seed))
        .with_context(|| format!("seed {seed}, at the start"))?;
    let [east, west] = &world.members;
    let mut outages = Outages::start(program, [&east.cluster(), &west.cluster()], seed)?;
    let hands = schedule::rounds(seed).zip(operator::rounds(seed));
    for (number, (faults, harms)) in (1..=rounds).zip(hands) {
        let names = faults.iter().map(Fault::to_string).collect::<Vec<_>>().join(", ");
        let names = format!("{names}; the operator's {harms:?}");
        let start = Instant::now();
        let changes = play(&world, &faults, harms, &mut outages)
            .with_context(|| world.account())
            .with_context(|| format!("seed {seed}, round {number}: {names}"))?;
        println!("round {number}: {changes} changes, {:.1?}: {names}", start.elapsed());
    }
    Ok(())
}

/// Runs rounds of one harm of the operator's, with two members and no other fault.
pub fn run_operator(program: &Path, seed: u64, rounds: usize, harm: OperatorHarm) -> Result<()> {
    let [east, west] = thread::scope(|scope| {
        ["east", "west"].map(|name| scope.spawn(move || Cluster::start(name))).map(joined)
    });
    let members = [east?, west?];
    let mut operator = Operator::start(program, members.each_ref(), seed)
        .with_context(|| format!("seed {seed}, at the start"))?;
    for number in 1..=rounds {
        let start = Instant::now();
        operator.play(harm).with_context(|| format!("seed {seed}, round {number}"))?;
        println!("round {number}: {:.1?}: the operator's {harm:?}", start.elapsed());
    }
    Ok(())
}

/// Returns how many changes the clusters took.
fn play(
    world: &World,
    faults: &[Fault],
    harms: &[OperatorHarm],
    outages: &mut Outages,
) -> Result<usize> {
    let mut operate = || {
        thread::scope(|scope| {
            let outage = scope.spawn(|| outages.play());
            harms.iter().try_for_each(|harm| world.operator()?.play(*harm)).and(joined(outage))
        })
    };
    let changes = world.churn_while(PAUSE, || {
        thread::scope(|scope| {
            let running: Vec<_> =
                faults.iter().map(|fault| scope.spawn(|| world.suffer(fault))).collect();
            // A member that goes back in time would break the operator's checks through no fault of the host's.
            if faults.iter().any(Fault::restores_member) {
                running.into_iter().try_for_each(joined).and_then(|()| operate())
            } else {
                let operated = operate();
                running.into_iter().try_for_each(joined).and(operated)
            }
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
