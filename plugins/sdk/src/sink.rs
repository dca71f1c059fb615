//! Sinks, which get the mirror's changes after they are stored.
//!
//! The events of each type of object begin with an [`Event::Reset`], and the objects that the mirror had then follow as
//! [`Action::Present`]. After that come its changes, and an [`Event::Complete`] once the mirror has listed the members.
//! A sink that only reports changes can ignore all three.

use serde::de::DeserializeOwned;

use crate::bindings::delivery::exports::moorline::plugin::delivery::{self, Guest};
pub use crate::bindings::delivery::exports::moorline::plugin::delivery::{
    Action, Completion, ObjectType, Reset, ResetReason,
};
use crate::export::{Exported, explain, with_plugin};
use crate::{GroupKind, Member, Object, Result};

/// A sink. Export it with [`export_sink!`](crate::export_sink).
pub trait Sink: Sized + 'static {
    /// What the operator may set. Unknown keys are refused.
    type Settings: DeserializeOwned;

    /// A JSON Schema of the settings. The host checks them against it, and `moorline plugin inspect` shows it.
    fn settings_schema() -> Option<&'static str> {
        None
    }

    /// The kinds that the sink wants to get; empty for all.
    fn matches() -> Vec<GroupKind> {
        Vec::new()
    }

    /// Checks the settings. An error keeps the sink from running.
    fn new(settings: Self::Settings) -> Result<Self>;

    /// Takes a batch. Return only once its events are safe: after an error they are given again.
    fn deliver(&self, events: &[Event]) -> Result<()>;
}

/// One thing that a sink is told.
#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "nearly all events are of the large kind")]
pub enum Event {
    /// News of one object.
    Object(ObjectEvent),
    /// A type starts over. What the sink knows of it may be out of date.
    Reset(Reset),
    /// Every object of a type has been given since its last reset. One that has not been given is gone.
    Complete(Completion),
}

/// News of one object.
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectEvent {
    /// What has happened.
    pub action: Action,
    /// The member that has the object.
    pub member: Member,
    /// The revision of the change; for [`Action::Present`], that of the reset.
    pub revision: u64,
    /// The object; for [`Action::Deleted`], its last stored version.
    pub object: Object,
    /// For [`Action::Modified`], the version before.
    pub previous: Option<Object>,
}

impl ObjectEvent {
    /// Makes an event for a test.
    pub fn new(action: Action, member: &str, json: impl Into<Vec<u8>>) -> Self {
        let member = Member::new(member, &[]);
        Self { action, member, revision: 1, object: Object::from_json(json), previous: None }
    }
}

impl Event {
    fn lift(event: delivery::Event) -> Self {
        match event {
            delivery::Event::Reset(reset) => Self::Reset(reset),
            delivery::Event::Complete(completion) => Self::Complete(completion),
            delivery::Event::Object(event) => Self::Object(ObjectEvent {
                action: event.action,
                member: event.member,
                revision: event.revision,
                previous: event
                    .previous
                    .map(|bytes| Object { header: event.header.clone(), bytes }),
                object: Object { header: event.header, bytes: event.object },
            }),
        }
    }
}

impl<T: Sink> Guest for Exported<T> {
    fn deliver(events: Vec<delivery::Event>) -> Result<(), String> {
        let events: Vec<_> = events.into_iter().map(Event::lift).collect();
        with_plugin(|plugin: &mut T| plugin.deliver(&events)).map_err(explain)
    }
}

/// Exports a type that implements [`Sink`] as this crate's plugin.
#[macro_export]
macro_rules! export_sink {
    ($plugin:ty) => {
        $crate::__export_world!(
            $plugin,
            $crate::sink::Sink,
            delivery,
            export_delivery_interface,
            <$plugin as $crate::sink::Sink>::matches()
        );
    };
}
