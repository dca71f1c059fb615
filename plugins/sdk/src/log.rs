//! Writes to the host's log, under the plugin's name. In native tests, lines go to standard error.

use std::fmt::Display;

use crate::bindings::imports::moorline::plugin::log::{self, Level};

/// Logs detail for the plugin's author, which is hidden by default.
pub fn debug(message: impl Display) {
    write(Level::Debug, &message);
}

/// Logs normal operation.
pub fn info(message: impl Display) {
    write(Level::Info, &message);
}

/// Logs something that the operator should look at.
pub fn warn(message: impl Display) {
    write(Level::Warn, &message);
}

/// Logs something that failed.
pub fn error(message: impl Display) {
    write(Level::Error, &message);
}

fn write(level: Level, message: &dyn Display) {
    if cfg!(target_arch = "wasm32") {
        log::write(level, &message.to_string());
    } else {
        eprintln!("{level:?}: {message}");
    }
}
