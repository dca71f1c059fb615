//! Conditions that are True for a reason, or False with a message.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text;

/// Why a condition is False.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub reason: &'static str,
    pub message: String,
}

/// The reason why a condition is True, or why it is not.
pub type ConditionResult = Result<&'static str, Fault>;

impl Fault {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

/// For `map_err`.
pub fn fault(reason: &'static str) -> impl Fn(String) -> Fault {
    move |message| Fault { reason, message }
}

pub fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.r#type == kind)
}

/// It keeps its time while its status stays the same.
pub fn condition(kind: &str, verdict: ConditionResult, was: Option<&Condition>) -> Condition {
    let (status, reason, message) = match verdict {
        Ok(reason) => ("True", reason, String::new()),
        Err(Fault { reason, message }) => ("False", reason, text::printable(&message)),
    };
    let last_transition_time = match was.filter(|was| was.status == status) {
        Some(was) => was.last_transition_time.clone(),
        None => crate::resource::timestamp(jiff::Timestamp::now()),
    };
    Condition {
        r#type: kind.into(),
        status: status.into(),
        reason: reason.into(),
        message,
        last_transition_time,
    }
}

/// Whether [`set`] would change nothing.
pub fn is_set(conditions: &[Condition], kind: &str, verdict: &ConditionResult) -> bool {
    find(conditions, kind).is_some_and(|held| match verdict {
        Ok(reason) => held.status == "True" && held.reason == *reason && held.message.is_empty(),
        Err(_) => *held == condition(kind, verdict.clone(), Some(held)),
    })
}

/// Sets one condition, and leaves those of others alone.
pub fn set(conditions: &mut Vec<Condition>, kind: &str, verdict: ConditionResult) {
    match conditions.iter_mut().find(|held| held.r#type == kind) {
        Some(held) => *held = condition(kind, verdict, Some(held)),
        None => conditions.push(condition(kind, verdict, None)),
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: String,
}
