//! Scorers, which rank the members that a placement admits.

use serde::de::DeserializeOwned;

use crate::bindings::scoring::exports::moorline::plugin::scoring::{self, Guest};
use crate::export::{Exported, explain, with_plugin};
pub use crate::predicate::Binding;
use crate::{GroupKind, Member, Object, Result};

/// A scorer. Export it with [`export_scorer!`](crate::export_scorer).
pub trait Scorer: Sized + 'static {
    /// What the operator may set. Unknown keys are refused.
    type Settings: DeserializeOwned;

    /// A JSON Schema of the settings. The host checks them against it, and `moorline plugin inspect` shows it.
    fn settings_schema() -> Option<&'static str> {
        None
    }

    /// The kinds of template whose members the scorer ranks; empty for all.
    fn matches() -> Vec<GroupKind> {
        Vec::new()
    }

    /// Checks the settings. An error keeps the scorer from running.
    fn new(settings: Self::Settings) -> Result<Self>;

    /// One score for each member, in the same order. Higher is better, and the scores of all scorers add up.
    fn score(&self, binding: &Binding, members: &[Member]) -> Result<Vec<i32>>;
}

impl<T: Scorer> Guest for Exported<T> {
    fn score(binding: scoring::Binding, members: Vec<Member>) -> Result<Vec<i32>, String> {
        let object = Object { header: binding.header, bytes: binding.object };
        let binding = Binding { object, template: binding.template };
        with_plugin(|plugin: &mut T| plugin.score(&binding, &members)).map_err(explain)
    }
}

/// Exports a type that implements [`Scorer`] as this crate's plugin.
#[macro_export]
macro_rules! export_scorer {
    ($plugin:ty) => {
        $crate::__export_world!(
            $plugin,
            $crate::scorer::Scorer,
            scoring,
            export_scoring_interface,
            <$plugin as $crate::scorer::Scorer>::matches()
        );
    };
}
