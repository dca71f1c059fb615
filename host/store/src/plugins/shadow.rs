//! Plugins in shadow mode: they are asked, and what they would have done is noted in place of being done.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::time::Instant;

use moorline_core::object::Object;
use moorline_core::text;
use moorline_sandbox::CallError;
use parking_lot::Mutex;
use serde_json::Value;

const MAX_SAMPLES: usize = 10;
const MAX_PATHS: usize = 5;
/// After a call that ran out of time, a plugin is left out for this many times as long, so that it delays little.
const PAUSE_FACTOR: u32 = 20;

#[derive(Default)]
pub struct Shadow {
    /// The oldest first.
    samples: Mutex<VecDeque<String>>,
    paused_until: Mutex<Option<Instant>>,
}

impl Shadow {
    pub fn samples(&self) -> Vec<String> {
        self.samples.lock().iter().cloned().collect()
    }

    pub fn is_paused(&self) -> bool {
        self.paused_until.lock().is_some_and(|time| time > Instant::now())
    }

    /// The same thing is often asked about again, and must not crowd out the others.
    pub fn note(&self, sample: &str) {
        let sample = text::printable(sample);
        let mut samples = self.samples.lock();
        samples.retain(|held| *held != sample);
        if samples.len() == MAX_SAMPLES {
            samples.pop_front();
        }
        samples.push_back(sample);
    }

    pub fn note_failure(&self, subject: &str, error: &CallError) {
        if let CallError::TimedOut(limit) = error {
            *self.paused_until.lock() =
                Instant::now().checked_add(limit.saturating_mul(PAUSE_FACTOR));
        }
        self.note(&format!("{subject}: would fail: {error}"));
    }

    /// A sample names fields, but has no value.
    pub fn note_filtering(
        &self,
        member: &str,
        [before, after]: [&Object; 2],
        outcome: Result<ControlFlow<()>, CallError>,
    ) {
        let id = before.identity();
        let subject = || format!("{} in {member}", title(&id.kind, &id.namespace, &id.name));
        match outcome {
            Err(error) => self.note_failure(&subject(), &error),
            Ok(ControlFlow::Break(())) => self.note(&format!("{}: would be dropped", subject())),
            Ok(_) if before.json() == after.json() => {}
            Ok(_) => {
                let [before, after] =
                    [before, after].map(|it| serde_json::from_slice(it.json()).unwrap_or_default());
                let paths = differences("", &before, &after);
                if !paths.is_empty() {
                    let paths =
                        text::some_of(paths.iter().map(|it| it.trim_start_matches('.')), MAX_PATHS);
                    self.note(&format!("{}: would change {paths}", subject()));
                }
            }
        }
    }
}

pub fn title(kind: &str, namespace: &str, name: &str) -> String {
    let slash = if namespace.is_empty() { "" } else { "/" };
    format!("{kind} {namespace}{slash}{name}")
}

fn differences(path: &str, before: &Value, after: &Value) -> Vec<String> {
    match (before, after) {
        _ if before == after => Vec::new(),
        (Value::Object(one), Value::Object(other)) => {
            let keys = one.keys().chain(other.keys().filter(|key| !one.contains_key(*key)));
            keys.flat_map(|key| differences(&format!("{path}.{key}"), &before[key], &after[key]))
                .collect()
        }
        (Value::Array(one), Value::Array(other)) if one.len() == other.len() => (0..one.len())
            .flat_map(|index| differences(&format!("{path}[{index}]"), &one[index], &other[index]))
            .collect(),
        _ => vec![path.into()],
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_latest_distinct_samples_are_kept() {
        let shadow = Shadow::default();
        (0..12).chain([5; 20]).for_each(|number| shadow.note(&number.to_string()));
        assert_eq!(shadow.samples().join(" "), "2 3 4 6 7 8 9 10 11 5");
    }

    #[test]
    fn only_a_call_that_runs_out_of_time_pauses_the_plugin() {
        let shadow = Shadow::default();
        shadow.note_failure("a", &CallError::Failed("no".into()));
        assert!(!shadow.is_paused());
        shadow.note_failure("a", &CallError::TimedOut(Duration::from_secs(3600)));
        assert!(shadow.is_paused());
    }

    #[test]
    fn a_difference_is_named_by_its_path() {
        let before = json!({"a": [{"b": 1, "c": 1}], "d": [1], "e": 1});
        let after = json!({"a": [{"b": 2, "c": 1}], "d": [], "f": 1});
        assert_eq!(differences("", &before, &after), [".a[0].b", ".d", ".e", ".f"]);
    }
}
