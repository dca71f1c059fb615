//! Connections to API servers, and what is done over them: discovery, list and watch, single requests, and teardown.
//!
//! It does not know whether a server is a member or the hub, or where the objects that it reads will go.
//!
//! # Guarantees
//!
//! - Every request has a deadline, and every answer a limit on its size.
//! - A list that fails halfway is an error, never a shorter list.
//! - No error quotes a credential, or any answer of a server other than a `Status`.

pub mod cache;
mod cluster_uid;
pub mod connection;
pub mod discovery;
pub mod error;
pub mod listwatch;
pub mod queue;
pub mod request;
pub mod teardown;
