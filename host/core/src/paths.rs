//! Paths as people write them in a file, where no shell expands them.

use std::path::{Path, PathBuf};

/// A leading `~` is the home folder, and a relative path starts at `base`.
pub fn locate(base: &Path, written: impl AsRef<Path>) -> PathBuf {
    let written = written.as_ref();
    let at_home =
        written.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    at_home.unwrap_or_else(|| base.join(written))
}
