//! The keys of an applier's queue. They are small, since all of a member's Works may wait in it at once.

use std::sync::Arc;

use moorline_core::id::Id;
use smol_str::SmolStr;

use crate::binding::Template;
use crate::kinds::Type;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Task {
    Apply(Arc<Id>),
    /// Withdraws what is to leave a namespace, or with an empty one the cluster's scope.
    Sweep(SmolStr),
    /// Lists our objects of one type, for the inventory.
    ListCopies(Arc<Type>),
}

impl Task {
    pub fn apply(id: Id) -> Self {
        Self::Apply(id.into())
    }

    pub fn list_copies_like(template: &Template) -> Self {
        Self::ListCopies((template.api_version.clone(), template.kind.clone()).into())
    }
}
