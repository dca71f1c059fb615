//! The Kubernetes-style read API over the mirror. No other crate serves HTTP.
//!
//! It does not know how storage is filled, which backend runs, or how propagation works.
//!
//! `dispatch` authenticates a request and routes it. `plan` turns it into typed filters that already hold the caller's
//! grants, and everything after that sees only those filters.
//!
//! # Guarantees
//!
//! - Without credentials only `/livez`, `/readyz` and the console's files answer, and `/agent` opens a WebSocket in
//!   which an agent must authenticate. Every error is a `Status`.
//! - No list, count, page, watch, collection, owner search or injected Event draws on an object outside the grants.
//! - An answer is written as it is read. One that fails halfway is broken off, never closed as if it were whole.
//! - A caller who hangs up stops the query. A watcher that does not read is closed, and no event is skipped.

mod access;
mod access_reload;
mod activity;
mod admin;
mod agents;
mod authentication;
mod call;
mod caller;
mod catalog;
mod changes;
mod collection;
mod collection_definition;
mod connect;
mod console;
mod context;
mod counts;
mod delegation;
mod deliveries;
mod differences;
mod discovery;
mod dispatch;
mod error;
mod events;
mod fields;
mod findings;
mod former_types;
mod forward;
mod list;
mod listener;
mod media;
mod members;
mod merged;
pub mod metrics;
mod objects;
mod oidc;
mod openapi;
mod owner;
mod parameters;
mod past;
mod plan;
mod quota;
mod relay;
mod render;
mod reply;
mod review;
mod route;
mod rows;
mod selection;
mod server;
mod sessions;
pub mod settings;
mod state;
mod timeline;
mod tls;
mod token;
mod watch;
mod websocket;
mod yaml;

pub use self::access_reload::{AccessStatus, access_problems};
pub use self::server::{Server, Services};
pub use self::settings::Settings;
pub use self::state::{ConsoleFiles, RenderMetrics};
