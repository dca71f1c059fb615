//! The `propagation` section of the config file, and what a member's declaration says about placing things on it.

use anyhow::{Result, anyhow, ensure};
use moorline_rules::kinds::KindPaths;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub hub_id: Option<String>,
    pub copy_namespaces: bool,
    pub template_status: bool,
    /// More withdrawals from one member than this, if they are also more than the share below, wait for the operator.
    pub confirm_above_count: usize,
    pub confirm_above_percent: usize,
    pub kinds: Vec<KindPaths>,
    /// While more of the members than this look unhealthy, nothing is evicted.
    pub max_unhealthy_percent: usize,
    pub evictions_per_second: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            hub_id: None,
            copy_namespaces: false,
            template_status: true,
            confirm_above_count: 10,
            confirm_above_percent: 25,
            kinds: Vec::new(),
            max_unhealthy_percent: 50,
            evictions_per_second: 2.0,
        }
    }
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.hub_id.as_deref().is_none_or(crate::names::is_dns_label),
            "`propagation.hubId` becomes a label; use up to 63 lower-case letters, digits and inner dashes"
        );
        ensure!(
            self.confirm_above_percent <= 100,
            "`propagation.confirmAbovePercent` is above 100; lower it"
        );
        ensure!(
            self.max_unhealthy_percent <= 100,
            "`propagation.maxUnhealthyPercent` is above 100; lower it"
        );
        ensure!(
            self.evictions_per_second >= 0.001,
            "`propagation.evictionsPerSecond` is below 0.001; raise it"
        );
        self.kinds.iter().enumerate().try_for_each(|(index, kind)| {
            kind.check().map_err(|why| anyhow!("cannot use `propagation.kinds[{index}]`: {why}"))
        })
    }
}
