//! Tells a file whose writer stopped part of the way, although what it left may still parse.
//!
//! Such a file has lost its last line break along with its end. One that ends after a whole line looks the same as one whose
//! last lines were deleted on purpose, so it counts as whole.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use moorline_core::data_dir;
use moorline_core::sealing::Sealer;
use serde::{Deserialize, Serialize};

/// The endings are saved no more often, so that an edit among thousands of files does not cost a write of them all.
const SAVING_PAUSE_PER_FILE: Duration = Duration::from_millis(10);

/// How a text ends. Blank lines and comments do not count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    lines: usize,
    last_length: usize,
    /// It may be a password, so only a keyed digest of it is saved.
    #[serde(skip)]
    last: Option<Arc<str>>,
    saved_digest: Option<String>,
    #[serde(skip)]
    may_be_cut: bool,
}

/// The endings of the files that ended with a line break when the folder was last whole.
pub struct Endings {
    path: PathBuf,
    sealer: Sealer,
    known: Known,
    is_saved: bool,
    saved_at: Option<Instant>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Known {
    files: BTreeMap<String, Ending>,
}

impl Ending {
    pub fn of(text: &str) -> Self {
        let lines = text.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'));
        let (lines, last) = lines.fold((0, ""), |(count, _), line| (count + 1, line));
        let may_be_cut =
            !text.ends_with('\n') && serde_json::from_str::<serde::de::IgnoredAny>(text).is_err();
        Self {
            lines,
            last_length: last.len(),
            last: Some(last.into()),
            saved_digest: None,
            may_be_cut,
        }
    }

    fn is_cut_from(&self, whole: &Self, sealer: &Sealer) -> bool {
        let last = self.last.as_deref().unwrap_or_default();
        let may_be_its_start = whole.last.as_ref().is_none_or(|it| it.starts_with(last));
        self.may_be_cut
            && match self.lines.cmp(&whole.lines) {
                Ordering::Less => self.digest(sealer) != whole.digest(sealer),
                Ordering::Equal => may_be_its_start && self.last_length < whole.last_length,
                Ordering::Greater => false,
            }
    }

    fn digest(&self, sealer: &Sealer) -> Option<String> {
        self.last.as_ref().map(|last| sealer.digest(last)).or_else(|| self.saved_digest.clone())
    }
}

impl Endings {
    pub fn open(path: PathBuf, sealer: Sealer) -> Result<Self> {
        Ok(Self {
            known: data_dir::load(&path)?.unwrap_or_default(),
            path,
            sealer,
            is_saved: true,
            saved_at: None,
        })
    }

    pub fn check(&self, file: &Path, ending: &Ending) -> Result<()> {
        let whole = self.known.files.get(&*file.to_string_lossy());
        ensure!(
            !whole.is_some_and(|whole| ending.is_cut_from(whole, &self.sealer)),
            "it looks cut off in the middle of a line; write it again, or end it with a line break if it is whole"
        );
        Ok(())
    }

    /// To be called only when the folder is whole.
    pub fn note<'a>(&mut self, files: impl Iterator<Item = (&'a Path, &'a Ending)>) -> Result<()> {
        let ended = files.filter(|(_, ending)| !ending.may_be_cut);
        let known = Known {
            files: ended.map(|(file, it)| (file.to_string_lossy().into(), it.clone())).collect(),
        };
        self.is_saved &= known == self.known;
        self.known = known;
        let pause = SAVING_PAUSE_PER_FILE * u32::try_from(self.known.files.len())?;
        if !self.is_saved && self.saved_at.is_none_or(|time| time.elapsed() > pause) {
            let saved =
                |it: &Ending| Ending { saved_digest: it.digest(&self.sealer), ..it.clone() };
            let files = self.known.files.iter().map(|(file, it)| (file.clone(), saved(it)));
            data_dir::save(&self.path, &Known { files: files.collect() })?;
            (self.is_saved, self.saved_at) = (true, Some(Instant::now()));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use ring::hmac;

    use super::*;

    #[test]
    fn only_a_file_that_has_lost_its_end_within_a_line_is_cut_off() {
        let whole = "# two maps\nname: first\nhost: db.internal\n---\nname: second\ntag: v1.25.3\n";
        let up_to = |end: &str| whole[..whole.find(end).unwrap() + end.len()].to_owned();
        let folder = tempfile::tempdir().unwrap();
        let sealer = Sealer::new(&hmac::Key::new(hmac::HMAC_SHA256, b"key"));
        let path = folder.path().join("endings.json");
        let open = || Endings::open(path.clone(), sealer.clone()).unwrap();
        let file = Path::new("a.yaml");
        let mut running = open();
        running.note([(file, &Ending::of(whole))].into_iter()).unwrap();
        assert!(!std::fs::read_to_string(&path).unwrap().contains("v1.25.3"));
        for (case, text, want) in [
            ("in a value", up_to("db.int"), true),
            ("edited before that", up_to("db.int").replace("first", "other"), true),
            ("in the last line", up_to("v1.2"), true),
            ("after a line", up_to("db.internal\n"), false),
            ("only the line break", whole.trim_end().into(), false),
            ("a line and the line break", whole.trim_end().replace("name: first\n", ""), false),
            ("a comment and the line break", whole.trim_end().replace("# two maps\n", ""), false),
            ("grown", format!("{whole}a: b"), false),
            ("JSON", r#"{"name": "first"}"#.into(), false),
        ] {
            for endings in [&running, &open()] {
                assert_eq!(endings.check(file, &Ending::of(&text)).is_err(), want, "{case}");
            }
        }
    }
}
