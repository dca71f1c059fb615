//! Answers the lookups of plugins from the mirror and the hub, and tells whoever asked when an answer has changed.
//!
//! # Guarantees
//!
//! - A source that is out of date, or has not been listed, gives an error and never an empty answer.
//! - A change that comes during or after a lookup is noticed, for as long as its [`Tracker`] remembers the lookup.
//! - Filters cannot make each other run without end.
//! - Nothing runs until a plugin makes a lookup.

mod cycles;
mod service;
mod sources;
mod topic;
mod tracker;

pub use self::service::Lookups;
pub use self::tracker::Tracker;
