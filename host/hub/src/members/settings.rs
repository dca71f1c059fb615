//! What the flags and the config file say about members.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use moorline_rules::member::Taint;
use serde::Deserialize;

use super::{LabelSelector, Narrowing, Selection, SyncResources};

#[derive(Debug)]
pub struct Settings {
    /// Empty for the files that kubectl would use, or for none if there is a hub.
    pub kubeconfigs: Vec<PathBuf>,
    pub has_hub: bool,
    pub sync: Selection,
    /// The config file's `members`.
    pub configured: BTreeMap<String, MemberConfig>,
    /// Lets kubeconfigs on the hub run commands and read files here.
    pub trust_hub_kubeconfigs: bool,
    /// Whether members may be written.
    pub propagate: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct MemberConfig {
    pub labels: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "moorline_sdk::written")]
    sync_resources: Option<Vec<SyncResources>>,
    #[serde(default, deserialize_with = "moorline_sdk::written")]
    namespaces: Option<Vec<String>>,
    label_selector: Option<LabelSelector>,
    provider: Option<String>,
    region: Option<String>,
    zones: Option<Vec<String>>,
    taints: Option<Vec<moorline_rules::member::Taint>>,
    read_only: Option<bool>,
}

impl MemberConfig {
    pub fn profile(&self) -> Profile {
        let Self { provider, region, zones, taints, read_only, .. } = self.clone();
        Profile { provider, region, zones, taints, read_only }
    }

    pub fn selection(&self, of_all: &Selection) -> Result<Selection> {
        let own = self
            .sync_resources
            .clone()
            .map(|entries| Selection::of_entries(entries, false))
            .transpose()?;
        let narrowing = Narrowing {
            namespaces: self.namespaces.clone(),
            label_selector: self.label_selector.clone(),
        };
        own.unwrap_or_else(|| of_all.clone()).narrowed(narrowing)
    }
}

/// The fields that a `PediaCluster`'s spec and a member's entry in the config file have in common.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Profile {
    pub provider: Option<String>,
    pub region: Option<String>,
    pub zones: Option<Vec<String>>,
    pub taints: Option<Vec<Taint>>,
    pub read_only: Option<bool>,
}

impl Profile {
    pub fn check(&self) -> Result<(), String> {
        let mut taints = self.taints.iter().flatten().enumerate();
        taints.try_for_each(|(index, taint)| {
            taint.check().map_err(|why| format!("`taints[{index}]`: {why}"))
        })
    }
}
