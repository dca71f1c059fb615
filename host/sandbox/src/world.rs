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
    Interpreter,
    Scorer,
    Audit,
}

/// What the host needs to know of a world, apart from how its plugins are called.
pub struct Profile {
    name: &'static str,
    interface: &'static str,
    /// Which part of the host calls it.
    pub stage: Stage,
    /// What does not happen to the objects that it matches, while it cannot run.
    pub withheld: &'static str,
    /// The default limits. They leave room for a JavaScript or Python runtime.
    pub(crate) memory_mebibytes: usize,
    pub(crate) result_mebibytes: usize,
    pub(crate) time: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Mirror,
    Propagation,
    Both,
    Storage,
}

impl World {
    pub const ALL: [Self; 7] = [
        Self::Transform,
        Self::Predicate,
        Self::Storage,
        Self::Sink,
        Self::Interpreter,
        Self::Scorer,
        Self::Audit,
    ];

    pub fn profile(self) -> Profile {
        use Stage::{Both, Mirror, Propagation, Storage};
        let (name, interface, stage, withheld, memory_mebibytes, result_mebibytes, seconds) =
            match self {
                Self::Transform => ("transform", "filter", Both, "mirrored", 128, 16, 2),
                Self::Predicate => ("predicate", "gate", Propagation, "propagated", 128, 16, 2),
                Self::Storage => ("storage", "store", Storage, "stored", 256, 64, 30),
                Self::Sink => ("sink", "delivery", Mirror, "delivered", 128, 16, 30),
                Self::Interpreter => {
                    ("interpreter", "interpretation", Propagation, "propagated", 128, 16, 2)
                }
                Self::Scorer => ("scorer", "scoring", Propagation, "placed", 128, 16, 2),
                Self::Audit => ("audit", "inspection", Mirror, "audited", 128, 16, 2),
            };
        let time = Duration::from_secs(seconds);
        Profile { name, interface, stage, withheld, memory_mebibytes, result_mebibytes, time }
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
