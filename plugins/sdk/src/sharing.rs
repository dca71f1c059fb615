//! What a storage backend adds so that several hosts can use one store. `wit/sharing.wit` states the contract.

pub use crate::bindings::sharing::exports::moorline::plugin::sharing::{
    Activity, Note, NotePage, ResourceType, Standing,
};
use crate::bindings::sharing::exports::moorline::plugin::sharing::{Error, Guest};
use crate::export::{Exported, with_plugin};
use crate::storage::{self, Result};

/// Export it with [`export_sharing!`](crate::export_sharing), beside the backend itself.
pub trait Sharing: 'static {
    /// Remembers a revision that the store must have in its history for the next call to go ahead; 0 for none.
    fn expect(&mut self, revision: u64);

    /// How the store is, and what has happened to it since a revision.
    fn news(&self, since: u64) -> Result<Standing>;

    /// Raises a member's fence, and then returns its checkpoints.
    fn claim(&self, member: String, fence: u64) -> Result<Vec<(ResourceType, String)>>;

    /// Stores notes for the other hosts.
    fn leave_notes(&self, notes: Vec<Note>) -> Result<()>;

    /// Steps through the notes whose serial is above `after`.
    fn notes(&self, after: u64) -> Result<NotePage>;

    /// Reserves the store for one tenant, or returns the one that has it.
    fn reserve(&self, tenant: String, milliseconds: u32) -> Result<Option<String>>;
}

fn call<T: Sharing, R>(call: impl FnOnce(&T) -> Result<R>) -> std::result::Result<R, Error> {
    with_plugin(|plugin: &mut T| call(plugin)).map_err(|error| match error {
        storage::Error::Fenced => Error::Fenced,
        storage::Error::Unavailable(cause) => Error::Unavailable(cause),
        storage::Error::Failed(cause) => Error::Failed(cause),
        storage::Error::Full => Error::Unavailable("it is full".into()),
        other => Error::Failed(other.to_string()),
    })
}

impl<T: Sharing> Guest for Exported<T> {
    fn expect(revision: u64) {
        with_plugin(|plugin: &mut T| plugin.expect(revision));
    }

    fn news(since: u64) -> std::result::Result<Standing, Error> {
        call(|plugin: &T| plugin.news(since))
    }

    fn claim(
        member: String,
        fence: u64,
    ) -> std::result::Result<Vec<(ResourceType, String)>, Error> {
        call(|plugin: &T| plugin.claim(member, fence))
    }

    fn leave_notes(notes: Vec<Note>) -> std::result::Result<(), Error> {
        call(|plugin: &T| plugin.leave_notes(notes))
    }

    fn notes(after: u64) -> std::result::Result<NotePage, Error> {
        call(|plugin: &T| plugin.notes(after))
    }

    fn reserve(tenant: String, milliseconds: u32) -> std::result::Result<Option<String>, Error> {
        call(|plugin: &T| plugin.reserve(tenant, milliseconds))
    }
}

/// Exports [`Sharing`] for the type that [`export_storage!`](crate::export_storage) exports.
#[macro_export]
macro_rules! export_sharing {
    ($plugin:ty) => {
        #[cfg(target_arch = "wasm32")]
        #[allow(unsafe_code)]
        const _: () = {
            type World = $crate::export::Exported<$plugin>;
            $crate::bindings::sharing::export_sharing_interface!(World with_types_in $crate::bindings::sharing);
        };
    };
}
