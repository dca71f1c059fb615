//! The built-in plugins, which the build script compiles from `plugins/`.
//!
//! It knows nothing of the host. Only the binary and tests depend on it, so an edit to a plugin recompiles no other
//! crate of the host.

/// Each plugin's name, and its component as one zstd frame.
pub static EMBEDDED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));
