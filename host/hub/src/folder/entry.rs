//! One object of a folder, with what the host has given it.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub uid: String,
    pub generation: u64,
    pub created: String,
    /// Keyed hashes of all that was declared, and of the part that makes a generation.
    pub digests: [String; 2],
    /// None for an object that a controller made.
    pub file: Option<PathBuf>,
    /// None if its content was not kept across a restart, and its file has not been read since.
    #[serde(skip)]
    pub object: Option<Arc<Value>>,
}
