//! Where things are: the checkout, build output, the per-user cache and scratch folders.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::process::Watchdog;

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the package is inside the workspace")
}

/// The folder of the profile that built this program, such as `target/debug`.
fn profile_dir() -> Result<PathBuf> {
    let mut dir = env::current_exe()?;
    dir.pop();
    if dir.ends_with("deps") {
        dir.pop();
    }
    Ok(dir)
}

/// Cargo's target folder.
pub fn target_dir() -> Result<PathBuf> {
    Ok(profile_dir()?.parent().context("this program is not in a target folder")?.to_owned())
}

/// The host under test: `LAB_MOORLINE`, or else the one built beside this program.
pub fn moorline() -> Result<PathBuf> {
    let path = match env::var_os("LAB_MOORLINE") {
        Some(path) => PathBuf::from(path),
        None => profile_dir()?.join("moorline"),
    };
    ensure!(
        path.is_file(),
        "{} does not exist; run `cargo xtask test`, or set LAB_MOORLINE",
        path.display()
    );
    Ok(path)
}

/// Where installed programs are kept for all of this user's checkouts.
pub fn cache_dir() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME").filter(|dir| !dir.is_empty()).map(PathBuf::from);
    let base = base
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("set HOME or XDG_CACHE_HOME")?;
    Ok(base.join("moorline-lab"))
}

/// A new empty folder, removed when this program ends unless `LAB_KEEP` is set.
pub fn scratch(label: &str) -> Result<PathBuf> {
    static ROOT: Mutex<Option<(PathBuf, Option<Watchdog>)>> = Mutex::new(None);
    let mut root = ROOT.lock().expect("nothing panics under this lock");
    let (root, _) = match &mut *root {
        Some(root) => root,
        empty => {
            let dir = tempfile::Builder::new().prefix("moorline-lab-").tempdir()?.keep();
            let cleaner =
                env::var_os("LAB_KEEP").is_none().then(|| Watchdog::remove(&dir)).transpose()?;
            empty.insert((dir, cleaner))
        }
    };
    Ok(tempfile::Builder::new().prefix(&format!("{label}-")).tempdir_in(root)?.keep())
}

/// Every file below `dir`, in order. A link to a folder is left out.
pub fn files_under(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir).with_context(|| format!("reading {}", dir.display()))? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            files.extend(files_under(&entry.path())?);
        } else if !entry.path().is_dir() {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

/// Copies the files below `from` to the same places below `to`.
pub fn copy_files(from: &Path, to: &Path) -> Result<()> {
    for file in files_under(from)? {
        let copy = to.join(file.strip_prefix(from)?);
        fs::create_dir_all(copy.parent().unwrap_or(to))?;
        fs::copy(&file, &copy).with_context(|| format!("copying {}", file.display()))?;
    }
    Ok(())
}

/// Waits for an exclusive lock that other programs respect too, and holds it until the file is dropped.
pub(crate) fn lock(dir: &Path) -> Result<fs::File> {
    fs::create_dir_all(dir).with_context(|| format!("creating {}", dir.display()))?;
    let file = fs::File::create(dir.join("lock"))?;
    file.lock()?;
    Ok(file)
}
