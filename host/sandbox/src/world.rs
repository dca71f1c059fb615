//! The kinds of plugin.

use std::fmt;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum World {
    Transform,
    Predicate,
    Storage,
    Sink,
}

/// What the sandbox needs to know of a world.
pub(crate) struct Profile {
    name: &'static str,
    interface: &'static str,
    /// The default limits. They leave room for a JavaScript or Python runtime.
    pub memory_mebibytes: usize,
    pub result_mebibytes: usize,
    pub time: Duration,
}

impl World {
    pub const ALL: [Self; 4] = [Self::Transform, Self::Predicate, Self::Storage, Self::Sink];

    pub(crate) fn profile(self) -> Profile {
        let (name, interface, memory_mebibytes, result_mebibytes, seconds) = match self {
            Self::Transform => ("transform", "filter", 128, 16, 2),
            Self::Predicate => ("predicate", "gate", 128, 16, 2),
            Self::Storage => ("storage", "store", 256, 64, 30),
            Self::Sink => ("sink", "delivery", 128, 16, 30),
        };
        let time = Duration::from_secs(seconds);
        Profile { name, interface, memory_mebibytes, result_mebibytes, time }
    }

    pub fn name(self) -> &'static str {
        self.profile().name
    }

    /// The export by which a component of this world is known.
    pub(crate) fn interface(self) -> &'static str {
        self.profile().interface
    }
}

impl fmt::Display for World {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
