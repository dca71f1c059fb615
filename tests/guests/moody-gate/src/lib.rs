//! Holds one member, refuses it, or traps at every question, as its settings ask.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use moorline_sdk::predicate::{Binding, Placement, Predicate, Timing};
use moorline_sdk::{Member, Result};
use serde::Deserialize;

#[derive(Deserialize)]
struct MoodyGate {
    member: String,
    mode: Mode,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Hold,
    Refuse,
    /// Refuses a few times, each for a moment.
    Dither,
    Trap,
}

impl MoodyGate {
    fn objects(&self, mode: Mode, member: Option<&Member>) -> bool {
        assert!(self.mode != Mode::Trap, "asked to trap");
        self.mode == mode && member.is_some_and(|member| member.name == self.member)
    }

    fn timing(&self, member: Option<&Member>) -> Timing {
        match self.objects(Mode::Hold, member) {
            true => Timing::hold(format!("asked to hold {}", self.member)),
            false => Timing::Proceed("in a good mood".into()),
        }
    }
}

impl Predicate for MoodyGate {
    type Settings = Self;

    fn new(settings: Self) -> Result<Self> {
        Ok(settings)
    }

    fn may_sync(&self, _: &Binding, _: u64) -> Result<Timing> {
        Ok(self.timing(None))
    }

    fn may_place(&self, _: &Binding, member: &Member) -> Result<Placement> {
        static ASKED: AtomicUsize = AtomicUsize::new(0);
        if self.objects(Mode::Dither, Some(member)) && ASKED.fetch_add(1, Ordering::Relaxed) < 8 {
            return Ok(Placement::refuse_for(Duration::from_millis(100), "asked to dither"));
        }
        Ok(match self.objects(Mode::Refuse, Some(member)) {
            true => Placement::Refuse(format!("asked to refuse {}", self.member)),
            false => Placement::Allow("in a good mood".into()),
        })
    }

    fn may_write(&self, _: &Binding, member: &Member, _: &[Member], _: u64) -> Result<Timing> {
        Ok(self.timing(Some(member)))
    }
}

moorline_sdk::export_predicate!(MoodyGate);
