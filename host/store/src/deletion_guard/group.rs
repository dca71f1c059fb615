//! What the operator is shown and confirms: removals that wait together, as a `PendingDeletion` on the host's own API.

use std::collections::BTreeSet;

use moorline_core::id::Id;
use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_core::text::{printable, some_of};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Request, Scope};
use crate::local_objects::column;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Group {
    /// Changes with its content.
    pub id: String,
    /// What confirming it does, and why it waits.
    pub summary: String,
    pub count: usize,
    /// All of them, except on a host that does not lead.
    pub items: Vec<String>,
    /// Among several hosts, only the leader knows of it first-hand.
    #[serde(skip)]
    pub is_leaders: bool,
}

/// The last is the reason to wait.
pub(super) type Item<'a> = (&'a Id, &'a Request, &'a str);

impl Group {
    pub(super) fn of(scope: &Scope, items: &[Item]) -> Self {
        let mut hash = Sha256::new_with_prefix(json!(scope).to_string());
        for (id, Request { uid, version, .. }, _) in items {
            hash.update(json!([id, uid, version]).to_string());
        }
        let names = some_of(items.iter().map(|(id, ..)| id), 3);
        let action = match scope {
            Scope::Hub => "trusting this hub".into(),
            Scope::Folder => format!("removing {names}"),
            Scope::Members => format!("purging {names}"),
            Scope::Plugins => format!("ending {names}"),
            Scope::Withdrawal(member) => format!("withdrawing {names} from {member}"),
            Scope::Move(member) => {
                format!("forcing the move of {names} out of {member}, which deletes it there")
            }
            Scope::Rollback(member) => format!("taking {names} back in {member}"),
            Scope::Rerun(member) => format!("running {names} in {member}"),
        };
        let reasons: BTreeSet<_> = items.iter().map(|(.., reason)| reason).collect();
        Self {
            id: hex::encode(&hash.finalize()[..5]),
            summary: printable(&format!("{action}: {}", some_of(reasons.iter(), 3))),
            count: items.len(),
            items: items.iter().map(|(id, ..)| printable(&id.to_string())).collect(),
            is_leaders: !matches!(
                scope,
                Scope::Hub | Scope::Folder | Scope::Members | Scope::Plugins
            ),
        }
    }

    /// One line, with the command that approves it.
    pub fn question(&self) -> String {
        format!("waiting for `moorline confirm`: {} (id {})", self.summary, self.id)
    }
}

pub fn pending_deletions() -> ResourceType {
    ResourceType::new("moorline.io", "v1alpha1", "pendingdeletions")
}

pub(super) fn info() -> ResourceInfo {
    let columns = vec![
        column("Count", "integer", ".status.count", false),
        column("Summary", "string", ".status.summary", false),
    ];
    let plain = ResourceInfo::plain(pending_deletions(), "PendingDeletion", false);
    ResourceInfo { columns: Some(columns), ..plain }
}
