//! The mirror at past moments must be what the members held then.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::Value;

use super::check::same;
use super::kinds::{Kind, served};
use crate::{Api, objects};

/// A time at which the mirror was equal to the members, and what it held.
pub struct Moment {
    time: Timestamp,
    held: Vec<(Kind, BTreeMap<String, Value>)>,
}

impl Moment {
    /// Nothing may be changing.
    pub fn take(fleet: &Api) -> Result<Self> {
        let held = Kind::ALL
            .into_iter()
            .map(|kind| Ok((kind, comparable(served(fleet, &kind.everywhere())?))));
        let held = held.collect::<Result<_>>()?;
        Ok(Self { time: Timestamp::now(), held })
    }

    pub fn check(&self, fleet: &Api) -> Result<()> {
        for (kind, held) in &self.held {
            let path = format!("{}?at={}", kind.everywhere(), self.time);
            let answer = fleet.raw(&path)?;
            let warnings = answer.header("warning").unwrap_or_default();
            if answer.status == 400 && answer.text().contains("the history of")
                || warnings.contains("is left out")
            {
                continue;
            }
            ensure!(answer.status == 200, "{path} answers {}", answer.text());
            same(&comparable(served(fleet, &path)?), held)
                .with_context(|| format!("the {kind:?}s at {}", self.time))?;
        }
        Ok(())
    }
}

/// Without what a later filter may have rewritten.
fn comparable(all: Vec<Value>) -> BTreeMap<String, Value> {
    let mut by_key = BTreeMap::new();
    for mut object in all {
        object.as_object_mut().and_then(|it| it.remove("marks"));
        let member = objects::member(&object).to_owned();
        by_key.extend(
            objects::comparable(vec![object])
                .into_iter()
                .map(|(key, it)| (format!("{member}/{key}"), it)),
        );
    }
    by_key
}
