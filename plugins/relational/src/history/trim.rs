//! Measures history, and removes it: the earliest of a type, or all of a member.

use std::collections::BTreeSet;

use moorline_sdk::history::{self, Usage};
use moorline_sdk::sql::Value;
use moorline_sdk::storage::{Budget, ResourceType, Result};

use super::{ENDED, add_bytes};
use crate::Each;
use crate::database::{Database, integer, text, unsigned};

/// A row of entries that are to go: time, revision, series and size.
type Due = [i64; 4];

pub fn usages(database: &Database) -> Result<Vec<Usage>> {
    let rows = database.rows(
        "SELECT api_group, version, plural, history_bytes, history_horizon,
                (SELECT min(moment) FROM history_entries WHERE type = t.id AND status = 0),
                (SELECT min(moment) FROM history_entries WHERE type = t.id AND status = 1)
         FROM types t",
        &[],
    )?;
    let usage = |[group, version, plural, bytes, horizon, earliest @ ..]: [Value; 7]| {
        let earliest = earliest.into_iter().filter_map(Value::non_null).map(unsigned);
        Ok(Usage {
            resource_type: history::ResourceType {
                group: text(group)?,
                version: text(version)?,
                plural: text(plural)?,
            },
            bytes: unsigned(bytes)?,
            earliest: earliest.collect::<Result<Vec<_>>>()?.into_iter().min(),
            horizon: horizon.integer()?.try_into().ok(),
        })
    };
    rows.into_iter().map(usage).collect()
}

pub fn trim(database: &Database, of: &ResourceType, through: u64, budget: Budget) -> Result<bool> {
    let type_id = database.snapshot(of, None)?.type_id;
    let mut due = Vec::new();
    for status in [0, 1] {
        due.extend(read_due(database.rows(
            "SELECT moment, revision, series, size FROM history_entries
             WHERE type = ?1 AND status = ?2 AND moment <= ?3 ORDER BY moment, revision LIMIT ?4",
            &[
                type_id.into(),
                Value::Integer(status),
                integer(through),
                integer(u64::from(budget.items) + 1),
            ],
        )?)?);
    }
    due.sort_unstable();
    let (due, more) = budget.fill(due, |_| 0);
    if let Some([last, ..]) = due.last() {
        database.execute(
            "UPDATE types SET history_horizon = ?2 WHERE id = ?1 AND history_horizon < ?2 AND history_horizon <> ?3",
            &[type_id.into(), (*last).into(), ENDED.into()],
        )?;
        remove(database, type_id, &due)?;
    }
    Ok(more)
}

pub fn forget(database: &Database, member: &str, budget: Budget) -> Result<bool> {
    let statement = format!(
        "SELECT e.moment, e.revision, e.series, e.size FROM history_series v {}
         WHERE v.type = ?1 AND v.member = ?2 LIMIT ?3",
        database.dialect.join_each("history_entries e", "e.series = v.id")
    );
    database.execute("DELETE FROM history_spans WHERE member = ?1", &[member.into()])?;
    for [type_id] in
        database.rows("SELECT type FROM history_parts WHERE member = ?1", &[member.into()])?
    {
        let type_id = type_id.integer()?;
        let most = i64::from(budget.items);
        let due =
            read_due(database.rows(&statement, &[type_id.into(), member.into(), most.into()])?)?;
        if !due.is_empty() {
            return remove(database, type_id, &due).map(|()| true);
        }
    }
    database
        .execute("DELETE FROM history_parts WHERE member = ?1", &[member.into()])
        .map(|()| false)
}

fn read_due(rows: Vec<[Value; 4]>) -> Result<Vec<Due>> {
    let read = |[time, revision, series, size]: [Value; 4]| {
        Ok([time.integer()?, revision.integer()?, series.integer()?, size.integer()?])
    };
    rows.into_iter().map(read).collect()
}

fn remove(database: &Database, type_id: i64, due: &[Due]) -> Result<()> {
    database.execute_each(
        Each::RemoveEntry,
        due.iter().map(|[_, revision, ..]| [(*revision).into()]),
    )?;
    let series: BTreeSet<_> = due.iter().map(|[_, _, series, _]| *series).collect();
    let mut bytes: i64 = due.iter().map(|[.., size]| size).sum();
    for [size] in
        database.rows_for_each(Each::RemoveSeries, series.into_iter().map(|id| [id.into()]))?
    {
        bytes += size.integer()?;
    }
    add_bytes(database, type_id, -bytes)
}
