//! What one member says about its copy.

use serde_json::Value;

use super::is_stale;
use crate::json::count;

/// What one member says of its copy.
#[derive(Clone, Copy, Debug)]
pub struct Report<'a> {
    pub member: &'a str,
    /// What [`Interpreter::reflect`] made of it.
    pub status: Option<&'a Value>,
    /// Whether the member has the template's present version.
    pub is_current: bool,
}

impl<'a> Report<'a> {
    pub(super) fn status(&self) -> &'a Value {
        self.status.unwrap_or(&Value::Null)
    }

    pub(super) fn generation(&self) -> u64 {
        count(self.status(), "/generation")
    }

    pub(super) fn is_caught_up(&self) -> bool {
        self.is_current && !is_stale(self.status(), self.generation())
    }
}

/// A sum that fits the API's 32 bits.
pub fn total(counts: impl Iterator<Item = u64>) -> u64 {
    counts.fold(0, u64::saturating_add).min(i32::MAX as u64)
}
