//! The kinds of plugin.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum World {
    Transform,
    Predicate,
    Storage,
}

impl fmt::Display for World {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Transform => "transform",
            Self::Predicate => "predicate",
            Self::Storage => "storage",
        })
    }
}
