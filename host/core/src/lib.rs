//! Types and helpers that every part of the host uses: identities of types and objects, JSON and YAML, the data folder,
//! and keys.
//!
//! It knows no API server, no plugin and no other crate of the host that does I/O.
//!
//! # Guarantees
//!
//! - A mirrored object stays JSON text, so unknown fields and 64-bit integers are kept as they are.
//! - A file in the data folder is replaced whole, carries a format version, and is refused untouched if that is newer.
//! - `text::printable` makes other people's text safe for a terminal or a log.

pub mod backoff;
pub mod condition;
pub mod credentials;
pub mod crypto;
pub mod data_dir;
pub mod files;
pub mod id;
pub mod identity;
pub mod json_text;
pub mod metrics;
pub mod no_proxy;
pub mod object;
pub mod paths;
pub mod resource;
pub mod sealing;
pub mod shared;
pub mod text;
pub mod tls;
pub mod tuning;
pub mod units;
pub mod yaml;
