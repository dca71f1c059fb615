//! The built-in `scheduled` predicate: a binding is synced only once its scheduler has seen its present generation.

use moorline_sdk::json::Json;
use moorline_sdk::predicate::{Binding, Predicate, Timing};
use moorline_sdk::{NoSettings, Result};

const DEFAULT_SCHEDULER: &str = "default-scheduler";

struct Scheduled;

impl Predicate for Scheduled {
    type Settings = NoSettings;

    fn new(_: NoSettings) -> Result<Self> {
        Ok(Self)
    }

    fn may_sync(&self, binding: &Binding, _now: u64) -> Result<Timing> {
        let field = |path: &[&str]| binding.object.json().at(path).filter(|value| !value.is_null());
        let generation = field(&["metadata", "generation"]);
        if generation.is_some() && generation == field(&["status", "schedulerObservedGeneration"]) {
            return Ok(Timing::Proceed("it is scheduled".into()));
        }
        // No scheduler looks at either of these, so they would wait for ever.
        if binding.is_terminating() {
            return Ok(Timing::Proceed("it is being deleted".into()));
        }
        if field(&["spec", "placement"]).is_none() {
            return Ok(Timing::Proceed("it follows the bindings that require it".into()));
        }
        let scheduler = field(&["spec", "schedulerName"]).and_then(Json::as_str);
        let scheduler =
            scheduler.as_deref().filter(|name| !name.is_empty()).unwrap_or(DEFAULT_SCHEDULER);
        let waiting = format!("waiting for scheduler `{scheduler}`");
        Ok(Timing::hold(match field(&["status", "conditions"]).and_then(failure) {
            Some(message) => format!("{waiting}: {message}"),
            None => waiting,
        }))
    }
}

/// The message of a `Scheduled` condition that is false.
fn failure(conditions: Json<'_>) -> Option<String> {
    let has =
        |condition: Json<'_>, key, text| condition.get(key).is_some_and(|value| value.is_str(text));
    let failed = conditions
        .elements()
        .find(|&it| has(it, "type", "Scheduled") && has(it, "status", "False"))?;
    Some(failed.str("message")?.into_owned()).filter(|message| !message.is_empty())
}

moorline_sdk::export_predicate!(Scheduled);

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_binding_that_a_scheduler_owes_an_answer_is_held() {
        let second = json!({"generation": 2});
        let placed = json!({"placement": {}});
        let seen = |generation| json!({"schedulerObservedGeneration": generation});
        let said = |status| {
            json!({"conditions": [
            {"type": "FullyApplied", "status": "False", "message": "other"},
            {"type": "Scheduled", "status": status, "message": "0/2 members fit"}]})
        };
        let waiting = Some("waiting for scheduler `default-scheduler`");
        for (case, metadata, spec, status, held) in [
            ("caught up", &second, &placed, seen(2), None),
            ("behind", &second, &placed, seen(1), waiting),
            ("ahead, as after a restore", &second, &placed, seen(20), waiting),
            ("never seen", &second, &placed, json!(null), waiting),
            ("no numbers at all", &json!({}), &placed, json!({}), waiting),
            ("an earlier success", &second, &placed, said("True"), waiting),
            (
                "a failure",
                &second,
                &placed,
                said("False"),
                Some("waiting for scheduler `default-scheduler`: 0/2 members fit"),
            ),
            (
                "another scheduler",
                &second,
                &json!({"placement": {}, "schedulerName": "mine"}),
                seen(1),
                Some("waiting for scheduler `mine`"),
            ),
            (
                "terminating",
                &json!({"generation": 2, "deletionTimestamp": "2030-01-01T00:00:00Z"}),
                &placed,
                seen(1),
                None,
            ),
            ("only a dependency", &second, &json!({"requiredBy": [{}]}), json!({}), None),
            (
                "also a dependency",
                &second,
                &json!({"requiredBy": [{}], "placement": {}}),
                seen(1),
                waiting,
            ),
        ] {
            let binding = json!({"metadata": metadata, "spec": spec, "status": status});
            let timing = Scheduled.may_sync(&Binding::from_json(binding.to_string()), 0).unwrap();
            match held {
                Some(reason) => assert_eq!(timing, Timing::hold(reason), "{case}"),
                None => assert!(matches!(timing, Timing::Proceed(_)), "{case}: {timing:?}"),
            }
        }
    }
}
