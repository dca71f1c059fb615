//! What the operator does wrong or at a bad time, and in which round. It does no I/O.

use std::iter;

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use crate::faults::ROUNDS_WITH_EVERY_FAULT;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum OperatorHarm {
    /// The folder is emptied, and its files come back with a long pause
    SlowCopy,
    /// The overrides are half-written and still open, while the templates are new
    OpenFile,
    /// The overrides are still in rsync's temporary file, while the templates are new
    Rsync,
    /// Git changes one file at a time, and pauses before the overrides
    Checkout,
    /// The overrides do not parse, while the templates are new
    BrokenFile,
    /// The overrides' file is empty, while the templates are new
    EmptiedFile,
    /// A member loses the label that a policy selects, and the workload is then scaled
    Relabel,
    /// The workload is scaled up or down
    Scale,
    /// Replicas move to a member that a gate holds, and a policy is deleted meanwhile
    GatedMove,
    /// Replicas move to a member that is suspended
    SuspendedMove,
    /// The host restarts without the file of a closed gate
    LostPlugins,
    /// The host goes back to a backup while a gate is closed
    Restore,
    /// The host restarts without its data
    LostData,
    /// Many objects are removed in two steps, and the host restarts while the second waits
    MassRemoval,
}

/// Short harms share a round, so that the rounds take about as long as each other.
const HANDS: [&[OperatorHarm]; ROUNDS_WITH_EVERY_FAULT] = {
    use OperatorHarm::*;
    [
        &[SlowCopy],
        &[OpenFile, Rsync, Checkout],
        &[BrokenFile, Relabel],
        &[GatedMove, Scale],
        &[SuspendedMove, EmptiedFile],
        &[LostPlugins],
        &[Restore, LostData],
        &[MassRemoval],
    ]
};

/// The operator's harms of each round, without end.
pub fn rounds(seed: u64) -> impl Iterator<Item = &'static [OperatorHarm]> {
    let mut random = StdRng::seed_from_u64(seed);
    let deal = move || {
        let mut hands = HANDS;
        hands.shuffle(&mut random);
        hands
    };
    iter::repeat_with(deal).flatten()
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn the_first_few_rounds_have_every_harm() {
        let dealt: Vec<_> = rounds(1).take(ROUNDS_WITH_EVERY_FAULT).flatten().collect();
        for harm in OperatorHarm::value_variants() {
            assert!(dealt.contains(&harm), "{harm:?}");
        }
    }
}
