//! What a store must hold, kept in the plainest way. It does no I/O and forgets nothing.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use moorline_query::Key;
use moorline_sandbox::wit::store::{
    self, Action, Batch, Condition, Object, Position, ResourceType, Search, SortKey,
};

/// Group, version and plural.
type TypeName = [String; 3];

#[derive(Default)]
pub struct Model {
    pub epoch: String,
    pub head: u64,
    /// Every revision that has been the head, or has made a change.
    pub revisions: Vec<u64>,
    /// Revisions that `open` skipped.
    pub gaps: Vec<Range<u64>>,
    pub fences: BTreeMap<String, u64>,
    pub checkpoints: BTreeMap<(String, TypeName), String>,
    tables: BTreeMap<TypeName, Table>,
}

#[derive(Default)]
pub struct Table {
    pub compacted: u64,
    pub stamps: BTreeMap<Key, String>,
    pub log: Vec<Change>,
    pub live: BTreeMap<Key, Version>,
}

#[derive(Clone)]
pub struct Version {
    pub key: Key,
    pub revision: u64,
    pub object: Arc<Object>,
}

#[derive(Clone)]
pub struct Change {
    pub key: Key,
    pub revision: u64,
    pub previous: Option<Arc<Object>>,
    pub current: Option<Arc<Object>>,
}

/// How a read at some revision must go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Readable {
    Yes,
    /// It lies before a gap, and a backend may expire all of those.
    Perhaps,
    Expired,
    TooNew,
}

pub fn type_name(of: &ResourceType) -> TypeName {
    [of.group.clone(), of.version.clone(), of.plural.clone()]
}

pub fn key_of(key: &store::Key) -> Key {
    Key { member: key.member.clone(), namespace: key.namespace.clone(), name: key.name.clone() }
}

impl Model {
    pub fn table(&mut self, of: &ResourceType) -> &mut Table {
        self.tables.entry(type_name(of)).or_default()
    }

    pub fn readable(&mut self, of: &ResourceType, revision: u64) -> Readable {
        if revision > self.head {
            Readable::TooNew
        } else if revision < self.table(of).compacted
            || self.gaps.iter().any(|gap| gap.contains(&revision))
        {
            Readable::Expired
        } else if self.gaps.iter().any(|gap| revision < gap.end) {
            Readable::Perhaps
        } else {
            Readable::Yes
        }
    }

    /// Saves a batch's fence, checkpoint and stamps, and returns its changes, whose revisions the backend chooses.
    pub fn begin(&mut self, batch: &Batch) -> Vec<Change> {
        self.fences.insert(batch.member.clone(), batch.fence);
        let place = (batch.member.clone(), type_name(&batch.resource_type));
        match batch.checkpoint.clone() {
            Some(text) => self.checkpoints.insert(place, text),
            None => self.checkpoints.remove(&place),
        };
        let table = self.table(&batch.resource_type);
        let mut changes = Vec::new();
        let mut written = BTreeMap::new();
        for write in &batch.writes {
            let key = Key {
                member: batch.member.clone(),
                namespace: write.namespace.clone(),
                name: write.name.clone(),
            };
            match write.stamp.clone() {
                Some(stamp) => table.stamps.insert(key.clone(), stamp),
                None => table.stamps.remove(&key),
            };
            let stored = written
                .entry(key.clone())
                .or_insert_with(|| table.live.get(&key).map(|live| live.object.clone()));
            let current = match &write.action {
                Action::Put(new) if stored.as_ref().is_none_or(|old| old.digest != new.digest) => {
                    Some(Arc::new(new.clone()))
                }
                Action::Delete if stored.is_some() => None,
                _ => continue,
            };
            changes.push(Change {
                key,
                revision: 0,
                previous: std::mem::replace(stored, current.clone()),
                current,
            });
        }
        changes
    }

    pub fn record(&mut self, of: &ResourceType, change: Change) {
        self.revisions.push(change.revision);
        let table = self.table(of);
        change.apply(&mut table.live);
        table.log.push(change);
    }
}

impl Table {
    /// The objects at a revision, in key order.
    pub fn snapshot(&self, revision: u64) -> Vec<Version> {
        if self.log.last().is_none_or(|last| last.revision <= revision) {
            return self.live.values().cloned().collect();
        }
        let mut objects = BTreeMap::new();
        self.log
            .iter()
            .filter(|change| change.revision <= revision)
            .for_each(|change| change.apply(&mut objects));
        objects.into_values().collect()
    }
}

impl Change {
    fn apply(&self, objects: &mut BTreeMap<Key, Version>) {
        match self.current.clone() {
            Some(object) => objects.insert(
                self.key.clone(),
                Version { key: self.key.clone(), revision: self.revision, object },
            ),
            None => objects.remove(&self.key),
        };
    }
}

impl Version {
    /// Whether it passes the filter stage. No extension is known here, so each counts as met.
    pub fn matches(&self, search: &Search) -> bool {
        let allows =
            |list: &Option<Vec<String>>, text| list.as_ref().is_none_or(|list| list.contains(text));
        let meets = |condition: &Condition| match condition {
            Condition::NameIn(names) => names.contains(&self.key.name),
            Condition::NameContains(text) => self.key.name.contains(text),
            Condition::CreatedSince(time) => self.object.created >= *time,
            Condition::CreatedBefore(time) => self.object.created < *time,
            Condition::Term(test) => {
                test.negated
                    != self
                        .object
                        .terms
                        .iter()
                        .any(|term| term.name == test.name && allows(&test.values, &term.value))
            }
            Condition::Extension(_) => true,
        };
        search.scopes.iter().any(|scope| {
            allows(&scope.members, &self.key.member)
                && allows(&scope.namespaces, &self.key.namespace)
        }) && search.conditions.iter().all(meets)
    }

    pub fn place(&self) -> Place<'_> {
        Place {
            key: [&self.key.member, &self.key.namespace, &self.key.name],
            created: self.object.created,
            revision: self.revision,
        }
    }
}

/// What rows are sorted by.
pub struct Place<'a> {
    key: [&'a str; 3],
    created: i64,
    revision: u64,
}

impl<'a> Place<'a> {
    pub fn of(Position { key, created, revision }: &'a Position) -> Self {
        Self {
            key: [&key.member, &key.namespace, &key.name],
            created: *created,
            revision: *revision,
        }
    }

    pub fn compare(&self, other: &Self, order: &[store::Sort]) -> Ordering {
        let level = |sort: &store::Sort| {
            let ordering = match sort.key {
                SortKey::Member => self.key[0].cmp(other.key[0]),
                SortKey::Namespace => self.key[1].cmp(other.key[1]),
                SortKey::Name => self.key[2].cmp(other.key[2]),
                SortKey::Created => self.created.cmp(&other.created),
                SortKey::Revision => self.revision.cmp(&other.revision),
                SortKey::Extension(_) => Ordering::Equal,
            };
            if sort.descending { ordering.reverse() } else { ordering }
        };
        order
            .iter()
            .map(level)
            .fold(Ordering::Equal, Ordering::then)
            .then_with(|| self.key.cmp(&other.key))
    }
}
