//! Writes the parts of a search as SQL, about a row of `versions` that is called `v`.
//!
//! Only fixed text goes into a statement. Every value is a parameter.

use std::ops::{Deref, DerefMut};

use moorline_sdk::storage::{Condition, Position, Scope, Search, Sort, SortKey, TermTest};

use crate::Dialect;
use crate::database::{Snapshot, integer};
use crate::plan::{self, Range, Source};
use crate::statement::Statement;

pub const COLUMNS: &str = "v.member, v.namespace, v.name, v.created, v.revision, v.size";

/// One statement of a search.
#[derive(Clone)]
pub struct Select<'a> {
    dialect: &'a dyn Dialect,
    search: &'a Search,
    snapshot: Snapshot,
    statement: Statement<'a>,
}

impl<'a> Select<'a> {
    pub fn new(dialect: &'a dyn Dialect, search: &'a Search, snapshot: Snapshot) -> Self {
        Self { dialect, search, snapshot, statement: Statement::new(dialect) }
    }

    /// `FROM` and `WHERE` for the rows that a source has to read, whether they match or not.
    pub fn candidates(&mut self, source: Source) -> String {
        match self.driving(source) {
            Some(Condition::Term(test)) => self.postings(test),
            Some(Condition::NameIn(_)) => format!("FROM ({}) place", self.namespaces()),
            _ => format!("{} AND {}", self.keys(), self.statement.envelope(&self.search.scopes)),
        }
    }

    /// `FROM` and `WHERE` for all rows that pass the filter stage.
    pub fn matches(&mut self, source: Source) -> String {
        let rows = match self.driving(source) {
            Some(Condition::Term(test)) => {
                // An object can have several of the values.
                let distinct = if test.values.as_ref().is_some_and(|values| values.len() == 1) {
                    ""
                } else {
                    "DISTINCT"
                };
                let revisions = format!("SELECT {distinct} revision {}", self.postings(test));
                format!("FROM {} WHERE {}", self.dialect.versions_of(&revisions), self.scopes())
            }
            Some(Condition::NameIn(names)) => {
                let revisions = format!(
                    "SELECT v.revision FROM ({}) place CROSS JOIN {} WHERE v.type = {}
                     AND v.member = place.member AND v.namespace = place.namespace AND {}",
                    self.namespaces(),
                    self.dialect.versions_by_key(),
                    self.statement.bind(self.snapshot.type_id),
                    self.one_of("v.name", names)
                );
                format!("FROM {} WHERE {}", self.dialect.versions_of(&revisions), self.scopes())
            }
            _ if self.search.scopes.len() == 1 => self.candidates(source),
            _ => format!("{} AND {}", self.candidates(source), self.scopes()),
        };
        format!("{rows} AND {} AND {}", self.visible(), self.conditions(source))
    }

    /// `FROM` and `WHERE` for the objects in a range, whether they meet the conditions or not.
    pub fn range(&mut self, range: &Range<'_>) -> String {
        let bounds = self.bounds(range);
        format!("{} AND {bounds} AND {}", self.keys(), self.visible())
    }

    /// The conditions, less the one that the source has met already.
    pub fn conditions(&mut self, source: Source) -> String {
        let open = self
            .search
            .conditions
            .iter()
            .enumerate()
            .filter(|(index, _)| source != Source::Postings(*index));
        let tests: Vec<_> = open.map(|(_, condition)| self.condition(condition)).collect();
        join(&tests, "AND").unwrap_or_else(|| "TRUE".into())
    }

    /// The rows that sort after a place.
    pub fn after(&mut self, place: &Position) -> String {
        levels(&self.search.order).iter().rev().fold("FALSE".into(), |on_a_tie, sort| {
            let value = match sort.key {
                SortKey::Member => self.statement.bind(&*place.key.member),
                SortKey::Namespace => self.statement.bind(&*place.key.namespace),
                SortKey::Name => self.statement.bind(&*place.key.name),
                SortKey::Created => self.statement.bind(place.created),
                SortKey::Revision | SortKey::Extension(_) => {
                    self.statement.bind(integer(place.revision))
                }
            };
            let column = column(&sort.key);
            let beyond = if sort.descending { "<" } else { ">" };
            format!("({column} {beyond} {value} OR {column} = {value} AND {on_a_tie})")
        })
    }

    pub fn order(&self) -> String {
        let level = |sort: &Sort| {
            format!("{} {}", column(&sort.key), if sort.descending { "DESC" } else { "ASC" })
        };
        levels(&self.search.order).iter().map(level).collect::<Vec<_>>().join(", ")
    }

    /// `FROM` and `WHERE` for the matches that have a term of this name, whose value is `p.value`.
    pub fn with_term(&mut self, name: &str) -> String {
        let postings = format!(
            "SELECT t.value, g.revision FROM terms t {} WHERE t.type = {} AND t.name = {}",
            self.dialect.join_each("postings g", "g.term = t.id"),
            self.statement.bind(self.snapshot.type_id),
            self.statement.bind(name)
        );
        let rows = self.dialect.versions_of(&postings);
        let [scopes, visible] = [self.scopes(), self.visible()];
        format!("FROM {rows} WHERE {scopes} AND {visible} AND {}", self.conditions(Source::Keys))
    }

    fn driving(&self, source: Source) -> Option<&'a Condition> {
        match source {
            Source::Keys => None,
            Source::Postings(index) | Source::Names(index) => self.search.conditions.get(index),
        }
    }

    /// Selects each `member` and `namespace` that the type is in, by hopping from one to the next in the index.
    fn namespaces(&mut self) -> String {
        let members = plan::union(self.search.scopes.iter().map(|scope| &scope.members));
        let members = members.map_or_else(|| "TRUE".into(), |list| self.one_of("m.name", list));
        let keys = self.keys();
        let first = |test| format!("(SELECT v.namespace {keys} AND {test} ORDER BY 1 LIMIT 1)");
        format!(
            "WITH RECURSIVE hop (member, namespace) AS (
                SELECT m.name, {} FROM members m WHERE {members}
                UNION ALL SELECT member, {} FROM hop WHERE namespace IS NOT NULL)
             SELECT member, namespace FROM hop WHERE namespace IS NOT NULL",
            first("v.member = m.name"),
            first("v.member = hop.member AND v.namespace > hop.namespace")
        )
    }

    fn postings(&mut self, test: &TermTest) -> String {
        let ids = self.term_ids(test);
        format!("FROM postings WHERE {}", self.dialect.in_query("term", &ids))
    }

    fn keys(&mut self) -> String {
        let type_id = self.statement.bind(self.snapshot.type_id);
        format!("FROM {} WHERE v.type = {type_id}", self.dialect.versions_by_key())
    }

    fn visible(&mut self) -> String {
        // The plus keeps the database from taking the revision for a way in.
        let revision = self.statement.bind(integer(self.snapshot.revision));
        format!("+v.revision <= {revision} AND coalesce(v.superseded > {revision}, TRUE)")
    }

    fn scopes(&mut self) -> String {
        let search = self.search;
        let scope = |Scope { members, namespaces }: &Scope| {
            let [members, namespaces] =
                [("v.member", members), ("v.namespace", namespaces)].map(|(column, list)| {
                    let column = self.dialect.unindexed(column);
                    list.as_ref()
                        .map_or_else(|| "TRUE".into(), |list| self.among(&column, list, false))
                });
            format!("({members} AND {namespaces})")
        };
        let scopes: Vec<_> = search.scopes.iter().map(scope).collect();
        join(&scopes, "OR").unwrap_or_else(|| "FALSE".into())
    }

    fn condition(&mut self, condition: &Condition) -> String {
        match condition {
            Condition::NameIn(names) => self.among("v.name", names, false),
            Condition::NameContains(text) => {
                self.dialect.contains("v.name", &self.statement.bind(&**text))
            }
            Condition::CreatedSince(time) => format!("v.created >= {}", self.statement.bind(*time)),
            Condition::CreatedBefore(time) => format!("v.created < {}", self.statement.bind(*time)),
            Condition::Term(test) => {
                format!("{} ({})", if test.negated { "NOT" } else { "" }, self.term(test))
            }
            Condition::Extension(_) => "TRUE".into(),
        }
    }

    fn term(&mut self, test: &TermTest) -> String {
        match &test.values {
            Some(values) => self.dialect.has_term_among(&self.term_ids(test), values.len()),
            None => self.dialect.has_term_named(&self.statement.bind(&*test.name)),
        }
    }

    fn term_ids(&mut self, test: &TermTest) -> String {
        let type_id = self.statement.bind(self.snapshot.type_id);
        let name = self.statement.bind(&*test.name);
        let values = test
            .values
            .as_ref()
            .map_or_else(|| "TRUE".into(), |values| self.one_of("t.value", values));
        format!(
            "SELECT t.id FROM terms t WHERE t.type = {type_id} AND t.name = {name} AND {values}"
        )
    }
}

impl<'a> Deref for Select<'a> {
    type Target = Statement<'a>;

    fn deref(&self) -> &Statement<'a> {
        &self.statement
    }
}

impl DerefMut for Select<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.statement
    }
}

/// The levels of a sort and then key order, each column once.
fn levels(order: &[Sort]) -> Vec<Sort> {
    let ties = [SortKey::Member, SortKey::Namespace, SortKey::Name]
        .map(|key| Sort { key, descending: false });
    let mut levels = Vec::<Sort>::new();
    for sort in order.iter().chain(&ties) {
        if levels.iter().all(|earlier| earlier.key != sort.key) {
            levels.push(sort.clone());
        }
    }
    levels
}

fn column(key: &SortKey) -> &'static str {
    match key {
        SortKey::Member => "v.member",
        SortKey::Namespace => "v.namespace",
        SortKey::Name => "v.name",
        SortKey::Created => "v.created",
        SortKey::Revision | SortKey::Extension(_) => "v.revision",
    }
}

/// Joins tests as a balanced tree, since databases limit the depth of an expression.
fn join(tests: &[String], operator: &str) -> Option<String> {
    match tests {
        [] | [_] => tests.first().cloned(),
        _ => {
            let (left, right) = tests.split_at(tests.len() / 2);
            Some(format!("({} {operator} {})", join(left, operator)?, join(right, operator)?))
        }
    }
}
