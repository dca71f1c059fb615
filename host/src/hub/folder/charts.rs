//! Turns a Bundle's chart into templates, each with the forms that it has for particular members.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use moorline_rules::bundle::{Chart, Role, VARIANTS, runs_on_upgrade};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::manifest::{self, Id, Namespaces};
use crate::data_dir;
use crate::hub::Catalogs;
use crate::hub::render::{Capabilities, Release, Renders, Runner};
use crate::vault::Vault;

/// In the pod template of a hook, so that each release is a new version of its Job.
const RELEASE: &str = "/spec/template/metadata/annotations/moorline.io~1release";

/// The last renders of each Bundle, in a folder of sealed files.
pub struct Charts {
    folder: PathBuf,
    pub vault: Vault,
    renders: BTreeMap<String, Renders>,
}

/// The members that have each set of capabilities.
pub type Groups = BTreeMap<Capabilities, BTreeSet<String>>;

#[derive(Serialize, Deserialize)]
struct Saved {
    sealed: String,
}

impl Charts {
    pub fn new(folder: PathBuf, vault: Vault) -> Self {
        Self { folder, vault, renders: BTreeMap::new() }
    }

    /// A member that cannot be reached is as it was for the last render.
    pub fn groups(&mut self, bundle: &str, catalogs: Option<&Catalogs>) -> Result<Groups> {
        let earlier: BTreeMap<_, _> = self.earlier(bundle)?.capabilities().collect();
        let mut groups = Groups::new();
        for name in catalogs
            .map_or_else(|| earlier.keys().copied().collect(), |all| Vec::from_iter(all.keys()))
        {
            let earlier = earlier.get(name).copied();
            let catalog = catalogs.and_then(|all| all[name].as_ref());
            let present = catalog.map(|catalog| Capabilities::of(catalog, earlier));
            if let Some(capabilities) = present.or_else(|| earlier.cloned()) {
                groups.entry(capabilities).or_default().insert(name.clone());
            }
        }
        Ok(groups)
    }

    /// It fails only if it does so for every member.
    pub fn render(
        &mut self,
        bundle: &str,
        release: &Release,
        groups: Groups,
        runner: &Runner,
    ) -> Result<(Vec<(Id, Value)>, Chart)> {
        let renders = self.earlier(bundle)?.next(release, groups, runner);
        let mut chart = Chart { release: release.digest.clone(), ..Chart::default() };
        let mut forms = Vec::new();
        for render in &renders.each {
            let objects = render.documents.clone().and_then(|documents| {
                objects_of(documents.parse(), release).map_err(|error| format!("{error:#}"))
            });
            match objects {
                Ok(objects) => {
                    chart.members.extend(render.members.clone());
                    forms.push((&render.members, objects));
                }
                Err(why) => {
                    chart.failures.extend(render.members.iter().map(|it| (it.clone(), why.clone())))
                }
            }
        }
        if let Some(why) = chart.failures.values().next().filter(|_| forms.is_empty()) {
            bail!("{why}");
        }
        let objects = with_variants(&forms);
        if !forms.is_empty() && self.renders.get(bundle) != Some(&renders) {
            let sealed = self.vault.seal(&serde_json::to_string(&renders)?);
            data_dir::save(&self.path(bundle), &Saved { sealed })?;
            self.renders.insert(bundle.into(), renders);
        }
        Ok((objects, chart))
    }

    /// Forgets the Bundles that are not `wanted`.
    pub fn retain(&mut self, wanted: &BTreeSet<String>) {
        self.renders.retain(|bundle, _| wanted.contains(bundle));
        let files: BTreeSet<_> = wanted.iter().map(|bundle| self.path(bundle)).collect();
        let present = self.folder.read_dir().into_iter().flatten().flatten().map(|it| it.path());
        for file in present.filter(|file| is_render(file) && !files.contains(file)) {
            std::fs::remove_file(file).ok();
        }
    }

    fn earlier(&mut self, bundle: &str) -> Result<&Renders> {
        if !self.renders.contains_key(bundle) {
            let saved = data_dir::load::<Saved>(&self.path(bundle))?;
            let renders = saved.and_then(|saved| self.vault.open(saved.sealed));
            self.renders.insert(bundle.into(), renders.unwrap_or_default());
        }
        Ok(&self.renders[bundle])
    }

    fn path(&self, bundle: &str) -> PathBuf {
        self.folder.join(format!("{}.chart.json", self.vault.digest(bundle)))
    }
}

fn is_render(file: &Path) -> bool {
    file.to_string_lossy().ends_with(".chart.json")
}

fn objects_of(documents: Value, release: &Release) -> Result<BTreeMap<Id, Value>> {
    let documents = serde_json::from_value(documents)?;
    let mut objects = BTreeMap::new();
    for (id, mut object) in manifest::objects_of(documents, Namespaces::only(release.namespace))? {
        if [true, false].iter().all(|is_install| Role::of(&object, *is_install) == Role::Skipped) {
            continue;
        }
        if id.kind == "Job" && runs_on_upgrade(&object) {
            moorline_rules::json::set(&mut object, RELEASE, release.digest.clone().into());
        }
        if objects.insert(id.clone(), object.clone()).is_some_and(|other| other != object) {
            bail!("it renders {id} twice; fix the chart or its values");
        }
    }
    Ok(objects)
}

fn with_variants(forms: &[(&BTreeSet<String>, BTreeMap<Id, Value>)]) -> Vec<(Id, Value)> {
    let mut usual = BTreeMap::new();
    let mut by_size: Vec<_> = forms.iter().collect();
    by_size.sort_by_key(|(members, _)| members.len());
    by_size.into_iter().for_each(|(_, objects)| usual.extend(objects));
    let templates = usual.into_iter().map(|(id, object)| {
        let others = forms.iter().filter(|(_, objects)| objects.get(id) != Some(object));
        let variants = others.flat_map(|(members, objects)| {
            members.iter().map(|name| (name.clone(), objects.get(id).cloned().unwrap_or_default()))
        });
        let variants: Map<_, _> = variants.collect();
        let mut template = object.clone();
        if !variants.is_empty() {
            template[VARIANTS] = variants.into();
        }
        (id.clone(), template)
    });
    templates.collect()
}
