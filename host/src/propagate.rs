//! Keeps the hub's templates in the members that their policies choose.
//!
//! ```text
//! reader ─ snapshot ─ bind ─ books (bindings, Works) ─ apply ─ member
//!                       └──────────── status ────────────┘
//! ```
//!
//! The decisions themselves are in the crate `moorline-rules`, and the order of deletions in `teardown`.
//!
//! # Guarantees
//!
//! - What a member gets comes from one whole snapshot. While there is none, only drift is repaired.
//! - A Work is stored before its object is written, and is deleted only after its object has gone.
//! - A member that is held keeps the manifest that was last released to it.
//! - A member loses nothing until those that take it over are healthy.
//! - No failure and no doubt withdraws anything. An absence must settle, and many at once wait for the operator.
//! - Members are read before they are written, and never go back to an earlier revision.

mod annotations;
mod apply;
mod bind;
pub mod binding;
mod board;
mod books;
mod bundles;
mod capacity;
mod concealment;
mod control;
mod crd_check;
pub mod explain;
mod inventory;
mod kinds;
mod members;
pub mod metrics;
mod names;
mod ownership;
pub mod plan;
pub mod policies;
mod publisher;
mod queue;
mod reader;
mod report;
mod rollout;
mod sealing;
mod services;
mod sessions;
mod settings;
mod setup;
mod shared;
#[cfg(test)]
mod simulation;
mod slips;
mod snapshot;
mod start;
pub mod status;
mod task;
mod template_status;
mod undelivered;
mod unsupported;
mod unverified;
pub mod work;

pub use self::services::Services;
pub use self::settings::Settings;
pub use self::setup::Setup;
pub use self::start::run;
