//! Storage and its watches, the plugins that are running, and the state that the host keeps for itself.
//!
//! It knows no API server and no hub. It reaches plugins only through `moorline-sandbox`, so it knows neither wasmtime nor SQL.
//!
//! # Guarantees
//!
//! - Every stored change has one rising revision. A watcher gets every change in order, or is told of the gap.
//! - A filter or predicate that is configured but cannot run blocks what it matches.
//! - A removal that waits for the operator keeps waiting through restarts, until it is confirmed or undone.

pub mod deletion_guard;
pub mod feed;
pub mod findings;
pub mod history;
pub mod local_objects;
pub mod plugins;
pub mod propagation_event;
pub mod state_store;
pub mod storage;
