//! Remembers which inputs of charts and kustomizations have had content. A file that has become empty is how a failed save
//! looks, and neither program would complain of it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail};
use moorline_core::data_dir;
use serde::{Deserialize, Serialize};

use crate::render::Inputs;

pub struct NonEmptyInputs {
    path: PathBuf,
    known: Known,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Known {
    files: BTreeSet<String>,
}

impl NonEmptyInputs {
    pub fn open(path: PathBuf) -> Result<Self> {
        Ok(Self { known: data_dir::load(&path)?.unwrap_or_default(), path })
    }

    pub fn check(&self, inputs: &Inputs) -> Result<()> {
        for (file, stamp) in &inputs.files {
            if stamp.is_of_empty_file() && self.known.files.contains(&*file.to_string_lossy()) {
                bail!(
                    "{} has become empty; fill it, if only with a comment, or remove it",
                    file.display()
                );
            }
        }
        Ok(())
    }

    /// To be called only when every build has succeeded.
    pub fn note<'a>(&mut self, all: impl Iterator<Item = &'a Inputs>) -> Result<()> {
        let filled = all.flat_map(|inputs| &inputs.files).filter(|(_, it)| !it.is_of_empty_file());
        let known =
            Known { files: filled.map(|(file, _)| file.to_string_lossy().into()).collect() };
        if known != self.known {
            data_dir::save(&self.path, &known)?;
            self.known = known;
        }
        Ok(())
    }
}
