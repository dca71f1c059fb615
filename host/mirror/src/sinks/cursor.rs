//! How far each sink has got, as it is stored.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use moorline_core::resource::ResourceInfo;
use moorline_store::storage::Holds;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursors {
    /// That of the shared database in which they are kept, when they were last known to be true.
    pub generation: u64,
    pub sinks: BTreeMap<String, Cursor>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cursor {
    /// A digest of what the sink matches.
    pub selection: String,
    /// The sink has taken every change up to this one, or is owed a reset for it.
    pub revision: u64,
    /// It has all that was stored before this time. None if it has everything.
    pub behind_since: Option<Timestamp>,
    /// A type stays here when the mirror drops it, since the sink may have yet to hear of that.
    pub types: Vec<FollowedType>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FollowedType {
    pub info: ResourceInfo,
    /// The revision of its last reset.
    pub reset_at: u64,
    pub phase: Phase,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    /// The sink is owed a reset, and the objects.
    Start,
    /// The same, because it has missed changes.
    Gap,
    /// It has had those, and is owed a completion.
    Listed,
    Complete,
}

impl Phase {
    pub fn needs_reset(self) -> bool {
        matches!(self, Self::Start | Self::Gap)
    }
}

impl Cursor {
    /// The revision after which the changes of this type are needed.
    pub fn position(&self, followed: &FollowedType) -> u64 {
        self.revision.max(followed.reset_at)
    }
}

impl Cursors {
    /// Starts every sink over at `head` if the database may have gone back, and so may lack changes that they have had.
    pub fn enter_generation(&mut self, generation: u64, head: u64) {
        if std::mem::replace(&mut self.generation, generation) == generation {
            return;
        }
        for (plugin, cursor) in &mut self.sinks {
            tracing::warn!(
                %plugin,
                "the database has been restarted or restored with no host to check it; the sink is told of a gap, and given the present objects"
            );
            cursor.revision = head;
            for followed in &mut cursor.types {
                (followed.reset_at, followed.phase) = (head, Phase::Gap);
            }
        }
    }

    pub fn holds(&self, now: Timestamp, limit: Duration) -> Holds {
        let is_within_limit = |cursor: &&Cursor| {
            cursor.behind_since.is_none_or(|since| now.duration_since(since).unsigned_abs() < limit)
        };
        let mut holds = Holds::new();
        for cursor in self.sinks.values().filter(is_within_limit) {
            for followed in &cursor.types {
                let held = holds.entry(followed.info.id.clone()).or_insert(u64::MAX);
                *held = cursor.position(followed).min(*held);
            }
        }
        holds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_held_for_the_slowest_sink_that_follows_it_and_is_within_the_limit() {
        let now = Timestamp::now();
        let info = |kind| ResourceInfo::usual("", "v1", kind);
        let sinks = [
            (50, None, "Pod", 0),
            (30, Some(59), "Pod", 0),
            (10, Some(61), "Pod", 0),
            (5, None, "Node", 20),
        ];
        let sinks = sinks.map(|(revision, behind, kind, reset_at)| {
            let cursor = Cursor {
                revision,
                behind_since: behind.map(|seconds| now - Duration::from_secs(seconds)),
                types: vec![FollowedType { info: info(kind), reset_at, phase: Phase::Listed }],
                ..Cursor::default()
            };
            (revision.to_string(), cursor)
        });
        let holds =
            Cursors { generation: 0, sinks: sinks.into() }.holds(now, Duration::from_secs(60));
        assert_eq!(holds, [(info("Pod").id, 30), (info("Node").id, 20)].into());
    }
}
