//! Filters and sorts a table by scanning it.

use std::cmp::Ordering;

use moorline_sdk::storage::{Budget, Condition, Cursor, Key, Row, Search, Sort, SortKey, TermTest};

use crate::table::{Found, Table};

/// The instance serves one call at a time, so a step in key order hands back a cursor after this many objects.
const MAX_SCANNED: usize = 50_000;

/// Runs one step of a search that has been through [`Search::prepare`].
pub fn step(
    table: &Table,
    mut search: Search,
    revision: u64,
    budget: Budget,
) -> (Vec<Row>, Option<Cursor>) {
    sort_lists(&mut search);
    if search.order.is_empty() {
        in_key_order(table, &search, revision, budget)
    } else {
        page(sorted(table, &search, revision, budget.most_items()), budget)
    }
}

pub fn count(table: &Table, mut search: Search, revision: u64) -> Option<u64> {
    sort_lists(&mut search);
    let understood =
        !search.conditions.iter().any(|condition| matches!(condition, Condition::Extension(_)));
    understood
        .then(|| table.scan(None, revision).filter(|found| matches(&search, found)).count() as u64)
}

fn in_key_order(
    table: &Table,
    search: &Search,
    revision: u64,
    budget: Budget,
) -> (Vec<Row>, Option<Cursor>) {
    let mut scan = table.scan(search.after.as_ref().map(|after| &after.key), revision);
    let mut last_scanned = None;
    let mut to_skip = search.offset;
    let hits = scan.by_ref().take(MAX_SCANNED).filter(|found| {
        last_scanned = Some(*found);
        if !matches(search, found) {
            return false;
        }
        let skipped = to_skip > 0;
        to_skip -= u64::from(skipped);
        !skipped
    });
    let (rows, cursor) = page(hits, budget);
    (
        rows,
        cursor
            .or_else(|| scan.next().and(last_scanned).map(|last| last.position().cursor(to_skip))),
    )
}

/// The rows of this step in order, and one more if there is one.
fn sorted<'a>(
    table: &'a Table,
    search: &Search,
    revision: u64,
    items: usize,
) -> impl Iterator<Item = Found<'a>> {
    let place = |found: &Found<'a>| (found.key, found.content.created, found.revision);
    let order =
        |left: &Found<'a>, right: &Found<'a>| compare(&search.order, place(left), place(right));
    let after = search.after.as_ref().map(|after| (&after.key, after.created, after.revision));
    let is_ahead = |found: &Found<'a>| {
        after.is_none_or(|after| compare(&search.order, place(found), after).is_gt())
    };
    let mut hits: Vec<_> = table
        .scan(None, revision)
        .filter(|found| is_ahead(found) && matches(search, found))
        .collect();
    let offset = usize::try_from(search.offset).unwrap_or(usize::MAX);
    let last = offset.saturating_add(items);
    if last < hits.len() {
        hits.select_nth_unstable_by(last, order);
        hits.truncate(last + 1);
    }
    hits.sort_unstable_by(order);
    hits.into_iter().skip(offset)
}

fn page<'a>(hits: impl Iterator<Item = Found<'a>>, budget: Budget) -> (Vec<Row>, Option<Cursor>) {
    let (taken, more) = budget.fill(hits, |found| found.content.body.len());
    (
        taken.iter().map(Found::row).collect(),
        taken.last().filter(|_| more).map(|last| last.position().cursor(0)),
    )
}

/// Compares two objects, each given as its key, time of creation and revision.
fn compare(order: &[Sort], left: (&Key, i64, u64), right: (&Key, i64, u64)) -> Ordering {
    let level = |sort: &Sort| {
        let ordering = match sort.key {
            SortKey::Member => left.0.member.cmp(&right.0.member),
            SortKey::Namespace => left.0.namespace.cmp(&right.0.namespace),
            SortKey::Name => left.0.name.cmp(&right.0.name),
            SortKey::Created => left.1.cmp(&right.1),
            SortKey::Revision => left.2.cmp(&right.2),
            SortKey::Extension(_) => Ordering::Equal,
        };
        if sort.descending { ordering.reverse() } else { ordering }
    };
    order.iter().map(level).find(|ordering| ordering.is_ne()).unwrap_or_else(|| left.0.cmp(right.0))
}

/// Lists may hold thousands of values, so [`matches`] bisects them.
fn sort_lists(search: &mut Search) {
    let of_scopes = search
        .scopes
        .iter_mut()
        .flat_map(|scope| [&mut scope.members, &mut scope.namespaces])
        .flatten();
    let of_conditions = search.conditions.iter_mut().filter_map(|condition| match condition {
        Condition::NameIn(list) | Condition::Term(TermTest { values: Some(list), .. }) => {
            Some(list)
        }
        _ => None,
    });
    of_scopes.chain(of_conditions).for_each(|list| list.sort_unstable());
}

fn matches(search: &Search, Found { key, content, .. }: &Found<'_>) -> bool {
    let allows = |list: &Option<Vec<String>>, text: &[u8]| {
        list.as_ref()
            .is_none_or(|list| list.binary_search_by(|own| own.as_bytes().cmp(text)).is_ok())
    };
    let meets = |condition: &Condition| match condition {
        Condition::NameIn(names) => names.binary_search(&key.name).is_ok(),
        Condition::NameContains(text) => key.name.contains(text),
        Condition::CreatedSince(time) => content.created >= *time,
        Condition::CreatedBefore(time) => content.created < *time,
        Condition::Term(test) => {
            test.negated
                != content.terms().any(|(name, value)| {
                    name == test.name.as_bytes() && allows(&test.values, value)
                })
        }
        Condition::Extension(_) => true,
    };
    let mut scopes = search.scopes.iter();
    scopes.any(|scope| {
        allows(&scope.members, key.member.as_bytes())
            && allows(&scope.namespaces, key.namespace.as_bytes())
    }) && search.conditions.iter().all(meets)
}
