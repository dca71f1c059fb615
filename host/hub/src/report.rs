//! How the hub itself is doing.

use std::collections::BTreeMap;
use std::sync::Arc;

use moorline_core::id::Id;

/// How the hub itself is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// Tells this hub from any other; none until it has answered.
    pub identity: Option<String>,
    pub problems: Vec<String>,
    pub progress: Progress,
    /// A folder's objects that stay although their files are gone, each with the reason.
    pub absent: Arc<BTreeMap<Id, String>>,
    /// Where the folder is a checkout, the commit that the views are of.
    pub commit: Option<String>,
    /// What a folder passes over, and the operator may not expect it to.
    pub notes: Vec<String>,
}

/// Whether a folder's views show its files as they are. A cluster is always current.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Current,
    /// The files will be taken in once they have been still for a moment.
    Changing,
    /// They are not whole, for these reasons.
    Blocked(Vec<String>),
}

impl Progress {
    pub fn problems(&self) -> &[String] {
        if let Self::Blocked(problems) = self { problems } else { &[] }
    }
}
