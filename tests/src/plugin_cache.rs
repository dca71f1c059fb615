//! Gives all hosts of the lab one folder of compiled plugins, so that each plugin is compiled once.
//!
//! The host names those files by their content and its engine, and replaces them whole, so hosts can share them.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::Result;

use crate::paths;

pub(crate) fn link(data_dir: &Path) -> Result<()> {
    let shared = paths::target_dir()?.join("lab/compiled-plugins");
    fs::create_dir_all(&shared)?;
    fs::create_dir_all(data_dir)?;
    Ok(symlink(shared, data_dir.join("cache"))?)
}
