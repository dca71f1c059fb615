//! A Job's status, which the API server checks more strictly than any other.
//!
//! Its counts of finished pods never fall, and its start never moves. A finished Job has a start, no
//! active pods and the condition that leads up to its last one; only a complete one has an end.

use serde_json::{Value, json};

use super::Report;
use super::report::total;
use crate::conditions::{condition, is_true};
use crate::json::{count, text};

pub(super) fn aggregate(template: &Value, reports: &[Report]) -> Option<Value> {
    let before = &template["status"];
    if ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"]
        .iter()
        .any(|name| is_true(before, name))
    {
        return None;
    }
    // Nothing here can be taken back, so an earlier version's outcome must not count.
    let current = reports.iter().filter(|report| report.is_current);
    let statuses: Vec<_> =
        current.filter_map(|report| Some((report.member, report.status?))).collect();
    let sum = |field: &str| total(statuses.iter().filter_map(|(_, status)| status[field].as_u64()));
    let times =
        |field: &'static str| statuses.iter().filter_map(move |(_, status)| status[field].as_str());
    let ended = |name: &'static str| {
        let ended = statuses.iter().filter(move |(_, status)| is_true(status, name));
        ended.filter_map(move |(member, status)| Some((*member, condition(status, name)?)))
    };

    let failure = ended("Failed").min_by_key(|(_, failed)| text(failed, "/lastTransitionTime"));
    let is_complete = !reports.is_empty() && ended("Complete").count() == reports.len();
    let end = match failure {
        Some((_, failed)) => failed["lastTransitionTime"].as_str().or(times("startTime").max()),
        None => times("completionTime").max().filter(|_| is_complete),
    };
    let is_started = end.is_some() || times("startTime").count() == reports.len();
    let start =
        before["startTime"].as_str().or(times("startTime").min().filter(|_| is_started)).or(end);

    let active = if end.is_some() { 0 } else { sum("active") };
    let counts = [
        ("active", active),
        ("ready", sum("ready").min(active)),
        ("succeeded", sum("succeeded").max(count(before, "/succeeded"))),
        ("failed", sum("failed").max(count(before, "/failed"))),
    ];
    let mut status: Value = counts.into_iter().filter(|(_, count)| *count > 0).collect();
    if let Some(start) = start {
        status["startTime"] = start.into();
    }
    // The members' clocks may disagree.
    let Some(end) = end.and(end.max(start)) else { return Some(status) };
    let (names, reason, message) = match failure {
        Some((member, failed)) => (
            ["FailureTarget", "Failed"],
            failed["reason"].as_str().unwrap_or("JobFailed"),
            format!("the Job failed in {member}"),
        ),
        None => {
            status["completionTime"] = end.into();
            (
                ["SuccessCriteriaMet", "Complete"],
                "CompletionsReached",
                "the Job is complete in every member".into(),
            )
        }
    };
    let conditions = names.map(|name| {
        json!({"type": name, "status": "True", "reason": reason, "message": message, "lastProbeTime": end, "lastTransitionTime": end})
    });
    status["conditions"] = json!(conditions);
    Some(status)
}
