//! Keeps the hub's templates in the members that their policies choose.
//!
//! ```text
//! reader ─ snapshot ─ bind ─ store (bindings, Works) ─ apply ─ member
//!                       └──────────── status ────────────┘
//! ```
//!
//! The decisions themselves are in the crate `moorline-rules`, and the order of deletions in the client's `teardown`.
//! This crate does not know the mirror or the API. It never reads mirrored objects, since those have been filtered;
//! only plugins may, through lookups.
//!
//! # Guarantees
//!
//! - What a member gets comes from one whole snapshot. While there is none, only drift is repaired.
//! - A Work is stored before its object is written, and is deleted only after its object has gone.
//! - A member that is held keeps the manifest that was last released to it.
//! - A member loses nothing until those that take it over are healthy. With `purgeMode: Directly` it is the other way round:
//!   none takes over until the old copy has gone, or its member has been declared lost.
//! - Nothing is withdrawn because of a failure or a stale view. Many withdrawals at once wait for the operator.
//! - Members are read before they are written, and never go back to an earlier revision.

mod annotations;
mod apply;
mod availability;
mod bind;
pub mod binding;
mod bundles;
mod capacity;
mod concealment;
mod control;
mod crd_check;
mod deliveries;
mod event_log;
mod eviction_rate;
pub mod explain;
mod interpretation;
mod inventory;
mod kinds;
mod late_creates;
mod maintenance;
mod matrix;
mod members;
pub mod metrics;
mod names;
mod ownership;
pub mod plan;
pub mod policies;
mod propagator;
mod publisher;
mod reader;
pub mod rebalancer;
mod reconcile_results;
mod report;
mod rollout;
mod secrets;
mod services;
mod sessions;
mod settings;
mod setup;
#[cfg(test)]
mod simulation;
mod snapshot;
mod start;
pub mod status;
mod store;
mod task;
mod template_status;
mod turns;
mod typo_hints;
mod undelivered;
mod unsupported;
mod unverified;
pub mod work;

pub use self::services::Services;
pub use self::settings::Settings;
pub use self::setup::Setup;
pub use self::start::run;
