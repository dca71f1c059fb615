//! What differs from one database to another. Parameters are written `?1`, `?2` and so on for all of them.

use moorline_sdk::sql::{Rows, Transaction, Value};
use moorline_sdk::storage::{Opened, Result};

use crate::Database;

pub trait Dialect {
    /// The database's label under the `sql` grant.
    fn label(&self) -> &'static str;

    /// Creates or migrates the tables, and raises the head.
    fn open(&self, floor: u64) -> Result<Opened>;

    /// Makes a transaction that has just begun ready for use. From then on writers must take turns.
    fn enter(&self, database: &Database<'_>, writes: bool) -> Result<()>;

    fn query(&self, within: &Transaction, statement: &str, parameters: &[Value]) -> Result<Rows>;

    /// Returns the results in the order of the `parameters`, of which there is at least one row.
    fn each(&self, within: &Transaction, statement: Each, parameters: &Rows) -> Result<Rows>;

    /// `versions` as `v`, to be read in the index of keys.
    fn versions_by_key(&self) -> &'static str;

    /// The rows of `versions`, as `v`, for the `revision`s that a query selects. That query must drive the join.
    fn versions_of(&self, revisions: &str) -> String;

    /// A join that looks up a table, given as `NAME ALIAS`, once for each row that comes before it.
    fn join_each(&self, table: &str, condition: &str) -> String;

    /// About what a row of a table or an index takes beside its text and bytes.
    fn row_bytes(&self) -> usize;

    /// A column, written so that no index is used to test it.
    fn unindexed(&self, column: &str) -> String;

    /// A list as one parameter, so that its length is not limited and the statement's text stays the same.
    fn list(&self, items: &[&str]) -> Value;

    /// Whether a column is in a [`Self::list`]. With `seeks`, an index should be entered once for each item.
    fn in_list(&self, column: &str, list: &str, seeks: bool) -> String;

    /// Whether a column is among what a query selects. An index should be entered once for each of those.
    fn in_query(&self, column: &str, query: &str) -> String;

    fn contains(&self, column: &str, part: &str) -> String;

    /// What the next two need of `v` beside its revision, as more columns of a select list.
    fn term_columns(&self) -> &'static str;

    /// Whether `v` has one of the terms whose ids a query selects; at most `most`.
    fn has_term_among(&self, ids: &str, most: usize) -> String;

    fn has_term_named(&self, name: &str) -> String;
}

/// A statement that applies to each of many rows of parameters. A version's `terms` cross as a JSON array of ids.
#[derive(Clone, Copy)]
pub enum Each {
    /// Group, version, plural, member, namespace, name → revision and body of the live version.
    Get,
    /// Revision → body.
    Body,
    /// Index, type, member, namespace, name → index, revision, digest and size of the live version.
    Live,
    /// Index, type, name, value → index, id.
    TermId,
    /// Revision → revision, terms.
    TermsOf,
    /// Id, type, name, value.
    AddTerm,
    /// Revision, type, member, namespace, name, created, size, digest, terms.
    AddVersion,
    /// Revision, body.
    AddBody,
    /// Term, revision.
    AddPosting,
    /// Type, revision, previous.
    AddChange,
    /// Revision, and the one that ends it.
    Supersede,
    /// Type, member, namespace, name, stamp.
    SetStamp,
    /// Type, member, namespace, name.
    RemoveStamp,
    /// Revision.
    RemoveVersion,
    /// Revision.
    RemoveBody,
    /// Term, revision.
    RemovePosting,
    /// Id. A term that still has a posting stays.
    RemoveTerm,
    /// Index, type, member, namespace, name → index, id, part and base of the latest series, and its entries' count, first
    /// time and last time.
    LatestSeries,
    /// Id → id, part.
    PartOfSeries,
    /// Revision → the entry's delta, its series' base, and its part's filters.
    EndedVersion,
    /// Id, part, type, member, namespace, name, size, base.
    AddSeries,
    /// Revision, type, status, moment, series, size, note, delta.
    AddEntry,
    /// Revision.
    RemoveEntry,
    /// Id → size. A series that still has an entry stays.
    RemoveSeries,
    /// Member, since, digest, until, note, types.
    SetSpan,
}
