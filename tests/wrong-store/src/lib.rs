//! A backend that is wrong on purpose, in one way at a time, for `moorline plugin verify` to catch.

#[path = "../../../examples/directory-store/src/backend.rs"]
mod backend;
#[path = "../../../examples/directory-store/src/store.rs"]
mod store;

use backend::Directory;
use moorline_sdk::storage::{
    Action, Batch, Budget, ChangePage, CheckpointPage, Condition, Cursor, Instancing, Key, Opened,
    Page, ResourceType, Result, Row, Search, StampPage, Storage, Undone,
};
use serde::Deserialize;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Fault {
    None,
    IgnoresFloor,
    ChangesEpoch,
    IgnoresFences,
    RewritesUnchanged,
    DropsStampsOfKept,
    KeepsRemovedCheckpoints,
    GetIgnoresVersion,
    IgnoresSnapshot,
    IgnoresAfter,
    IgnoresBudget,
    ClaimsToFilter,
    MatchesOnlyPrefixes,
    CountsEverything,
    LosesPrevious,
    NeverCompacts,
    KeepsErased,
}

#[derive(Deserialize)]
struct Wrong {
    fault: Fault,
}

impl Storage for Wrong {
    type Settings = Self;
    const INSTANCING: Instancing = Directory::INSTANCING;

    fn new(settings: Self) -> moorline_sdk::Result<Self> {
        Ok(settings)
    }

    fn open(&mut self, floor: u64) -> Result<Opened> {
        let mut opened =
            Directory.open(if self.fault == Fault::IgnoresFloor { 1 } else { floor })?;
        if self.fault == Fault::ChangesEpoch {
            opened.epoch = opened.head.to_string();
        }
        Ok(opened)
    }

    fn commit(&mut self, mut batch: Batch) -> Result<u64> {
        match self.fault {
            Fault::IgnoresFences => batch.fence = 1,
            Fault::KeepsRemovedCheckpoints => _ = batch.checkpoint.get_or_insert_default(),
            _ => {}
        }
        for write in &mut batch.writes {
            match (self.fault, &mut write.action) {
                (Fault::RewritesUnchanged, Action::Put(new)) => new.digest = new.body.clone(),
                (Fault::DropsStampsOfKept, Action::Keep) => write.stamp = None,
                _ => {}
            }
        }
        Directory.commit(batch)
    }

    fn checkpoints(&self, cursor: Option<Cursor>, budget: Budget) -> Result<CheckpointPage> {
        Directory.checkpoints(cursor, budget)
    }

    fn stamps(
        &self,
        member: String,
        of: ResourceType,
        cursor: Option<Cursor>,
        budget: Budget,
    ) -> Result<StampPage> {
        Directory.stamps(member, of, cursor, budget)
    }

    fn get(&self, mut of: ResourceType, key: Key) -> Result<Option<Row>> {
        if self.fault == Fault::GetIgnoresVersion {
            of.version = "v1".into();
        }
        Directory.get(of, key)
    }

    fn query(
        &self,
        mut search: Search,
        cursor: Option<Cursor>,
        mut budget: Budget,
    ) -> Result<Page> {
        match self.fault {
            Fault::IgnoresAfter => search.after = None,
            Fault::IgnoresBudget => budget.bytes = u32::MAX,
            _ => {}
        }
        let mut page = Directory.query(search.clone(), cursor, budget)?;
        match self.fault {
            Fault::ClaimsToFilter => page.undone = Undone::Order,
            Fault::IgnoresSnapshot => {
                let now = |row: Row| Directory.get(search.resource_type.clone(), row.key).ok()?;
                page.rows = page.rows.into_iter().filter_map(now).collect();
            }
            Fault::MatchesOnlyPrefixes => {
                for condition in &search.conditions {
                    if let Condition::NameContains(text) = condition {
                        page.rows.retain(|row| row.key.name.starts_with(text));
                    }
                }
            }
            _ => {}
        }
        Ok(page)
    }

    fn count(&self, search: Search) -> Result<Option<u64>> {
        if self.fault != Fault::CountsEverything {
            return Ok(None);
        }
        let all = Budget { items: u32::MAX, bytes: u32::MAX };
        let page = Directory.query(Search { after: None, ..search }, None, all)?;
        Ok(Some(page.rows.len() as u64))
    }

    fn changes(&self, of: ResourceType, after: u64, budget: Budget) -> Result<ChangePage> {
        let mut page = Directory.changes(of, after, budget)?;
        if self.fault == Fault::LosesPrevious {
            page.changes.iter_mut().for_each(|change| change.previous = None);
        }
        Ok(page)
    }

    fn compact(
        &mut self,
        of: ResourceType,
        through: u64,
        erase: bool,
        budget: Budget,
    ) -> Result<bool> {
        match self.fault {
            Fault::NeverCompacts => return Ok(false),
            Fault::KeepsErased => std::fs::write("/data/backup", std::fs::read("/data/store")?)?,
            _ => {}
        }
        Directory.compact(of, through, erase, budget)
    }
}

moorline_sdk::export_storage!(Wrong);
