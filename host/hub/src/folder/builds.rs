//! Makes the objects of one Bundle or kustomization, and keeps them for as long as their inputs stay the same.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use moorline_client::discovery::Catalogs;
use moorline_core::files::Writers;
use moorline_core::id::Id;
use moorline_core::yaml;
use moorline_rules::annotations::OWNER;
use moorline_rules::bundle::{Bundle, Chart, Contents};
use moorline_rules::json::set;
use moorline_rules::policy::is_own_group;
use serde_json::{Value, json};

use super::charts::{Charts, Groups};
use super::layout::Layout;
use super::manifest::{self, Namespaces};
use super::non_empty_inputs::NonEmptyInputs;
use super::tree::{Objects, Reading, as_text};
use super::truncation::{Ending, Endings};
use crate::render::{FILE_NAMES, Inputs, Kustomization, Release, Runner, resolve};

/// A program that was missing, or too slow, may not be so for ever.
const RETRY: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Built {
    /// By the file that they stand in. What a program has printed has none.
    pub objects: Vec<(Option<Arc<Path>>, Objects)>,
    pub contents: Contents,
}

/// A build cannot be made while one of its files is being written.
pub enum Outcome {
    Done(Result<Arc<Built>, String>),
    Open(Vec<Arc<Path>>),
}

pub struct Builds {
    pub runner: Runner,
    pub charts: Charts,
    filled: NonEmptyInputs,
    pub endings: Endings,
    done: BTreeMap<Target, Build>,
    /// Those that have been asked for since [`Self::sweep`].
    used: BTreeSet<Target>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Bundle(String),
    Kustomization(PathBuf),
}

struct Build {
    inputs: Inputs,
    /// Of those that are text.
    endings: BTreeMap<PathBuf, Ending>,
    /// Their digest.
    content: String,
    key: Key,
    outcome: Result<Arc<Built>, String>,
    time: Instant,
}

/// All that a result depends on.
#[derive(PartialEq)]
struct Key {
    digest: String,
    members: Groups,
}

/// One look at the tree.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub reading: &'a Reading,
    pub layout: &'a Layout<'a>,
    pub writers: &'a Writers,
    pub catalogs: Option<&'a Catalogs>,
    /// They may lie among a Bundle's inputs, without being any.
    pub bundle_files: &'a BTreeSet<&'a Path>,
}

impl Builds {
    pub fn new(runner: Runner, charts: Charts, filled: NonEmptyInputs, endings: Endings) -> Self {
        Self { runner, charts, filled, endings, done: BTreeMap::new(), used: BTreeSet::new() }
    }

    /// Whether another look could give another result, though no manifest has changed.
    pub fn is_stale(&self, root: &Path) -> bool {
        self.done.values().any(|build| build.is_due_again() || !build.inputs.is_current(root))
    }

    pub fn sweep(&mut self) {
        let used = std::mem::take(&mut self.used);
        self.done.retain(|target, _| used.contains(target));
    }

    /// To be called when all that was asked for has been built.
    pub fn note_success(&mut self, reading: &Reading) -> Result<()> {
        let of_manifests =
            reading.files.iter().filter_map(|(path, it)| Some((&**path, it.ending.as_ref()?)));
        let of_inputs = self.done.values().flat_map(|build| &build.endings);
        self.endings.note(of_manifests.chain(of_inputs.map(|(path, it)| (path.as_path(), it))))?;

        self.filled.note(self.done.values().map(|build| &build.inputs))
    }

    /// Its Secrets that name no namespace go to the hub's own.
    pub fn kustomization(
        &mut self,
        source: &Kustomization,
        namespaces: Namespaces,
        context: Context,
    ) -> Outcome {
        let target = Target::Kustomization(source.folder.clone());
        let made = self.make(
            target,
            source.folders.clone(),
            Value::Null,
            Groups::new(),
            context,
            |builds, _| {
                let objects = builds.kustomize(source, namespaces, context)?;
                Ok(Built { objects: vec![(None, as_text(objects))], ..Built::default() })
            },
        );
        made.unwrap_or_else(failed)
    }

    pub fn bundle(&mut self, bundle: &Bundle, path: &Path, context: Context) -> Outcome {
        let root = &context.reading.real_root;
        let has = |name: &&str| root.join(path).join(name).is_file();
        let is_chart = has(&"Chart.yaml");
        let real = resolve(root, path).ok().filter(|_| FILE_NAMES.iter().any(has));
        let kustomization = real.map(|real| Kustomization::read(root, &real, &self.runner));
        let target = Target::Bundle(bundle.name.clone());
        let namespaces = Namespaces::only(&bundle.spec.namespace);
        let files = context.reading.files.keys().filter(|file| file.starts_with(path));
        let terms = json!([bundle.spec, Vec::from_iter(files.map(|it| it.to_string_lossy()))]);
        let made = match kustomization {
            Some(_) if is_chart && !bundle.spec.has_chart_fields() => Err(anyhow!(
                "its path has both a chart and a kustomization; set `releaseName` to choose the chart"
            )),
            _ if is_chart => self.chart(bundle, path, context),
            _ if bundle.spec.has_chart_fields() => Err(anyhow!(
                "it has a chart's fields, but its path has no Chart.yaml; correct the path"
            )),
            Some(source) => self.make(
                target,
                source.folders.clone(),
                terms,
                Groups::new(),
                context,
                |builds, _| {
                    owned(
                        bundle,
                        vec![(None, builds.kustomize(&source, namespaces, context)?)],
                        None,
                    )
                },
            ),
            None => {
                self.make(target, [path.into()].into(), terms, Groups::new(), context, |_, _| {
                    owned(bundle, manifests(path, namespaces, context)?, None)
                })
            }
        };
        made.unwrap_or_else(failed)
    }

    fn chart(&mut self, bundle: &Bundle, path: &Path, context: Context) -> Result<Outcome> {
        let root = &context.reading.real_root;
        let spec = &bundle.spec;
        let values_files = values_files(bundle, path, root)?;
        let tops = values_files.iter().cloned().chain([path.into()]).collect();
        let groups = self.charts.groups(bundle, context.catalogs)?;
        let target = Target::Bundle(bundle.name.clone());
        let terms = json!([bundle.release_name(), spec.namespace, spec.values_files, spec.values]);
        self.make(target, tops, terms, groups, context, |builds, key| {
            let release = Release {
                root,
                chart: path,
                name: bundle.release_name(),
                namespace: Namespaces::only(&spec.namespace).usual,
                values_files: &values_files,
                values: spec.values.as_ref(),
                digest: key.digest.clone(),
            };
            let groups = key.members.clone();
            let (objects, chart) =
                builds.charts.render(bundle, &release, groups, &builds.runner)?;
            owned(bundle, vec![(None, objects)], Some(chart))
        })
    }

    fn kustomize(
        &self,
        source: &Kustomization,
        namespaces: Namespaces,
        context: Context,
    ) -> Result<Vec<(Id, Value)>> {
        source.fault.iter().try_for_each(|fault| Err(anyhow!("{fault}")))?;
        let mut objects = manifest::objects_of(
            source.build(&context.reading.real_root, &self.runner)?,
            namespaces,
        )?;
        // A Bundle is read from its own file, wherever that lies.
        objects.retain(|(id, _)| !id.is_bundle());
        Ok(objects)
    }

    fn make(
        &mut self,
        target: Target,
        tops: BTreeSet<PathBuf>,
        terms: Value,
        members: Groups,
        context: Context,
        build: impl FnOnce(&mut Self, &Key) -> Result<Built>,
    ) -> Result<Outcome> {
        let root = &context.reading.real_root;
        self.used.insert(target.clone());
        let inputs = Inputs::list(root, tops)?;
        let earlier = self.done.get(&target);
        let changed = inputs.files.iter().filter(|(path, stamp)| {
            earlier.is_none_or(|earlier| earlier.inputs.files.get(*path) != Some(stamp))
        });
        let open =
            changed.filter(|(path, _)| context.writers.is_open_for_writing(&root.join(path)));
        let open: Vec<_> = open.map(|(path, _)| path.as_path().into()).collect();
        if !open.is_empty() || context.reading.is_busy() {
            return Ok(Outcome::Open(open));
        }
        self.filled.check(&inputs)?;
        let endings = match earlier.filter(|it| it.inputs == inputs) {
            Some(earlier) => earlier.endings.clone(),
            None => self.whole_endings(&inputs, context.reading)?,
        };

        // A chart that is moved, or whose Bundle is placed anew, is the same release.
        let chart =
            inputs.files.keys().filter(|it| !members.is_empty() && it.ends_with("Chart.yaml"));
        let chart = chart.filter_map(|file| file.parent()).min_by_key(|it| it.components().count());
        let content = match earlier
            .filter(|it| it.inputs == inputs && it.key.members.is_empty() == members.is_empty())
        {
            Some(earlier) => earlier.content.clone(),
            None => inputs.digest(root, |path| match chart {
                Some(_) if context.bundle_files.contains(path) => None,
                Some(chart) => Some(path.strip_prefix(chart).unwrap_or(path)),
                None => Some(path),
            })?,
        };
        let key = Key { digest: self.charts.sealer.digest(&format!("{content} {terms}")), members };
        let (outcome, time) = match earlier.filter(|it| it.key == key && !it.is_due_again()) {
            Some(earlier) => (earlier.outcome.clone(), earlier.time),
            None => {
                (build(self, &key).map(Arc::new).map_err(|it| format!("{it:#}")), Instant::now())
            }
        };
        self.done.insert(
            target,
            Build { inputs, endings, content, key, outcome: outcome.clone(), time },
        );
        Ok(Outcome::Done(outcome))
    }

    fn whole_endings(
        &self,
        inputs: &Inputs,
        reading: &Reading,
    ) -> Result<BTreeMap<PathBuf, Ending>> {
        let mut endings = BTreeMap::new();
        for file in inputs.files.keys() {
            let Ok(text) = yaml::read(&reading.real_root.join(file)) else { continue };
            let ending = Ending::of(&text);
            self.endings
                .check(file, &ending)
                .map_err(|why| anyhow!("in {}: {why}", file.display()))?;
            endings.insert(file.clone(), ending);
        }
        Ok(endings)
    }
}

impl Build {
    fn is_due_again(&self) -> bool {
        let has_failed =
            |built: &Arc<Built>| built.contents.chart.iter().any(|it| !it.failures.is_empty());
        self.outcome.as_ref().map_or(true, has_failed) && self.time.elapsed() > RETRY
    }
}

fn failed(error: anyhow::Error) -> Outcome {
    Outcome::Done(Err(format!("{error:#}")))
}

/// Each real, and relative to the root.
pub fn values_files(bundle: &Bundle, chart: &Path, root: &Path) -> Result<Vec<PathBuf>> {
    let locate = |name: &String| match [PathBuf::from(name), chart.join(name)] {
        [outer, inner] if outer == inner || !root.join(&inner).exists() => resolve(root, &outer),
        [outer, inner] if !outer.starts_with("..") && root.join(&outer).exists() => {
            bail!(
                "there is a `{name}` both in the chart and at the top of the folder; write `{}` for the chart's, or rename one",
                inner.display()
            )
        }
        [_, inner] => resolve(root, &inner),
    };
    bundle.spec.values_files.iter().map(locate).collect()
}

type Parts = Vec<(Option<Arc<Path>>, Vec<(Id, Value)>)>;

/// Policies and the like among them are the hub's, and no part of the Bundle.
fn manifests(path: &Path, namespaces: Namespaces, context: Context) -> Result<Parts> {
    let mut parts = Vec::new();
    for (file, read) in context.reading.files.iter().filter(|(file, _)| file.starts_with(path)) {
        if let Some(source) = context.layout.source_around(file).filter(|it| it.starts_with(path)) {
            bail!(
                "its path holds the chart or kustomization `{}`; give that a Bundle of its own, outside this path",
                source.display()
            );
        }
        let text = yaml::read(&context.reading.real_root.join(file));
        // Its fault is reported once, as the file's.
        let objects = text.and_then(|text| manifest::parse(&text, namespaces));
        let mut objects = if read.objects.is_ok() { objects? } else { Vec::new() };
        objects.retain(|(id, _)| !is_own_group(&id.group));
        parts.push((Some(file.clone()), objects));
    }
    let is_empty = parts.iter().all(|(_, objects)| objects.is_empty());
    let mut files = context.reading.files.iter().filter(|(file, _)| file.starts_with(path));
    if let Some((file, _)) = files.find(|(_, read)| is_empty && read.objects.is_err()) {
        bail!("its file {} cannot be read; correct that", file.display());
    }

    Ok(parts)
}

/// Marks the objects as the Bundle's.
fn owned(bundle: &Bundle, parts: Parts, chart: Option<Chart>) -> Result<Built> {
    let mut built =
        Built { contents: Contents { chart, ..Contents::default() }, ..Built::default() };
    let pointer = format!("/metadata/annotations/{}", OWNER.replace('/', "~1"));
    for (file, mut objects) in parts {
        for (_, object) in objects.iter_mut().filter(|(id, _)| !is_own_group(&id.group)) {
            set(object, &pointer, bundle.name.clone().into());
            let [api_version, kind] =
                ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap_or_default());
            built.contents.types.insert((api_version.into(), kind.into()));
        }
        built.objects.push((file, as_text(objects)));
    }
    ensure!(
        !built.contents.types.is_empty() || built.awaits_members(),
        "its path has no objects; correct that, or remove the Bundle to withdraw its objects"
    );
    Ok(built)
}

impl Built {
    /// A chart is rendered only once some member is known.
    pub fn awaits_members(&self) -> bool {
        self.contents.chart.as_ref().is_some_and(|chart| chart.members.is_empty())
    }
}
