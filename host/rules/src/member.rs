//! What a policy can know about a member.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Traits {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub provider: Option<String>,
    pub region: Option<String>,
    pub zones: Vec<String>,
    pub taints: Vec<Taint>,
}

/// What the probes say of a member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Readiness {
    /// Nothing, as when it refuses our credentials.
    #[default]
    Unknown,
    Ready,
    NotReady,
    Unreachable,
}

impl Readiness {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::NotReady | Self::Unreachable)
    }
}

/// Keeps new placements off a member, unless their policy tolerates it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Taint {
    /// The name that a toleration refers to.
    pub key: String,
    /// A value that a toleration may ask for.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// NoSchedule or NoExecute. Both bar new placements, and NoExecute evicts for policies with failover. PreferNoSchedule bars nothing.
    pub effect: String,
}

impl Taint {
    pub fn check(&self) -> Result<(), String> {
        if self.key.is_empty() {
            return Err("a taint has no key; give it one".into());
        }
        if !EFFECTS.contains(&self.effect.as_str()) {
            return Err(format!(
                "the effect of taint {:?} must be one of {}",
                self.key,
                EFFECTS.join(", ")
            ));
        }
        Ok(())
    }

    pub(crate) fn evicts(&self) -> bool {
        self.effect == "NoExecute"
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        (&self.key, &self.effect) == (&other.key, &other.effect)
    }

    pub(crate) fn bars(&self) -> bool {
        self.effect != "PreferNoSchedule"
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(formatter, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}
