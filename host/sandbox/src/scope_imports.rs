//! The host's side of `lookup`, `question` and `counters`.

use std::time::Duration;

use crate::bindings::imports::{counters, lookup, question};
use crate::bindings::wit::Member;
use crate::scope::{CallScope, LookupCaller};
use crate::state::State;

fn not_here() -> lookup::Error {
    let why = "only a filter, a predicate, a scorer, a sink or an audit can make a lookup, and not while it is being configured";
    lookup::Error::Denied(why.into())
}

impl lookup::Host for State {
    async fn find(&mut self, query: lookup::Query) -> Result<Vec<Vec<u8>>, lookup::Error> {
        let setup = &self.context.setup;
        let CallScope { lookups, filtering, .. } = &self.scope;
        let caller = LookupCaller {
            grant: &setup.grants.lookups,
            filtering: filtering.as_ref(),
            max_bytes: setup.limits.result.0,
        };
        lookups.clone().ok_or_else(not_here)?.find(query, caller).await
    }

    fn members(&mut self) -> Result<Vec<Member>, lookup::Error> {
        Ok(self.scope.lookups.as_ref().ok_or_else(not_here)?.members())
    }
}

impl question::Host for State {
    fn manifest(&mut self) -> Option<Vec<u8>> {
        self.scope.question.as_ref()?.read_manifest()
    }

    fn ask_again_in(&mut self, milliseconds: u64) {
        if let Some(question) = &self.scope.question {
            question.set_ask_again_in(Duration::from_millis(milliseconds));
        }
    }
}

impl counters::Host for State {
    fn add(&mut self, name: String, amount: u64) {
        if !self.context.setup.stats.add_to_counter(name, amount) {
            self.context.warn(
                "a counter is dropped; use at most 64 names, each of 1 to 63 letters, digits, `-` and `_`",
            );
        }
    }
}
