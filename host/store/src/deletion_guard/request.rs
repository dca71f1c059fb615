//! What a guard is asked to allow.

use moorline_core::id::Id;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Scope {
    /// Trusting a hub that is another one than before, or has gone back.
    Hub,
    /// Dropping a folder hub's objects whose files are gone.
    Folder,
    /// Purging members.
    Members,
    /// Ending plugins whose files are gone.
    Plugins,
    /// Taking objects out of this member.
    Withdrawal(String),
    /// Taking replicas or an object off this member before the others are ready.
    Move(String),
    /// Replacing what this member has with a version that may be older.
    Rollback(String),
    /// Starting a Job in this member that may have run before the records were lost.
    Rerun(String),
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    /// An approval holds only for the thing with this UID.
    pub uid: String,
    /// Tells this removal from an earlier one of the same thing, so that their groups have different ids.
    pub version: u64,
    /// Why it may not be meant, however few go with it.
    #[serde(skip)]
    #[serde(rename = "doubt")]
    pub hold_reason: Option<String>,
    /// It is the end of a move that the operator has asked for beforehand, and so needs no confirmation.
    #[serde(skip)]
    pub is_expected: bool,
    /// These may follow it unasked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Id>,
}
