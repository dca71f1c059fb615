//! The keys under `agents`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use moorline_core::units;
use serde::Deserialize;

use crate::invitation::check_url;

const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub url: Option<String>,
    #[serde(deserialize_with = "units::duration")]
    pub certificate_lifetime: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self { url: None, certificate_lifetime: 90 * DAY }
    }
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        self.url.as_deref().map(check_url).transpose().context("cannot use `agents.url`")?;
        ensure!(
            self.certificate_lifetime >= Duration::from_secs(6),
            "`agents.certificateLifetime` must be at least 6s"
        );
        Ok(())
    }
}
