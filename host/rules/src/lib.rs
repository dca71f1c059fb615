//! The decisions of propagation: which policy claims a template, where it goes, how it is changed for
//! each member, and what the members' copies say about it. It knows no hub, no connection and no plugin.
//!
//! # Guarantees
//!
//! - There is no I/O and no clock: the same arguments give the same answer.
//! - No message quotes a value of a template or of an override, as either may be a secret.

pub mod annotations;
pub mod availability;
pub mod bundle;
pub mod capacity;
mod conditions;
pub mod empty_lists;
pub mod failover;
pub mod fields;
pub mod json;
pub mod kinds;
pub mod member;
pub mod overrides;
pub mod placement;
pub mod policy;
mod policy_spec;
pub mod quantity;
pub mod schedule;
pub mod selector;
pub mod taint_policy;
pub mod typos;

mod shape;
mod webster;
