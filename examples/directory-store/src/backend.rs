//! Answers the host's calls from the [`Store`].

use moorline_sdk::NoSettings;
use moorline_sdk::storage::{
    Batch, Budget, Change, ChangePage, Checkpoint, CheckpointPage, Cursor, Error, Instancing, Key,
    Opened, Page, ResourceType, Result, Row, Search, StampPage, Stamped, Storage, Undone,
    decode_cursor, encode_cursor,
};

use crate::store::{KeyName, Store, TypeName};

pub struct Directory;

impl Storage for Directory {
    type Settings = NoSettings;
    const INSTANCING: Instancing = Instancing::Shared;

    fn new(_: NoSettings) -> moorline_sdk::Result<Self> {
        Ok(Self)
    }

    fn open(&mut self, floor: u64) -> Result<Opened> {
        let mut store = Store::load_or_new()?;
        if floor > store.head {
            // The simplest way to expire the skipped revisions is to expire all earlier ones.
            (store.head, store.oldest) = (floor, floor);
        }
        store.save()?;
        Ok(Opened { epoch: store.epoch, head: store.head })
    }

    fn commit(&mut self, batch: Batch) -> Result<u64> {
        let mut store = Store::load()?;
        store.commit(batch)?;
        store.save()?;
        Ok(store.head)
    }

    fn checkpoints(&self, cursor: Option<Cursor>, budget: Budget) -> Result<CheckpointPage> {
        let after: Option<(String, TypeName)> = decode_cursor(cursor)?;
        let rest = Store::load()?
            .checkpoints
            .into_iter()
            .filter(|(place, _)| Some(place) > after.as_ref());
        let (taken, more) = budget.fill(rest, |_| 0);
        let cursor = taken.last().filter(|_| more).map(|(place, _)| encode_cursor(place));
        let checkpoints = taken.into_iter().map(|((member, [group, version, plural]), text)| {
            Checkpoint { member, resource_type: ResourceType { group, version, plural }, text }
        });
        Ok(CheckpointPage { checkpoints: checkpoints.collect(), cursor })
    }

    fn stamps(
        &self,
        member: String,
        of: ResourceType,
        cursor: Option<Cursor>,
        budget: Budget,
    ) -> Result<StampPage> {
        let after: Option<KeyName> = decode_cursor(cursor)?;
        let stamps = std::mem::take(&mut Store::load()?.table(of).stamps);
        let rest =
            stamps.into_iter().filter(|(key, _)| key[0] == member && Some(key) > after.as_ref());
        let (taken, more) = budget.fill(rest, |_| 0);
        let cursor = taken.last().filter(|_| more).map(|(key, _)| encode_cursor(key));
        let stamps = taken.into_iter().map(|([_, namespace, name], stamp)| Stamped {
            namespace,
            name,
            stamp,
        });
        Ok(StampPage { stamps: stamps.collect(), cursor })
    }

    fn get(&self, of: ResourceType, key: Key) -> Result<Option<Row>> {
        Ok(Store::load()?.table(of).row_at(&name_of(key), u64::MAX))
    }

    fn query(&self, search: Search, cursor: Option<Cursor>, budget: Budget) -> Result<Page> {
        let mut store = Store::load()?;
        let revision = search.revision.unwrap_or(store.head);
        let table = store.table_at(search.resource_type, revision)?;
        // Every backend must honour `after` in key order. All else may be left undone.
        let asked =
            search.after.filter(|_| search.order.is_empty()).map(|position| name_of(position.key));
        let after = decode_cursor(cursor)?.or(asked);
        let rest = table.history.keys().filter(|&key| Some(key) > after.as_ref());
        let (rows, more) =
            budget.fill(rest.filter_map(|key| table.row_at(key, revision)), |row| row.body.len());
        let cursor =
            rows.last().filter(|_| more).map(|row| encode_cursor(&name_of(row.key.clone())));
        Ok(Page { revision, rows, undone: Undone::Filter, cursor })
    }

    fn changes(&self, of: ResourceType, after: u64, budget: Budget) -> Result<ChangePage> {
        let mut store = Store::load()?;
        let head = store.head;
        let size =
            |change: &Change| change.previous.iter().chain(&change.current).map(Vec::len).sum();
        let (changes, more) = budget.fill(store.table_at(of, after)?.changes(after), size);
        let through = changes.last().filter(|_| more).map_or(head, |last| last.revision);
        Ok(ChangePage { changes, through, more })
    }

    fn compact(&mut self, of: ResourceType, through: u64, _erase: bool, _: Budget) -> Result<bool> {
        let mut store = Store::load()?;
        if through > store.head {
            return Err(Error::TooNew);
        }
        store.table(of).compact(through);
        store.save()?;
        Ok(false)
    }
}

fn name_of(key: Key) -> KeyName {
    [key.member, key.namespace, key.name]
}
