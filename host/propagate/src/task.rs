//! The keys of an applier's queue.

use moorline_core::id::Id;

use crate::kinds::Type;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Task {
    Apply(Id),
    /// Withdraws what is to leave a namespace, or with an empty one the cluster's scope.
    Sweep(String),
    /// Lists our objects of one type, for the inventory.
    ListCopies(Type),
}
