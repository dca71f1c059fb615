//! The hub as a `Hub` object on the host's own API.

use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_store::local_objects::column;
use serde::{Deserialize, Serialize};

/// The name of the one object.
pub const NAME: &str = "hub";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub identity: String,
    pub ready: bool,
    pub problems: Vec<String>,
    /// What `moorline confirm` would let go.
    pub awaiting_confirmation: Vec<String>,
}

pub fn hubs() -> ResourceType {
    ResourceType::new("moorline.io", "v1alpha1", "hubs")
}

pub fn info() -> ResourceInfo {
    let columns = vec![
        column("Ready", "boolean", ".status.ready", false),
        column("Identity", "string", ".status.identity", false),
        column("Problem", "string", ".status.problems[0]", false),
    ];
    ResourceInfo { columns: Some(columns), ..ResourceInfo::plain(hubs(), "Hub", false) }
}
