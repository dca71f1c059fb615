//! Moorline mirrors many Kubernetes clusters into one searchable, watchable API.
//!
//! `docs/architecture.md` maps these modules and the boundaries between them.

pub mod admin;
pub mod api;
pub mod authoring;
pub mod backoff;
pub mod backup;
pub mod cli;
pub mod condition;
pub mod config;
pub mod crds;
mod credentials;
mod crypto;
pub mod data_dir;
pub mod deletion_guard;
pub mod discovery;
pub mod exchange;
pub mod feed;
pub mod files;
pub mod fleet;
pub mod heap;
pub mod host;
pub mod hosts;
pub mod hub;
pub mod id;
pub mod identity;
pub mod import;
pub mod json_text;
pub mod listwatch;
pub mod member;
pub mod membership;
pub mod metrics;
pub mod mirror;
pub mod object;
pub mod oci;
pub mod own;
pub mod plugins;
pub mod propagate;
pub mod replica;
pub mod resource;
pub mod sandbox;
pub mod state_store;
pub mod storage;
pub mod teardown;
pub mod text;
pub mod vault;
pub mod yaml;
