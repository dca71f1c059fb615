//! An open watch, read one line at a time. It reads only when asked, and hangs up when dropped.

use std::io::{BufRead, BufReader};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use ureq::BodyReader;

use crate::{TIMEOUT, objects};

pub struct Watch(BufReader<BodyReader<'static>>);

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Event {
    /// `ADDED`, `MODIFIED`, `DELETED`, `BOOKMARK` or `ERROR`.
    #[serde(rename = "type")]
    pub kind: String,
    pub object: Value,
}

impl Event {
    /// Such as `ADDED web`.
    pub fn summary(&self) -> String {
        format!("{} {}", self.kind, objects::name(&self.object)).trim_end().to_owned()
    }
}

impl Watch {
    pub(crate) fn new(body: BodyReader<'static>) -> Self {
        Self(BufReader::new(body))
    }

    /// The next event, or `None` if the server ended the stream cleanly.
    pub fn read(&mut self) -> Result<Option<Event>> {
        let mut line = String::new();
        if self.0.read_line(&mut line).context("reading a watch")? == 0 {
            return Ok(None);
        }
        serde_json::from_str(&line).with_context(|| format!("not a watch event: {line}"))
    }

    /// The next event, which must come.
    pub fn event(&mut self) -> Result<Event> {
        self.read()?.context("the watch ended")
    }

    /// All events up to and including the first that `is_last` accepts.
    ///
    /// To show that something makes no event, cause a later one and look at what came before it.
    pub fn until(&mut self, mut is_last: impl FnMut(&Event) -> bool) -> Result<Vec<Event>> {
        let start = Instant::now();
        let mut events = Vec::new();
        let seen = |events: &[Event]| {
            format!("after {:?}", events.iter().map(Event::summary).collect::<Vec<_>>())
        };
        loop {
            let event = self.event().with_context(|| seen(&events))?;
            let done = is_last(&event);
            ensure!(
                done || event.kind != "ERROR",
                "the watch failed with {} {}",
                event.object,
                seen(&events)
            );
            events.push(event);
            if done {
                return Ok(events);
            }
            ensure!(start.elapsed() < TIMEOUT, "the awaited event did not come {}", seen(&events));
        }
    }
}
