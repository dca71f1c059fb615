//! A member's health: a state machine that is fed by probes alone, and does no I/O.

use std::time::Duration;

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Health {
    /// Not probed yet.
    #[default]
    Unknown,
    Healthy,
    /// One lost probe is noise, so everything still runs.
    Suspect,
    /// Only the probe touches the member.
    Unhealthy {
        /// Probes lost in this state, the one that led to it included. It only sets the backoff.
        failures: u32,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{message}")]
pub struct ProbeError {
    pub failure: Failure,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Failure {
    Unreachable,
    NotReady,
    /// Ours cannot be had or are refused, or its certificate is. That says nothing of its workloads.
    Credentials,
    /// No agent answers for it. Its workloads may be fine.
    Disconnected,
}

impl Health {
    #[must_use]
    pub fn after(self, answered: bool) -> Self {
        match self {
            _ if answered => Self::Healthy,
            Self::Healthy => Self::Suspect,
            Self::Unknown | Self::Suspect => Self::Unhealthy { failures: 1 },
            Self::Unhealthy { failures } => {
                Self::Unhealthy { failures: failures.saturating_add(1) }
            }
        }
    }

    /// Whether discovery and the list/watch loops run.
    pub fn syncs(self) -> bool {
        matches!(self, Self::Healthy | Self::Suspect)
    }

    /// The pause before the next probe. `interval` is that of a healthy member.
    pub fn next_probe(self, interval: Duration) -> Duration {
        match self {
            Self::Unknown => Duration::ZERO,
            Self::Healthy => interval,
            Self::Suspect => interval.min(FIRST_BACKOFF),
            Self::Unhealthy { failures } => FIRST_BACKOFF
                .saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)))
                .min(MAX_BACKOFF),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_last_two_probes_decide_and_a_recovery_is_seen_within_the_longest_backoff(
            probes in prop::collection::vec(prop::bool::weighted(0.3), 1..60),
            interval in (1..600_000_u64).prop_map(Duration::from_millis),
        ) {
            let mut health = Health::Unknown;
            for (count, answered) in probes.iter().enumerate() {
                health = health.after(*answered);
                prop_assert_eq!(health.syncs(), probes[count.saturating_sub(1)..=count].contains(&true));
                let pause = health.next_probe(interval);
                let allowed = if health.syncs() { Duration::ZERO..=interval } else { FIRST_BACKOFF..=MAX_BACKOFF };
                prop_assert!(allowed.contains(&pause), "{:?} after {:?}", pause, health);
            }
        }
    }

    #[test]
    fn only_two_lost_probes_in_a_row_stop_a_running_member() {
        for (case, probes, syncs) in [
            ("not probed", &[][..], false),
            ("never answered", &[false], false),
            ("one lost", &[true, false], true),
            ("every other lost", &[true, false, true, false], true),
            ("two lost", &[true, false, false], false),
            ("back", &[true, false, false, false, true], true),
        ] {
            let health =
                probes.iter().fold(Health::Unknown, |health, &answered| health.after(answered));
            assert_eq!(health.syncs(), syncs, "{case}");
        }
    }

    #[test]
    fn a_stopped_member_is_probed_seldom_whatever_the_interval() {
        for interval in [1, 200, 2000, 60_000].map(Duration::from_millis) {
            let mut health = Health::Healthy;
            let mut elapsed = Duration::ZERO;
            let mut probes = 0;
            while elapsed <= Duration::from_secs(15) {
                health = health.after(false);
                elapsed += health.next_probe(interval);
                probes += 1;
            }
            assert!(probes <= 6, "{probes} probes at an interval of {interval:?}");
        }
    }

    #[test]
    fn the_backoff_stays_at_five_seconds() {
        let health = Health::Unhealthy { failures: u32::MAX }.after(false);
        assert_eq!(health.next_probe(Duration::from_secs(60)), Duration::from_secs(5));
    }
}
