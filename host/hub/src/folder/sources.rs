//! From the files of a tree to its objects: manifests as they stand, kustomizations built, and each Bundle's path rendered.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use moorline_client::discovery::Catalogs;
use moorline_core::files::Writers;
use moorline_core::id::Id;
use moorline_core::json_text::JsonText;
use moorline_core::sealing::Sealer;
use moorline_core::text::printable;
use moorline_rules::annotations::CONTENTS;
use moorline_rules::bundle::Bundle;
use moorline_rules::kinds::Source;
use moorline_rules::policy::is_own_group;
use serde_json::json;

use super::builds::{Builds, Built, Context, Outcome, values_files};
use super::charts::Charts;
use super::layout::Layout;
use super::manifest::Namespaces;
use super::non_empty_inputs::NonEmptyInputs;
use super::scopes::Scopes;
use super::tree::{File, Objects, Reading, Tree};
use super::truncation::Endings;
use crate::render::{Runner, resolve};

pub struct Sources {
    tree: Tree,
    own_namespace: String,
    builds: Builds,
    scopes: Scopes,
    catalogs: Option<Arc<Catalogs>>,
    reading: Reading,
}

/// A Bundle that has a path.
struct Declared<'a> {
    file: &'a Arc<Path>,
    id: &'a Id,
    text: &'a JsonText,
    bundle: Bundle,
    /// As the tree lists it. It does not lead out of the root.
    path: Result<PathBuf, String>,
}

impl Sources {
    /// `store` is a folder for what must outlive a restart.
    pub fn open(
        root: PathBuf,
        own_namespace: String,
        runner: Runner,
        store: &Path,
        sealer: Sealer,
    ) -> Result<Self> {
        Ok(Self {
            tree: Tree::new(root, own_namespace.clone()),
            own_namespace,
            builds: Builds::new(
                runner,
                Charts::new(store.into(), sealer.clone()),
                NonEmptyInputs::open(store.join("filled.json"))?,
                Endings::open(store.join("endings.json"), sealer)?,
            ),
            scopes: Scopes::open(store.join("scopes.json"))?,
            catalogs: None,
            reading: Reading::default(),
        })
    }

    pub fn reading(&self) -> &Reading {
        &self.reading
    }

    /// Returns whether anything has changed. It blocks, also while a program runs.
    pub fn scan(&mut self, writers: &Writers, catalogs: Option<Arc<Catalogs>>) -> bool {
        let has_edits = self.tree.scan(writers.clone());
        let has_other_members =
            self.catalogs.as_ref().map(Arc::as_ptr) != catalogs.as_ref().map(Arc::as_ptr);
        self.catalogs = catalogs;
        let is_whole = !self.reading.is_busy() && self.reading.problems.is_empty();
        if !has_edits
            && !has_other_members
            && is_whole
            && !self.builds.is_stale(&self.reading.real_root)
        {
            return false;
        }
        let mut reading = self.assemble(writers);
        reading
            .files
            .iter_mut()
            .for_each(|(path, file)| keep_unchanged(file, self.reading.files.get(path)));
        let is_changed = has_edits || reading != self.reading;
        self.reading = reading;
        is_changed
    }

    fn assemble(&mut self, writers: &Writers) -> Reading {
        let files = &*without_cut_files(self.tree.reading(), &self.builds.endings);
        let layout = Layout::of(files, &self.builds.runner);
        let bundles = declared(files);
        let bundle_files = bundles.iter().map(|it| &**it.file).collect();
        let catalogs = self.catalogs.as_deref();
        let context = Context {
            reading: files,
            layout: &layout,
            writers,
            catalogs,
            bundle_files: &bundle_files,
        };
        let mut reading = without_sources(files, &layout, &bundles);
        let paths = bundles.iter().flat_map(|it| &it.path);
        let named = paths
            .clone()
            .flat_map(|it| resolve(&files.real_root, it))
            .chain(paths.cloned())
            .collect();
        let choice = layout.choose(&named);
        for source in choice.built {
            let file = files.kustomizations.get(&source.folder).cloned();
            let file = file.unwrap_or_else(|| source.folder.as_path().into());
            let outcome =
                self.builds.kustomization(source, Namespaces::of_hub(&self.own_namespace), context);
            take(&mut reading, &file, outcome, "");
        }
        for Declared { file, id, text, bundle, path } in &bundles {
            let outcome = match path {
                Ok(path) => self.builds.bundle(bundle, path, context),
                Err(fault) => Outcome::Done(Err(fault.clone())),
            };
            if let Some(built) =
                take(&mut reading, file, outcome, &format!("the Bundle `{}`: ", bundle.name))
            {
                let mut described = text.parse();
                let pointer = format!("/metadata/annotations/{}", CONTENTS.replace('/', "~1"));
                moorline_rules::json::set(
                    &mut described,
                    &pointer,
                    json!(built.contents).to_string().into(),
                );
                add(&mut reading, file, &[((*id).clone(), JsonText::of(&described))]);
            }
        }
        self.builds.sweep();
        self.builds.charts.retain(bundles.iter().map(|it| &it.bundle));
        reading.notes = choice.notes;
        reading.notes.extend(unused_policies(files, &reading));
        let namespaces =
            bundles.iter().map(|it| (it.bundle.name.clone(), it.bundle.spec.namespace.clone()));
        let scoped = self.scopes.apply(&mut reading, catalogs, &namespaces.collect());
        let is_whole = reading.problems.is_empty() && !reading.is_busy();
        let is_readable = reading.files.values().all(|file| file.objects.is_ok());
        let noted = if is_whole && is_readable { self.builds.note_success(files) } else { Ok(()) };
        reading.problems.extend(scoped.and(noted).err().map(|error| format!("{error:#}")));
        reading
    }
}

fn without_cut_files<'a>(files: &'a Reading, endings: &Endings) -> Cow<'a, Reading> {
    let mut checked = Cow::Borrowed(files);
    let manifests =
        files.files.iter().filter(|(_, it)| it.objects.as_ref().is_ok_and(|it| !it.is_empty()));
    for (path, file) in manifests {
        if let Some(Err(why)) = file.ending.as_ref().map(|ending| endings.check(path, ending)) {
            checked
                .to_mut()
                .files
                .insert(path.clone(), File { objects: Err(why.to_string()), ..file.clone() });
        }
    }
    checked
}

/// An invalid one counts as having a path, since what it renders may depend on the mistake.
fn declared(files: &Reading) -> Vec<Declared<'_>> {
    let readable =
        files.files.iter().filter_map(|(path, file)| Some((path, file.objects.as_ref().ok()?)));
    let all =
        readable.flat_map(|(file, objects)| objects.iter().map(move |(id, text)| (file, id, text)));
    let bundles = all.filter(|(_, id, _)| id.is_bundle()).filter_map(|(file, id, text)| {
        let policy = Bundle::parse(&text.parse(), Source::Folder);
        let has_selectors = !policy.spec.resource_selectors.is_empty();
        let bundle = policy.bundle.filter(|bundle| bundle.has_path() || !has_selectors)?;
        let path = match policy.fault {
            Some(fault) => Err(fault),
            None => {
                listed(&files.real_root, bundle.spec.path.as_ref()).map_err(|it| format!("{it:#}"))
            }
        };
        Some(Declared { file, id, text, bundle, path })
    });
    bundles.collect()
}

/// In a ConfigMap's volume, the real path lies in a hidden folder.
fn listed(root: &Path, path: &Path) -> Result<PathBuf> {
    ensure!(
        path.is_relative(),
        "its path must start at the top of the hub's folder, without a `/`"
    );
    let real = resolve(root, path)?;
    let steps = path.components().filter(|step| *step != Component::CurDir);
    Ok(if steps.clone().any(|step| step == Component::ParentDir) { real } else { steps.collect() })
}

/// Only the objects that stand for themselves.
fn without_sources(files: &Reading, layout: &Layout, bundles: &[Declared]) -> Reading {
    let paths = || bundles.iter().filter_map(|it| Some((&it.bundle, it.path.as_ref().ok()?)));
    let values = paths().flat_map(|(bundle, path)| values_files(bundle, path, &files.real_root));
    let values: BTreeSet<_> = values.flatten().collect();
    let mut reading = files.clone();
    reading.files.retain(|path, file| {
        let is_source = layout.source_around(path).is_some() || values.contains(&**path);
        let is_bundled = paths().any(|(_, bundle)| path.starts_with(bundle));
        let has_bundle = file.objects.iter().flat_map(|it| &**it).any(|(id, _)| id.is_bundle());
        if is_source && !has_bundle {
            reading.passed_over.insert(path.clone(), file.objects.clone().err());
            return false;
        }
        let stays = |id: &Id| match id.is_bundle() {
            true => bundles.iter().all(|bundle| bundle.id != id),
            false => !is_source && (!is_bundled || is_own_group(&id.group)),
        };
        let Ok(objects) = &mut file.objects else { return true };
        if objects.iter().all(|(id, _)| stays(id)) {
            return true;
        }
        *objects = objects.iter().filter(|(id, _)| stays(id)).cloned().collect();
        // It must not look as if it had been emptied.
        !objects.is_empty()
    });
    reading
}

/// Adds what was built, or else why nothing was. `file` is the one that asks for it.
fn take(
    reading: &mut Reading,
    file: &Arc<Path>,
    outcome: Outcome,
    subject: &str,
) -> Option<Arc<Built>> {
    match outcome {
        Outcome::Open(files) => reading.open.extend(files),
        Outcome::Done(Err(fault)) => {
            reading.problems.push(format!(
                "cannot use {}: {subject}{fault}",
                reading.real_root.join(file).display()
            ));
        }
        Outcome::Done(Ok(built)) => {
            for (own, objects) in &built.objects {
                add(reading, own.as_ref().unwrap_or(file), objects);
            }
            if built.awaits_members() {
                reading.passed_over.insert(file.clone(), None);
            }
            return Some(built);
        }
    }
    None
}

fn add(reading: &mut Reading, path: &Arc<Path>, more: &[(Id, JsonText)]) {
    if more.iter().any(|(id, _)| !id.is_bundle()) {
        reading.passed_over.remove(path);
    }
    let blank = || File::with(Ok(Objects::default()));
    if let Ok(objects) = &mut reading.files.entry(path.clone()).or_insert_with(blank).objects {
        *objects = objects.iter().chain(more).cloned().collect();
    }
}

/// A file that is read again may say the same, which is then no change to the tree.
fn keep_unchanged(file: &mut File, earlier: Option<&File>) {
    if let (Ok(objects), Some(Ok(earlier))) = (&mut file.objects, earlier.map(|it| &it.objects)) {
        let is_same = |(one, other): (&(Id, JsonText), &(Id, JsonText))| {
            one.1.is_same(&other.1) || one.1.as_json().bytes() == other.1.as_json().bytes()
        };
        if objects.len() == earlier.len() && objects.iter().zip(&**earlier).all(is_same) {
            objects.clone_from(earlier);
        }
    }
}

/// A policy or a member that lies beside a kustomization counts only if that lists it.
fn unused_policies(files: &Reading, reading: &Reading) -> Vec<String> {
    fn own(file: &File) -> impl Iterator<Item = &Id> {
        file.objects
            .iter()
            .flat_map(|it| &**it)
            .map(|(id, _)| id)
            .filter(|id| is_own_group(&id.group))
    }
    // A kustomization may add a prefix or a suffix to its name.
    let is_taken = |id: &Id| {
        reading
            .files
            .values()
            .flat_map(own)
            .any(|it| it.kind == id.kind && it.name.contains(&*id.name))
    };
    let hidden = reading.passed_over.keys().filter_map(|path| Some((path, files.files.get(path)?)));
    let unused =
        hidden.filter_map(|(path, file)| Some((path, own(file).find(|id| !is_taken(id))?)));
    let notes = unused.map(|(path, id)| {
        printable(&format!("{id} is ignored, because {} is inside a chart or kustomization that does not output it; move the file out", path.display()))
    });
    notes.collect()
}
