//! Turns a Bundle's chart into templates, each with the forms that it has for particular members.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, bail};
use moorline_client::discovery::Catalogs;
use moorline_core::data_dir;
use moorline_core::id::Id;
use moorline_core::sealing::Sealer;
use moorline_rules::annotations::VARIANTS;
use moorline_rules::bundle::{Bundle, Chart, Role, runs_on_upgrade};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::manifest::{self, Namespaces};
use crate::render::{Capabilities, Release, Renders, Runner};

/// In the pod template of a hook, so that each release is a new version of its Job.
const RELEASE: &str = "/spec/template/metadata/annotations/moorline.io~1release";

/// A removed Bundle may come back to members that still have its Secrets, or its volumes.
const MAX_UNUSED_RENDERS: usize = 100;

/// The last renders of each Bundle, in a folder of sealed files.
pub struct Charts {
    folder: PathBuf,
    pub sealer: Sealer,
    /// By file.
    renders: BTreeMap<PathBuf, Renders>,
}

/// The members that have each set of capabilities.
pub type Groups = BTreeMap<Capabilities, BTreeSet<String>>;

#[derive(Serialize, Deserialize)]
struct Saved {
    sealed: String,
}

impl Charts {
    pub fn new(folder: PathBuf, sealer: Sealer) -> Self {
        Self { folder, sealer, renders: BTreeMap::new() }
    }

    /// A member that cannot be reached is as it was for the last render.
    pub fn groups(&mut self, bundle: &Bundle, catalogs: Option<&Catalogs>) -> Result<Groups> {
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
        bundle: &Bundle,
        release: &Release,
        groups: Groups,
        runner: &Runner,
    ) -> Result<(Vec<(Id, Value)>, Chart)> {
        let renders = self.earlier(bundle)?.next(release, groups, runner);
        let mut chart = Chart { release: release.digest.clone(), ..Chart::default() };
        let mark = renders
            .mark
            .as_ref()
            .map(|(hash, count)| format!("{hash}-{count}"))
            .unwrap_or_default();
        let mut forms = Vec::new();

        for render in &renders.each {
            let objects = render.output.clone().and_then(|output| {
                objects_of(output.documents.parse(), release, &mark)
                    .map_err(|error| format!("{error:#}"))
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
        if !forms.is_empty() && (self.earlier(bundle)? != &renders || !self.path(bundle).exists()) {
            let sealed = self.sealer.seal(&serde_json::to_string(&renders)?);
            data_dir::save(&self.path(bundle), &Saved { sealed })?;
            self.renders.insert(self.path(bundle), renders);
        }
        Ok((objects, chart))
    }

    /// Forgets all but these Bundles, and deletes the oldest of the others' files.
    pub fn retain<'a>(&mut self, bundles: impl Iterator<Item = &'a Bundle>) {
        let wanted: BTreeSet<_> = bundles.map(|bundle| self.path(bundle)).collect();
        self.renders.retain(|file, _| wanted.contains(file));
        let unused = self.files().into_iter().filter(|file| !wanted.contains(file));
        unused.skip(MAX_UNUSED_RENDERS).for_each(|file| _ = std::fs::remove_file(file));
    }

    /// A Bundle that has been renamed goes on from the render of its release.
    fn earlier(&mut self, bundle: &Bundle) -> Result<&Renders> {
        let own = self.path(bundle);
        if !self.renders.contains_key(&own) {
            let of_release =
                || self.files().into_iter().find(|it| it.file_prefix() == own.file_prefix());
            let file = Some(own.clone()).filter(|own| own.exists()).or_else(of_release);
            let saved = file.as_deref().map(data_dir::load::<Saved>).transpose()?.flatten();
            let renders = saved.and_then(|saved| self.sealer.open(saved.sealed));
            self.renders.insert(own.clone(), renders.unwrap_or_default());
        }
        Ok(&self.renders[&own])
    }

    /// The latest first.
    fn files(&self) -> Vec<PathBuf> {
        let present = self.folder.read_dir().into_iter().flatten().flatten().map(|it| it.path());
        let mut files: Vec<_> =
            present.filter(|it| it.extension() == Some("chart".as_ref())).collect();
        files.sort_by_cached_key(|file| Reverse(file.metadata().and_then(|it| it.modified()).ok()));
        files
    }

    fn path(&self, bundle: &Bundle) -> PathBuf {
        let release =
            self.sealer.digest(&format!("{}/{}", bundle.spec.namespace, bundle.release_name()));
        self.folder.join(format!("{release}.{}.chart", self.sealer.digest(&bundle.name)))
    }
}

fn objects_of(documents: Value, release: &Release, mark: &str) -> Result<BTreeMap<Id, Value>> {
    let documents = serde_json::from_value(documents)?;
    let mut objects = BTreeMap::new();
    for (id, mut object) in manifest::objects_of(documents, Namespaces::only(release.namespace))? {
        if [true, false].iter().all(|is_install| Role::of(&object, *is_install) == Role::Skipped) {
            continue;
        }
        if id.kind == "Job" && runs_on_upgrade(&object) {
            moorline_rules::json::set(&mut object, RELEASE, mark.into());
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
