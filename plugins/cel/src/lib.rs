//! The built-in `cel` plugin: a filter, a predicate or an audit made of expressions.
//!
//! One component exports all three worlds, so that the binary holds one CEL engine. The host tells by the settings
//! which it is to be.

mod audit;
mod filter;
mod gate;

use std::num::NonZeroU32;

use moorline_sdk::audit::{Audit, Finding};
use moorline_sdk::predicate::{Binding, Placement, Predicate, Timing};
use moorline_sdk::transform::{Context, Transform, Verdict};
use moorline_sdk::{Member, Object, Result};
use serde::Deserialize;

use self::audit::{Rule, Rules};
use self::filter::Filter;
use self::gate::{Gate, Question};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings {
    /// Objects for which this is false are dropped.
    keep: Option<String>,
    /// Objects for which this is true are dropped.
    drop: Option<String>,
    may_sync: Option<Question>,
    may_place: Option<Question>,
    may_write: Option<Question>,
    /// How often a hold that depends on `now` is asked again.
    recheck_seconds: Option<NonZeroU32>,
    #[serde(default, deserialize_with = "moorline_sdk::written")]
    findings: Option<Vec<Rule>>,
}

struct Cel {
    filter: Filter,
    gate: Gate,
    audit: Rules,
}

impl Transform for Cel {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self> {
        let Settings { keep, drop, may_sync, may_place, may_write, recheck_seconds, findings } =
            settings;
        let is_filter = keep.is_some() || drop.is_some();
        let is_gate = may_sync.is_some() || may_place.is_some() || may_write.is_some();
        if [is_filter, is_gate, findings.is_some()].iter().filter(|it| **it).count() != 1 {
            return Err("set `keep` or `drop` to an expression for a filter, or else `maySync`, `mayPlace` or `mayWrite` for a predicate, or else `findings` for an audit".into());
        }
        if !is_gate && recheck_seconds.is_some() {
            return Err("`recheckSeconds` is for a predicate; remove it".into());
        }
        Ok(Self {
            filter: Filter::new(keep, drop)?,
            gate: Gate::new(may_sync, may_place, may_write, recheck_seconds)?,
            audit: Rules::new(findings)?,
        })
    }

    fn apply(&self, object: &Object, context: &Context) -> Result<Verdict> {
        self.filter.apply(object, context)
    }
}

impl Predicate for Cel {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self> {
        Transform::new(settings)
    }

    fn may_sync(&self, binding: &Binding, now: u64) -> Result<Timing> {
        self.gate.may_sync(binding, now)
    }

    fn may_place(&self, binding: &Binding, member: &Member) -> Result<Placement> {
        self.gate.may_place(binding, member)
    }

    fn may_write(
        &self,
        binding: &Binding,
        member: &Member,
        placed: &[Member],
        now: u64,
    ) -> Result<Timing> {
        self.gate.may_write(binding, member, placed, now)
    }
}

impl Audit for Cel {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self> {
        Transform::new(settings)
    }

    fn inspect(&self, object: &Object, member: &Member) -> Result<Vec<Finding>> {
        self.audit.inspect(object, member)
    }
}

moorline_sdk::export_transform!(Cel);
moorline_sdk::__export_interface!(Cel, inspection, export_inspection_interface);
moorline_sdk::__export_interface!(Cel, gate, export_gate_interface);
