//! Lets the host put the series of a part through other filters.

use moorline_sdk::history::{Key, Part, PartPage, ResourceType, Series};
use moorline_sdk::sql::Value;
use moorline_sdk::storage::{Budget, Result};

use super::{add_bytes, find_or_add_part, find_part, optional_blob, series_size};
use crate::database::{Database, integer, key_of, text, unsigned};

const PAGE: usize = 2048;

pub fn parts(database: &Database, cursor: Option<u64>) -> Result<PartPage> {
    let statement = format!(
        "SELECT p.id, t.api_group, t.version, t.plural, p.member, p.filters FROM history_parts p {}
         WHERE p.id > ?1 ORDER BY p.id LIMIT {PAGE}",
        database.dialect.join_each("types t", "t.id = p.type")
    );
    let mut page = PartPage { parts: Vec::new(), cursor: None };
    for [id, group, version, plural, member, filters] in
        database.rows(&statement, &[integer(cursor.unwrap_or(0))])?
    {
        let resource_type =
            ResourceType { group: text(group)?, version: text(version)?, plural: text(plural)? };
        page.parts.push(Part { resource_type, member: text(member)?, filters: text(filters)? });
        page.cursor = Some(unsigned(id)?).filter(|_| page.parts.len() == PAGE);
    }
    Ok(page)
}

pub fn read_series(
    database: &Database,
    part: Part,
    start: Option<Key>,
    budget: Budget,
) -> Result<Vec<Series>> {
    let type_id = database.snapshot(&part.resource_type.into(), None)?.type_id;
    let Some(part_id) = find_part(database, type_id, &part.member, &part.filters)? else {
        return Ok(Vec::new());
    };
    let (namespace, name) = start.map(|key| (key.namespace, key.name)).unwrap_or_default();
    let found = database.rows(
        "SELECT id, member, namespace, name FROM history_series
         WHERE type = ?1 AND member = ?2 AND (namespace, name) >= (?3, ?4) AND part = ?5 ORDER BY namespace, name LIMIT ?6",
        &[type_id.into(), part.member.into(), namespace.into(), name.into(), part_id.into(), i64::from(budget.items).into()],
    )?;
    let mut all = Vec::new();
    let mut bytes = 0;
    for [id, member, namespace, name] in found {
        let [base] = database
            .row("SELECT base FROM history_series WHERE id = ?1", std::slice::from_ref(&id))?;
        let (id, base) = (unsigned(id)?, base.blob()?);
        let deltas = deltas_of(database, id)?;
        bytes +=
            base.len() + deltas.iter().flat_map(|(_, delta)| delta).map(Vec::len).sum::<usize>();
        all.push(Series { id, key: key_of(member, namespace, name)?.into(), base, deltas });
        if bytes >= budget.bytes as usize {
            break;
        }
    }
    Ok(all)
}

pub fn rewrite(database: &Database, part: Part, filters: &str, all: Vec<Series>) -> Result<()> {
    let type_id = database.snapshot(&part.resource_type.into(), None)?.type_id;
    let Some(old_part) = find_part(database, type_id, &part.member, &part.filters)? else {
        return Ok(());
    };
    let new_part = find_or_add_part(database, type_id, &part.member, filters)?;
    let mut growth = 0;
    for Series { id, key, base, deltas } in all {
        let stored = database.rows(
            "SELECT size FROM history_series WHERE id = ?1 AND part = ?2",
            &[integer(id), old_part.into()],
        )?;
        let old_deltas = deltas_of(database, id)?;
        let has_same_entries = old_deltas.iter().map(|it| it.0).eq(deltas.iter().map(|it| it.0));
        let Some([old_size]) = stored.into_iter().next().filter(|_| has_same_entries) else {
            continue;
        };
        let size = series_size(database, [&key.member, &key.namespace, &key.name], &base);
        growth += size - old_size.integer()?;
        database.execute(
            "UPDATE history_series SET part = ?2, size = ?3, base = ?4 WHERE id = ?1",
            &[integer(id), new_part.into(), size.into(), base.into()],
        )?;
        for ((revision, delta), (_, old)) in
            deltas.into_iter().zip(old_deltas).filter(|(new, old)| new != old)
        {
            let [length, old_length] =
                [&delta, &old].map(|it| it.as_ref().map_or(0, Vec::len) as i64);
            growth += length - old_length;
            database.execute(
                "UPDATE history_entries SET size = size + ?2, delta = ?3 WHERE revision = ?1",
                &[integer(revision), (length - old_length).into(), delta.into()],
            )?;
        }
    }
    database.execute(
        "DELETE FROM history_parts WHERE id = ?1
         AND NOT EXISTS (SELECT 1 FROM history_series WHERE type = ?2 AND member = ?3 AND part = ?1)",
        &[old_part.into(), type_id.into(), part.member.into()],
    )?;
    add_bytes(database, type_id, growth)
}

fn deltas_of(database: &Database, series: u64) -> Result<Vec<(u64, Option<Vec<u8>>)>> {
    let rows = database.rows(
        "SELECT revision, delta FROM history_entries WHERE series = ?1 ORDER BY moment, revision",
        &[integer(series)],
    )?;
    let read = |[revision, delta]: [Value; 2]| Ok((unsigned(revision)?, optional_blob(delta)?));
    rows.into_iter().map(read).collect()
}
