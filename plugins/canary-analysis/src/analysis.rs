//! Judges one member's pods and Events. It makes no lookups.

use jiff::Timestamp;
use serde_json::Value;

pub struct Bounds {
    pub max_restarts: u64,
    pub max_unready: usize,
    pub max_warnings: u64,
    pub ignore_reasons: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Window {
    /// Restarts count from here, since a crash makes the workload unhealthy and so starts the soak anew.
    pub released: Timestamp,
    /// Readiness and Events count from here, since starting pods fail probes and wait for nodes.
    pub healthy_since: Timestamp,
}

impl Bounds {
    /// The first bound that is exceeded, in words that follow the member's name.
    pub fn exceeded(
        &self,
        workload: &Value,
        pods: &[Value],
        events: &[Value],
        window: Window,
    ) -> Option<String> {
        let is_running = |pod: &&Value| {
            pod["metadata"]["deletionTimestamp"].is_null()
                && !["Succeeded", "Failed"].iter().any(|phase| pod["status"]["phase"] == *phase)
        };
        let pods: Vec<_> = pods.iter().filter(is_running).collect();
        let wants_none =
            workload["spec"]["replicas"] == 0 || workload["status"]["desiredNumberScheduled"] == 0;
        if pods.is_empty() && !wants_none {
            return Some("cannot be analysed: the mirror has none of its pods".into());
        }
        let restarted = pods.iter().map(|pod| (restarts(pod, window.released), name(pod)));
        let (count, worst) = (restarted.clone().map(|it| it.0).sum::<u64>(), restarted.max());
        if let Some((_, pod)) = worst.filter(|_| count > self.max_restarts) {
            return Some(format!(
                "has more restarts than the {} allowed, as in pod {pod}",
                self.max_restarts
            ));
        }
        let mut unready = pods.iter().filter(|pod| was_unready(pod, window.healthy_since));
        if let Some(pod) = unready.nth(self.max_unready) {
            let allowed = self.max_unready;
            return Some(format!(
                "has had more unready pods than the {allowed} allowed, such as {}",
                name(pod)
            ));
        }
        let is_own =
            |uid: &Value| pods.iter().chain([&workload]).any(|it| it["metadata"]["uid"] == *uid);
        let warnings = events.iter().filter(|event| {
            let reason = event["reason"].as_str().unwrap_or_default();
            event["type"] == "Warning"
                && is_own(&event["involvedObject"]["uid"])
                && !self.ignore_reasons.iter().any(|it| moorline_sdk::fits_pattern(it, reason))
        });
        let mut count = 0;
        for event in warnings {
            count += repeats(event, window.healthy_since);
            if count > self.max_warnings {
                let reason = event["reason"].as_str().unwrap_or_default();
                return Some(format!(
                    "has more Warning Events than the {} allowed, such as {reason}",
                    self.max_warnings
                ));
            }
        }
        None
    }
}

fn name(pod: &Value) -> &str {
    pod["metadata"]["name"].as_str().unwrap_or_default()
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

/// Kubernetes gives whole seconds.
fn is_since(value: &Value, start: Timestamp) -> bool {
    time(value).is_some_and(|time| time.as_second() >= start.as_second())
}

/// Of an older pod only the last restart has a time, so it counts as one.
fn restarts(pod: &Value, since: Timestamp) -> u64 {
    let is_new = is_since(&pod["metadata"]["creationTimestamp"], since);
    let lists = ["containerStatuses", "initContainerStatuses"].map(|key| &pod["status"][key]);
    let containers = lists.into_iter().filter_map(Value::as_array).flatten();
    let count = |container: &Value| match is_new {
        true => container["restartCount"].as_u64().unwrap_or(0),
        false => is_since(&container["lastState"]["terminated"]["finishedAt"], since).into(),
    };
    containers.map(count).fold(0, u64::saturating_add)
}

/// Whether it is not ready, or was there and not ready at some time after `since`.
fn was_unready(pod: &Value, since: Timestamp) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    let ready = conditions.find(|it| it["type"] == "Ready").filter(|it| it["status"] == "True");
    ready.is_none_or(|ready| {
        time(&ready["lastTransitionTime"]).is_some_and(|time| time > since)
            && !is_since(&pod["metadata"]["creationTimestamp"], since)
    })
}

/// How often an Event has happened after a time, as far as that can be told.
fn repeats(event: &Value, since: Timestamp) -> u64 {
    let is_after = |value| time(value).is_some_and(|time| time.as_second() > since.as_second());
    if is_after(&event["firstTimestamp"]) || is_after(&event["eventTime"]) {
        return event["count"].as_u64().or(event["series"]["count"].as_u64()).unwrap_or(1).max(1);
    }
    (is_after(&event["lastTimestamp"]) || is_after(&event["series"]["lastObservedTime"])).into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(minute: u8) -> String {
        format!("2030-01-01T00:{minute:02}:00Z")
    }

    fn pod(created: u8, ready: u8, restarts: u64, ended: u8) -> Value {
        let container = json!({"restartCount": restarts, "lastState": {"terminated": {"finishedAt": at(ended)}}});
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": at(ready)});
        json!({"metadata": {"name": "web-1", "uid": "p", "creationTimestamp": at(created)},
            "status": {"conditions": [ready], "containerStatuses": [container]}})
    }

    fn warning(reason: &str, uid: &str, minute: u8) -> Value {
        json!({"type": "Warning", "reason": reason, "involvedObject": {"uid": uid}, "lastTimestamp": at(minute)})
    }

    /// The version was released at minute 10, and has been healthy since minute 20.
    #[test]
    fn only_what_this_version_has_done_counts() {
        let bounds = Bounds {
            max_restarts: 0,
            max_unready: 0,
            max_warnings: 0,
            ignore_reasons: vec!["DNS*".into()],
        };
        let window =
            Window { released: at(10).parse().unwrap(), healthy_since: at(20).parse().unwrap() };
        let fine = pod(11, 12, 0, 0);
        for (pods, events, want) in [
            (vec![fine.clone()], vec![], ""),
            (vec![], vec![], "none of its pods"),
            (vec![pod(11, 19, 1, 15)], vec![], "restarts"),
            (vec![pod(1, 5, 3, 4)], vec![], ""),
            (vec![pod(1, 19, 3, 15)], vec![], "restarts"),
            (vec![pod(11, 25, 0, 0)], vec![], "unready"),
            (vec![pod(24, 25, 0, 0)], vec![], ""),
            (vec![json!({"metadata": {"name": "pending"}})], vec![], "unready"),
            (vec![fine.clone()], vec![warning("Unhealthy", "p", 25)], "such as Unhealthy"),
            (
                vec![fine.clone()],
                vec![warning("Unhealthy", "p", 12), warning("Unhealthy", "other", 25)],
                "",
            ),
            (vec![fine.clone()], vec![warning("DNSConfigForming", "p", 25)], ""),
        ] {
            let workload = json!({"metadata": {"uid": "w"}});
            let found = bounds.exceeded(&workload, &pods, &events, window).unwrap_or_default();
            assert!(
                found.contains(want) && found.is_empty() == want.is_empty(),
                "{pods:?} {events:?}: {found}"
            );
        }
    }
}
