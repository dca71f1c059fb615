//! Runs WebAssembly components, and fetches them from registries. No other crate knows wasmtime.
//!
//! It does not know where a plugin is configured, or what becomes of its answers.
//!
//! # Guarantees
//!
//! - A plugin reaches nothing but what its [`Grants`] name, and is refused at load if it imports more.
//! - Every call is bounded in time, memory, result size and log rate; see [`Limits`].
//! - A call that traps, times out or is cancelled costs its instance and nothing else. The next gets a fresh one.

mod audit;
mod backtrace;
mod bindings;
mod blocking;
mod cache;
mod component;
mod componentize;
mod context;
mod engine;
mod error;
mod filter;
mod gate;
mod host_pattern;
mod http;
mod http_clients;
mod http_grant;
mod instance;
mod interpreter;
mod log;
mod manifest;
pub mod oci;
mod plugin;
mod pool;
mod postgres;
mod requests;
mod scope;
mod scope_imports;
mod scorer;
mod setup;
mod sink;
mod sql;
mod sql_imports;
mod sqlite;
mod state;
mod stats;
mod store;
mod ticker;
mod world;

pub use self::audit::Audit;
pub use self::bindings::wit;
pub use self::blocking::finish_blocking_calls;
pub use self::component::Compiled;
pub use self::componentize::componentize;
pub use self::engine::Sandbox;
pub use self::error::{CallError, LoadError, MAX_COMPONENT_BYTES};
pub use self::filter::{Filter, GuestOutput};
pub use self::gate::Gate;
pub use self::http_clients::HttpClients;
pub use self::interpreter::Interpreter;
pub use self::manifest::Manifest;
pub use self::plugin::{OfWorld, Plugin};
pub use self::postgres::{DatabaseUrl, LABEL as POSTGRES_LABEL, Postgres, Scratch};
pub use self::scope::{
    LookupAnswer, LookupCaller, LookupSource, ManifestSource, QuestionContext, current_lookups,
    with_lookups,
};
pub use self::scorer::Scorer;
pub use self::setup::{Directory, Grants, Limits, LookupGrant, Setup};
pub use self::sink::Sink;
pub use self::stats::Stats;
pub use self::store::Backend;
pub use self::world::{Stage, World};
