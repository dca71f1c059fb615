//! The keys under `tuning`.

use std::time::Duration;

use serde::Deserialize;

use crate::units;

/// Periods and modes whose defaults suit nearly everyone.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Tuning {
    #[serde(deserialize_with = "units::duration")]
    pub probe_interval: Duration,
    #[serde(deserialize_with = "units::duration")]
    pub probe_timeout: Duration,
    #[serde(deserialize_with = "units::duration")]
    pub discovery_poll: Duration,
    #[serde(deserialize_with = "units::duration")]
    pub audit_interval: Duration,
    #[serde(deserialize_with = "units::duration")]
    pub history: Duration,
    #[serde(deserialize_with = "units::duration")]
    pub sink_history: Duration,
    #[serde(deserialize_with = "units::duration")]
    pub bookmark_interval: Duration,
    #[serde(deserialize_with = "units::duration")]
    pub lease_duration: Duration,
    #[serde(deserialize_with = "units::duration")]
    pub settle: Duration,
    pub list: ListMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ListMode {
    /// Pages, or for a long list one response from the member's cache, where that costs the member less.
    Auto,
    Paged,
    /// A watch with `sendInitialEvents`, where the member offers it.
    Streaming,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            probe_interval: Duration::from_secs(2),
            probe_timeout: Duration::from_secs(5),
            discovery_poll: Duration::from_secs(60),
            audit_interval: Duration::from_secs(3600),
            history: Duration::from_secs(300),
            sink_history: Duration::from_secs(2 * 3600),
            bookmark_interval: Duration::from_secs(60),
            lease_duration: Duration::from_secs(10),
            settle: Duration::from_millis(500),
            list: ListMode::Auto,
        }
    }
}
