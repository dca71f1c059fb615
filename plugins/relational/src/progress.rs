//! The host's notes on how far it has mirrored: checkpoints and stamps.

use moorline_sdk::sql::Value;
use moorline_sdk::storage::{
    Batch, Budget, Checkpoint, CheckpointPage, Cursor, ResourceType, Result, StampPage, Stamped,
    decode_cursor, encode_cursor,
};

use crate::Each;
use crate::database::{Database, integer, text};

pub fn save(database: &Database, type_id: i64, batch: &Batch) -> Result<()> {
    let member = || Value::from(&*batch.member);
    // Only the last write to a key counts, which lets removals and replacements go in one call each.
    let mut writes: Vec<_> = batch.writes.iter().rev().collect();
    writes.sort_by_key(|write| (&write.namespace, &write.name));
    writes.dedup_by_key(|write| (&write.namespace, &write.name));
    database.execute_each(
        Each::SetStamp,
        writes.iter().filter_map(|write| {
            let stamp = write.stamp.as_deref()?;
            Some([
                type_id.into(),
                member(),
                (*write.namespace).into(),
                (*write.name).into(),
                stamp.into(),
            ])
        }),
    )?;
    let removed = writes.iter().filter(|write| write.stamp.is_none());
    database.execute_each(
        Each::RemoveStamp,
        removed.map(|write| {
            [type_id.into(), member(), (*write.namespace).into(), (*write.name).into()]
        }),
    )?;
    match batch.checkpoint.as_deref() {
        Some(text) => database.execute(
            "INSERT INTO checkpoints VALUES (?1, ?2, ?3) ON CONFLICT (type, member) DO UPDATE SET text = excluded.text",
            &[type_id.into(), member(), text.into()],
        ),
        None => database.execute(
            "DELETE FROM checkpoints WHERE type = ?1 AND member = ?2",
            &[type_id.into(), member()],
        ),
    }
}

pub fn checkpoints(
    database: &Database,
    cursor: Option<Cursor>,
    budget: Budget,
) -> Result<CheckpointPage> {
    let (type_id, member): (i64, String) = decode_cursor(cursor)?.unwrap_or_default();
    let rows = database.rows(
        "SELECT c.type, c.member, t.api_group, t.version, t.plural, c.text
         FROM checkpoints c LEFT JOIN types t ON t.id = c.type
         WHERE (c.type, c.member) > (?1, ?2) ORDER BY c.type, c.member LIMIT ?3",
        &[type_id.into(), member.into(), integer(u64::from(budget.items) + 1)],
    )?;
    let (rows, more) = budget.fill(rows, |_| 0);
    let mut checkpoints = Vec::new();
    let mut last_type = 0;
    for [type_id, member, group, version, plural, saved] in rows {
        let resource_type =
            ResourceType { group: text(group)?, version: text(version)?, plural: text(plural)? };
        checkpoints.push(Checkpoint { member: text(member)?, resource_type, text: text(saved)? });
        last_type = type_id.integer()?;
    }
    let cursor =
        checkpoints.last().filter(|_| more).map(|last| encode_cursor(&(last_type, &last.member)));
    Ok(CheckpointPage { checkpoints, cursor })
}

pub fn stamps(
    database: &Database,
    member: String,
    of: &ResourceType,
    cursor: Option<Cursor>,
    budget: Budget,
) -> Result<StampPage> {
    // The cursor is the first key that was not returned.
    let (namespace, name): (String, String) = decode_cursor(cursor)?.unwrap_or_default();
    let type_id = database.snapshot(of, None)?.type_id;
    let rows = database.rows(
        "SELECT namespace, name, stamp FROM stamps
         WHERE type = ?1 AND member = ?2 AND (namespace, name) >= (?3, ?4) ORDER BY namespace, name LIMIT ?5",
        &[type_id.into(), member.into(), namespace.into(), name.into(), integer(u64::from(budget.items) + 1)],
    )?;
    let stamped = |[namespace, name, stamp]: [Value; 3]| {
        Ok(Stamped { namespace: text(namespace)?, name: text(name)?, stamp: text(stamp)? })
    };
    let mut stamps = rows.into_iter().map(stamped).collect::<Result<Vec<_>>>()?;
    let next = if stamps.len() > budget.most_items() { stamps.pop() } else { None };
    Ok(StampPage { stamps, cursor: next.map(|next| encode_cursor(&(next.namespace, next.name))) })
}
