//! The hub: where the operator declares objects, be it a Kubernetes API server or a folder.
//!
//! A controller follows the objects that it needs, reconciles whenever it is woken, and writes back through the same
//! few calls on either kind. The crate also has what is declared about members (`members`, `import`) and how each is doing
//! (`member_state`). It does not know how a member is mirrored, or where a template goes.
//!
//! # Guarantees
//!
//! - A view changes only by a complete read or an event. While the hub is down or a file is broken, its last good
//!   objects stay. For a host that propagates, a folder's views change only to a whole reading.
//! - A view confirms a deletion only if it was seen to happen, or held through the folder's rules on absence.
//! - Every write names the object's UID, so it never reaches another object of the same name.

pub mod admin;
mod cluster;
pub mod database;
pub mod deliveries;
mod dry_run;
mod event;
mod folder;
mod follow;
mod handle;
pub mod import;
pub mod lookups;
pub mod member_state;
pub mod members;
pub mod metrics;
mod overlay;
pub mod records;
pub mod render;
mod report;
mod settings;
pub mod status;
mod view;
mod view_writer;
mod write;

pub use self::handle::{Following, Hub};
pub use self::report::{Progress, Report};
pub use self::settings::{Location, Settings};
pub use self::view::{Selector, View, filled_in, is_deleting, labels_of, name_of, uid_of};

#[cfg(any(test, feature = "testing"))]
pub use self::folder::in_memory;
