//! A sink that takes every event and does nothing with it, to show what delivery itself costs.

use moorline_sdk::sink::{Event, Sink};
use moorline_sdk::{NoSettings, Result};

struct Discard;

impl Sink for Discard {
    type Settings = NoSettings;

    fn new(_: NoSettings) -> Result<Self> {
        Ok(Self)
    }

    fn deliver(&self, _: &[Event]) -> Result<()> {
        Ok(())
    }
}

moorline_sdk::export_sink!(Discard);
