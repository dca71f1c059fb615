//! The files of the web console. Only the program itself uses this crate, so an edit under `web` rebuilds nothing else.

/// Each by its path under `/console/`.
pub const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/files.rs"));
