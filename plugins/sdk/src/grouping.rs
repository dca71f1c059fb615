//! What a storage backend adds to count objects in groups. `wit/grouping.wit` states the contract.

use crate::bindings::grouping::exports::moorline::plugin::grouping::Guest;
pub use crate::bindings::grouping::exports::moorline::plugin::grouping::{
    Group, Request, ResourceType, Scope, TermTest,
};
use crate::export::{Exported, with_plugin};
use crate::storage::{self, Result};

/// Export it with [`export_grouping!`](crate::export_grouping), beside the backend itself.
pub trait Grouping: 'static {
    /// After an error, the host counts the objects itself.
    fn count_groups(&self, request: Request) -> Result<Vec<Group>>;
}

impl<T: Grouping> Guest for Exported<T> {
    fn count_groups(request: Request) -> Option<Vec<Group>> {
        with_plugin(|plugin: &mut T| plugin.count_groups(request).ok())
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

/// Exports [`Grouping`] for the type that [`export_storage!`](crate::export_storage) exports.
#[macro_export]
macro_rules! export_grouping {
    ($plugin:ty) => {
        #[cfg(target_arch = "wasm32")]
        #[allow(unsafe_code)]
        const _: () = {
            type World = $crate::export::Exported<$plugin>;
            $crate::bindings::grouping::export_grouping_interface!(World with_types_in $crate::bindings::grouping);
        };
    };
}
