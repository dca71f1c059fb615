//! Decides which Leases have run out, by this host's clock alone. It does no I/O.
//!
//! A Lease that looks unchanged may only be one whose changes have yet to arrive. The hub's events come in order, so once
//! this host sees a renewal of its own, it has seen all that happened before it sent that. Time counts up to there.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

const MAX_AWAITED: usize = 16;

pub struct Liveness {
    /// Of this host's own Lease.
    duration: Duration,
    /// The mark of each renewal that has not come back, and when it was sent.
    awaited: VecDeque<(String, Instant)>,
    /// When the last one that has was sent.
    horizon: Option<Instant>,
    /// Each Lease's version, and since when it has had that.
    seen: HashMap<String, (String, Instant)>,
}

impl Liveness {
    pub fn new(duration: Duration) -> Self {
        Self { duration, awaited: VecDeque::new(), horizon: None, seen: HashMap::new() }
    }

    pub fn sent(&mut self, mark: &str, now: Instant) {
        self.awaited.truncate(MAX_AWAITED);
        self.awaited.push_front((mark.to_owned(), now));
    }

    /// `own` is the mark on this host's Lease, and `leases` the name and version of each that is renewed.
    pub fn observe<'a>(
        &mut self,
        own: Option<&str>,
        leases: impl Iterator<Item = (&'a str, &'a str)>,
        now: Instant,
    ) {
        if let Some(place) = self.awaited.iter().position(|(mark, _)| Some(mark.as_str()) == own) {
            let sent = self.awaited[place].1;
            self.awaited.truncate(place);
            // What kept this host from renewing may have kept the others too.
            if self.horizon.replace(sent).is_some_and(|last| sent - last > self.duration / 2) {
                self.seen.clear();
            }
        }
        let mut earlier = std::mem::take(&mut self.seen);
        for (name, version) in leases {
            let unchanged = earlier.remove_entry(name).filter(|(_, (was, _))| was == version);
            let (name, since) =
                unchanged.unwrap_or_else(|| (name.to_owned(), (version.to_owned(), now)));
            self.seen.insert(name, since);
        }
    }

    /// Whether what this host sees of the hub is recent enough to act on.
    pub fn is_current(&self, now: Instant) -> bool {
        self.horizon.is_some_and(|horizon| now - horizon < self.duration / 2)
    }

    pub fn has_run_out(&self, lease: &str, duration: Duration) -> bool {
        self.seen
            .get(lease)
            .zip(self.horizon)
            .is_some_and(|((_, since), horizon)| horizon - *since > duration)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first second at which a Lease that never changes has run out, given when renewals are sent and come back.
    fn runs_out_at(renewals: impl IntoIterator<Item = (u64, u64)>) -> Option<u64> {
        let start = Instant::now();
        let duration = Duration::from_secs(10);
        let mut liveness = Liveness::new(duration);
        renewals.into_iter().find_map(|(sent, back)| {
            let mark = sent.to_string();
            liveness.sent(&mark, start + Duration::from_secs(sent));
            liveness.observe(
                Some(&mark),
                [("other", "1")].into_iter(),
                start + Duration::from_secs(back),
            );
            liveness.has_run_out("other", duration).then_some(back)
        })
    }

    #[test]
    fn a_lease_runs_out_only_while_this_host_would_have_seen_it_renewed() {
        let steady = |from: u64| (from..from + 30).step_by(2).map(|second| (second, second));
        assert_eq!(runs_out_at(steady(0)), Some(12));
        assert_eq!(runs_out_at([(0, 0), (2, 60)]), None, "paused, with old events still to read");
        assert_eq!(
            runs_out_at([(0, 0)].into_iter().chain(steady(60))),
            Some(72),
            "the hub was down for all"
        );
    }
}
