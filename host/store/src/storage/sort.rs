//! Sorts what a backend did not, in bounded memory: each pass over the rows keeps only the best that are still to come.

use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};

use moorline_query::{Rank, Sort, order_needs_body};

use super::StorageError;
use super::scan::{Packed, Scan};

/// What the sorts of one request may hold together, while it has a turn.
const MAX_BYTES: usize = 24 << 20;
/// What a sort may hold without a turn.
const SMALL_BYTES: usize = 1 << 20;
/// How many requests have a turn at once.
pub(super) const TURNS: usize = 4;

/// About what a row costs beside its body: its key, twice, and each level of its rank.
const ROW_BYTES: usize = 400;
const LEVEL_BYTES: usize = 100;

/// One request's part of the host's memory for sorting. Its sorts share a turn, so none waits while another holds one.
#[derive(Clone)]
pub struct SortMemory {
    pub(super) turns: Arc<Semaphore>,
    pub(super) turn: Arc<OnceCell<OwnedSemaphorePermit>>,
    /// How many sorts the request has.
    pub(super) sorts: usize,
}

pub struct Sorter {
    memory: SortMemory,
    order: Vec<Sort>,
    /// The last rank given out.
    after: Option<Rank>,
    best: Best,
    passes: usize,
}

/// The lowest-ranked rows of those offered, within a count and a size.
#[derive(Default)]
struct Best {
    rows: BTreeMap<Rank, Packed>,
    most_rows: u64,
    most_bytes: usize,
    overhead: usize,
    bytes: usize,
    /// The lowest rank that was left out. Nothing above it may be kept, or there would be a hole.
    cut: Option<Rank>,
}

impl Sorter {
    pub fn new(order: Vec<Sort>, after: Option<Rank>, wanted: u64, memory: SortMemory) -> Self {
        let best = Best {
            most_rows: wanted,
            most_bytes: (MAX_BYTES / memory.sorts.max(1)).max(SMALL_BYTES),
            overhead: ROW_BYTES + order.len() * LEVEL_BYTES,
            ..Best::default()
        };
        Self { memory, order, after, best, passes: 0 }
    }

    pub async fn next(&mut self, scan: &mut Scan) -> Result<Option<Packed>, StorageError> {
        if self.best.rows.is_empty() && (self.passes == 0 || self.best.cut.is_some()) {
            self.pass(scan).await?;
        }
        let Some((rank, row)) = self.best.rows.pop_first() else { return Ok(None) };
        self.after = Some(rank);
        self.best.most_rows = self.best.most_rows.saturating_sub(1);
        Ok(Some(row))
    }

    async fn pass(&mut self, scan: &mut Scan) -> Result<(), StorageError> {
        if self.passes > 0 {
            scan.rewind();
        }
        self.passes += 1;
        (self.best.bytes, self.best.cut) = (0, None);
        let needs_body = order_needs_body(&self.order);
        while let Some(row) = scan.next(true).await? {
            let json = if needs_body { row.json()? } else { bytes::Bytes::new() };
            let rank = Rank::of(&self.order, &row.key, row.revision, &json);
            if self.after.as_ref().is_none_or(|after| rank > *after) {
                self.best.offer(rank, row);
            }
            if self.best.bytes > SMALL_BYTES / self.memory.sorts.max(1) {
                let SortMemory { turns, turn, .. } = &self.memory;
                turn.get_or_try_init(|| turns.clone().acquire_owned()).await.ok();
            }
        }
        Ok(())
    }
}

impl Best {
    fn offer(&mut self, rank: Rank, row: Packed) {
        if self.cut.as_ref().is_some_and(|cut| rank > *cut) {
            return;
        }
        self.bytes += self.overhead + row.body.len() + row.delta.len();
        self.rows.insert(rank, row);
        while self.rows.len() > 1
            && (self.rows.len() as u64 > self.most_rows || self.bytes > self.most_bytes)
            && let Some((rank, row)) = self.rows.pop_last()
        {
            self.bytes -= self.overhead + row.body.len() + row.delta.len();
            self.cut = Some(rank);
        }
    }
}

#[cfg(test)]
mod tests {
    use moorline_query::Key;

    use super::*;

    #[test]
    fn a_small_row_is_not_kept_beyond_a_large_one_that_was_left_out() {
        let mut best = Best { most_rows: 10, most_bytes: 100, ..Best::default() };
        for (name, size) in [("b", 90), ("a", 50), ("c", 1)] {
            let key = Key { member: "m".into(), namespace: String::new(), name: name.into() };
            best.offer(
                Rank::of(&[], &key, 1, b""),
                Packed { key, revision: 1, body: vec![0; size], delta: Vec::new() },
            );
        }
        assert_eq!(best.rows.values().map(|row| row.key.name.as_str()).collect::<Vec<_>>(), ["a"]);
        assert_eq!(best.cut.unwrap().key().name, "b");
    }
}
