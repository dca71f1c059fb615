//! Reads entries: by key for the objects at a past time, and by time for a timeline.

use moorline_sdk::history::{Change, ChangePage, PastObject, PastPage, Place, Timeline, Version};
use moorline_sdk::sql::Value;
use moorline_sdk::storage::{Budget, Error, Key, ResourceType, Result, Scope};

use super::{ENDED, optional_blob};
use crate::database::{Database, damaged, integer, key_of, text, unsigned};
use crate::plan::{self, Range};
use crate::statement::{KEY_ORDER, Statement};
use crate::{Each, search};

/// How many entries a step of a timeline looks at, if its scopes may rule most of them out.
const MAX_SCANNED: u64 = 4096;

/// An entry without its versions.
struct Hit {
    key: Key,
    place: Place,
    series: Value,
    note: String,
    size: usize,
}

pub fn past(
    database: &Database,
    of: &ResourceType,
    time: u64,
    scopes: &[Scope],
    name: Option<String>,
    after: Option<Key>,
    budget: Budget,
) -> Result<PastPage> {
    let type_id = database.snapshot(of, None)?.type_id;
    for [horizon] in
        database.rows("SELECT history_horizon FROM types WHERE id = ?1", &[type_id.into()])?
    {
        let horizon = horizon.integer()?;
        if horizon == ENDED || time < horizon.cast_unsigned() {
            return Err(Error::Expired);
        }
    }
    let members = database.members_for(scopes)?;
    let mut hits = Vec::new();
    let mut through = None;
    for range in plan::ranges(scopes, &members, after.as_ref()) {
        through =
            first_entries(database, (type_id, name.as_deref(), &range), time, budget, &mut hits)?;
        if hits.len() >= budget.most_items() {
            through = through.or_else(|| hits.last().map(|(key, ..)| key.clone()));
        }
        if through.is_some() {
            break;
        }
    }
    let (hits, more) = budget.fill(hits, |(.., size)| *size);
    let through = hits.last().filter(|_| more).map(|(key, ..)| key.clone()).or(through);
    let versions = ended_versions(database, hits.iter().map(|(_, revision, _)| *revision))?;
    let objects = hits.into_iter().zip(versions);
    let objects = objects.map(|((key, revision, _), version)| PastObject {
        key: key.into(),
        revision,
        version,
    });
    Ok(PastPage { objects: objects.collect(), through: through.map(Into::into) })
}

/// Adds the key, revision and size of each object's first entry after `time`. Returns the key at which it stopped.
fn first_entries(
    database: &Database,
    (type_id, name, range): (i64, Option<&str>, &Range<'_>),
    time: u64,
    budget: Budget,
    hits: &mut Vec<(Key, u64, usize)>,
) -> Result<Option<Key>> {
    let mut statement = Statement::new(database.dialect);
    let named =
        name.map_or_else(|| "TRUE".into(), |name| format!("v.name = {}", statement.bind(name)));
    let series = format!(
        "FROM history_series v WHERE v.type = {} AND {} AND {named}",
        statement.bind(type_id),
        statement.bounds(range)
    );
    let mut probe = statement.clone();
    let skipped = probe.bind(i64::from(budget.items) - 1);
    let edge = format!("SELECT {KEY_ORDER} {series} ORDER BY {KEY_ORDER} LIMIT 1 OFFSET {skipped}");
    let edge = database.rows::<3>(&edge, &probe.parameters)?.pop();
    let within = edge.clone().map_or_else(
        || "TRUE".into(),
        |edge| format!("({KEY_ORDER}) <= ({})", edge.map(|cell| statement.bind(cell)).join(", ")),
    );
    let rows = format!(
        "SELECT {KEY_ORDER}, v.size,
                (SELECT e.revision FROM history_entries e WHERE e.series = v.id AND e.moment > {}
                 ORDER BY e.moment, e.revision LIMIT 1)
         {series} AND {within} ORDER BY {KEY_ORDER}, v.id",
        statement.bind(integer(time))
    );
    for [member, namespace, name, size, revision] in database.rows(&rows, &statement.parameters)? {
        let Some(revision) = revision.non_null() else { continue };
        let key = key_of(member, namespace, name)?;
        if hits.last().is_none_or(|(last, ..)| *last != key) {
            hits.push((key, unsigned(revision)?, unsigned(size)? as usize));
        }
    }
    edge.map(|[member, namespace, name]| key_of(member, namespace, name)).transpose()
}

pub fn changes(
    database: &Database,
    timeline: Timeline,
    before: Place,
    budget: Budget,
) -> Result<ChangePage> {
    let of = timeline.resource_type.into();
    let type_id = database.snapshot(&of, None)?.type_id;
    let scopes = Vec::from_iter(timeline.scopes.into_iter().map(Scope::from));
    let dialect = database.dialect;
    let mut statement = Statement::new(dialect);
    let own_type = statement.bind(type_id);
    let rows = match timeline.name {
        Some(name) => format!(
            "history_series v {} WHERE v.type = {own_type} AND {} AND v.name = {}",
            dialect.join_each("history_entries e", "e.series = v.id"),
            statement.envelope(&scopes),
            statement.bind(name)
        ),
        None => format!(
            "history_entries e {} WHERE e.type = {own_type}",
            dialect.join_each("history_series v", "v.id = e.series")
        ),
    };
    let limit = if plan::covers_everything(&scopes) { budget.items.into() } else { MAX_SCANNED };
    let [status, since, time, revision, most] =
        [timeline.is_status.into(), timeline.since, before.time, before.revision, limit]
            .map(|number| statement.bind(integer(number)));
    let rows = format!(
        "SELECT {KEY_ORDER}, e.moment, e.revision, e.series, e.note, v.size FROM {rows}
         AND e.status = {status} AND e.moment BETWEEN {since} AND {time} AND (e.moment < {time} OR e.revision < {revision})
         ORDER BY e.moment DESC, e.revision DESC LIMIT {most}"
    );
    let hits = database.rows(&rows, &statement.parameters)?.into_iter().map(Hit::read);
    let hits = hits.collect::<Result<Vec<_>>>()?;
    let edge = hits.last().filter(|_| hits.len() as u64 == limit).map(|hit| hit.place);
    let in_scope =
        hits.into_iter().filter(|hit| scopes.iter().any(|scope| scope.contains(&hit.key)));
    let (hits, more) = budget.fill(in_scope, |hit| 2 * hit.size);
    let next = hits.last().filter(|_| more).map(|hit| hit.place).or(edge);
    let befores = ended_versions(database, hits.iter().map(|hit| hit.place.revision))?;
    let changes = hits.into_iter().zip(befores).map(|(hit, before)| {
        let after = version_after(database, &of, type_id, &hit)?;
        Ok(Change { key: hit.key.into(), place: hit.place, note: hit.note, before, after })
    });
    Ok(ChangePage { changes: changes.collect::<Result<_>>()?, next })
}

impl Hit {
    fn read(
        [member, namespace, name, time, revision, series, note, size]: [Value; 8],
    ) -> Result<Self> {
        Ok(Self {
            key: key_of(member, namespace, name)?,
            place: Place { time: unsigned(time)?, revision: unsigned(revision)? },
            series,
            note: text(note)?,
            size: unsigned(size)? as usize,
        })
    }
}

fn version_after(
    database: &Database,
    of: &ResourceType,
    type_id: i64,
    hit: &Hit,
) -> Result<Option<Version>> {
    let Key { member, namespace, name } = &hit.key;
    let next = database.rows(
        "SELECT (SELECT min(e.revision + 0) FROM history_entries e WHERE e.series = v.id AND e.revision + 0 > ?6)
         FROM history_series v
         WHERE v.type = ?1 AND v.member = ?2 AND v.namespace = ?3 AND v.name = ?4 AND v.id + 0 >= ?5 ORDER BY v.id + 0 LIMIT 2",
        &[
            type_id.into(), (**member).into(), (**namespace).into(), (**name).into(), hit.series.clone(),
            integer(hit.place.revision),
        ],
    )?;
    match next.into_iter().find_map(|[revision]| revision.non_null()) {
        Some(revision) => Ok(ended_versions(database, [unsigned(revision)?])?.pop().flatten()),
        None => {
            let present = search::get(database, of, hit.key.clone())?;
            Ok(present.map(|row| Version { base: row.body, delta: Vec::new(), filters: None }))
        }
    }
}

fn ended_versions(
    database: &Database,
    revisions: impl IntoIterator<Item = u64>,
) -> Result<Vec<Option<Version>>> {
    let revisions = Vec::from_iter(revisions.into_iter().map(|revision| [integer(revision)]));
    let count = revisions.len();
    let rows = database.rows_for_each(Each::EndedVersion, revisions)?;
    if rows.len() != count {
        return Err(damaged());
    }
    let version = |[delta, base, filters]: [Value; 3]| {
        let Some(delta) = optional_blob(delta)? else { return Ok(None) };
        Ok(Some(Version { base: base.blob()?, delta, filters: Some(text(filters)?) }))
    };
    rows.into_iter().map(version).collect()
}
