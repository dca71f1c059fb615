//! Spaces evictions out. It does no I/O, and is told the time.

use std::collections::HashMap;
use std::time::Duration;

use moorline_core::id::Id;

/// A turn that has not been taken by then is lost, so that turns cannot pile up behind the brake.
const TURN_LASTS: Duration = Duration::from_secs(5);

/// The default has no limit.
#[derive(Default)]
pub struct EvictionRate {
    interval: Duration,
    next_free: Duration,
    turns: HashMap<Id, Duration>,
}

impl EvictionRate {
    pub fn per_second(rate: f64) -> Self {
        Self { interval: Duration::from_secs_f64(rate.recip()), ..Self::default() }
    }

    /// Takes the template's turn, or says how long it is until then.
    pub fn take_turn(&mut self, id: &Id, now: Duration) -> Result<(), Duration> {
        if self.next_free + TURN_LASTS < now {
            self.turns.clear();
        }
        let turn =
            self.turns.remove(id).filter(|turn| *turn + TURN_LASTS >= now).unwrap_or_else(|| {
                let turn = self.next_free.max(now);
                self.next_free = turn + self.interval;
                turn
            });
        // Timers are no finer than this.
        if turn <= now + Duration::from_millis(1) {
            return Ok(());
        }
        self.turns.insert(id.clone(), turn);
        Err(turn - now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_keeps_its_turn_and_unused_turns_do_not_come_all_at_once() {
        let mut rate = EvictionRate::per_second(0.5);
        let mut take = |name, second| {
            let turn = rate.take_turn(&Id::named("Node", name), Duration::from_secs(second));
            turn.err().map(|wait| wait.as_secs())
        };
        assert_eq!(
            [take("a", 100), take("b", 100), take("c", 100), take("d", 100)],
            [None, Some(2), Some(4), Some(6)]
        );
        assert_eq!([take("c", 101), take("b", 102)], [Some(3), None]);
        assert_eq!([take("c", 200), take("d", 200)], [None, Some(2)]);
    }
}
