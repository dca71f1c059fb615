//! Reads from git's own files whether it is changing a checkout, and which commit that is at. It runs no program.

use std::fs;
use std::path::{Path, PathBuf};

/// Each is there while the files may be those of no commit, or of one that is only passed through.
const MARKERS: [&str; 9] = [
    "index.lock",
    "HEAD.lock",
    "rebase-merge",
    "rebase-apply",
    "sequencer",
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "BISECT_LOG",
];

/// Why a checkout whose top is `folder` is not to be read now, if it is one.
pub fn operation(folder: &Path) -> Option<String> {
    let repository = repository(folder)?;
    let marker = MARKERS.iter().map(|name| repository.join(name)).find(|path| path.exists())?;
    Some(format!("git is at work, since {} exists; let it finish, or abort it", marker.display()))
}

/// As [`operation`], for any checkout that `folder` lies in.
pub fn operation_around(folder: &Path) -> Option<String> {
    folder.ancestors().find_map(operation)
}

/// The commit of the checkout that `folder`, a real path, lies in.
pub fn commit(folder: &Path) -> Option<String> {
    let top = folder.ancestors().find(|folder| folder.join(".git").exists())?;
    // git-sync names each checkout after its commit, and its repository may be out of our reach.
    let named = || Some(top.file_name()?.to_str()?.to_owned());
    let is_hash = |text: &String| {
        [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    repository(top).and_then(|repository| head(&repository)).or_else(named).filter(is_hash)
}

/// In a worktree or a submodule, `.git` is a file that says where that is.
fn repository(top: &Path) -> Option<PathBuf> {
    let entry = top.join(".git");
    if entry.is_dir() {
        return Some(entry);
    }
    Some(top.join(read(&entry)?.strip_prefix("gitdir: ")?))
}

fn head(repository: &Path) -> Option<String> {
    let head = read(&repository.join("HEAD"))?;
    let Some(branch) = head.strip_prefix("ref: ") else { return Some(head) };
    let common = repository.join(read(&repository.join("commondir")).unwrap_or_default());
    read(&common.join(branch)).or_else(|| {
        let packed = read(&common.join("packed-refs"))?;
        let mut entries = packed.lines().filter_map(|line| line.split_once(' '));
        entries.find(|(_, name)| *name == branch).map(|(hash, _)| hash.to_owned())
    })
}

fn read(path: &Path) -> Option<String> {
    super::require_regular(path).ok()?;
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn git(folder: &Path, line: &str) -> String {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        let output = git.current_dir(folder).args(line.split(' ')).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    #[test]
    fn a_checkout_and_a_worktree_tell_their_commit_and_what_git_is_doing() {
        let scratch = tempfile::tempdir().unwrap();
        let main = scratch.path().join("main");
        git(scratch.path(), "init -q main");
        git(&main, "commit -q --allow-empty -m first");
        let head = git(&main, "rev-parse HEAD");
        assert_eq!(commit(&main.join("fleet")).as_ref(), Some(&head));

        git(&main, "worktree add -q ../other");
        git(&main, "pack-refs --all");
        let other = scratch.path().join("other/fleet");
        assert_eq!((commit(&other), operation_around(&other)), (Some(head), None));
        git(&scratch.path().join("other"), "bisect start");
        assert!(operation_around(&other).unwrap().contains("BISECT_LOG"));
        assert_eq!(operation_around(&main), None);
    }
}
