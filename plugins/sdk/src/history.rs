//! What a storage backend adds to keep the past. `wit/history.wit` states the contract.

pub use crate::bindings::history::exports::moorline::plugin::history::{
    Budget, Change, ChangePage, Entry, Intent, Key, OpenSeries, Part, PartPage, PastObject,
    PastPage, Place, Placement, Prior, PriorPage, Recording, ResourceType, Scope, Series, Span,
    Timeline, Usage, Version,
};
use crate::bindings::history::exports::moorline::plugin::history::{Error, Guest};
use crate::export::{Exported, with_plugin};
use crate::storage::{self, Result};

/// Export it with [`export_history!`](crate::export_history), beside the backend itself.
pub trait History: 'static {
    /// Remembers what the next call, which is a commit, is to add to history.
    fn record(&mut self, recording: Recording);

    /// Says what is stored at the keys that some writes would change.
    fn priors(&mut self, part: Part, intents: Vec<Intent>, budget: Budget) -> Result<PriorPage>;

    /// Steps through the objects that have changed since a time.
    fn past(
        &mut self,
        of: ResourceType,
        time: u64,
        scopes: Vec<Scope>,
        name: Option<String>,
        after: Option<Key>,
        budget: Budget,
    ) -> Result<PastPage>;

    /// Steps backwards through a timeline.
    fn changes(&mut self, timeline: Timeline, before: Place, budget: Budget) -> Result<ChangePage>;

    /// Stores spans, and removes those that ended before `keep_since`.
    fn note_spans(&mut self, spans: Vec<(Span, Vec<ResourceType>)>, keep_since: u64) -> Result<()>;

    /// The spans about a type that began last.
    fn spans(
        &mut self,
        of: ResourceType,
        member: Option<String>,
        begun_by: u64,
        most: u32,
    ) -> Result<Vec<Span>>;

    /// How much history each type has.
    fn usages(&mut self) -> Result<Vec<Usage>>;

    /// Removes a type's earliest entries, and says whether more remain.
    fn trim(&mut self, of: ResourceType, through: u64, budget: Budget) -> Result<bool>;

    /// Steps through the parts.
    fn parts(&mut self, cursor: Option<u64>) -> Result<PartPage>;

    /// The first series of a part, from a key on.
    fn read_series(
        &mut self,
        part: Part,
        start: Option<Key>,
        budget: Budget,
    ) -> Result<Vec<Series>>;

    /// Replaces the content of some series, and moves them to the part with other filters.
    fn rewrite(&mut self, part: Part, filters: String, series: Vec<Series>) -> Result<()>;

    /// Removes a member's history, and says whether more remains.
    fn forget(&mut self, member: String, budget: Budget) -> Result<bool>;
}

type Answer<R> = std::result::Result<R, Error>;

fn call<T: History, R>(call: impl FnOnce(&mut T) -> Result<R>) -> Answer<R> {
    with_plugin(call).map_err(|error| match error {
        storage::Error::Expired => Error::Expired,
        storage::Error::Unavailable(cause) => Error::Unavailable(cause),
        storage::Error::Failed(cause) => Error::Failed(cause),
        storage::Error::Full => Error::Unavailable("it is full".into()),
        other => Error::Failed(other.to_string()),
    })
}

impl<T: History> Guest for Exported<T> {
    fn record(recording: Recording) {
        with_plugin(|plugin: &mut T| plugin.record(recording));
    }

    fn priors(part: Part, intents: Vec<Intent>, budget: Budget) -> Answer<PriorPage> {
        call(|plugin: &mut T| plugin.priors(part, intents, budget))
    }

    fn past(
        of: ResourceType,
        time: u64,
        scopes: Vec<Scope>,
        name: Option<String>,
        after: Option<Key>,
        budget: Budget,
    ) -> Answer<PastPage> {
        call(|plugin: &mut T| plugin.past(of, time, scopes, name, after, budget))
    }

    fn changes(timeline: Timeline, before: Place, budget: Budget) -> Answer<ChangePage> {
        call(|plugin: &mut T| plugin.changes(timeline, before, budget))
    }

    fn note_spans(spans: Vec<(Span, Vec<ResourceType>)>, keep_since: u64) -> Answer<()> {
        call(|plugin: &mut T| plugin.note_spans(spans, keep_since))
    }

    fn spans(
        of: ResourceType,
        member: Option<String>,
        begun_by: u64,
        most: u32,
    ) -> Answer<Vec<Span>> {
        call(|plugin: &mut T| plugin.spans(of, member, begun_by, most))
    }

    fn usages() -> Answer<Vec<Usage>> {
        call(|plugin: &mut T| plugin.usages())
    }

    fn trim(of: ResourceType, through: u64, budget: Budget) -> Answer<bool> {
        call(|plugin: &mut T| plugin.trim(of, through, budget))
    }

    fn parts(cursor: Option<u64>) -> Answer<PartPage> {
        call(|plugin: &mut T| plugin.parts(cursor))
    }

    fn read_series(part: Part, start: Option<Key>, budget: Budget) -> Answer<Vec<Series>> {
        call(|plugin: &mut T| plugin.read_series(part, start, budget))
    }

    fn rewrite(part: Part, filters: String, series: Vec<Series>) -> Answer<()> {
        call(|plugin: &mut T| plugin.rewrite(part, filters, series))
    }

    fn forget(member: String, budget: Budget) -> Answer<bool> {
        call(|plugin: &mut T| plugin.forget(member, budget))
    }
}

impl From<ResourceType> for storage::ResourceType {
    fn from(ResourceType { group, version, plural }: ResourceType) -> Self {
        Self { group, version, plural }
    }
}

impl From<Scope> for storage::Scope {
    fn from(Scope { members, namespaces }: Scope) -> Self {
        Self { members, namespaces }
    }
}

impl From<Key> for storage::Key {
    fn from(Key { member, namespace, name }: Key) -> Self {
        Self { member, namespace, name }
    }
}

impl From<storage::Key> for Key {
    fn from(storage::Key { member, namespace, name }: storage::Key) -> Self {
        Self { member, namespace, name }
    }
}

impl From<Budget> for storage::Budget {
    fn from(Budget { items, bytes }: Budget) -> Self {
        Self { items, bytes }
    }
}

/// Exports [`History`] for the type that [`export_storage!`](crate::export_storage) exports.
#[macro_export]
macro_rules! export_history {
    ($plugin:ty) => {
        #[cfg(target_arch = "wasm32")]
        #[allow(unsafe_code)]
        const _: () = {
            type World = $crate::export::Exported<$plugin>;
            $crate::bindings::history::export_history_interface!(World with_types_in $crate::bindings::history);
        };
    };
}
