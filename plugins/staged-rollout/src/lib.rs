//! The built-in `staged-rollout` predicate: a member is written once the earlier waves have proved the change.

use moorline_sdk::predicate::{Binding, Predicate, Timing};
use moorline_sdk::{Member, Result};
use moorline_waves::{Soak, WaveSettings, Waves};
use serde::Deserialize;

#[derive(Deserialize)]
struct Settings {
    /// The label that the waves' `values` are of.
    label: Option<String>,
    #[serde(default)]
    soak: Soak,
    waves: Vec<WaveSettings>,
}

struct StagedRollout(Waves);

impl Predicate for StagedRollout {
    type Settings = Settings;

    fn new(Settings { label, soak, waves }: Settings) -> Result<Self> {
        Waves::new(label, soak, waves).map(Self)
    }

    fn may_write(
        &self,
        binding: &Binding,
        member: &Member,
        placed: &[Member],
        now: u64,
    ) -> Result<Timing> {
        if binding.is_terminating() {
            return Ok(Timing::Proceed("it is being deleted".into()));
        }
        self.0.timing(self.0.wave_of(member), &self.0.placed(binding, placed), now)
    }
}

moorline_sdk::export_predicate!(StagedRollout);

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const MINUTE: u64 = 60_000;

    fn rollout(settings: &Value) -> Result<StagedRollout> {
        StagedRollout::new(moorline_sdk::parse_settings(&settings.to_string())?)
    }

    fn healthy(name: &str, minute: u8) -> Value {
        let since = format!("1970-01-01T00:{minute:02}:00Z");
        json!({"clusterName": name, "upToDate": true, "health": "Healthy", "healthySince": since})
    }

    /// Asks at minute 30. The canaries `a` and `b` soak for 20 minutes, `eu` for 5, and `rest` is in no wave.
    fn ask(name: &str, placed: &[&str], binding: Value) -> Timing {
        let waves =
            json!([{"values": ["canary"], "soak": "20m"}, {"selector": {"names": ["eu", "a"]}}]);
        let rollout = rollout(&json!({"label": "stage", "soak": "5m", "waves": waves})).unwrap();
        let member = |name: &str| {
            Member::new(name, if name.len() == 1 { &[("stage", "canary")] } else { &[] })
        };
        let placed: Vec<_> = placed.iter().copied().map(member).collect();
        let binding = Binding::from_json(binding.to_string());
        rollout.may_write(&binding, &member(name), &placed, 30 * MINUTE).unwrap()
    }

    #[test]
    fn a_member_waits_for_every_placed_member_of_every_earlier_wave() {
        let first = "no wave comes before it";
        let go = "the earlier waves are healthy";
        let [first, go] = [first, go].map(|reason| Timing::Proceed(reason.into()));
        let hold = |state| Timing::hold(format!("waiting for wave {state}"));
        let soak = |minute, wave, name| {
            let reason =
                format!("waiting for wave {wave}: {name} soaks until 1970-01-01T00:{minute}:00Z");
            Timing::hold_until(minute * MINUTE, reason)
        };
        let a = healthy("a", 0);
        let b = healthy("b", 10);
        let b_is = |health| json!({"clusterName": "b", "upToDate": true, "health": health});
        let old = json!({"clusterName": "b", "applied": true, "health": "Healthy"});
        for (case, name, statuses, want) in [
            ("a wave goes together", "b", json!(null), first),
            ("nothing is written yet", "eu", json!(null), hold("1: a is not up to date")),
            ("healthy at the old version", "eu", json!([a, old]), hold("1: b is not up to date")),
            ("unhealthy", "eu", json!([a, b_is("Unhealthy")]), hold("1: b is unhealthy")),
            ("unknown", "eu", json!([a, b_is("Unknown")]), hold("1: b is not known to be healthy")),
            ("no time", "eu", json!([a, b_is("Healthy")]), hold("1: b is not known to be healthy")),
            ("soaked this moment", "eu", json!([a, b]), go.clone()),
            (
                "the last soak counts",
                "eu",
                json!([healthy("a", 15), healthy("b", 12)]),
                soak(35, 1, "a"),
            ),
            ("no wave goes last", "rest", json!([a, b]), hold("2: eu is not up to date")),
            ("the default soak", "rest", json!([a, b, healthy("eu", 28)]), soak(33, 2, "eu")),
            ("all are done", "rest", json!([a, b, healthy("eu", 25)]), go),
            (
                "a canary relapses",
                "rest",
                json!([a, b_is("Unhealthy"), healthy("eu", 0)]),
                hold("1: b is unhealthy"),
            ),
        ] {
            let binding = json!({"status": {"aggregatedStatus": statuses}});
            assert_eq!(ask(name, &["rest", "eu", "b", "a"], binding), want, "{case}");
        }
    }

    #[test]
    fn an_empty_wave_and_a_deletion_wait_for_nothing() {
        let deleted = json!({"metadata": {"deletionTimestamp": "1970-01-01T00:00:00Z"}});
        assert!(matches!(ask("eu", &["eu"], json!({})), Timing::Proceed(_)));
        assert!(matches!(ask("eu", &["a", "eu"], deleted), Timing::Proceed(_)));
    }

    #[test]
    fn a_mistake_is_named() {
        for (settings, want) in [
            (json!({}), "missing field `waves`"),
            (json!({"waves": []}), "`waves` is empty"),
            (json!({"waves": ["canary"]}), "expected a wave with `values` or a `selector`"),
            (json!({"waves": [{"selector": {}}, {}]}), "`waves[1]`: give it either"),
            (json!({"label": "a", "waves": [{"selector": {}, "values": ["a"]}]}), "give it either"),
            (json!({"waves": [{"values": ["a"]}]}), "set `label`"),
            (json!({"label": "a", "waves": [{"values": []}]}), "`values` is empty"),
            (json!({"waves": [{"selector": {"stage": "a"}}]}), "unknown setting"),
            (json!({"soak": "soon", "waves": []}), "`soak`: `soon` is not a duration"),
            (json!({"waves": [{"selector": {}, "soak": "-5m"}]}), "`waves[0].soak`: `-5m` is not"),
        ] {
            let error = rollout(&settings).err().unwrap().to_string();
            assert!(error.contains(want), "{settings}: {error}");
        }
    }
}
