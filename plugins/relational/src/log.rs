//! Reads the log of changes, skips revisions, and gives up its oldest part.

use moorline_sdk::sql::Value;
use moorline_sdk::storage::{Budget, Change, ChangePage, Error, Key, ResourceType, Result};

use crate::Each;
use crate::database::{Database, damaged, integer, key_of, text, unsigned};

/// Each restart leaves a gap in the revisions. History from before this many restarts is given up.
const MAX_GAPS: u64 = 64;

/// A change without its bodies, which are named by the revisions that wrote them.
struct Logged {
    key: Key,
    revision: u64,
    previous: Option<u64>,
    current: Option<u64>,
    bytes: usize,
}

impl Logged {
    fn read(
        [member, namespace, name, revision, previous, current, bytes]: [Value; 7],
    ) -> Result<Self> {
        Ok(Self {
            key: key_of(member, namespace, name)?,
            revision: unsigned(revision)?,
            previous: previous.non_null().map(unsigned).transpose()?,
            current: current.non_null().map(unsigned).transpose()?,
            bytes: unsigned(bytes)? as usize,
        })
    }
}

pub fn changes(
    database: &Database,
    of: &ResourceType,
    after: u64,
    budget: Budget,
) -> Result<ChangePage> {
    let snapshot = database.snapshot(of, Some(after))?;
    let rows = database.rows(
        "SELECT coalesce(new.member, old.member), coalesce(new.namespace, old.namespace), coalesce(new.name, old.name),
                log.revision, log.previous, new.revision, coalesce(new.size, 0) + coalesce(old.size, 0)
         FROM log
         LEFT JOIN versions new ON new.revision = log.revision
         LEFT JOIN versions old ON old.revision = log.previous
         WHERE log.type = ?1 AND log.revision > ?2 ORDER BY log.revision LIMIT ?3",
        &[snapshot.type_id.into(), integer(after), integer(u64::from(budget.items) + 1)],
    )?;
    let logged = rows.into_iter().map(Logged::read).collect::<Result<Vec<_>>>()?;
    let (logged, more) = budget.fill(logged, |change| change.bytes);
    let through = logged.last().filter(|_| more).map_or(snapshot.head, |last| last.revision);
    let wanted: Vec<_> =
        logged.iter().flat_map(|change| [change.previous, change.current]).flatten().collect();
    let mut bodies = database.bodies(&wanted)?.into_iter();
    let changes =
        logged.into_iter().map(|Logged { key, revision, previous, current, .. }| Change {
            key,
            revision,
            previous: previous.and_then(|_| bodies.next()),
            current: current.and_then(|_| bodies.next()),
        });
    Ok(ChangePage { changes: changes.collect(), through, more })
}

/// Raises the head to `floor` and returns it. The history before it stays, so that watches resume across a restart.
pub fn raise_head(database: &Database, head: u64, floor: u64) -> Result<u64> {
    if floor <= head {
        return Ok(head);
    }
    database.execute("INSERT INTO gaps VALUES (?1, ?2)", &[integer(floor), integer(head)])?;
    database.execute(
        "UPDATE moorline_store SET head = ?1,
            oldest = coalesce((SELECT new_head FROM gaps ORDER BY new_head DESC LIMIT 1 OFFSET ?2), oldest)",
        &[integer(floor), integer(MAX_GAPS)],
    )?;
    database
        .execute("DELETE FROM gaps WHERE new_head <= (SELECT oldest FROM moorline_store)", &[])?;
    Ok(floor)
}

pub fn compact(
    database: &Database,
    of: &ResourceType,
    through: u64,
    budget: Budget,
) -> Result<bool> {
    let snapshot = database.register(of)?;
    if through > snapshot.head {
        return Err(Error::TooNew);
    }
    let type_id = || Value::from(snapshot.type_id);
    database.execute(
        "UPDATE types SET oldest = ?2 WHERE id = ?1 AND oldest < ?2",
        &[type_id(), integer(through)],
    )?;
    let due = database.rows(
        "SELECT revision, previous FROM log WHERE type = ?1 AND revision <= ?2 ORDER BY revision LIMIT ?3",
        &[type_id(), integer(through), integer(u64::from(budget.items) + 1)],
    )?;
    let (due, more) = budget.fill(due, |_| 0);
    if let Some([last, _]) = due.last() {
        database.execute(
            "DELETE FROM log WHERE type = ?1 AND revision <= ?2",
            &[type_id(), last.clone()],
        )?;
    }
    let ended: Vec<_> =
        due.into_iter().filter_map(|[_, previous]| Some([previous.non_null()?])).collect();
    remove_versions(database, &ended)?;
    Ok(more)
}

/// Removes versions, and the terms that only they had.
fn remove_versions(database: &Database, revisions: &[[Value; 1]]) -> Result<()> {
    let each = || revisions.iter().cloned();
    let mut postings = Vec::new();
    for [revision, terms] in database.rows_for_each(Each::TermsOf, each())? {
        let revision = revision.integer()?;
        let terms = text(terms)?;
        let terms: Vec<i64> = serde_json::from_str(&terms).map_err(|_| damaged())?;
        postings.extend(terms.into_iter().map(|term| [term, revision]));
    }
    postings.sort_unstable();
    database.execute_each(Each::RemoveVersion, each())?;
    database.execute_each(Each::RemoveBody, each())?;
    database.execute_each(
        Each::RemovePosting,
        postings.iter().map(|posting| posting.map(Value::from)),
    )?;
    postings.dedup_by_key(|[term, _]| *term);
    database.execute_each(Each::RemoveTerm, postings.iter().map(|&[term, _]| [term.into()]))
}
