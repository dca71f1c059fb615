//! Finds the credentials that stand as plain text in an object.
//!
//! The `redact` filter keeps them out of storage. The host keeps them out of Works and plans by the same rules.

mod assignments;
mod copies;
mod literals;
mod names;

pub use literals::{Edit, Literals, splice};
pub use names::Names;

pub const HIDDEN: &str = "REDACTED";
pub const HIDDEN_BASE64: &str = "UkVEQUNURUQ=";
/// The one replacement that brings its own quotes.
pub const HIDDEN_NUMBER: &str = "\"REDACTED\"";
