//! The built-in `memory` backend: the instance is the database, and it needs no capability.

mod search;
mod table;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::Bound;

use moorline_sdk::storage::{
    Action, Batch, Budget, ChangePage, Checkpoint, CheckpointPage, Cursor, Error, Instancing, Key,
    Opened, Page, ResourceType, Result, Row, Search, StampPage, Storage, decode_cursor,
    encode_cursor,
};
use serde::Deserialize;
use table::Table;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    /// Commits that would take the data above this size answer `full`.
    max_bytes: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_bytes: 512 << 20 }
    }
}

struct Memory {
    max_bytes: u64,
    epoch: String,
    head: u64,
    /// No type has history before this revision.
    oldest: u64,
    tables: BTreeMap<ResourceType, Table>,
    fences: BTreeMap<String, u64>,
    checkpoints: BTreeMap<(String, ResourceType), String>,
}

impl Memory {
    /// The table of a type, if it can be read at this revision.
    fn table_at(&self, of: &ResourceType, revision: u64) -> Result<Option<&Table>> {
        let table = self.tables.get(of);
        if revision > self.head {
            Err(Error::TooNew)
        } else if revision < self.oldest || table.is_some_and(|table| revision < table.oldest) {
            Err(Error::Expired)
        } else {
            Ok(table)
        }
    }
}

impl Storage for Memory {
    type Settings = Settings;
    const INSTANCING: Instancing = Instancing::Resident;

    fn new(settings: Settings) -> moorline_sdk::Result<Self> {
        // The standard hasher is keyed from the system's random source.
        let random = RandomState::new();
        Ok(Self {
            max_bytes: settings.max_bytes,
            epoch: format!("{:016x}{:016x}", random.hash_one(0), random.hash_one(1)),
            head: 0,
            oldest: 0,
            tables: BTreeMap::new(),
            fences: BTreeMap::new(),
            checkpoints: BTreeMap::new(),
        })
    }

    fn open(&mut self, floor: u64) -> Result<Opened> {
        if floor > self.head {
            (self.head, self.oldest) = (floor, floor);
        }
        Ok(Opened { epoch: self.epoch.clone(), head: self.head })
    }

    fn commit(&mut self, batch: Batch) -> Result<u64> {
        if self.fences.get(&batch.member).is_some_and(|&highest| batch.fence < highest) {
            return Err(Error::Fenced);
        }
        let used: u64 = self.tables.values().map(Table::bytes).sum();
        let table = self.tables.entry(batch.resource_type.clone()).or_default();
        let only_deletes = batch.writes.iter().all(|write| write.action == Action::Delete);
        let growth: u64 = batch.writes.iter().map(|write| table.growth(&batch.member, write)).sum();
        if !only_deletes && growth > 0 && used + growth > self.max_bytes {
            return Err(Error::Full);
        }
        for write in batch.writes {
            table.write(&batch.member, write, &mut self.head);
        }
        self.fences.insert(batch.member.clone(), batch.fence);
        let place = (batch.member, batch.resource_type);
        match batch.checkpoint {
            Some(text) => self.checkpoints.insert(place, text),
            None => self.checkpoints.remove(&place),
        };
        Ok(self.head)
    }

    fn checkpoints(&self, cursor: Option<Cursor>, budget: Budget) -> Result<CheckpointPage> {
        let start =
            decode_cursor(cursor)?.map_or(Bound::Unbounded, |(member, group, version, plural)| {
                Bound::Excluded((member, ResourceType { group, version, plural }))
            });
        let rest = self.checkpoints.range((start, Bound::Unbounded)).map(|((member, of), text)| {
            Checkpoint { member: member.clone(), resource_type: of.clone(), text: text.clone() }
        });
        let (checkpoints, more) = budget.fill(rest, |_| 0);
        let cursor = checkpoints.last().filter(|_| more).map(
            |Checkpoint { member, resource_type: of, .. }| {
                encode_cursor(&(member, &of.group, &of.version, &of.plural))
            },
        );
        Ok(CheckpointPage { checkpoints, cursor })
    }

    fn stamps(
        &self,
        member: String,
        of: ResourceType,
        cursor: Option<Cursor>,
        budget: Budget,
    ) -> Result<StampPage> {
        let after = decode_cursor(cursor)?;
        let rest = self.tables.get(&of).map(|table| table.stamps(&member, after));
        let (stamps, more) = budget.fill(rest.into_iter().flatten(), |_| 0);
        let cursor = stamps
            .last()
            .filter(|_| more)
            .map(|last| encode_cursor(&(&last.namespace, &last.name)));
        Ok(StampPage { stamps, cursor })
    }

    fn get(&self, of: ResourceType, key: Key) -> Result<Option<Row>> {
        Ok(self.tables.get(&of).and_then(|table| table.get(&key)).map(|found| found.row()))
    }

    fn query(&self, mut search: Search, cursor: Option<Cursor>, budget: Budget) -> Result<Page> {
        let revision = search.revision.unwrap_or(self.head);
        let undone = search.prepare(cursor)?;
        let table = self.table_at(&search.resource_type, revision)?;
        let (rows, cursor) =
            table.map(|table| search::step(table, search, revision, budget)).unwrap_or_default();
        Ok(Page { revision, rows, undone, cursor })
    }

    fn count(&self, search: Search) -> Result<Option<u64>> {
        let revision = search.revision.unwrap_or(self.head);
        let table = self.table_at(&search.resource_type, revision)?;
        Ok(table.map_or(Some(0), |table| search::count(table, search, revision)))
    }

    fn changes(&self, of: ResourceType, after: u64, budget: Budget) -> Result<ChangePage> {
        let rest = self.table_at(&of, after)?.into_iter().flat_map(|table| table.changes(after));
        let (changes, more) = budget
            .fill(rest, |change| change.previous.iter().chain(&change.current).map(Vec::len).sum());
        let through = changes.last().filter(|_| more).map_or(self.head, |last| last.revision);
        Ok(ChangePage { changes, through, more })
    }

    fn compact(
        &mut self,
        of: ResourceType,
        through: u64,
        _erase: bool,
        budget: Budget,
    ) -> Result<bool> {
        if through > self.head {
            return Err(Error::TooNew);
        }
        Ok(self.tables.entry(of).or_default().compact(through, budget.most_items()))
    }
}

moorline_sdk::export_storage!(Memory);

#[cfg(test)]
mod tests {
    use moorline_sdk::storage::{Object, Write};

    use super::*;

    fn pods() -> ResourceType {
        ResourceType { group: String::new(), version: "v1".into(), plural: "pods".into() }
    }

    fn commit(memory: &mut Memory, name: usize, action: Action) -> Result<u64> {
        let stamp = (action != Action::Delete).then(|| "1".into());
        let writes = vec![Write { namespace: "n".into(), name: name.to_string(), action, stamp }];
        memory.commit(Batch {
            member: "a".into(),
            resource_type: pods(),
            fence: 1,
            writes,
            checkpoint: None,
        })
    }

    fn put() -> Action {
        Action::Put(Object { digest: vec![1], body: vec![0; 1000], created: 0, terms: Vec::new() })
    }

    #[test]
    fn a_full_store_takes_deletes_and_gets_all_its_room_back_by_compaction() {
        let mut memory = Memory::new(Settings { max_bytes: 20_000 }).unwrap();
        let stored = (0..100).take_while(|&name| commit(&mut memory, name, put()).is_ok()).count();
        assert!((10..20).contains(&stored), "{stored}");
        assert_eq!(commit(&mut memory, stored, put()), Err(Error::Full));
        assert_eq!(
            commit(&mut memory, 0, put()),
            Ok(stored as u64),
            "an unchanged object needs no room"
        );
        for name in 0..stored {
            commit(&mut memory, name, Action::Delete).unwrap();
        }
        while memory.compact(pods(), memory.head, false, Budget { items: 3, bytes: 0 }).unwrap() {}
        assert_eq!(memory.tables[&pods()].bytes(), 0);
    }

    #[test]
    fn every_instance_has_its_own_epoch() {
        let epoch = || Memory::new(Settings::default()).unwrap().open(1).unwrap().epoch;
        assert_ne!(epoch(), epoch());
    }
}
