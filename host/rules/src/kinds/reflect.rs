//! The part of a member's status that is kept in a Work.

use serde_json::Value;

use super::{Counters, Interpreter};
use crate::json::{at, group_and_kind, items_mut, pick, remove, set, strip};

const MAX_STATUS_BYTES: usize = 16 << 10;
const MAX_SHORT_FIELD_LENGTH: usize = 256;
const HEARTBEATS: [&str; 4] = ["lastHeartbeatTime", "lastProbeTime", "lastUpdateTime", "renewTime"];

impl Interpreter {
    /// At most 16 KiB, and without the fields that change when nothing has happened.
    pub fn reflect(&self, live: &Value) -> Option<Value> {
        let whole = live.get("status").filter(|status| status.is_object())?;
        let mut status = match (group_and_kind(live), Counters::of(live)) {
            (_, Some(counters)) => {
                pick(whole, counters.names().chain(["observedGeneration", "disruptedPods"]))
            }
            (("batch", "Job"), _) => pick(
                whole,
                [
                    "active",
                    "ready",
                    "succeeded",
                    "failed",
                    "startTime",
                    "completionTime",
                    "conditions",
                ],
            ),
            (("", "Service") | ("networking.k8s.io", "Ingress"), _) => {
                pick(whole, ["loadBalancer"])
            }
            (("", "Pod"), _) => pick(whole, ["phase", "containerStatuses"]),
            _ => whole.clone(),
        };
        // Only this tells a rollout that has failed from one that is slow.
        if group_and_kind(live) == ("apps", "Deployment") && crate::failover::has_given_up(whole) {
            status["conditions"] = serde_json::json!([{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]);
        }
        if group_and_kind(live) == ("", "Pod") {
            for container in items_mut(&mut status, "/containerStatuses") {
                *container = pick(
                    container,
                    ["name", "ready", "state", "lastState", "restartCount", "image", "imageID"],
                );
            }
        }
        if status.get("observedGeneration").is_some() || status.get("conditions").is_some() {
            set(&mut status, "/generation", at(live, "/metadata/generation").clone());
        }
        strip(&mut status, |key, value| value.is_null() || HEARTBEATS.contains(&key));
        self.bounded(live, status)
    }

    /// What a plugin has reflected, with the counters that tell when a move may go on, and at most 16 KiB.
    pub fn complete_reflected(&self, live: &Value, mut status: Value) -> Option<Value> {
        let built_in =
            Counters::of(live).into_iter().flat_map(|it| it.names()).map(|it| format!("/{it}"));
        for pointer in built_in.chain(self.custom_counters(live).map(String::from)) {
            if let (Some(count), None) =
                (live["status"].pointer(&pointer), status.pointer(&pointer))
            {
                set(&mut status, &pointer, count.clone());
            }
        }
        self.bounded(live, status)
    }

    fn bounded(&self, live: &Value, mut status: Value) -> Option<Value> {
        if size(&status) > MAX_STATUS_BYTES {
            status = self.shorten(live, status);
        }
        (size(&status) <= MAX_STATUS_BYTES).then_some(status)
    }

    /// Keeps the short fields, the counters, and the conditions without their messages.
    fn shorten(&self, live: &Value, mut status: Value) -> Value {
        for condition in items_mut(&mut status, "/conditions") {
            remove(condition, "", &["message"]);
        }
        let fields = status.as_object().into_iter().flatten();
        let kept = fields
            .filter(|(key, value)| *key == "conditions" || size(value) <= MAX_SHORT_FIELD_LENGTH);
        let mut short = pick(&status, kept.map(|(key, _)| key.as_str()));
        for pointer in self.custom_counters(live).filter(|pointer| at(&status, pointer).is_number())
        {
            set(&mut short, pointer, at(&status, pointer).clone());
        }
        short
    }
}

fn size(value: &Value) -> usize {
    value.to_string().len()
}
