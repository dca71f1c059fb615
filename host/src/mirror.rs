//! Mirrors members into storage.

mod selection;

pub use self::selection::Selection;
