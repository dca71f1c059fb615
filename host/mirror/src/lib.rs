//! Mirrors members into storage.
//!
//! Each member has a supervisor, which probes it. While it is healthy a session follows its discovery, and runs a
//! stream for each selected type. Objects pass through the filters and are written in batches. `membership` decides which
//! members there are, `ha` shares them among several hosts, and `sinks` and `findings` pass what is stored on to plugins.
//!
//! It knows neither wasmtime nor SQL, and nothing of propagation or the API.
//!
//! # Guarantees
//!
//! - A checkpoint is saved together with the writes it covers, so a crash repeats work but loses none.
//! - Objects are swept only after a complete list, and a type is removed only on the member's or the operator's word.
//! - When storage is slow, the member is read more slowly. No queue grows without a limit.
//! - Among several hosts, a member is written only under a claim, from the checkpoints that the claim returned.
//! - An unhealthy member gets nothing but probes, and a slow one gives up its turn to list.

mod audit;
mod checkpoint;
mod context;
pub mod counts;
mod failures;
mod filtered;
mod filtering;
pub mod findings;
mod follow;
pub mod ha;
pub mod history;
mod list_limiter;
mod manager;
pub mod membership;
pub mod metrics;
mod refilter;
mod refresh;
mod relist;
mod retire;
mod session;
mod shadow;
pub mod sinks;
mod sources;
mod stream;
mod supervisor;
mod type_tasks;
mod writer;

pub use self::context::{OwnedMembers, Services};
pub use self::manager::Mirror;
