//! Runs kustomize and Helm on a part of a folder hub. It knows nothing of the object table, or of what becomes of the result.
//!
//! # Guarantees
//!
//! - A program runs with a time limit, an output limit and none of the host's environment. On Linux it cannot open a socket,
//!   unless the settings allow the network.
//! - Every input lies inside the tree, also where a link leads to it.

mod generated;
mod helm;
mod inputs;
mod kustomize;
mod passwords;
mod program;

use std::time::Duration;

use moorline_core::units;
use serde::Deserialize;

pub use self::helm::{Capabilities, Release, Renders};
pub use self::inputs::{Inputs, resolve};
pub use self::kustomize::{FILE_NAMES, Kustomization};
pub use self::program::Runner;

/// The `rendering` section of the config file.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    #[serde(deserialize_with = "units::duration")]
    pub timeout: Duration,
    pub allow_network: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(60), allow_network: false }
    }
}
