//! The commands of the `moorline` program. `config` reads the flags and the config file, and `app` puts a host together.
//!
//! This is the only crate that knows all the others. It decides nothing about members or objects itself, and does not link
//! the built-in plugins: the binary passes those in.
//!
//! # Guarantees
//!
//! - Settings that are wrong stop a host before it touches the data folder or a member, wherever they can be checked first.
//! - If one part of a running host panics, the whole host ends, so that it never looks healthy without that part.

mod app;
mod authoring;
mod backup;
mod client;
mod commands;
mod config;
mod crds;
mod logging;
mod output;
mod progress;

pub use self::commands::main;
