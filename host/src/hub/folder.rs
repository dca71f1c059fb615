//! A hub that is a tree of manifests.
//!
//! `tree` reads the files, `ledger` decides what that means for the objects, `record` keeps those across restarts, and
//! `publish` serves them. This file ties them together.

mod events;
mod ledger;
mod manifest;
mod publish;
mod record;
mod tree;
mod typos;
mod views;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use notify::RecursiveMode;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;

use self::events::Events;
pub use self::ledger::new_uid;
use self::ledger::{Ledger, Outcome};
pub use self::manifest::Id;
use self::publish::Publisher;
use self::record::Record;
use self::tree::Tree;
use self::views::Views;
use super::records::Keeping;
use super::view::{Selector, Writer};
use super::{Report, WriteError};
use crate::files::Changes;
use crate::resource::ResourceInfo;

/// How long the tree must have stayed as it is before an absence counts.
const STABLE: Duration = Duration::from_secs(2);

/// Files that are written no further apart than this are taken in together.
const QUIET: Duration = Duration::from_millis(30);

pub struct Setting {
    /// For Secrets that name none.
    pub namespace: String,
    pub known: Vec<ResourceInfo>,
    pub keeping: Keeping,
    pub report: watch::Sender<Report>,
}

pub struct Folder {
    root: PathBuf,
    reader: tokio::sync::Mutex<(Tree, Changes)>,
    state: Mutex<State>,
    report: watch::Sender<Report>,
    /// Locked before `state`.
    record: Mutex<Record>,
    pub(super) keeping: Keeping,
}

struct State {
    ledger: Ledger,
    outcome: Outcome,
    publisher: Publisher,
    views: Views,
    events: Events,
}

impl Folder {
    pub async fn open(root: &Path, record: &Path, setting: Setting) -> Result<Arc<Self>> {
        let root: PathBuf = std::path::absolute(root)?.components().collect();
        let (record, ledger) = Record::open(record, setting.keeping.vault.clone())?;
        // With objects to fall back on, a missing folder is a trouble like any other.
        if ledger.is_none() {
            std::fs::read_dir(&root).with_context(|| {
                format!(
                    "cannot read the manifests folder {}; pass a folder that exists to --manifests",
                    root.display()
                )
            })?;
        }
        let ledger = ledger.unwrap_or_else(|| Ledger::new(root.clone()));
        setting.report.send_modify(|report| report.identity = Some(root.display().to_string()));
        let folder = Arc::new(Self {
            reader: (
                Tree::new(root.clone(), setting.namespace),
                Changes::new(Some(root.clone()), RecursiveMode::Recursive).settling_in(QUIET),
            )
                .into(),
            state: Mutex::new(State {
                ledger,
                outcome: Outcome::default(),
                publisher: Publisher::new(setting.keeping.own.clone(), setting.known),
                views: Views::default(),
                events: Events::default(),
            }),
            report: setting.report,
            record: Mutex::new(record),
            keeping: setting.keeping,
            root,
        });
        let mut reader = folder.reader.lock().await;
        reader.0.scan(Vec::new()).await;
        folder.take_in(&reader.0, false);
        drop(reader);
        Ok(folder)
    }

    pub async fn run(&self) {
        let (tree, changes) = &mut *self.reader.lock().await;
        let mut unsettled_since = Some(Instant::now());
        loop {
            match unsettled_since {
                Some(since) => drop(tokio::time::timeout_at(since + STABLE, changes.next()).await),
                None => changes.next().await,
            }
            if tree.scan(changes.being_written()).await {
                // What two looks do not agree on may be half of a checkout.
                let looks = if changes.is_at_rest() { 0 } else { 50 };
                for _ in 0..looks {
                    tokio::time::sleep(QUIET / 2).await;
                    if !tree.scan(changes.being_written()).await {
                        break;
                    }
                }
                unsettled_since = Some(Instant::now());
                self.take_in(tree, false);
            } else if unsettled_since.take_if(|since| since.elapsed() >= STABLE).is_some() {
                self.take_in(tree, true);
            }
        }
    }

    /// Returns the root that was on record.
    pub async fn suppose_stable(&self) -> String {
        let reader = self.reader.lock().await;
        let recorded = std::mem::replace(&mut self.state.lock().ledger.root, self.root.clone());
        self.take_in(&reader.0, true);
        recorded.display().to_string()
    }

    fn take_in(&self, tree: &Tree, is_stable: bool) {
        self.change(|state| {
            let outcome = state
                .ledger
                .take_in(&self.root, tree.reading(), is_stable, |object| self.digest(object));
            for problem in
                outcome.problems.iter().filter(|problem| !state.outcome.problems.contains(problem))
            {
                tracing::error!("{problem}");
            }
            state.outcome = outcome;
        });
    }

    /// Changes the ledger, tells everyone, and then saves it, which takes the longest.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut record = self.record.lock();
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let result = change(state);
        state.publisher.publish(&state.ledger);
        state.views.fill(&state.ledger, &state.publisher);
        let (unsaved, mut problems) =
            (record.unsaved(&state.ledger), state.outcome.problems.clone());
        let unconfirmed: Vec<_> =
            state.outcome.unconfirmed.iter().map(|(id, why)| format!("{id}: {why}")).collect();
        drop(guard);
        if let Some(unsaved) = unsaved
            && let Err(error) = tokio::task::block_in_place(|| record.save(unsaved))
        {
            problems.push(format!("{error:#}"));
        }
        self.report.send_if_modified(|report| {
            let is_new = (&report.problems, &report.unconfirmed) != (&problems, &unconfirmed);
            (report.problems, report.unconfirmed) = (problems, unconfirmed);
            is_new
        });
        result
    }

    fn digest(&self, content: &Value) -> String {
        self.keeping.vault.digest(&content.to_string())
    }

    /// A task of its own, since whoever asks may be looking at a view that a change is waiting for.
    pub async fn follow(self: Arc<Self>, selector: Selector, writer: Writer) {
        let state = &mut *self.state.lock();
        state.views.add(selector, writer, &state.ledger, &state.publisher);
    }

    pub fn together<T>(&self, read: impl FnOnce() -> T) -> T {
        let _unchanging = self.state.lock();
        read()
    }

    pub fn set_status(&self, object: &Value, status: Value) -> Result<(), WriteError> {
        let state = &mut *self.state.lock();
        let (id, object) = state.ledger.set_status(object, status)?;
        state.publisher.replace(&id, &object);
        state.views.replace(&id, &object, &state.publisher);
        Ok(())
    }

    pub fn create(&self, object: Value) -> Result<(), WriteError> {
        self.change(|state| state.ledger.create(object, |object| self.digest(object)))
    }

    pub fn patch(&self, object: &Value, patch: &Value) -> Result<(), WriteError> {
        self.change(|state| state.ledger.patch(object, patch, |object| self.digest(object)))
    }

    pub fn delete(&self, object: &Value) -> Result<(), WriteError> {
        self.change(|state| state.ledger.delete(object))
    }

    pub fn event(&self, event: Value) {
        self.state.lock().events.add(event, &self.keeping.own);
    }

    pub fn confirm(&self) -> Vec<String> {
        self.change(|state| {
            state.ledger.root.clone_from(&self.root);
            let confirmed = std::mem::take(&mut state.outcome.unconfirmed);
            confirmed.keys().filter_map(|id| Some(state.ledger.entries.remove(id)?.uid)).collect()
        })
    }
}

/// The objects of a file, or of a folder that has no trouble at all. A Secret without a namespace is in `namespace`.
pub async fn read_once(path: &Path, namespace: &str) -> Result<Vec<(Id, Value)>> {
    if !path.is_dir() {
        return manifest::parse(&crate::yaml::read(path)?, namespace);
    }
    let mut tree = Tree::new(path.into(), namespace.into());
    tree.scan(Vec::new()).await;
    let (reading, mut objects) = (tree.reading(), Vec::new());
    anyhow::ensure!(reading.problems.is_empty(), "{}", reading.problems.join("; "));
    for (path, file) in &reading.files {
        let found = file.objects.clone().map_err(anyhow::Error::msg);
        let found = found.with_context(|| format!("in {}", path.display()))?;
        objects.extend(found.iter().map(|(id, object)| (id.clone(), object.parse())));
    }
    Ok(objects)
}
