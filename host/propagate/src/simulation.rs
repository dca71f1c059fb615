//! Seeded schedules of an operator's edits and mistakes, against a folder hub and three members in memory.
//!
//! The folder's intake, the publisher, the guard, the inventory and the passes are the host's own. The members and the
//! requests to them are simulated, and every write is judged as it happens.

mod host;
mod intent;
mod invariants;
mod member;
mod operator;
mod outages;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use moorline_store::plugins::{Chain, fixture};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::Instant;

use self::host::Host;
use self::intent::{Intent, MEMBERS};
use self::invariants::{Invariants, Violation};
use self::member::Member;

/// It holds the members that have the label `frozen`.
const GATE: &[u8] = include_bytes!("../../../tests/frozen/1.0.0/predicate.wasm");
const STEPS: usize = 4;
/// Calls of a real predicate cost more than all else.
const ONE_WITH_A_GATE_IN: u64 = 8;
const ONE_WITH_FAILOVER_IN: u64 = 3;
const TICK: Duration = Duration::from_millis(700);

/// A part of the host that is made to work as it must not.
#[derive(Clone, Copy, Debug, PartialEq)]
enum PlantedFault {
    MovesWithoutWaiting,
    TakesPartsOfTheFolder,
    TrustsRestoredRecords,
    IgnoresHolds,
    ForgetsWhatWaits,
}

struct World {
    random: StdRng,
    host: Host,
    members: [Member; 3],
    intent: Intent,
    invariants: Invariants,
    has_gate: bool,
    /// What has happened, for the report of a failure.
    steps: Vec<String>,
}

impl World {
    async fn play(
        seed: u64,
        gate: &Arc<Chain>,
        plant: Option<PlantedFault>,
    ) -> Result<(), Violation> {
        let mut random = StdRng::seed_from_u64(seed);
        let has_gate = seed.is_multiple_of(ONE_WITH_A_GATE_IN);
        let mut intent = Intent::first(&mut random);
        if seed.is_multiple_of(ONE_WITH_FAILOVER_IN) {
            intent.add_failover(&mut random);
        }
        let chain = if has_gate { gate.clone() } else { Arc::default() };
        let mut world = Self {
            host: Host::new(chain, plant),
            members: MEMBERS.map(Member::new),
            invariants: Invariants::new(&intent),
            steps: vec![format!("{intent:?}")],
            random,
            intent,
            has_gate,
        };
        world.run().await.map_err(|violation| Violation {
            message: format!(
                "seed {seed}: {}\n{}\nstatus: {}",
                violation.message,
                world.steps.join("\n"),
                world.host.status()
            ),
            ..violation
        })
    }

    async fn run(&mut self) -> Result<(), Violation> {
        self.save_all();
        self.come_to_rest().await?;
        self.host.back_up();
        for _ in 0..STEPS {
            match self.intent.failover {
                Some(_) => self.suffer().await?,
                None => self.act().await?,
            }
            let ticks = self.random.random_range(0..8);
            self.wait(ticks).await?;
        }
        self.end_all_holds();
        self.come_to_rest().await
    }

    /// Members and passes are slow now and then, so that the next step finds work half done.
    async fn wait(&mut self, ticks: usize) -> Result<(), Violation> {
        for _ in 0..ticks {
            self.tick(0.75).await?;
        }
        Ok(())
    }

    async fn come_to_rest(&mut self) -> Result<(), Violation> {
        let mut outcome = Ok(());
        for _ in 0..40 {
            self.tick(1.0).await?;
            self.confirm();
            outcome = self.invariants.check_rest(&self.members);
            if outcome.is_ok() && self.host.is_at_rest() {
                break;
            }
        }
        outcome
    }

    /// Each part gets its turn with this `chance`.
    async fn tick(&mut self, chance: f64) -> Result<(), Violation> {
        tokio::time::advance(TICK).await;
        self.host.read(&self.members, &mut self.random);
        self.invariants.note_waiting(self.host.waiting());
        for _ in 0..3 {
            self.host.reconcile(&mut self.random, chance).await;
            let are_up = self.members.each_ref().map(|member| member.is_up);
            for index in 0..self.members.len() {
                self.members[index].note_share(&self.host, are_up);
                if self.members[index].is_up && self.random.random_bool(chance) {
                    let writes = self.members[index].serve(&self.host, &mut self.random, chance);
                    for write in writes.await {
                        self.steps.push(write.to_string());
                        self.invariants.check(&write, &self.members)?;
                    }
                }
            }
        }
        for member in &mut self.members {
            if self.random.random_bool(chance * chance) {
                member.start_pods();
            }
        }
        Ok(())
    }
}

/// The time since the Unix epoch, on the paused clock.
fn now() -> Duration {
    thread_local!(static START: Instant = Instant::now());
    Duration::from_secs(1 << 30) + START.with(Instant::elapsed)
}

/// The violation of the first seed that has one.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn first_violation(
    seeds: Range<u64>,
    gate: &Arc<Chain>,
    plant: Option<PlantedFault>,
) -> Option<Violation> {
    for seed in seeds {
        if let Err(violation) = World::play(seed, gate, plant).await {
            return Some(violation);
        }
    }
    None
}

#[tokio::main(flavor = "current_thread")]
async fn gate() -> Arc<Chain> {
    fixture::chain(moorline_built_in::EMBEDDED, &[("freeze.wasm", GATE)]).await
}

/// `SIMULATION_SEEDS=FROM..TO` runs others.
#[test]
fn no_schedule_breaks_an_invariant() {
    let seeds = std::env::var("SIMULATION_SEEDS").unwrap_or_else(|_| "0..2000".into());
    let (from, to) = seeds.split_once("..").expect("SIMULATION_SEEDS is FROM..TO");
    let [from, to] = [from, to].map(|bound| bound.parse::<u64>().unwrap());
    let threads = std::thread::available_parallelism().unwrap().get() as u64;
    let bound = |thread| from + (to - from) * thread / threads;
    let gate = &gate();
    std::thread::scope(|scope| {
        for seeds in (0..threads).map(|thread| bound(thread)..bound(thread + 1)) {
            scope.spawn(move || {
                if let Some(Violation { invariant, message }) = first_violation(seeds, gate, None) {
                    panic!("{invariant:?} does not hold with {message}");
                }
            });
        }
    });
}

#[test]
fn each_invariant_notices_a_fault_that_is_planted() {
    use self::invariants::Invariant::{Availability, Exclusion, Holds, Manifests};
    let gate = &gate();
    for (plant, want) in [
        (PlantedFault::MovesWithoutWaiting, Availability),
        (PlantedFault::MovesWithoutWaiting, Exclusion),
        (PlantedFault::TakesPartsOfTheFolder, Manifests),
        (PlantedFault::TrustsRestoredRecords, Manifests),
        (PlantedFault::IgnoresHolds, Holds),
        (PlantedFault::ForgetsWhatWaits, Holds),
    ] {
        let violation = |seed| first_violation(seed..seed + 1, gate, Some(plant));
        assert!((0..2000).filter_map(violation).any(|it| it.invariant == want), "{plant:?}");
    }
}
