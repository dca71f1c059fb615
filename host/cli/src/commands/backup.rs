//! `moorline backup` and `moorline restore`.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use crate::backup;
use crate::config::Location;

#[derive(clap::Args)]
pub struct BackupArgs {
    /// The archive to write, or - for standard output; it holds the host's key and token
    file: PathBuf,

    #[command(flatten)]
    location: Location,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// An archive from `moorline backup`, or - for standard input
    file: PathBuf,

    /// Restore even if the folder has data, which is moved to before-restore/
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    location: Location,
}

pub fn backup(BackupArgs { file, location }: BackupArgs) -> Result<ExitCode> {
    let root = location.data_dir()?;
    if file == Path::new("-") {
        ensure!(
            !io::stdout().is_terminal(),
            "an archive is not for a terminal; redirect it, or name a file"
        );
        // A closed pipe is a failed backup, not a reader who has seen enough.
        backup::write(&root, BufWriter::new(io::stdout()))
            .map_err(|error| anyhow::anyhow!("{error:#}"))?;
        return Ok(ExitCode::SUCCESS);
    }
    ensure!(
        backup::may_replace(&file),
        "{} exists, and is not a backup; name another file, or remove it",
        file.display()
    );
    // An earlier backup under this name stays until the new one is whole.
    let unwritable = || format!("cannot write {}", file.display());
    let file = std::path::absolute(&file)?;
    let mut partial =
        tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file)).with_context(unwritable)?;
    backup::write(&root, BufWriter::new(&mut partial))?;
    partial.as_file().sync_all().with_context(unwritable)?;
    partial.persist(&file).with_context(unwritable)?;
    eprintln!("Backed up {} to {}", root.display(), file.display());
    Ok(ExitCode::SUCCESS)
}

pub fn restore(RestoreArgs { file, force, location }: RestoreArgs) -> Result<ExitCode> {
    let root = location.data_dir()?;
    let waiting = if file == Path::new("-") {
        backup::restore(io::stdin(), &root, force)?
    } else {
        backup::restore(
            File::open(&file).with_context(|| format!("cannot read {}", file.display()))?,
            &root,
            force,
        )?
    };
    eprintln!("Restored {}. The next `moorline run` catches up with the members.", root.display());
    if waiting > 0 {
        eprintln!(
            "An agent may have been revoked since the backup, so each waits until you run `moorline readmit`. Waiting: {waiting}."
        );
    }
    Ok(ExitCode::SUCCESS)
}
