//! Renders a chart once for each set of capabilities that the members have.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use moorline_client::discovery::Catalog;
use moorline_core::json_text::JsonText;
use moorline_core::resource::group_of;
use moorline_core::{credentials, yaml};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Runner, generated};

/// What a chart can know of a member.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Capabilities {
    version: String,
    /// Each `GROUP/VERSION`, and each `GROUP/VERSION/KIND`.
    apis: BTreeSet<String>,
}

/// A chart with its values. Paths are relative to `root`.
pub struct Release<'a> {
    pub root: &'a Path,
    pub chart: &'a Path,
    pub name: &'a str,
    pub namespace: &'a str,
    pub values_files: &'a [PathBuf],
    pub values: Option<&'a Value>,
    /// A hash of all of the above.
    pub digest: String,
}

/// They are stored, since a chart may generate a password or a key that must not change.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Renders {
    digest: String,
    /// Tells the release from the one before, in the members. See [`Renders::mark_of`].
    pub mark: Option<(String, u32)>,
    pub each: Vec<Render>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Render {
    pub members: BTreeSet<String>,
    pub capabilities: Capabilities,
    pub output: Result<Output, String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub documents: JsonText,
    /// The Secrets of a second render, which tell what is generated in the first.
    twin: JsonText,
}

impl Capabilities {
    /// A group that cannot be read now is as it was in `earlier`.
    pub fn of(catalog: &Catalog, earlier: Option<&Self>) -> Self {
        let served = catalog.resources.iter().flat_map(|info| {
            [info.id.api_version(), format!("{}/{}", info.id.api_version(), info.kind)]
        });
        let earlier = earlier.into_iter().flat_map(|earlier| &earlier.apis);
        let unread = earlier.filter(|api| catalog.failed.contains_key(group_of(api))).cloned();
        let version = catalog.version["gitVersion"].as_str().unwrap_or_default();
        Self { version: version.into(), apis: served.chain(unread).collect() }
    }
}

impl Renders {
    pub fn capabilities(&self) -> impl Iterator<Item = (&String, &Capabilities)> {
        self.each.iter().flat_map(|it| it.members.iter().map(move |name| (name, &it.capabilities)))
    }

    /// Runs Helm only for what these do not have.
    pub fn next(
        &self,
        release: &Release,
        members: BTreeMap<Capabilities, BTreeSet<String>>,
        runner: &Runner,
    ) -> Self {
        let is_same_release = self.digest == release.digest;
        let mut each: Vec<Render> = Vec::new();
        for (capabilities, members) in members {
            let succeeded = |render: &Render| render.output.clone().ok();
            let own =
                self.each.iter().find(|it| it.capabilities == capabilities).and_then(succeeded);
            // All members share the generated values, so that two can come to share a render.
            let earlier = match each.iter().find_map(succeeded) {
                Some(sibling) => Some((sibling, true)),
                None => self.each.iter().find_map(succeeded).map(|it| (it, is_same_release)),
            };
            let output = match own.filter(|_| is_same_release) {
                Some(output) => Ok(output),
                None => {
                    release.render(&capabilities, earlier, runner).map_err(|it| format!("{it:#}"))
                }
            };
            each.push(Render { members, capabilities, output });
        }
        let first = each.iter().find_map(|render| render.output.as_ref().ok());
        let mark = self.mark.clone().filter(|_| is_same_release);
        let mark = mark.or_else(|| Some(self.mark_of(first?.documents.parse())));
        Self { digest: release.digest.clone(), mark, each }
    }

    /// A hash of all but the credentials, and how many releases in a row have had it. Unlike a keyed hash, it is the same
    /// once the data folder has been lost.
    fn mark_of(&self, documents: Value) -> (String, u32) {
        let mut hasher = Sha256::new();
        for document in
            documents.as_array().into_iter().flatten().filter(|it| it["kind"] != "Secret")
        {
            hasher.update(credentials::hidden(document).as_ref().unwrap_or(document).to_string());
        }
        let hash = hex::encode(&hasher.finalize()[..8]);
        let earlier = self.mark.as_ref().filter(|(earlier, _)| *earlier == hash);
        (hash, earlier.map_or(1, |(_, count)| count.wrapping_add(1)))
    }
}

impl Release<'_> {
    /// `earlier` comes with whether it is of this very release.
    fn render(
        &self,
        capabilities: &Capabilities,
        earlier: Option<(Output, bool)>,
        runner: &Runner,
    ) -> Result<Output> {
        let mut documents = Value::from(self.template(capabilities, runner)?);
        let may_be_generated = match &earlier {
            Some((earlier, _)) => earlier.documents.parse() != documents,
            None => documents.as_array().into_iter().flatten().any(|it| it["kind"] == "Secret"),
        };
        let mut again = Value::Null;
        if may_be_generated {
            again = self.template(capabilities, runner)?.into();
            let keys = generated::password_keys(&documents, &again);
            if let Some((earlier, is_same_release)) = earlier {
                let [earlier, twin] = [earlier.documents, earlier.twin].map(|it| it.parse());
                match is_same_release {
                    true => generated::keep_all(&mut documents, &again, &earlier),
                    false => generated::keep_passwords(&mut documents, &again, &earlier, &twin),
                }
            }
            generated::mark(&mut documents, &keys);
        }
        let [documents, twin] = [documents, generated::secrets(&again)].map(|it| JsonText::of(&it));
        Ok(Output { documents, twin })
    }

    fn template(&self, capabilities: &Capabilities, runner: &Runner) -> Result<Vec<Value>> {
        let mut command = Command::new(Runner::find(&["helm"])?);
        let home = runner.home()?;
        command.args(["template", "--include-crds", "--skip-tests"]);
        command.arg(format!("--namespace={}", self.namespace));
        if !capabilities.version.is_empty() {
            command.arg(format!("--kube-version={}", capabilities.version));
        }
        command.args(capabilities.apis.iter().map(|api| format!("--api-versions={api}")));
        let mut secrets = Vec::new();
        for (index, values) in self.all_values()?.iter().enumerate() {
            secrets.extend(credentials::named_values(values));
            fs::write(
                home.path().join(format!("{index}.json")),
                &*yaml::from_json(&values.to_string()),
            )?;
            command.arg(format!("--values={index}.json"));
        }
        command.arg("--").arg(self.name).arg(self.root.join(self.chart));
        runner.run(command, home.path(), &secrets)
    }

    /// In the order in which they override each other.
    fn all_values(&self) -> Result<Vec<Value>> {
        let mut all = Vec::new();
        for path in self.values_files {
            let read = || {
                let text = yaml::read(&self.root.join(path))?;
                // That is how a file looks if saving it failed.
                ensure!(!text.is_empty(), "it is empty; fill it, or take it out of `valuesFiles`");
                let mut documents = yaml::manifests(&text)?;
                documents.retain(|document| !document.is_null());
                ensure!(
                    documents.iter().all(Value::is_object),
                    "it is not a YAML map; write the values as `key: value`"
                );
                Ok(documents)
            };
            all.extend(read().with_context(|| format!("in {}", path.display()))?);
        }
        all.extend(self.values.cloned());
        Ok(all)
    }
}
