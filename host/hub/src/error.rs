//! Why a write to the hub failed.

use anyhow::Result;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteError {
    /// The view is behind. It will wake its controller when it has caught up.
    #[error("the object was changed, created or deleted in the meantime")]
    Conflict,
    #[error("its namespace is not on the hub")]
    NoNamespace,
    /// Try again later.
    #[error("{0}")]
    Failed(String),
}

impl WriteError {
    /// For `or_else`, where a conflict means that there is nothing left to do.
    pub fn unless_conflict(self) -> Result<(), Self> {
        if self == Self::Conflict { Ok(()) } else { Err(self) }
    }
}
