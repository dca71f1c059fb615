//! Runs searches. A step finds its rows among the narrow tables, and only then reads the bodies that fit its budget.

use moorline_sdk::grouping::{self, Group, Request};
use moorline_sdk::sql::Value;
use moorline_sdk::storage::{
    Budget, Condition, Cursor, Key, Page, Position, ResourceType, Result, Row, Search, TermTest,
    Undone,
};

use crate::Each;
use crate::database::{Database, Snapshot, integer, key_of, text, unsigned};
use crate::plan::{self, Range, Source};
use crate::select::{COLUMNS, Select};
use crate::statement::KEY_ORDER;

/// A step in key order hands back a cursor after this many objects, even if none matched.
const MAX_SCANNED: u64 = 50_000;

/// A row without its body.
struct Hit {
    position: Position,
    size: usize,
}

struct Step<'a> {
    database: &'a Database<'a>,
    search: &'a Search,
    snapshot: Snapshot,
}

pub fn get(database: &Database, of: &ResourceType, key: Key) -> Result<Option<Row>> {
    let found = database.rows_for_each(
        Each::Get,
        [[&of.group, &of.version, &of.plural, &key.member, &key.namespace, &key.name]
            .map(|text| text.as_str().into())],
    )?;
    let Some([revision, body]) = found.into_iter().next() else { return Ok(None) };
    Ok(Some(Row { key, revision: unsigned(revision)?, body: body.blob()? }))
}

pub fn query(
    database: &Database,
    mut search: Search,
    cursor: Option<Cursor>,
    budget: Budget,
) -> Result<Page> {
    let undone = search.prepare(cursor)?;
    let snapshot = database.snapshot(&search.resource_type, search.revision)?;
    let step = Step { database, search: &search, snapshot };
    // One more than fits shows whether any remain.
    let wanted = u64::from(budget.items) + 1;
    let (hits, unfinished) = match step.source(search.order.is_empty())? {
        Source::Keys if search.order.is_empty() => step.scan(wanted)?,
        source => (step.sort(source, wanted)?, None),
    };
    let (hits, more) = budget.fill(hits, |hit| hit.size);
    let cursor = hits.last().filter(|_| more).map(|last| last.position.cursor(0)).or(unfinished);
    let bodies =
        database.bodies(&hits.iter().map(|hit| hit.position.revision).collect::<Vec<_>>())?;
    let row =
        |(Hit { position, .. }, body)| Row { key: position.key, revision: position.revision, body };
    Ok(Page {
        revision: snapshot.revision,
        rows: hits.into_iter().zip(bodies).map(row).collect(),
        undone,
        cursor,
    })
}

pub fn count(database: &Database, mut search: Search) -> Result<Option<u64>> {
    let snapshot = database.snapshot(&search.resource_type, search.revision)?;
    if search.prepare(None)? == Undone::Filter {
        return Ok(None);
    }
    let step = Step { database, search: &search, snapshot };
    let mut select = step.select();
    let matches = select.matches(step.source(false)?);
    database.number(&format!("SELECT count(*) {matches}"), &select.parameters).map(Some)
}

pub fn count_groups(database: &Database, request: Request) -> Result<Vec<Group>> {
    let test = |grouping::TermTest { name, values, negated }| {
        Condition::Term(TermTest { name, values, negated })
    };
    let search = Search {
        resource_type: request.resource_type.into(),
        revision: Some(request.revision),
        scopes: request.scopes.into_iter().map(Into::into).collect(),
        conditions: request.tests.into_iter().map(test).collect(),
        order: Vec::new(),
        after: None,
        offset: 0,
    };
    let snapshot = database.snapshot(&search.resource_type, search.revision)?;
    let step = Step { database, search: &search, snapshot };
    let mut select = step.select();
    let rows = match &request.by_term {
        Some(name) => select.with_term(name),
        None => select.matches(step.source(false)?),
    };
    let columns = [
        request.by_member.then_some("v.member"),
        request.by_namespace.then_some("v.namespace"),
        request.by_term.is_some().then_some("p.value"),
    ];
    let grouped = Vec::from_iter(columns.into_iter().flatten()).join(", ");
    let statement = format!(
        "SELECT {}, count(*) {rows} {} {grouped} LIMIT {}",
        columns.map(|column| column.unwrap_or("''")).join(", "),
        if grouped.is_empty() { "" } else { "GROUP BY" },
        select.bind(i64::from(request.most))
    );
    let mut groups = Vec::new();
    for [member, namespace, value, count] in database.rows(&statement, &select.parameters)? {
        let (member, namespace, value) = (text(member)?, text(namespace)?, text(value)?);
        groups.push(Group { member, namespace, value, count: unsigned(count)? });
    }
    groups.retain(|group| group.count > 0);
    Ok(groups)
}

impl Step<'_> {
    fn select(&self) -> Select<'_> {
        Select::new(self.database.dialect, self.search, self.snapshot)
    }

    fn source(&self, stops_early: bool) -> Result<Source> {
        let spans_namespaces = self.search.scopes.iter().any(|scope| scope.namespaces.is_none());
        let way_in = |(index, condition): (usize, &Condition)| match condition {
            Condition::Term(TermTest { negated: false, .. }) => Some(Source::Postings(index)),
            Condition::NameIn(names) if spans_namespaces && names.len() <= plan::FEW_NAMES => {
                Some(Source::Names(index))
            }
            _ => None,
        };
        let mut sources: Vec<_> =
            self.search.conditions.iter().enumerate().filter_map(way_in).collect();
        if !sources.is_empty() && !plan::covers_everything(&self.search.scopes) {
            sources.push(Source::Keys);
        }
        let mut probed = Vec::new();
        let mut enough = plan::FEW;
        for source in sources {
            let mut select = self.select();
            let candidates = select.candidates(source);
            let rows = self.count_up_to(enough, &candidates, select)?;
            probed.push((source, rows));
            enough = enough.min(rows + 1);
        }
        Ok(plan::choose(&probed, stops_early))
    }

    /// Has the database sort all matches, keeping only the first.
    fn sort(&self, source: Source, wanted: u64) -> Result<Vec<Hit>> {
        let mut select = self.select();
        let matches = select.matches(source);
        let after =
            self.search.after.as_ref().map_or_else(|| "TRUE".into(), |after| select.after(after));
        let rows = format!("{matches} AND {after} ORDER BY {}", select.order());
        self.hits(&rows, select, wanted, self.search.offset)
    }

    /// Walks the scopes in key order. Returns a cursor if it gave up before it had enough hits.
    fn scan(&self, wanted: u64) -> Result<(Vec<Hit>, Option<Cursor>)> {
        let members = self.database.members_for(&self.search.scopes)?;
        let after = self.search.after.as_ref().map(|after| &after.key);
        let mut hits = Vec::new();
        let mut to_skip = self.search.offset;
        let mut allowance = MAX_SCANNED;
        for range in plan::ranges(&self.search.scopes, &members, after) {
            let mut select = self.select();
            // The inner limit bounds the work. With no join around it, the subquery keeps its order.
            let matches = format!(
                "FROM (SELECT {COLUMNS}{} {} ORDER BY {KEY_ORDER} LIMIT {}) v WHERE {}",
                self.database.dialect.term_columns(),
                select.range(&range),
                select.bind(integer(allowance)),
                select.conditions(Source::Keys)
            );
            let found = self.hits(&matches, select.clone(), wanted - hits.len() as u64, to_skip)?;
            to_skip -= if found.is_empty() && to_skip > 0 {
                self.count_up_to(to_skip, &matches, select)?
            } else {
                to_skip
            };
            hits.extend(found);
            if hits.len() as u64 == wanted {
                break;
            }
            if let Some(edge) = self.spend(&range, &mut allowance)? {
                return Ok((hits, Some(edge.cursor(to_skip))));
            }
        }
        Ok((hits, None))
    }

    /// Takes a range's objects off the allowance. If that uses it up, returns the last one that it covered.
    fn spend(&self, range: &Range<'_>, allowance: &mut u64) -> Result<Option<Position>> {
        let mut select = self.select();
        let objects = select.range(range);
        let scanned = self.count_up_to(*allowance, &objects, select.clone())?;
        *allowance -= scanned;
        if *allowance > 0 {
            return Ok(None);
        }
        let mut edge =
            self.hits(&format!("{objects} ORDER BY {KEY_ORDER}"), select, 1, scanned - 1)?;
        Ok(edge.pop().map(|hit| hit.position))
    }

    fn count_up_to(&self, most: u64, rows: &str, mut select: Select<'_>) -> Result<u64> {
        let statement = format!(
            "SELECT count(*) FROM (SELECT 1 {rows} LIMIT {}) counted",
            select.bind(integer(most))
        );
        self.database.number(&statement, &select.parameters)
    }

    fn hits(
        &self,
        rows: &str,
        mut select: Select<'_>,
        limit: u64,
        offset: u64,
    ) -> Result<Vec<Hit>> {
        let [limit, offset] = [limit, offset].map(|number| select.bind(integer(number)));
        let statement = format!("SELECT {COLUMNS} {rows} LIMIT {limit} OFFSET {offset}");
        let hit = |[member, namespace, name, created, revision, size]: [Value; 6]| {
            let key = key_of(member, namespace, name)?;
            let position =
                Position { key, created: created.integer()?, revision: unsigned(revision)? };
            Ok(Hit { position, size: unsigned(size)? as usize })
        };
        self.database.rows(&statement, &select.parameters)?.into_iter().map(hit).collect()
    }
}
