//! What the host remembers about its store outside that store: its epoch, and a revision above all that it has used.

use std::path::{Path, PathBuf};

use anyhow::Result;
use moorline_core::data_dir;
use moorline_sandbox::wit::store::Opened;
use serde::{Deserialize, Serialize};

use super::Continuity;

/// Revisions are reserved this many at a time, so that the file is rarely written.
const BLOCK: u64 = 1 << 26;

pub struct RevisionReservation {
    path: PathBuf,
    saved: Saved,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Saved {
    epoch: Option<String>,
    reserved: u64,
}

impl RevisionReservation {
    pub fn load(path: &Path) -> Result<Self> {
        Ok(Self { path: path.to_owned(), saved: data_dir::load(path)?.unwrap_or_default() })
    }

    /// The clock covers a data folder that was lost, and the reservation a clock that was set back.
    fn floor(&self) -> u64 {
        self.saved.reserved.max(jiff::Timestamp::now().as_microsecond().max(1).unsigned_abs())
    }

    /// Also well above a head that may have been reached by other hosts' commits, which reserve nothing here.
    pub fn floor_above(&self, head: u64) -> u64 {
        self.floor().max(head.saturating_add(BLOCK))
    }

    pub fn is_of(&self, opened: &Opened) -> bool {
        self.saved.epoch.as_ref() == Some(&opened.epoch)
    }

    pub fn record(&mut self, opened: &Opened) -> Result<Continuity> {
        let continuity = match self.saved.epoch {
            None => Continuity::New,
            Some(_) if self.is_of(opened) => Continuity::Kept,
            Some(_) => Continuity::Lost,
        };
        self.save(Saved {
            epoch: Some(opened.epoch.clone()),
            reserved: opened.head.saturating_add(BLOCK),
        })?;
        Ok(continuity)
    }

    /// Must succeed before `revision` is used.
    pub fn reserve(&mut self, revision: u64) -> Result<()> {
        if revision < self.saved.reserved {
            return Ok(());
        }
        self.save(Saved { reserved: revision.saturating_add(BLOCK), ..self.saved.clone() })
    }

    fn save(&mut self, saved: Saved) -> Result<()> {
        data_dir::save(&self.path, &saved)?;
        self.saved = saved;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_floor_stays_above_used_revisions_when_the_clock_is_behind_them() {
        let folder = tempfile::tempdir().unwrap();
        let load = || RevisionReservation::load(&folder.path().join("state.json")).unwrap();
        let head = load().floor() * 2;
        let opened = |epoch: &str| Opened { epoch: epoch.into(), head };
        assert_eq!(load().record(&opened("a")).unwrap(), Continuity::New);
        assert_eq!(load().record(&opened("a")).unwrap(), Continuity::Kept);
        assert_eq!(load().record(&opened("b")).unwrap(), Continuity::Lost);
        load().reserve(head + 3 * BLOCK).unwrap();
        assert!(load().floor() > head + 3 * BLOCK);
    }
}
