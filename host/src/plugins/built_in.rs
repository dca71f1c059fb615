//! The plugins that ship inside the binary.

use crate::sandbox::World;

pub struct BuiltIn {
    pub name: &'static str,
    pub world: World,
    pub wasm: &'static [u8],
}

macro_rules! embedded {
    ($name:literal, $world:ident) => {
        BuiltIn {
            name: $name,
            world: World::$world,
            wasm: include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".wasm")),
        }
    };
}

pub static BUILT_IN: &[BuiltIn] = &[
    embedded!("cel", Transform),
    embedded!("memory", Storage),
    embedded!("prune", Transform),
    embedded!("redact", Transform),
    embedded!("scheduled", Predicate),
    embedded!("sqlite", Storage),
];

pub fn built_in(name: &str) -> Option<&'static BuiltIn> {
    BUILT_IN.iter().find(|plugin| plugin.name == name)
}

/// These run unless the operator turns them off.
pub fn is_default(name: &str) -> bool {
    matches!(name, "prune" | "redact" | "scheduled")
}

/// These would damage what is sent to members.
pub fn is_inbound_only(name: &str) -> bool {
    matches!(name, "prune" | "redact")
}
