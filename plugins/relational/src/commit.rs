//! Writes a batch, with one host call for each table.

use std::collections::HashMap;

use moorline_sdk::history::Recording;
use moorline_sdk::sql::Value;
use moorline_sdk::storage::{Batch, Error, Result, Term};

use crate::database::{Database, integer, unsigned};
use crate::effects::{Effect, Live, effects};
use crate::{Each, history, progress};

pub fn commit(database: &Database, batch: Batch, recording: Option<Recording>) -> Result<u64> {
    raise_fence(database, &batch.member, batch.fence)?;
    let snapshot = database.register(&batch.resource_type)?;
    let stored = live_versions(database, snapshot.type_id, &batch)?;
    let effects = effects(&batch.writes, &stored, snapshot.head);
    insert_versions(database, snapshot.type_id, &batch.member, &effects)?;
    database.execute_each(
        Each::Supersede,
        effects
            .iter()
            .filter_map(|effect| Some([integer(effect.previous?), integer(effect.revision)])),
    )?;
    database.execute_each(
        Each::AddChange,
        effects.iter().map(|effect| {
            [snapshot.type_id.into(), integer(effect.revision), effect.previous.map(integer).into()]
        }),
    )?;
    history::record(database, snapshot.type_id, &batch, &effects, recording)?;
    progress::save(database, snapshot.type_id, &batch)?;
    let Some(last) = effects.last() else { return Ok(snapshot.head) };
    database.execute("UPDATE moorline_store SET head = ?1", &[integer(last.revision)])?;
    database.announce();
    Ok(last.revision)
}

pub fn raise_fence(database: &Database, member: &str, fence: u64) -> Result<()> {
    // A fence may use all 64 bits, so it is stored by its bits and compared here.
    let highest =
        database.rows("SELECT fence FROM members WHERE name = ?1", &[member.into()])?.pop();
    match highest.map(|[fence]| fence.integer()).transpose()?.map(i64::cast_unsigned) {
        Some(highest) if highest > fence => Err(Error::Fenced),
        Some(highest) if highest == fence => Ok(()),
        _ => database.execute(
            "INSERT INTO members VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET fence = excluded.fence",
            &[member.into(), fence.cast_signed().into()],
        ),
    }
}

fn live_versions(database: &Database, type_id: i64, batch: &Batch) -> Result<Vec<Option<Live>>> {
    let keys = (0i64..).zip(&batch.writes).map(|(index, write)| {
        [
            index.into(),
            type_id.into(),
            (*batch.member).into(),
            (*write.namespace).into(),
            (*write.name).into(),
        ]
    });
    let found = database.rows_for_each(Each::Live, keys)?;
    let mut stored: Vec<_> = batch.writes.iter().map(|_| None).collect();
    for [index, revision, digest, _] in found {
        stored[unsigned(index)? as usize] =
            Some(Live { revision: unsigned(revision)?, digest: digest.blob()? });
    }
    Ok(stored)
}

fn insert_versions(
    database: &Database,
    type_id: i64,
    member: &str,
    effects: &[Effect<'_>],
) -> Result<()> {
    let puts = || effects.iter().filter_map(|effect| Some((effect, effect.object?)));
    let mut term_ids =
        intern(database, type_id, puts().flat_map(|(_, object)| &object.terms))?.into_iter();
    let mut postings = Vec::new();
    let versions = puts().map(|(effect, object)| {
        let ids: Vec<_> = term_ids.by_ref().take(object.terms.len()).collect();
        postings.extend(ids.iter().map(|&id| (id, effect.revision)));
        [
            integer(effect.revision),
            type_id.into(),
            member.into(),
            (*effect.write.namespace).into(),
            (*effect.write.name).into(),
            object.created.into(),
            integer(object.body.len() as u64),
            object.digest.clone().into(),
            serde_json::to_string(&ids).expect("numbers are JSON").into(),
        ]
    });
    database.execute_each(Each::AddVersion, versions)?;
    database.execute_each(
        Each::AddBody,
        puts().map(|(effect, object)| [integer(effect.revision), object.body.clone().into()]),
    )?;
    // In the table's order, neighbours land on the same page.
    postings.sort_unstable();
    postings.dedup();
    database.execute_each(
        Each::AddPosting,
        postings.into_iter().map(|(term, revision)| [term.into(), integer(revision)]),
    )
}

/// The id of each of `terms`, in order. Those that the type has not had yet are added.
fn intern<'a>(
    database: &Database,
    type_id: i64,
    terms: impl Iterator<Item = &'a Term>,
) -> Result<Vec<i64>> {
    let mut places = HashMap::new();
    let mut distinct = Vec::new();
    let place_of = |term| {
        *places.entry(term).or_insert_with(|| {
            distinct.push(term);
            distinct.len() - 1
        })
    };
    let places: Vec<_> = terms.map(place_of).collect();
    if distinct.is_empty() {
        return Ok(Vec::new());
    }
    let cells = |first: i64, term: &Term| -> [Value; 4] {
        [first.into(), type_id.into(), (*term.name).into(), (*term.value).into()]
    };
    let known = database.rows_for_each(
        Each::TermId,
        (0..).zip(&distinct).map(|(place, term)| cells(place, term)),
    )?;
    let mut ids = vec![0; distinct.len()];
    for [place, id] in known {
        ids[unsigned(place)? as usize] = id.integer()?;
    }
    let first_free =
        database.number("SELECT coalesce(max(id), 0) + 1 FROM terms", &[])?.cast_signed();
    let unknown = ids.iter_mut().zip(&distinct).filter(|(id, _)| **id == 0);
    let added = unknown.zip(first_free..).map(|((id, term), free)| {
        *id = free;
        cells(free, term)
    });
    database.execute_each(Each::AddTerm, added)?;
    Ok(places.into_iter().map(|place| ids[place]).collect())
}
