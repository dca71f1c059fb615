//! A value that many records have in common, and that is copied only when one of them changes it.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use parking_lot::Mutex;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

/// An interner does not look for unused values before it has this many.
const MIN_SWEEP: usize = 1024;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Shared<T> {
    value: Arc<T>,
    /// Saves hashing it again at each write of its record.
    #[serde(skip)]
    is_interned: bool,
}

/// Makes equal values one. It holds at most twice as many as were in use at its last sweep.
pub struct Interner<T>(Mutex<(HashSet<Arc<T>>, usize)>);

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Eq + Hash> Interner<T> {
    pub fn intern(&self, Shared { value, is_interned }: &mut Shared<T>) {
        if std::mem::replace(is_interned, true) {
            return;
        }
        let (known, sweep_at) = &mut *self.0.lock();
        if let Some(equal) = known.get(value) {
            *value = equal.clone();
            return;
        }
        if known.len() >= MIN_SWEEP.max(*sweep_at) {
            known.retain(|it| Arc::strong_count(it) > 1);
            *sweep_at = known.len() * 2;
        }
        known.insert(value.clone());
    }
}

impl<T> From<T> for Shared<T> {
    fn from(value: T) -> Self {
        Self { value: Arc::new(value), is_interned: false }
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Clone> DerefMut for Shared<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.is_interned = false;
        Arc::make_mut(&mut self.value)
    }
}

impl<T: PartialEq> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.value, &other.value) || self.value == other.value
    }
}

impl<T: Eq> Eq for Shared<T> {}

impl<T: Hash> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.value.hash(state);
    }
}

impl<T: JsonSchema> JsonSchema for Shared<T> {
    fn inline_schema() -> bool {
        T::inline_schema()
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_become_one_until_one_is_changed() {
        let interner = Interner::default();
        let [mut one, mut other] = ["a", "a"].map(|text| Shared::from(text.to_owned()));
        let _kept_for_a_retry = other.clone();
        interner.intern(&mut one);
        interner.intern(&mut other);
        assert!(Arc::ptr_eq(&one.value, &other.value));
        other.push('b');
        assert_eq!([one.as_str(), other.as_str()], ["a", "ab"]);
    }

    #[test]
    fn values_that_nobody_uses_are_dropped() {
        let interner = Interner::default();
        (0..MIN_SWEEP * 10).for_each(|number| interner.intern(&mut number.into()));
        assert!(interner.0.lock().0.len() <= MIN_SWEEP);
    }
}
