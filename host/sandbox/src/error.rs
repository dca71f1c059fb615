//! Why a plugin cannot run, and why a call to one failed.

use std::time::Duration;

use moorline_core::text;
use moorline_core::units::Size;

use crate::world::World;

/// Python guests are about 35 MiB.
pub const MAX_COMPONENT_BYTES: usize = 128 << 20;

pub const WIT_VERSION: (u64, u64) = (1, 2);

/// Why a plugin cannot run. Each message continues a sentence that names the file.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("it is larger than the limit of {} MiB; build it in release mode and strip it", MAX_COMPONENT_BYTES >> 20)]
    TooLarge,
    #[error(
        "it is not WebAssembly; replace it with the file that `moorline plugin build` makes, or remove it"
    )]
    NotWasm,
    #[error("it is a core wasm module, not a component; rebuild it for wasm32-wasip2")]
    NotAComponent,
    #[error("it is truncated or damaged ({0}); copy it again")]
    Damaged(String),
    #[error(
        "it has an unknown world: it must export exactly one of the interfaces {} of moorline:plugin; rebuild it against Moorline's WIT",
        World::ALL.map(|world| format!("`{}`", world.interface())).join(", ")
    )]
    UnknownWorld,
    #[error("it uses `{0}`, but this host has WIT version {major}.{minor}; upgrade Moorline, or rebuild the plugin against this version", major = WIT_VERSION.0, minor = WIT_VERSION.1)]
    OtherWitVersion(String),
    #[error(
        "it does not fit Moorline's WIT ({0}); rebuild it against this version, without imports that the host lacks"
    )]
    Mismatch(String),
    #[error("it is a {found} plugin, not a {wanted} plugin")]
    WrongWorld { found: World, wanted: World },
    #[error(
        "it imports `{interface}`, which it has not been granted; add `grants.{grant}` to its configuration, as in `grants: {{{grant}: {}}}`, or remove the import",
        example_of(grant)
    )]
    NotGranted { interface: String, grant: &'static str },
    #[error("it rejected its settings: {0}")]
    Settings(String),
    #[error("it failed to start: {0}")]
    Start(#[from] CallError),
}

fn example_of(grant: &str) -> &'static str {
    match grant {
        "sql" => "[notes]",
        "lookups" => "{mirror: [Namespace], hub: [ConfigMap]}",
        _ => "[api.example.com]",
    }
}

pub fn mismatch(error: wasmtime::Error) -> LoadError {
    LoadError::Mismatch(text::printable(&format!("{error:#}")))
}

/// Why a call gave no answer. Each message continues a sentence that names the plugin.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    #[error("it did not answer within its time limit of {0:?}; fix it, or raise `limits.time`")]
    TimedOut(Duration),
    #[error("it ran out of its memory limit of {0}; fix it, or raise `limits.memory`")]
    OutOfMemory(Size),
    #[error("its result is larger than its limit of {0}; fix it, or raise `limits.result`")]
    TooLarge(Size),
    #[error("it trapped: {0}")]
    Trapped(String),
    #[error("its result is invalid: {0}")]
    Invalid(String),
    #[error("{0}")]
    Failed(String),
    #[error("its one instance, which held the data, was lost")]
    Lost,
}
