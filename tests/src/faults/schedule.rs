//! Which faults come together, and when. It does no I/O.

use std::time::Duration;
use std::{fmt, iter};

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

/// The harms are dealt like cards, so that none is left out by chance. This many rounds use the deck up.
pub const ROUNDS_WITH_EVERY_FAULT: usize = HANDS.len();

const HANDS: [usize; 8] = [1, 2, 2, 3, 3, 3, 3, 4];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harm {
    KillHost,
    TerminateHost,
    FreezeHost,
    /// No file of the host's may reach past this many bytes.
    FillDisk(u64),
    Kill(Target),
    Freeze(Target),
    /// etcd goes back to where it was when the fault began.
    Restore(Target),
    /// etcd drops its history while the host is cut off.
    Compact(Target),
    /// Connections break in the middle of answers, again and again, each time after this many bytes.
    Cut(Target, u64),
    /// Connections fall silent after this many bytes.
    Stall(Target, u64),
    SwapFilter,
    BreakFilter,
    TrapFilter(Target),
    TrapPredicate,
    SwapStorage,
    RemoveCrd(Target),
    AddCrd(Target),
    ReplaceCrd(Target),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    East,
    West,
    Hub,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault {
    pub harm: Harm,
    /// From the start of its round.
    pub after: Duration,
    pub lasts: Duration,
}

impl Fault {
    pub fn restores_member(&self) -> bool {
        matches!(self.harm, Harm::Restore(Target::East | Target::West))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to] = [self.after, self.after + self.lasts].map(|time| time.as_secs_f32());
        write!(out, "{:?} {from:.1}-{to:.1}s", self.harm)
    }
}

/// The faults of each round, without end.
pub fn rounds(seed: u64) -> impl Iterator<Item = Vec<Fault>> {
    let mut random = StdRng::seed_from_u64(seed);
    iter::repeat_with(move || deal(&mut random)).flatten()
}

fn deal(random: &mut StdRng) -> [Vec<Fault>; HANDS.len()] {
    let mut deck = deck(random);
    deck.shuffle(random);
    let mut faults = deck.into_iter().map(|harm| Fault {
        harm,
        after: Duration::from_millis(random.random_range(100..800)),
        lasts: Duration::from_millis(random.random_range(200..2500)),
    });
    HANDS.map(|size| faults.by_ref().take(size).collect())
}

fn deck(random: &mut StdRng) -> [Harm; 21] {
    let member = |random: &mut StdRng| [Target::East, Target::West][random.random_range(0..2)];
    let cluster =
        |random: &mut StdRng| [Target::East, Target::West, Target::Hub][random.random_range(0..3)];
    let bytes = |random: &mut StdRng| random.random_range(0..30_000);
    [
        Harm::KillHost,
        Harm::KillHost,
        Harm::TerminateHost,
        Harm::FreezeHost,
        Harm::FillDisk(0),
        Harm::FillDisk(random.random_range(1..1 << 20)),
        Harm::Kill(cluster(random)),
        Harm::Freeze(cluster(random)),
        Harm::Restore(cluster(random)),
        Harm::Compact(cluster(random)),
        Harm::Cut(member(random), bytes(random)),
        Harm::Cut(Target::Hub, bytes(random)),
        Harm::Stall(cluster(random), bytes(random)),
        Harm::SwapFilter,
        Harm::BreakFilter,
        Harm::TrapFilter(member(random)),
        Harm::TrapPredicate,
        Harm::SwapStorage,
        Harm::RemoveCrd(member(random)),
        Harm::AddCrd(member(random)),
        Harm::ReplaceCrd(member(random)),
    ]
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::mem::discriminant;

    use super::*;

    #[test]
    fn a_seed_fixes_the_rounds_and_the_first_few_have_every_harm() {
        let first = |seed| rounds(seed).take(ROUNDS_WITH_EVERY_FAULT).collect::<Vec<_>>();
        assert!(first(1) == first(1) && first(1) != first(2));
        let all: HashSet<_> =
            deck(&mut StdRng::seed_from_u64(0)).iter().map(discriminant).collect();
        for seed in 0..20 {
            let dealt =
                first(seed).concat().iter().map(|fault| discriminant(&fault.harm)).collect();
            assert_eq!(all, dealt, "seed {seed}");
        }
    }
}
