//! Tells when a directory that a plugin may only read has changed.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use moorline_core::credentials;
use moorline_core::files::Stamp;
use sha2::{Digest, Sha256};

/// Changes to any others go unnoticed.
const MAX_ENTRIES: usize = 20_000;

#[derive(Clone, PartialEq)]
pub struct DirectoryStamp {
    path: PathBuf,
    stamps: u64,
}

impl DirectoryStamp {
    pub fn of(path: PathBuf) -> Self {
        let mut hasher = DefaultHasher::new();
        files(&path).iter().for_each(|file| (file, Stamp::of(file)).hash(&mut hasher));
        Self { path, stamps: hasher.finish() }
    }

    pub fn is_current(&self) -> bool {
        *self == Self::of(self.path.clone())
    }
}

/// Of the names and contents of its files, so that it stays when they are only touched or copied.
pub fn digest(directory: &Path, without_credentials: bool) -> String {
    let mut hasher = Sha256::new();
    for file in files(directory) {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        if !(without_credentials && credentials::is_name_of_one(&name)) {
            hasher.update(
                file.strip_prefix(directory).unwrap_or(&file).as_os_str().as_encoded_bytes(),
            );
            hasher.update(content_digest(&file).unwrap_or_default());
        }
    }
    hex::encode(hasher.finalize())
}

fn content_digest(file: &Path) -> io::Result<[u8; 32]> {
    let mut reader = BufReader::new(File::open(file)?);
    let mut hasher = Sha256::new();
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    Ok(hasher.finalize().into())
}

/// In order. It leaves out Git's files, and the dated copies behind the links of a mounted ConfigMap.
fn files(directory: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut unvisited = vec![directory.to_owned()];
    let mut room = MAX_ENTRIES;
    while let Some(folder) = unvisited.pop() {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let entries = entries.filter(|entry| {
            entry.file_name() != ".git" && !entry.file_name().as_encoded_bytes().starts_with(b"..")
        });
        let mut paths: Vec<_> = entries.take(room).map(|entry| entry.path()).collect();
        paths.sort();
        room -= paths.len();
        let (folders, others): (Vec<_>, Vec<_>) = paths.into_iter().partition(|it| it.is_dir());
        unvisited.extend(folders);
        files.extend(others.into_iter().filter(|path| path.is_file()));
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_other_content_changes_the_digest_and_a_credential_may_be_left_out() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text| fs::write(folder.path().join(name), text).unwrap();
        let digests = || [false, true].map(|it| digest(folder.path(), it));
        fs::create_dir(folder.path().join("inner")).unwrap();
        std::os::unix::fs::symlink("..", folder.path().join("inner/loop")).unwrap();
        write("inner/owners", "a");
        for (name, text, changes) in [
            ("inner/owners", "a", [false, false]),
            ("inner/owners", "b", [true, true]),
            ("token", "t", [true, false]),
        ] {
            let before = digests();
            write(name, text);
            assert_eq!([0, 1].map(|index| before[index] != digests()[index]), changes, "{name}");
        }
        let stamp = DirectoryStamp::of(folder.path().into());
        assert!(stamp.is_current());
        write("token", "rotated");
        assert!(!stamp.is_current());
    }
}
