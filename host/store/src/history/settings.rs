//! The keys under `history`.

use std::collections::BTreeMap;
use std::time::Duration;

use moorline_core::resource::ResourceInfo;
use moorline_core::units::{Period, Size};
use serde::Deserialize;

use crate::plugins::names_kind;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    enabled: bool,
    max_age: Period,
    /// For all kinds together.
    pub max_size: Size,
    /// By a name as in a plugin's `match.kinds`.
    pub kinds: BTreeMap<String, KindSettings>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct KindSettings {
    enabled: Option<bool>,
    max_age: Option<Period>,
    max_size: Option<Size>,
}

/// What one type keeps.
#[derive(Clone, Copy)]
pub struct Limits {
    /// In milliseconds.
    pub age: u64,
    pub bytes: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            max_age: Period(Duration::from_secs(24 * 3600)),
            max_size: Size::mebibytes(1024),
            kinds: BTreeMap::new(),
        }
    }
}

impl Settings {
    /// None if the type keeps no history. A name without `*` counts before one with it.
    pub fn limits_of(&self, info: &ResourceInfo) -> Option<Limits> {
        let matching = self.kinds.iter().filter(|(name, _)| names_kind(name, info));
        let own = matching
            .min_by_key(|(name, _)| name.contains('*'))
            .map(|(_, own)| own.clone())
            .unwrap_or_default();
        own.enabled.unwrap_or(self.enabled).then(|| Limits {
            age: own.max_age.unwrap_or(self.max_age).0.as_millis() as u64,
            bytes: own.max_size.unwrap_or(self.max_size).0 as u64,
        })
    }

    /// In milliseconds.
    pub fn longest_age(&self) -> u64 {
        let ages = self.kinds.values().filter_map(|own| own.max_age);
        ages.fold(self.max_age.0, |longest, age| longest.max(age.0)).as_millis() as u64
    }
}
