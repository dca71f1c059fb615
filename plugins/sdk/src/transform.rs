//! Filters, which change or drop objects on their way into storage or out to a member.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::filter::exports::moorline::plugin::filter::Guest;
pub use crate::bindings::filter::exports::moorline::plugin::filter::{Direction, Verdict};
use crate::export::{Exported, explain, with_plugin};
use crate::{GroupKind, Header, Member, Object, Result};

/// A transform filter. Export it with [`export_transform!`](crate::export_transform).
pub trait Transform: Sized + 'static {
    /// What the operator may set. Unknown keys are refused.
    type Settings: DeserializeOwned;

    /// A JSON Schema of the settings. The host checks them against it, and `moorline plugin inspect` shows it.
    fn settings_schema() -> Option<&'static str> {
        None
    }

    /// The kinds that the filter wants to see; empty for all.
    fn matches() -> Vec<GroupKind> {
        Vec::new()
    }

    /// The directions that the filter is meant for. It runs in all of them, unless the operator chooses among them.
    ///
    /// With none, it is inbound unless the operator says otherwise.
    fn directions() -> Vec<Direction> {
        Vec::new()
    }

    /// Checks the settings. An error keeps the filter from running.
    fn new(settings: Self::Settings) -> Result<Self>;

    /// Judges one object. After an error it is neither stored nor sent, and is tried again later.
    fn apply(&self, object: &Object, context: &Context) -> Result<Verdict>;
}

/// Where an object is going.
#[derive(Clone, Debug, PartialEq)]
pub struct Context {
    /// Into storage, or out to the member.
    pub direction: Direction,
    /// The member that the object comes from or goes to.
    pub member: Member,
}

impl Context {
    /// For a test: an object that comes from this member.
    pub fn inbound(member: &str) -> Self {
        Self { direction: Direction::Inbound, member: Member::new(member, &[]) }
    }

    /// For a test: an object that goes to this member.
    pub fn outbound(member: &str) -> Self {
        Self { direction: Direction::Outbound, member: Member::new(member, &[]) }
    }
}

impl Verdict {
    /// Replaces the object with this one.
    pub fn replace(object: &impl Serialize) -> Result<Self> {
        Ok(Self::Replace(serde_json::to_vec(object)?))
    }
}

impl<T: Transform> Guest for Exported<T> {
    fn apply(
        header: Header,
        bytes: Vec<u8>,
        direction: Direction,
        member: Member,
    ) -> Result<Verdict, String> {
        with_plugin(|plugin: &mut T| {
            plugin.apply(&Object { header, bytes }, &Context { direction, member })
        })
        .map_err(explain)
    }
}

/// Exports a type that implements [`Transform`] as this crate's plugin.
#[macro_export]
macro_rules! export_transform {
    ($plugin:ty) => {
        $crate::__export_world!(
            $plugin,
            $crate::transform::Transform,
            filter,
            export_filter_interface,
            <$plugin as $crate::transform::Transform>::matches(),
            <$plugin as $crate::transform::Transform>::directions()
        );
    };
}
