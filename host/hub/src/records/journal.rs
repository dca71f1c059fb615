//! A file of named entries that is changed by appending: a stamp, then one sealed line for each change.
//!
//! Lines that a crash has left unfinished at the end are dropped. Damage anywhere else is refused.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use moorline_core::data_dir;
use moorline_core::id::Name;
use moorline_core::sealing::Sealer;
use serde::Serialize;
use serde::de::DeserializeOwned;

const STAMP: &str = "moorline-journal ";
const FORMAT: u32 = 1;

/// It is written anew once it has grown to this many times its entries, and by this many lines.
const GROWTH: usize = 4;
const SLACK: usize = 10_000;

pub struct Journal {
    path: PathBuf,
    sealer: Sealer,
    /// None until the first change, and after a failed one, which may have left half a line.
    file: Option<Arc<File>>,
    lines_left: usize,
    is_flushed: bool,
}

impl Journal {
    /// Changes nothing on disk.
    pub fn open<T: DeserializeOwned>(
        path: PathBuf,
        sealer: Sealer,
    ) -> Result<(Self, BTreeMap<Name, T>)> {
        let entries =
            read(&path, &sealer).with_context(|| format!("cannot use {}", path.display()))?;
        Ok((Self { path, sealer, file: None, lines_left: 0, is_flushed: true }, entries))
    }

    /// `all` gives the entries as they are before this change.
    pub fn append<T: Serialize>(
        &mut self,
        name: &Name,
        entry: Option<&T>,
        all: impl FnOnce() -> Vec<(Name, T)>,
    ) -> Result<()> {
        let append = || {
            let file = match self.file.take().filter(|_| self.lines_left > 0) {
                Some(file) => file,
                None => self.rewrite(&all())?,
            };
            (&*file).write_all(self.line(name, entry)?.as_bytes())?;
            (self.file, self.lines_left, self.is_flushed) =
                (Some(file), self.lines_left - 1, false);
            io::Result::Ok(())
        };
        append().with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// The file, if it has been written to since the last call.
    pub fn unflushed(&mut self) -> Option<Arc<File>> {
        self.file.clone().filter(|_| !std::mem::replace(&mut self.is_flushed, true))
    }

    fn rewrite<T: Serialize>(&mut self, entries: &[(Name, T)]) -> io::Result<Arc<File>> {
        data_dir::replace_with(&self.path, |file| {
            writeln!(file, "{STAMP}{FORMAT}")?;
            entries.iter().try_for_each(|(name, entry)| {
                file.write_all(self.line(name, Some(entry))?.as_bytes())
            })
        })?;
        self.lines_left = entries.len() * (GROWTH - 1) + SLACK;
        File::options().append(true).open(&self.path).map(Arc::new)
    }

    fn line<T: Serialize>(&self, name: &Name, entry: Option<&T>) -> io::Result<String> {
        Ok(self.sealer.seal(&serde_json::to_string(&(name, entry))?) + "\n")
    }
}

fn read<T: DeserializeOwned>(path: &Path, sealer: &Sealer) -> Result<BTreeMap<Name, T>> {
    const DAMAGED: &str = "it is damaged, or belongs with another identity.json; restore both from a backup, or remove its \
                           folder to start it again from nothing";
    let file = match fs::File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
        file => file?,
    };
    let mut lines = io::BufRead::split(io::BufReader::new(file), b'\n');
    let stamp = String::from_utf8(lines.next().context(DAMAGED)??).unwrap_or_default();
    match stamp
        .strip_prefix(STAMP)
        .and_then(|format| format.parse::<u32>().ok())
        .context(DAMAGED)?
    {
        ..=FORMAT => {}
        newer => bail!(
            "it has format {newer}, and this version of Moorline reads format {FORMAT}; upgrade Moorline"
        ),
    }
    let mut entries = BTreeMap::new();
    let mut unreadable = 0;
    for line in lines {
        match sealer.open::<(Name, Option<T>)>(line?) {
            None => unreadable += 1,
            Some(_) if unreadable > 0 => bail!(DAMAGED),
            Some((name, Some(entry))) => _ = entries.insert(name, entry),
            Some((name, None)) => _ = entries.remove(&name),
        }
    }
    if unreadable > 1 {
        bail!(DAMAGED);
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use ring::hmac;

    use super::*;

    fn sealer(key: &str) -> Sealer {
        Sealer::new(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()))
    }

    /// Puts `a`, `b` and `c`, and then deletes `a`.
    fn written(path: &Path) -> Vec<u8> {
        let (mut journal, _) = Journal::open::<u8>(path.into(), sealer("ours")).unwrap();
        for (name, entry) in [("a", Some(&1)), ("b", Some(&2)), ("c", Some(&3)), ("a", None)] {
            journal.append(&(String::new(), name.into()), entry, Vec::new).unwrap();
        }
        fs::read(path).unwrap()
    }

    #[test]
    fn only_an_unfinished_last_line_is_forgiven_and_reading_changes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("works");
        let whole = written(&path);
        let mut spoilt = whole.clone();
        spoilt[30] = b'!';
        for (case, bytes, key, want) in [
            ("whole", &whole[..], "ours", Ok("bc")),
            ("cut short", &whole[..whole.len() - 9], "ours", Ok("abc")),
            ("spoilt in the middle", &spoilt, "ours", Err("damaged")),
            ("another key", &whole, "theirs", Err("another identity.json")),
            ("newer", b"moorline-journal 2\n", "ours", Err("upgrade")),
            ("empty", b"", "ours", Err("damaged")),
        ] {
            fs::write(&path, bytes).unwrap();
            match (Journal::open::<u8>(path.clone(), sealer(key)), want) {
                (Ok((_, entries)), Ok(want)) => assert_eq!(
                    entries.into_keys().map(|name| name.1).collect::<String>(),
                    want,
                    "{case}"
                ),
                (Err(error), Err(want)) => {
                    assert!(format!("{error:#}").contains(want), "{case}: {error:#}")
                }
                (got, _) => panic!("{case}: {:?}", got.map(|(_, entries)| entries)),
            }
            assert_eq!(fs::read(&path).unwrap(), bytes, "{case}");
        }
    }

    #[test]
    fn it_does_not_grow_with_the_number_of_changes() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("works");
        let name = (String::new(), "a".to_owned());
        let (mut journal, _) = Journal::open::<usize>(path.clone(), sealer("ours")).unwrap();
        for count in 1..SLACK + 10 {
            journal.append(&name, Some(&count), || vec![(name.clone(), count - 1)]).unwrap();
        }
        assert!(fs::read_to_string(&path).unwrap().lines().count() < 20);
        assert_eq!(Journal::open::<usize>(path, sealer("ours")).unwrap().1[&name], SLACK + 9);
    }
}
