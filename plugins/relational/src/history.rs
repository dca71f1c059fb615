//! The past, in the tables `history_entries`, `history_series`, `history_parts` and `history_spans`.
//!
//! A series is named by the revision of its first entry. Each row has its `size`, and `types.history_bytes` has their sum.

mod parts;
mod read;
mod record;
mod spans;
mod trim;

use moorline_sdk::sql::Value;
use moorline_sdk::storage::Result;

pub use self::parts::{parts, read_series, rewrite};
pub use self::read::{changes, past};
pub use self::record::{priors, record};
pub use self::spans::{note_spans, spans};
pub use self::trim::{forget, trim, usages};
use crate::database::Database;

/// The horizon of a type whose history has ended.
const ENDED: i64 = -1;

/// It is in its table and in two indexes.
fn entry_size(database: &Database, note: &str, delta: Option<&Vec<u8>>) -> i64 {
    (3 * database.dialect.row_bytes() + note.len() + delta.map_or(0, Vec::len)) as i64
}

/// Its key is in its table and in an index.
fn series_size(database: &Database, key: [&str; 3], base: &[u8]) -> i64 {
    (2 * (database.dialect.row_bytes() + key.map(str::len).iter().sum::<usize>()) + base.len())
        as i64
}

fn add_bytes(database: &Database, type_id: i64, bytes: i64) -> Result<()> {
    database.execute(
        "UPDATE types SET history_bytes = history_bytes + ?2 WHERE id = ?1",
        &[type_id.into(), bytes.into()],
    )
}

fn find_part(
    database: &Database,
    type_id: i64,
    member: &str,
    filters: &str,
) -> Result<Option<i64>> {
    let found = database.rows(
        "SELECT id FROM history_parts WHERE type = ?1 AND member = ?2 AND filters = ?3",
        &[type_id.into(), member.into(), filters.into()],
    );
    Ok(found?.pop().map(|[id]| id.integer()).transpose()?)
}

fn find_or_add_part(database: &Database, type_id: i64, member: &str, filters: &str) -> Result<i64> {
    if let Some(id) = find_part(database, type_id, member, filters)? {
        return Ok(id);
    }
    let id =
        database.number("SELECT coalesce(max(id), 0) + 1 FROM history_parts", &[])?.cast_signed();
    let row = [id.into(), type_id.into(), member.into(), filters.into()];
    database.execute("INSERT INTO history_parts VALUES (?1, ?2, ?3, ?4)", &row).map(|()| id)
}

fn optional_blob(cell: Value) -> Result<Option<Vec<u8>>> {
    Ok(cell.non_null().map(Value::blob).transpose()?)
}
