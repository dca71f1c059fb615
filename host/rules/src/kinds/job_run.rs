//! What makes one run of a Job, and how it ends.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::conditions::is_true;
use crate::json::remove;
use crate::schedule::Target;
use crate::webster::{Party, divide};

const MUTABLE_FIELDS: [&str; 7] = [
    "activeDeadlineSeconds",
    "backoffLimit",
    "maxFailedIndexes",
    "parallelism",
    "podReplacementPolicy",
    "suspend",
    "ttlSecondsAfterFinished",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobEnd {
    Complete,
    Failed,
}

impl JobEnd {
    pub const ALL: [Self; 2] = [Self::Complete, Self::Failed];

    pub fn of(status: &Value) -> Option<Self> {
        Self::ALL.into_iter().find(|end| is_true(status, end.name()))
    }

    /// The type of its condition.
    pub fn name(self) -> &'static str {
        match self {
            Self::Complete => "Complete",
            Self::Failed => "Failed",
        }
    }

    /// The least status that says so.
    pub fn status(self) -> Value {
        json!({"conditions": [{"type": self.name(), "status": "True"}]})
    }
}

/// The part of a Job that says what is run. A change to any other part does not call for another run.
pub fn job_run(job: &Value) -> Value {
    let mut spec = job["spec"].clone();
    remove(&mut spec, "", &MUTABLE_FIELDS);
    spec
}

/// Shares a parallelism by the members' completions. Unless the Job is paused, each gets enough to finish.
pub fn divide_parallelism(
    total: u32,
    completions: &BTreeMap<String, u32>,
    uid: &str,
) -> Vec<Target> {
    let party = |(name, share)| Party { least: total.min(share).min(1), ..Party::new(name, share) };
    let parties: Vec<_> =
        completions.iter().map(|(name, it)| party((name.as_str(), *it))).collect();
    let shares = completions.keys().zip(divide(total, &parties, uid));
    shares.map(|(name, share)| Target { name: name.clone(), replicas: Some(share) }).collect()
}
