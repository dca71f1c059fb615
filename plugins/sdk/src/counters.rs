//! Counters of the plugin's own, which the host shows in its status and metrics. In native tests they do nothing.

use crate::bindings::imports::moorline::plugin::counters;

/// Adds to a counter. A name is 1 to 63 letters, digits, `-` and `_`, and a plugin may have 64.
pub fn add(name: &str, amount: u64) {
    if cfg!(target_arch = "wasm32") {
        counters::add(name, amount);
    }
}
