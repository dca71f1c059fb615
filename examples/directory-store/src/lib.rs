//! A minimal storage backend: one file in a granted directory, with every search left to the host.
//!
//! Each call reads the whole file and each write replaces it, so this suits a few thousand objects.

mod backend;
mod store;

moorline_sdk::export_storage!(backend::Directory);
