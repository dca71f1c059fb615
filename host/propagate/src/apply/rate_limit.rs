//! When one object may be written again, and how long it has been waiting. It does no I/O.

use std::collections::HashMap;
use std::time::Duration;

use moorline_core::id::Id;
use smol_str::SmolStr;
use tokio::time::Instant;

use super::repairs::Repair;
use crate::work::{OnConflict, Work};

/// A version is tried or repaired this often before the pauses begin, since a failure or drift may be a one-off.
const FREE_ATTEMPTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(60);
/// Attempts are forgotten after this long without one.
const CALM: Duration = Duration::from_secs(150);

#[derive(Default)]
pub struct RateLimiter {
    attempts: HashMap<Id, Attempts>,
    waiting_since: HashMap<Id, Instant>,
    tidied: Option<Instant>,
}

struct Attempts {
    version: (SmolStr, OnConflict),
    count: u32,
    last: Instant,
    /// What the last one has repaired.
    repair: Option<Repair>,
}

impl RateLimiter {
    /// Counts an attempt, or says how long it must wait.
    pub fn begin(&mut self, id: &Id, work: &Work, now: Instant) -> Result<(), Duration> {
        let version = (work.spec.workload.digest.clone(), work.spec.on_conflict);
        let earlier =
            self.attempts.get(id).filter(|held| held.version == version && now - held.last < CALM);
        let (count, pause) =
            earlier.map(|earlier| (earlier.count, earlier.pause(now))).unwrap_or_default();
        if !pause.is_zero() {
            return Err(pause);
        }
        self.attempts
            .insert(id.clone(), Attempts { version, count: count + 1, last: now, repair: None });
        Ok(())
    }

    /// The write of a new version has worked at once, which is not worth remembering for every object.
    pub fn note_new_version(&mut self, id: &Id) {
        if self.attempts.get(id).is_some_and(|attempts| attempts.count == 1) {
            self.forget(id);
        }
    }

    pub fn note_repair(&mut self, id: &Id, repair: Repair) {
        self.attempts.entry(id.clone()).and_modify(|attempts| attempts.repair = Some(repair));
    }

    pub fn repair(&self, id: &Id) -> Option<Repair> {
        self.attempts.get(id)?.repair.clone()
    }

    pub fn forget(&mut self, id: &Id) {
        self.attempts.remove(id);
    }

    pub fn pause(&self, id: &Id, now: Instant) -> Duration {
        self.attempts.get(id).map_or(Duration::ZERO, |attempts| attempts.pause(now))
    }

    pub fn waited(&mut self, id: &Id, now: Instant) -> Duration {
        now - *self.waiting_since.entry(id.clone()).or_insert(now)
    }

    /// Ends a wait if the object is now as it should be, and forgets what is long past.
    pub fn note(&mut self, id: &Id, is_applied: bool, now: Instant) {
        if is_applied {
            self.waiting_since.remove(id);
        }
        if self.tidied.is_none_or(|tidied| now - tidied > CALM) {
            self.tidied = Some(now);
            self.attempts.retain(|_, attempts| now - attempts.last < CALM);
            self.waiting_since.retain(|_, since| now - *since < CALM);
        }
    }
}

impl Attempts {
    fn pause(&self, now: Instant) -> Duration {
        let Some(doublings) = self.count.checked_sub(FREE_ATTEMPTS) else { return Duration::ZERO };
        (FIRST_PAUSE * (1 << doublings.min(16))).min(MAX_PAUSE).saturating_sub(now - self.last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::work::{self, WorkSpec};

    #[test]
    fn one_version_is_written_ever_more_rarely_and_a_new_one_at_once() {
        let mut rate_limiter = RateLimiter::default();
        let id = Id::default();
        let start = Instant::now();
        let mut work = Work::new(&work::info(), "", WorkSpec::default());
        let ticks = (0..3000).map(|tick| start + Duration::from_millis(100) * tick);
        let seconds: Vec<_> = ticks
            .filter(|now| rate_limiter.begin(&id, &work, *now).is_ok())
            .map(|now| (now - start).as_secs())
            .collect();
        assert_eq!(seconds, [0, 0, 0, 0, 1, 3, 7, 15, 31, 63, 123, 183, 243]);
        work.spec.workload.digest = "new".into();
        assert_eq!(rate_limiter.begin(&id, &work, start + Duration::from_secs(244)), Ok(()));
    }
}
