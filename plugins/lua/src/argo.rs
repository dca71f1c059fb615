//! Argo CD's health scripts, which the granted directory has as `GROUP/KIND/health.lua`.

use std::fs;
use std::path::{Path, PathBuf};

use moorline_sdk::interpreter::{Health, Kind, State};
use moorline_sdk::{Result, fits_pattern};
use serde_json::Value;

use crate::vm::{self, Script};

const DIRECTORY: &str = "/data";
const FILE: &str = "health.lua";

/// The wrong directory would leave every kind to the host's own rules, unnoticed.
pub fn check_directory() -> Result<()> {
    if Path::new(DIRECTORY).is_dir()
        && folders(DIRECTORY).flat_map(folders).all(|it| !it.join(FILE).is_file())
    {
        return Err("its granted directory has no GROUP/KIND/health.lua; grant a folder like Argo CD's `resource_customizations`".into());
    }
    Ok(())
}

fn folders(parent: impl AsRef<Path>) -> std::vec::IntoIter<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(parent).into_iter().flatten().flatten().map(|it| it.path()).collect();
    paths.sort();
    paths.into_iter()
}

/// A `_` in a folder's name stands for any text. The exact names win, and then the first in order.
pub fn script_for(kind: &Kind) -> Result<Option<Script>> {
    let Some((group, _)) = kind.api_version.split_once('/') else { return Ok(None) };
    let fits = |folder: &PathBuf, name| {
        folder
            .file_name()
            .is_some_and(|it| fits_pattern(&it.to_string_lossy().replace('_', "*"), name))
    };
    let exact = Path::new(DIRECTORY).join(group).join(&kind.name);
    let groups = [DIRECTORY].into_iter().flat_map(folders).filter(|it| fits(it, group));
    let wild = groups.flat_map(folders).filter(|it| fits(it, &kind.name));
    let Some(file) =
        [exact].into_iter().chain(wild).map(|it| it.join(FILE)).find(|it| it.is_file())
    else {
        return Ok(None);
    };
    let name = file.strip_prefix(DIRECTORY)?.display().to_string();
    let source =
        fs::read_to_string(&file).map_err(|error| format!("cannot read {name}: {error}"))?;
    Ok(Some(Script { name, source }))
}

pub fn health(kind: &Kind, observed: &Value) -> Result<Health> {
    let script = script_for(kind)?.ok_or("its health.lua has gone")?;
    let answer = vm::evaluate(&script, observed)?;
    let state = match answer["status"].as_str() {
        Some("Healthy") => State::Healthy,
        Some("Progressing" | "Suspended") => State::Progressing,
        Some("Degraded") => State::Degraded,
        Some("Unknown" | "Missing" | "") => State::Unknown,
        None if answer.is_null() || answer.is_object() => State::Unknown,
        _ => {
            let rule = "must return a table whose `status` is Healthy, Progressing, Suspended, Degraded, Missing or Unknown";
            return Err(format!("{} {rule}", script.name).into());
        }
    };
    Ok(Health::new(state, answer["message"].as_str().unwrap_or_default()))
}
