//! The tools for authors of plugins: a module for each `moorline plugin` command.
//!
//! They need no host and no cluster. A plugin runs in the host's own sandbox, under its own `NAME.yaml`, so what works
//! here works there.

/// `println!` that gives an error in place of a panic.
macro_rules! say {
    ($($format:tt)*) => {
        crate::output::line(format_args!($($format)*))
    };
}

pub mod bench;
pub mod build;
mod input;
pub mod inspect;
mod lookup_files;
mod project;
pub mod run;
pub mod scaffold;
pub mod share;
mod trial;
pub mod verify;

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path};

use anyhow::{Context, Result};

/// Keeps a plugin's crate from clashing with a keyword or a dependency. The SDK leaves it out of the plugin's name.
const PACKAGE_PREFIX: &str = "moorline-plugin-";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Writes a component all at once, since a host may be watching the folder, and for any user to read.
fn save(file: &Path, wasm: &[u8]) -> Result<()> {
    let write = || {
        let file = path::absolute(file)?;
        let folder = file.parent().ok_or(io::ErrorKind::IsADirectory)?;
        let mut next = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        next.write_all(wasm)?;
        next.persist(file).map_err(io::Error::from)
    };
    write().map(drop).with_context(|| format!("cannot write {}", file.display()))
}
