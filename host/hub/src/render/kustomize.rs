//! Finds the folders that a kustomization draws on, and builds it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use moorline_core::yaml;
use serde_json::Value;

use super::{Runner, resolve};

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// Only these may name something outside the kustomization's own folder.
const REFERENCES: [&str; 6] =
    ["resources", "bases", "components", "generators", "transformers", "validators"];

/// Paths are real, and relative to the root.
pub struct Kustomization {
    pub folder: PathBuf,
    /// Its own, and those of all that it is built from.
    pub folders: BTreeSet<PathBuf>,
    /// A component is only ever a part of another.
    pub is_component: bool,
    /// Why it must not be built.
    pub fault: Option<String>,
    /// kustomize quotes them all when one is malformed.
    secret_literals: Vec<String>,
}

impl Kustomization {
    pub fn read(root: &Path, folder: &Path, runner: &Runner) -> Self {
        let mut folders = BTreeSet::new();
        let mut unvisited = vec![folder.to_owned()];
        let mut is_component = false;
        let mut fault = None;
        let mut secret_literals = Vec::new();
        while let Some(next) = unvisited.pop() {
            let mut files = FILE_NAMES.iter().map(|name| next.join(name));
            let file = files.find(|file| root.join(file).is_file());
            let Some(file) = file.filter(|_| folders.insert(next.clone())) else { continue };
            let mut follow = || {
                let content =
                    yaml::manifests(&yaml::read(&root.join(&file))?)?.pop().unwrap_or_default();
                is_component |= next == folder && content["kind"] == "Component";
                let generators = content["secretGenerator"].as_array().into_iter().flatten();
                let literals = generators.filter_map(|it| it["literals"].as_array()).flatten();
                secret_literals.extend(literals.filter_map(Value::as_str).map(String::from));
                let lists = REFERENCES.iter().filter_map(|key| content[key].as_array());
                for entry in lists.flatten().filter_map(Value::as_str) {
                    unvisited.extend(locate(root, &next, entry, runner.settings.allow_network)?);
                }
                anyhow::Ok(())
            };
            let followed = follow().with_context(|| format!("in {}", file.display()));
            fault = fault.or(followed.err().map(|error| format!("{error:#}")));
        }
        Self { folder: folder.into(), folders, is_component, fault, secret_literals }
    }

    pub fn build(&self, root: &Path, runner: &Runner) -> Result<Vec<Value>> {
        let program = Runner::find(&["kustomize", "kubectl"])?;
        let verb = if program.ends_with("kubectl") { "kustomize" } else { "build" };
        let mut command = Command::new(program);
        command.arg(verb).arg(root.join(&self.folder));
        runner.run(command, runner.home()?.path(), &self.secret_literals)
    }
}

/// None for what is not in the tree, but may be used.
fn locate(
    root: &Path,
    folder: &Path,
    entry: &str,
    allows_network: bool,
) -> Result<Option<PathBuf>> {
    let is_remote =
        entry.contains("://") || ["git@", "github.com"].iter().any(|it| entry.starts_with(it));
    match is_remote {
        // A transformer may be written in place.
        _ if entry.contains('\n') => Ok(None),
        true if allows_network => Ok(None),
        // The address may hold a token.
        true => bail!(
            "it names a remote address; copy that into the folder, or set `rendering.allowNetwork`"
        ),
        false => resolve(root, &folder.join(entry)).map(Some),
    }
}
