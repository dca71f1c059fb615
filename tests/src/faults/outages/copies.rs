//! Judges each change in where two workloads run. It does no I/O.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::objects;

/// Its last healthy copy must stay.
pub const GRACEFUL: &str = "graceful";
/// It must never run twice.
pub const EXCLUSIVE: &str = "exclusive";

/// A copy is healthy from when it is noted, and runs until it is noted as being deleted.
#[derive(Debug, Default)]
pub struct Copies {
    /// For each member, the UIDs by name.
    running: [BTreeMap<String, Value>; 2],
    violation: Option<String>,
}

impl Copies {
    /// Takes in all Deployments of a member.
    pub fn note(&mut self, member: usize, found: &[Value]) {
        let running = found.iter().filter(|it| it["metadata"]["deletionTimestamp"].is_null());
        let running = running.map(|it| (objects::name(it).into(), it["metadata"]["uid"].clone()));
        let before = std::mem::replace(&mut self.running[member], running.collect());
        let has_gone =
            before.get(GRACEFUL).is_some_and(|uid| self.running[member].get(GRACEFUL) != Some(uid));
        if has_gone && !self.is_healthy(GRACEFUL, 1 - member) {
            self.violation
                .get_or_insert(format!("the last healthy copy of {GRACEFUL} was deleted"));
        }
        if self.is_healthy(EXCLUSIVE, 0) && self.is_healthy(EXCLUSIVE, 1) {
            self.violation.get_or_insert(format!("{EXCLUSIVE} ran in both members"));
        }
    }

    pub fn is_healthy(&self, name: &str, member: usize) -> bool {
        self.running[member].contains_key(name)
    }

    pub fn is_only_in(&self, name: &str, member: usize) -> bool {
        self.is_healthy(name, member) && !self.is_healthy(name, 1 - member)
    }

    /// Fails for good once a change has broken a rule.
    pub fn check(&self) -> Result<()> {
        ensure!(self.violation.is_none(), "{}", self.violation.as_deref().unwrap_or_default());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_move_in_the_wrong_order_is_noticed() {
        for (name, makes_first, is_right) in [
            (GRACEFUL, true, true),
            (GRACEFUL, false, false),
            (EXCLUSIVE, true, false),
            (EXCLUSIVE, false, true),
        ] {
            let copy = [json!({"metadata": {"name": name, "uid": "1"}})];
            let mut steps = [(0, &copy[..]), (0, &[]), (1, &copy)];
            steps[1..].rotate_left(makes_first.into());
            let mut copies = Copies::default();
            steps.into_iter().for_each(|(member, found)| copies.note(member, found));
            assert_eq!(copies.check().is_ok(), is_right, "{name} {makes_first}");
        }
    }
}
