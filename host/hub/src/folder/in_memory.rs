//! A folder hub whose files are in memory, for tests that must be quick.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use moorline_core::id::Id;
use moorline_store::deletion_guard::DeletionGuard;
use serde_json::Value;
use tokio::time::Instant;

use super::entry::Entry;
use super::intake::Intake;
use super::object_table::ObjectTable;
use super::tree::{File, Reading, as_text};
use crate::report::Progress;

const ROOT: &str = "/hub";
const SETTLE: Duration = Duration::from_millis(500);

/// What a host keeps of the folder across a restart.
#[derive(Clone)]
pub struct Kept(BTreeMap<Id, Entry>);

pub struct MemoryFolder {
    reading: Reading,
    object_table: ObjectTable,
    intake: Intake,
    takes_parts: bool,
    /// Not all have been taken in.
    has_changes: bool,
}

impl MemoryFolder {
    pub fn new(takes_parts: bool) -> Self {
        Self {
            reading: Reading::default(),
            object_table: ObjectTable::new(ROOT.into()),
            intake: Intake::new(ROOT.into(), SETTLE, takes_parts, false),
            takes_parts,
            has_changes: true,
        }
    }

    /// An error stands for a file that does not parse.
    pub fn write(&mut self, path: &str, objects: Result<Vec<Value>, String>) {
        let identified = |object: Value| (Id::of(&object).unwrap(), object);
        let objects = objects.map(|objects| as_text(objects.into_iter().map(identified).collect()));
        let file = File::with(objects);
        self.change(|reading| _ = reading.files.insert(Path::new(path).into(), file));
    }

    pub fn remove(&mut self, path: &str) {
        self.change(|reading| _ = reading.files.remove(Path::new(path)));
    }

    pub fn hold_open(&mut self, path: Option<&str>) {
        self.change(|reading| reading.open = path.iter().map(|it| Path::new(it).into()).collect());
    }

    pub fn check_out(&mut self, is_under_way: bool) {
        self.change(|reading| reading.operation = is_under_way.then(|| "git is at work".into()));
    }

    pub fn step(&mut self, guard: &DeletionGuard) -> Progress {
        let Self { reading, object_table, intake, .. } = self;
        let (progress, _) =
            intake.step(object_table, reading, guard, Value::to_string, Instant::now());
        self.has_changes = progress != Progress::Current;
        progress
    }

    pub fn has_changes(&self) -> bool {
        self.has_changes
    }

    pub fn objects(&self) -> impl Iterator<Item = (&Id, &Arc<Value>)> {
        self.object_table
            .entries
            .iter()
            .filter_map(|(id, entry)| Some((id, entry.object.as_ref()?)))
    }

    pub fn absent(&self) -> Arc<BTreeMap<Id, String>> {
        self.intake.absent.clone()
    }

    pub fn kept(&self) -> Option<Kept> {
        self.intake.is_read.then(|| Kept(self.object_table.entries.clone()))
    }

    pub fn restart(&mut self, kept: Option<Kept>) {
        self.intake = Intake::new(ROOT.into(), SETTLE, self.takes_parts, kept.is_some());
        self.object_table =
            ObjectTable::restored(ROOT.into(), kept.map(|kept| kept.0).unwrap_or_default());
        self.change(|_| {});
    }

    fn change(&mut self, change: impl FnOnce(&mut Reading)) {
        change(&mut self.reading);
        self.has_changes = true;
        self.intake.note_change(false, Instant::now());
    }
}
