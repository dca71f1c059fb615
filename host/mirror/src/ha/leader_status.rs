//! What only the leader's jobs know, passed to the other hosts on the leader's Lease so that any can show it.

use moorline_store::deletion_guard::Group;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Services;

/// Annotations are limited in size.
const MAX_GROUP_BYTES: usize = 96 << 10;
const MAX_ITEMS: usize = 50;

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LeaderStatus {
    /// What waits for `moorline confirm`, which any host takes.
    pub groups: Vec<Group>,
    propagation: Option<Value>,
}

impl LeaderStatus {
    pub fn gather(
        Services { approvals, local_objects, leader_status_type, .. }: &Services,
    ) -> Self {
        let all = approvals.groups();
        let all = all.borrow();
        let shortened = all.iter().filter(|group| group.is_leaders).map(|group| Group {
            id: group.id.clone(),
            summary: group.summary.clone(),
            count: group.count,
            items: group.items.iter().take(MAX_ITEMS).cloned().collect(),
            is_leaders: false,
        });
        let mut bytes = 0;
        let groups = shortened.take_while(|group| {
            bytes += serde_json::json!(group).to_string().len();
            bytes <= MAX_GROUP_BYTES
        });
        Self {
            groups: groups.collect(),
            propagation: local_objects
                .statuses(&leader_status_type.id)
                .pop()
                .map(|(_, status)| status),
        }
    }

    pub fn show(&self, Services { approvals, local_objects, leader_status_type, .. }: &Services) {
        approvals.show_leaders(self.groups.clone());
        if self.propagation.is_some() {
            local_objects.register(leader_status_type.clone());
        }
        let object = self.propagation.as_ref().map(|status| serde_json::json!({"status": status}));
        local_objects.publish(&leader_status_type.id, "", "hub", object);
    }
}
