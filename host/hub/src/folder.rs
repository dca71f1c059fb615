//! A hub that is a tree of manifests.
//!
//! `tree` reads the files, `sources` builds and renders them, `intake` decides when a reading becomes the objects in the `object_table`, `record` keeps those
//! across restarts, and `publish` serves them. This file ties them together.

mod builds;
mod charts;
mod declarations;
mod entry;
mod events;
#[cfg(any(test, feature = "testing"))]
pub mod in_memory;
mod intake;
mod layout;
mod manifest;
mod non_empty_inputs;
mod object_table;
mod own_kinds;
mod publish;
mod record;
mod scopes;
mod sources;
mod tree;
mod truncation;
mod typos;
mod views;
mod weight;

use moorline_client::error::RequestError;
use moorline_core::data_dir::DataDir;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use moorline_client::discovery::Catalogs;
use moorline_core::files::{Changes, Writers};
use moorline_core::id::Id;
use moorline_core::resource::ResourceInfo;
use moorline_core::sealing::Sealer;
use moorline_store::deletion_guard::{self, Approvals, DeletionGuard, Scope};
use notify::RecursiveMode;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep_until};

use self::events::Events;
use self::intake::{COPY_PAUSE, Intake};
use self::manifest::Namespaces;
use self::object_table::ObjectTable;
use self::publish::Publisher;
use self::record::Record;
use self::sources::Sources;
use self::views::Views;
use crate::records::RecordStorage;
use crate::render::Runner;
use crate::report::{Progress, Report};
use crate::view::Selector;
use crate::view_writer::Writer;

/// Lets the events of one save share a reading.
const DEBOUNCE: Duration = Duration::from_millis(30);

/// The end of a git operation, or of a write, may make no event in the tree.
const BUSY_POLL: Duration = Duration::from_millis(250);

pub struct FolderOptions {
    /// For Secrets that name none.
    pub namespace: String,
    pub known: Vec<ResourceInfo>,
    pub record_storage: RecordStorage,
    pub report: watch::Sender<Report>,
    pub guard: DeletionGuard,
    pub settle: Duration,
    /// Whether the readable files count while others are not.
    pub takes_parts: bool,
    pub runner: Runner,
    /// The folder for stored renders.
    pub rendered: PathBuf,
}

pub struct Folder {
    root: PathBuf,
    reader: tokio::sync::Mutex<(Sources, Changes)>,
    /// None until propagation has said which members there are.
    catalogs: watch::Sender<Option<Arc<Catalogs>>>,
    state: Mutex<State>,
    report: watch::Sender<Report>,
    /// Locked before `state`.
    record: Mutex<Record>,
    guard: Arc<DeletionGuard>,
    pub(super) record_storage: RecordStorage,
}

struct State {
    object_table: ObjectTable,
    intake: Intake,
    progress: Progress,
    publisher: Publisher,
    views: Views,
    events: Events,
}

impl Folder {
    pub async fn open(
        root: &Path,
        data_dir: &DataDir,
        setting: FolderOptions,
    ) -> Result<Arc<Self>> {
        let root: PathBuf = std::path::absolute(root)?.components().collect();
        let (record, object_table) = Record::open(data_dir, setting.record_storage.sealer.clone())?;
        // With objects to fall back on, a missing folder is a trouble like any other.
        if object_table.is_none() {
            std::fs::read_dir(&root).with_context(|| {
                format!(
                    "cannot read the manifests folder {}; pass a folder that exists to --manifests",
                    root.display()
                )
            })?;
        }
        let mut intake =
            Intake::new(root.clone(), setting.settle, setting.takes_parts, object_table.is_some());
        setting.report.send_modify(|report| report.identity = Some(root.display().to_string()));
        let sealer = setting.record_storage.sealer.clone();
        let mut tree = Sources::open(
            root.clone(),
            setting.namespace,
            setting.runner,
            &setting.rendered,
            sealer,
        )?;
        let changes = Changes::new(Some(root.clone()), RecursiveMode::Recursive);
        block_in_place(|| tree.scan(&changes.writers(), None));
        intake.note_change(false, Instant::now());
        let folder = Arc::new(Self {
            reader: (tree, changes.settling_in(DEBOUNCE)).into(),
            catalogs: watch::Sender::new(None),
            state: Mutex::new(State {
                object_table: object_table.unwrap_or_else(|| ObjectTable::new(root.clone())),
                intake,
                progress: Progress::Changing,
                publisher: Publisher::new(
                    setting.record_storage.local_objects.clone(),
                    setting.known,
                ),
                views: Views::default(),
                events: Events::default(),
            }),
            report: setting.report,
            record: Mutex::new(record),
            guard: Arc::new(setting.guard),
            record_storage: setting.record_storage,
            root,
        });
        folder.step(&folder.reader.lock().await.0, Instant::now());
        Ok(folder)
    }

    /// Never returns.
    pub async fn run(&self, approvals: &Approvals) {
        let confirmed = Notify::new();
        let guard = self.guard.run(approvals, |_| 0, |_| confirmed.notify_one());
        tokio::join!(guard, self.keep_reading(&confirmed));
    }

    async fn keep_reading(&self, confirmed: &Notify) {
        let (tree, changes) = &mut *self.reader.lock().await;
        let mut due = Some(Instant::now());
        let mut poll = None;
        let mut catalogs = self.catalogs.subscribe();
        catalogs.mark_changed();
        loop {
            let alarm = due.into_iter().chain(poll).min();
            tokio::select! {
                () = changes.next() => {}
                Ok(()) = catalogs.changed() => tokio::time::sleep(DEBOUNCE).await,
                () = confirmed.notified() => due = Some(Instant::now()),
                Some(()) = async { sleep_until(alarm?).await; Some(()) } => {}
            }
            // A reading shows that the tree was still only until that reading began.
            let began = Instant::now();
            let members = catalogs.borrow_and_update().clone();
            let has_changed = block_in_place(|| tree.scan(&changes.writers(), members));
            let has_transfer = changes.writers().take_transfer();
            if has_changed || (has_transfer && due.is_some()) {
                self.state.lock().intake.note_change(has_transfer, Instant::now());
            }
            let is_busy = tree.reading().is_busy();
            poll = is_busy.then(|| Instant::now() + BUSY_POLL.max(began.elapsed() * 10));
            if has_changed || due.is_some_and(|due| due <= began) {
                due = self.step(tree, began);
            }
        }
    }

    pub fn note_members(&self, catalogs: Catalogs) {
        let addresses = |all: &Catalogs| -> Vec<_> {
            all.iter().map(|(name, it)| (name.clone(), it.as_ref().map(Arc::as_ptr))).collect()
        };
        if self.catalogs.borrow().as_deref().map(addresses) != Some(addresses(&catalogs)) {
            self.catalogs.send_replace(Some(Arc::new(catalogs)));
        }
    }

    pub async fn suppose_members(&self, catalogs: Catalogs) {
        let (tree, changes) = &mut *self.reader.lock().await;
        block_in_place(|| tree.scan(&changes.writers(), Some(Arc::new(catalogs))));
        self.step_when_due(tree);
    }

    /// Of the objects that files give.
    pub fn ids(&self) -> Vec<Id> {
        let state = self.state.lock();
        let entries = state.object_table.entries.iter();
        entries.filter(|(_, entry)| entry.file.is_some()).map(|(id, _)| id.clone()).collect()
    }

    /// Returns the root that was on record.
    pub async fn suppose_stable(&self) -> String {
        let reader = self.reader.lock().await;
        let recorded =
            std::mem::replace(&mut self.state.lock().object_table.root, self.root.clone());
        if recorded != self.root {
            self.guard.state().retain_in(&Scope::Folder, |_| false);
        }
        self.step_when_due(&reader.0);
        recorded.display().to_string()
    }

    pub async fn suppose_confirmed(&self) {
        let reader = self.reader.lock().await;
        let absent = self.state.lock().intake.absent.keys().cloned().collect();
        self.guard.state().confirm_each(&Scope::Folder, absent, deletion_guard::now());
        self.guard.state().judge_unsaved(|_| 0, deletion_guard::now());
        self.step_when_due(&reader.0);
    }

    fn step_when_due(&self, tree: &Sources) {
        self.step(tree, Instant::now() + COPY_PAUSE).map(|due| self.step(tree, due));
    }

    /// Returns when it needs another.
    fn step(&self, tree: &Sources, now: Instant) -> Option<Instant> {
        self.change(|State { object_table, intake, progress, .. }| {
            let digest = |object: &Value| self.digest(object);
            let (next, due) = intake.step(object_table, tree.reading(), &self.guard, digest, now);
            for problem in next.problems().iter().filter(|it| !progress.problems().contains(it)) {
                tracing::error!("{problem}");
            }
            *progress = next;
            due
        })
    }

    /// Changes the object table, tells everyone, and then saves it, which takes the longest.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut record = self.record.lock();
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let result = change(state);
        state.publisher.publish(&state.object_table);
        let object_table = Some(&state.object_table).filter(|_| state.intake.is_read);
        state.views.fill(object_table, &state.publisher);
        // Under the lock, so that `together` sees it with the views that it is about.
        self.report.send_if_modified(|report| {
            let next = Report {
                progress: state.progress.clone(),
                absent: state.intake.absent.clone(),
                commit: state.intake.commit.clone(),
                notes: state.intake.notes.clone(),
                ..report.clone()
            };
            std::mem::replace(report, next) != *report
        });
        let unsaved = object_table.and_then(|object_table| record.unsaved(object_table));
        let mut problems = state.progress.problems().to_vec();
        drop(guard);
        if let Some(unsaved) = unsaved
            && let Err(error) = block_in_place(|| record.save(unsaved))
        {
            problems.push(format!("{error:#}"));
        }
        self.report.send_if_modified(|report| {
            std::mem::replace(&mut report.problems, problems) != report.problems
        });
        result
    }

    pub fn has_type(&self, is_wanted: impl Fn(&ResourceInfo) -> bool) -> bool {
        self.state.lock().publisher.types().any(|info| is_wanted(&info))
    }

    fn digest(&self, content: &Value) -> String {
        self.record_storage.sealer.digest(&content.to_string())
    }

    /// A task of its own, since whoever asks may be looking at a view that a change is waiting for.
    pub async fn follow(self: Arc<Self>, selector: Selector, writer: Writer) {
        let state = &mut *self.state.lock();
        let object_table = Some(&state.object_table).filter(|_| state.intake.is_read);
        state.views.add(selector, writer, object_table, &state.publisher);
    }

    pub fn together<T>(&self, read: impl FnOnce() -> T) -> T {
        let _unchanging = self.state.lock();
        read()
    }

    pub fn set_status(&self, object: &Value, status: Value) -> Result<(), RequestError> {
        let state = &mut *self.state.lock();
        let (id, object) = state.object_table.set_status(object, status)?;
        state.publisher.replace(&id, &object);
        state.views.replace(&id, &object, &state.publisher);
        Ok(())
    }

    pub fn create(&self, object: Value) -> Result<(), RequestError> {
        self.change(|state| state.object_table.create(object, |object| self.digest(object)))
    }

    pub fn patch(&self, object: &Value, patch: &Value) -> Result<(), RequestError> {
        self.change(|state| state.object_table.patch(object, patch, |object| self.digest(object)))
    }

    pub fn delete(&self, object: &Value) -> Result<(), RequestError> {
        self.change(|state| state.object_table.delete(object))
    }

    pub fn event(&self, event: Value) {
        self.state.lock().events.add(event, &self.record_storage.local_objects);
    }
}

/// The objects of a file, or of a folder that has no trouble at all. A Secret without a namespace is in `namespace`.
pub fn read_once(
    path: &Path,
    namespace: &str,
    runner: Runner,
    sealer: Sealer,
) -> Result<Vec<(Id, Value)>> {
    if !path.is_dir() {
        let documents = moorline_core::yaml::manifests(&moorline_core::yaml::read(path)?)?;
        return manifest::objects_of(documents, Namespaces::of_hub(namespace));
    }
    let store = runner.scratch.clone();
    let mut tree = Sources::open(path.into(), namespace.into(), runner, &store, sealer)?;
    tree.scan(&Writers::default(), None);
    let reading = tree.reading();
    let mut objects = Vec::new();
    let open = reading.open.iter().map(|path| format!("{} is open for writing", path.display()));
    let problems = reading.problems.iter().chain(&reading.operation).cloned().chain(open);
    let problems: Vec<_> = problems.collect();
    anyhow::ensure!(problems.is_empty(), "{}", problems.join("; "));
    for (path, file) in &reading.files {
        let found = file.objects.clone().map_err(anyhow::Error::msg);
        let found = found.with_context(|| format!("in {}", path.display()))?;
        objects.extend(found.iter().map(|(id, object)| (id.clone(), object.parse())));
    }
    Ok(objects)
}
