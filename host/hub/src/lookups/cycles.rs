//! Knows which mirrored kinds are filtered by what is in which others, and refuses a loop among them.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// A group and a kind.
pub type Kind = (String, String);

/// One kind depends on another for as long as this lives.
pub type Edge = Arc<()>;

#[derive(Default)]
pub struct Dependencies(Mutex<HashMap<(Kind, Kind), Weak<()>>>);

impl Dependencies {
    /// None if `read` depends on `filtered` already.
    pub fn add(&self, filtered: &Kind, read: &Kind) -> Option<Edge> {
        let mut edges = self.0.lock();
        edges.retain(|_, edge| edge.strong_count() > 0);
        let mut seen = BTreeSet::from([read]);
        let mut unvisited = vec![read];
        while let Some(kind) = unvisited.pop() {
            let next = edges.keys().filter(|(from, _)| from == kind).map(|(_, to)| to);
            unvisited.extend(next.filter(|to| seen.insert(to)));
        }
        if seen.contains(filtered) {
            return None;
        }
        let held = edges.entry((filtered.clone(), read.clone())).or_default();
        let edge = held.upgrade().unwrap_or_default();
        *held = Arc::downgrade(&edge);
        Some(edge)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_lookup_that_would_close_a_loop_is_refused() {
        let dependencies = Dependencies::default();
        let add = |from: &str, to: &str| {
            dependencies.add(&(String::new(), from.into()), &(String::new(), to.into()))
        };
        let edges =
            [add("Pod", "ReplicaSet"), add("ReplicaSet", "Namespace"), add("Pod", "Namespace")];
        assert!(edges.iter().all(Option::is_some));
        assert!(add("Namespace", "Pod").is_none() && add("Node", "Node").is_none());
        drop(edges);
        assert!(add("Namespace", "Pod").is_some());
    }
}
