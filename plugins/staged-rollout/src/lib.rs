//! The built-in `staged-rollout` predicate: a member is written once the earlier waves have proved the change.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use moorline_sdk::json::Json;
use moorline_sdk::predicate::{Binding, Predicate, Timing};
use moorline_sdk::{Member, MemberSelector, Result};
use serde::{Deserialize, Deserializer};

#[derive(Deserialize)]
struct Settings {
    /// The label that the waves' `values` are of.
    label: Option<String>,
    #[serde(default)]
    soak: Soak,
    waves: Vec<WaveSettings>,
}

#[derive(Deserialize)]
#[serde(expecting = "a wave with `values` or a `selector`")]
struct WaveSettings {
    #[serde(default, deserialize_with = "moorline_sdk::written")]
    values: Option<Vec<String>>,
    selector: Option<MemberSelector>,
    #[serde(default, deserialize_with = "not_null")]
    soak: Option<Soak>,
}

/// `soak:` with nothing after it must not pass for the default.
fn not_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Soak>, D::Error> {
    Soak::deserialize(deserializer).map(Some)
}

/// How long a wave must have been healthy before the later ones go.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "String")]
struct Soak(SignedDuration);

impl TryFrom<String> for Soak {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let soak = text.parse().ok().filter(|soak: &SignedDuration| !soak.is_negative());
        soak.map(Self)
            .ok_or_else(|| format!("`{text}` is not a duration; write it as 90s, 10m or 36h"))
    }
}

struct Wave {
    members: MemberSelector,
    soak: Soak,
}

struct StagedRollout {
    waves: Vec<Wave>,
}

impl Predicate for StagedRollout {
    type Settings = Settings;

    fn new(Settings { label, soak, waves }: Settings) -> Result<Self> {
        if waves.is_empty() {
            return Err("`waves` is empty; list at least one".into());
        }
        let waves = waves.into_iter().enumerate().map(|(index, wave)| {
            let mistake = |cause| Err(format!("setting `waves[{index}]`: {cause}").into());
            let members = match (wave.selector, wave.values, &label) {
                (Some(selector), None, _) => selector,
                (None, Some(values), _) if values.is_empty() => {
                    return mistake("`values` is empty; list at least one");
                }
                (None, Some(values), Some(label)) => MemberSelector::label_in(label, values),
                (None, Some(_), None) => {
                    return mistake(
                        "it has `values`, so set `label` to the label that they are of",
                    );
                }
                _ => return mistake("give it either `values` or a `selector`"),
            };
            Ok(Wave { members, soak: wave.soak.unwrap_or(soak) })
        });
        Ok(Self { waves: waves.collect::<Result<_>>()? })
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
        let own = self.wave_of(member);
        let earlier = placed.iter().map(|other| (self.wave_of(other), other.name.as_str()));
        let mut earlier: Vec<_> = earlier.filter(|&(wave, _)| wave < own).collect();
        earlier.sort_unstable();
        let statuses = binding.object.json().at(&["status", "aggregatedStatus"]);
        let statuses = statuses.into_iter().flat_map(Json::elements);
        let statuses: BTreeMap<_, _> =
            statuses.filter_map(|status| Some((status.str("clusterName")?, status))).collect();
        let waiting =
            |wave, name, state: &str| format!("waiting for wave {}: {name} {state}", wave + 1);

        let mut soaks = Vec::new();
        for (wave, name) in earlier {
            match healthy_since(statuses.get(name).copied()) {
                Ok(since) => {
                    soaks.push((since.saturating_add(self.waves[wave].soak.0)?, wave, name))
                }
                Err(state) => return Ok(Timing::hold(waiting(wave, name, state))),
            }
        }
        let Some((end, wave, name)) = soaks.into_iter().max() else {
            return Ok(Timing::Proceed("no wave comes before it".into()));
        };
        Ok(match u64::try_from(end.as_millisecond()) {
            Ok(time) if time > now => {
                Timing::hold_until(time, waiting(wave, name, &format!("soaks until {end}")))
            }
            _ => Timing::Proceed("the earlier waves are healthy".into()),
        })
    }
}

impl StagedRollout {
    /// The first wave that matches. Members of no wave go last.
    fn wave_of(&self, member: &Member) -> usize {
        self.waves.iter().position(|wave| wave.members.matches(member)).unwrap_or(self.waves.len())
    }
}

/// Since when a member has been healthy at the present version, or what it is instead.
fn healthy_since(status: Option<Json<'_>>) -> Result<Timestamp, &'static str> {
    let is_up_to_date = |status: &Json<'_>| status.get("upToDate") == Some(Json::new(b"true"));
    let status = status.filter(is_up_to_date).ok_or("is not up to date")?;
    match status.str("health").as_deref() {
        Some("Healthy") => status.str("healthySince").and_then(|time| time.parse().ok()),
        Some("Unhealthy") => return Err("is unhealthy"),
        _ => None,
    }
    .ok_or("is not known to be healthy")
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
