//! What every backend needs to cut its work into steps: budgets, cursors, and the stages of a search.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{
    Budget, Condition, Cursor, Error, Key, Position, Result, Scope, Search, Sort, SortKey, Undone,
};

/// Makes a cursor of any value, usually a tuple.
pub fn encode_cursor(value: &impl Serialize) -> Cursor {
    serde_json::to_vec(value).expect("a cursor is made of values that JSON can hold")
}

/// Reads what [`encode_cursor`] made.
pub fn decode_cursor<T: DeserializeOwned>(cursor: Option<Cursor>) -> Result<Option<T>> {
    let decode = |cursor: Cursor| serde_json::from_slice(&cursor);
    cursor
        .map(decode)
        .transpose()
        .map_err(|_| Error::Failed("the cursor was not made by this backend".into()))
}

impl Budget {
    /// The most items that a step may return; at least one.
    pub fn most_items(self) -> usize {
        self.items.max(1) as usize
    }

    /// Takes as many items as fit, given the bytes of each, and says whether any were left.
    pub fn fill<T>(
        self,
        items: impl IntoIterator<Item = T>,
        bytes_of: impl Fn(&T) -> usize,
    ) -> (Vec<T>, bool) {
        let mut taken = Vec::new();
        let mut bytes = 0;
        for item in items {
            if taken.len() == self.most_items() || (bytes >= u64::from(self.bytes.max(1))) {
                return (taken, true);
            }
            bytes += bytes_of(&item) as u64;
            taken.push(item);
        }
        (taken, false)
    }
}

impl Scope {
    /// Whether an object with this key is in the scope.
    pub fn contains(&self, key: &Key) -> bool {
        let allows =
            |list: &Option<Vec<String>>, name| list.as_ref().is_none_or(|list| list.contains(name));
        allows(&self.members, &key.member) && allows(&self.namespaces, &key.namespace)
    }
}

impl Position {
    /// A cursor that carries on after this place, with `offset` rows still to skip.
    pub fn cursor(&self, offset: u64) -> Cursor {
        encode_cursor(&(
            &self.key.member,
            &self.key.namespace,
            &self.key.name,
            self.created,
            self.revision,
            offset,
        ))
    }
}

impl Search {
    /// Reduces the search to what a backend that knows no extension may do of it, and says what that leaves undone.
    ///
    /// Afterwards the search has no extensions, and its `order` is empty if it amounts to key order. Its `after` and
    /// `offset` say where this step starts, given a cursor from [`Position::cursor`].
    pub fn prepare(&mut self, cursor: Option<Cursor>) -> Result<Undone> {
        let conditions = self.conditions.len();
        self.conditions.retain(|condition| !matches!(condition, Condition::Extension(_)));
        let undone = if self.conditions.len() < conditions {
            Undone::Filter
        } else if self.order.iter().any(|sort| matches!(sort.key, SortKey::Extension(_))) {
            Undone::Order
        } else {
            Undone::Nothing
        };
        if undone != Undone::Nothing {
            self.offset = 0;
            if !std::mem::take(&mut self.order).is_empty() {
                self.after = None;
            }
        }
        let key_order = [SortKey::Member, SortKey::Namespace, SortKey::Name]
            .map(|key| Sort { key, descending: false });
        if key_order.starts_with(&self.order) {
            self.order.clear();
        }
        if let Some((member, namespace, name, created, revision, offset)) = decode_cursor(cursor)? {
            self.after = Some(Position { key: Key { member, namespace, name }, created, revision });
            self.offset = offset;
        }
        Ok(undone)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_stops_at_either_limit_but_takes_at_least_one_item() {
        for (items, bytes, want) in
            [(9, 99, 3), (3, 30, 3), (2, 99, 2), (9, 11, 2), (9, 10, 1), (0, 0, 1)]
        {
            let (taken, more) = Budget { items, bytes }.fill([10, 10, 10], |size| *size);
            assert_eq!((taken.len(), more), (want, want < 3), "{items} items, {bytes} bytes");
        }
    }
}
