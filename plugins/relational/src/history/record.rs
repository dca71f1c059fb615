//! Adds entries with a commit, and tells the host beforehand what it needs to make them.

use std::collections::{BTreeSet, HashMap};

use moorline_sdk::history::{Intent, OpenSeries, Part, Placement, Prior, PriorPage, Recording};
use moorline_sdk::sql::Value;
use moorline_sdk::storage::{Batch, Budget, Error, Result};

use super::{ENDED, add_bytes, entry_size, find_or_add_part, find_part, series_size};
use crate::Each;
use crate::database::{Database, integer, unsigned};
use crate::effects::Effect;

/// The present version at the key of an intent.
struct Stored {
    revision: u64,
    digest: Vec<u8>,
    size: usize,
}

pub fn priors(
    database: &Database,
    part: Part,
    intents: Vec<Intent>,
    budget: Budget,
) -> Result<PriorPage> {
    let type_id = database.snapshot(&part.resource_type.into(), None)?.type_id;
    let cells = |index: usize| {
        let Intent { namespace, name, .. } = &intents[index];
        [
            integer(index as u64),
            type_id.into(),
            (*part.member).into(),
            (**namespace).into(),
            (**name).into(),
        ]
    };
    let mut stored: Vec<_> = intents.iter().map(|_| None).collect();
    for [index, revision, digest, size] in
        database.rows_for_each(Each::Live, (0..intents.len()).map(cells))?
    {
        let (revision, size) = (unsigned(revision)?, unsigned(size)? as usize);
        stored[unsigned(index)? as usize] = Some(Stored { revision, digest: digest.blob()?, size });
    }
    let changed = stored.into_iter().enumerate().filter(|(index, stored)| {
        stored.as_ref().map(|it| &it.digest) != intents[*index].digest.as_ref()
    });
    // A base is about as large as the present version.
    let (changed, more) =
        budget.fill(changed, |(_, stored)| stored.as_ref().map_or(0, |it| 2 * it.size));
    let covered = changed.last().filter(|_| more).map_or(intents.len(), |(index, _)| index + 1);

    let own_part = find_part(database, type_id, &part.member, &part.filters)?;
    let asked = changed.iter().filter(|_| own_part.is_some()).map(|(index, _)| cells(*index));
    let mut open = HashMap::new();
    for [index, id, part, base, entries, first, last] in
        database.rows_for_each(Each::LatestSeries, asked)?
    {
        if Some(part.integer()?) == own_part {
            let (id, entries) = (unsigned(id)?, unsigned(entries)? as u32);
            let series = OpenSeries {
                id,
                base: base.blob()?,
                entries,
                first: unsigned(first)?,
                last: unsigned(last)?,
            };
            open.insert(unsigned(index)? as usize, series);
        }
    }
    let revisions =
        Vec::from_iter(changed.iter().filter_map(|(_, it)| Some(it.as_ref()?.revision)));
    let mut bodies = database.bodies(&revisions)?.into_iter();
    let priors = changed.into_iter().map(|(index, stored)| Prior {
        index: index as u32,
        present: stored.and_then(|it| Some((it.digest, bodies.next()?))),
        series: open.remove(&index),
    });
    Ok(PriorPage { priors: priors.collect(), covered: covered as u32 })
}

pub fn record(
    database: &Database,
    type_id: i64,
    batch: &Batch,
    effects: &[Effect<'_>],
    recording: Option<Recording>,
) -> Result<()> {
    let Some(Recording { filters, time, entries }) = recording else {
        return match effects {
            [] => Ok(()),
            _ => database.execute(
                "UPDATE types SET history_horizon = ?2 WHERE id = ?1 AND history_horizon <> ?2",
                &[type_id.into(), ENDED.into()],
            ),
        };
    };
    database.execute(
        "UPDATE types SET history_horizon = ?3 WHERE id = ?1 AND history_horizon = ?2",
        &[type_id.into(), ENDED.into(), integer(time)],
    )?;
    if entries.is_empty() {
        return Ok(());
    }
    let part = find_or_add_part(database, type_id, &batch.member, &filters)?;
    let joined = entries.iter().filter_map(|entry| match entry.placement {
        Placement::Join(id) => Some(id),
        _ => None,
    });
    check_joined(database, joined.collect(), part)?;

    let mut begun = HashMap::new();
    let mut series_rows = Vec::new();
    let mut entry_rows = Vec::new();
    let mut bytes = 0;
    for entry in entries {
        let Ok(place) = effects.binary_search_by_key(&(entry.write as usize), |it| it.index) else {
            continue;
        };
        let Effect { write, revision, .. } = effects[place];
        let key = [&*batch.member, &write.namespace, &write.name];
        let series = match entry.placement {
            Placement::Join(id) => id,
            Placement::Follow => *begun.get(&key).ok_or(Error::Expired)?,
            Placement::Begin(base) => {
                let size = series_size(database, key, &base);
                let [member, namespace, name] = key.map(Value::from);
                series_rows.push([
                    integer(revision),
                    part.into(),
                    type_id.into(),
                    member,
                    namespace,
                    name,
                    size.into(),
                    base.into(),
                ]);
                begun.insert(key, revision);
                bytes += size;
                revision
            }
        };
        let size = entry_size(database, &entry.note, entry.delta.as_ref());
        bytes += size;
        entry_rows.push([
            integer(revision),
            type_id.into(),
            i64::from(entry.is_status).into(),
            integer(entry.time),
            integer(series),
            size.into(),
            entry.note.into(),
            entry.delta.into(),
        ]);
    }
    database.execute_each(Each::AddSeries, series_rows)?;
    database.execute_each(Each::AddEntry, entry_rows)?;
    add_bytes(database, type_id, bytes)
}

/// Since the host asked, a series may have been trimmed, or given another base.
fn check_joined(database: &Database, ids: BTreeSet<u64>, part: i64) -> Result<()> {
    let found = database.rows_for_each(Each::PartOfSeries, ids.iter().map(|id| [integer(*id)]))?;
    let in_part = found.into_iter().filter(|[_, own]| *own == Value::Integer(part));
    if in_part.count() == ids.len() { Ok(()) } else { Err(Error::Expired) }
}
