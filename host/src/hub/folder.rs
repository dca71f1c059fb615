//! A hub that is a tree of manifests.
//!
//! `tree` reads the files, `ledger` decides what that means for the objects, `record` keeps those across restarts, and
//! `publish` serves them. This file ties them together.

mod ledger;
mod manifest;
mod publish;
mod record;
mod tree;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use notify::RecursiveMode;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;

use self::ledger::{Ledger, Outcome};
use self::publish::Publisher;
use self::record::Record;
use self::tree::Tree;
use super::view::{Deletions, Selector, Writer};
use super::{Report, WriteError};
use crate::files::{Changes, SETTLE};
use crate::identity::Identity;
use crate::own::OwnObjects;
use crate::resource::{ResourceInfo, ResourceType};

/// How long the tree must have stayed as it is before an absence counts.
const STABLE: Duration = Duration::from_secs(2);

pub struct Setting {
    /// For Secrets that name none.
    pub namespace: String,
    pub known: Vec<ResourceInfo>,
    pub own: OwnObjects,
    pub report: watch::Sender<Report>,
}

pub struct Folder {
    root: PathBuf,
    reader: tokio::sync::Mutex<(Tree, Changes)>,
    state: Mutex<State>,
    report: watch::Sender<Report>,
    changed: watch::Sender<()>,
}

struct State {
    ledger: Ledger,
    outcome: Outcome,
    record: Record,
    publisher: Publisher,
}

impl Folder {
    pub async fn open(
        root: &Path,
        record: PathBuf,
        identity: &Identity,
        setting: Setting,
    ) -> Result<Arc<Self>> {
        let root: PathBuf = std::path::absolute(root)?.components().collect();
        let mut record = Record::new(record, identity);
        let ledger = record.load()?;
        // With objects to fall back on, a missing folder is a trouble like any other.
        if ledger.is_none() {
            std::fs::read_dir(&root).with_context(|| {
                format!(
                    "cannot read the manifests folder {}; create it, or pass another --manifests",
                    root.display()
                )
            })?;
        }
        let ledger = ledger.unwrap_or_else(|| Ledger::new(root.clone()));
        setting.report.send_modify(|report| report.identity = Some(root.display().to_string()));
        let folder = Arc::new(Self {
            reader: (
                Tree::new(root.clone(), setting.namespace),
                Changes::new(Some(root.clone()), RecursiveMode::Recursive),
            )
                .into(),
            state: Mutex::new(State {
                ledger,
                outcome: Outcome::default(),
                record,
                publisher: Publisher::new(setting.own, setting.known),
            }),
            report: setting.report,
            changed: watch::Sender::default(),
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
                for _ in 0..10 {
                    tokio::time::sleep(SETTLE / 2).await;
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

    fn take_in(&self, tree: &Tree, is_stable: bool) {
        self.change(|state| {
            let outcome = state.ledger.take_in(&self.root, tree.reading(), is_stable, |object| {
                state.record.digest(object)
            });
            for problem in
                outcome.problems.iter().filter(|problem| !state.outcome.problems.contains(problem))
            {
                tracing::error!("{problem}");
            }
            state.outcome = outcome;
        });
    }

    /// Changes the ledger, then saves it and tells everyone.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.state.lock();
        let result = change(state);
        let unsaved = state.record.save(&state.ledger).err().map(|error| format!("{error:#}"));
        state.publisher.publish(&state.ledger);
        let problems: Vec<_> = state.outcome.problems.iter().cloned().chain(unsaved).collect();
        let unconfirmed: Vec<_> =
            state.outcome.unconfirmed.iter().map(|(id, why)| format!("{id}: {why}")).collect();
        self.report.send_if_modified(|report| {
            let is_new = (&report.problems, &report.unconfirmed) != (&problems, &unconfirmed);
            (report.problems, report.unconfirmed) = (problems, unconfirmed);
            is_new
        });
        self.changed.send_replace(());
        result
    }

    pub async fn follow(self: Arc<Self>, selector: Selector, writer: Writer) {
        let mut changed = self.changed.subscribe();
        loop {
            self.fill(&selector, &writer);
            changed.changed().await.ok();
        }
    }

    fn fill(&self, selector: &Selector, writer: &Writer) {
        let state = self.state.lock();
        let (mut objects, mut doubt, mut version) =
            (BTreeMap::new(), None, selector.versions.first().cloned());
        let kind = state.publisher.kind_of(&selector.group, &selector.plural);
        for (id, entry) in state
            .ledger
            .entries
            .iter()
            .filter(|(id, _)| id.group == selector.group && Some(&*id.kind) == kind)
        {
            if selector.namespace.iter().any(|wanted| *wanted != id.namespace)
                || selector.name.iter().any(|wanted| *wanted != id.name)
            {
                continue;
            }
            match &entry.object {
                Some(object) => {
                    version.get_or_insert_with(|| manifest::version_of(object).to_owned());
                    objects.insert((id.namespace.clone(), id.name.clone()), object.clone());
                }
                None => {
                    doubt = Some(format!(
                        "{id} is held, since its file cannot be read and its content is not kept"
                    ))
                }
            }
        }
        let resource =
            version.map(|version| ResourceType::new(&selector.group, &version, &selector.plural));
        writer.update(|view| {
            let is_new = !view.is_read || view.doubt != doubt || view.objects != objects;
            (view.objects, view.doubt, view.resource, view.is_read, view.deletions) =
                (objects, doubt, resource, true, Deletions::AllCertain);
            is_new
        });
    }

    pub fn set_status(&self, object: &Value, status: Value) -> Result<(), WriteError> {
        self.change(|state| state.ledger.set_status(object, status))
    }

    pub fn create(&self, object: Value) -> Result<(), WriteError> {
        self.change(|state| state.ledger.create(object, |object| state.record.digest(object)))
    }

    pub fn patch(&self, object: &Value, patch: &Value) -> Result<(), WriteError> {
        self.change(|state| state.ledger.patch(object, patch, |object| state.record.digest(object)))
    }

    pub fn delete(&self, object: &Value) -> Result<(), WriteError> {
        self.change(|state| state.ledger.delete(object))
    }

    pub fn confirm(&self) -> Vec<String> {
        self.change(|state| {
            state.ledger.root.clone_from(&self.root);
            let confirmed = std::mem::take(&mut state.outcome.unconfirmed);
            confirmed.keys().filter_map(|id| Some(state.ledger.entries.remove(id)?.uid)).collect()
        })
    }
}
