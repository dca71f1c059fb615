//! Puts members in waves, and tells whether the waves before a member have been healthy for long enough.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use moorline_sdk::json::Json;
use moorline_sdk::predicate::{Binding, Timing};
use moorline_sdk::{Member, MemberSelector, Result};
use serde::{Deserialize, Deserializer};

#[derive(Deserialize)]
#[serde(expecting = "a wave with `values` or a `selector`")]
pub struct WaveSettings {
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
pub struct Soak(pub SignedDuration);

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

pub struct Waves(Vec<Wave>);

/// A member of the placement.
pub struct Placed<'a> {
    /// From 0.
    pub wave: usize,
    pub name: &'a str,
    /// Since when it has been healthy at the present version, or what it is instead.
    pub healthy_since: Result<Timestamp, &'static str>,
}

impl Waves {
    /// `label` is the one that the waves' `values` are of, and `soak` is for those that name none.
    pub fn new(label: Option<String>, soak: Soak, waves: Vec<WaveSettings>) -> Result<Self> {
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
        waves.collect::<Result<_>>().map(Self)
    }

    pub fn soaks(&self) -> impl Iterator<Item = SignedDuration> {
        self.0.iter().map(|wave| wave.soak.0)
    }

    /// The first wave that matches. Members of no wave go last.
    pub fn wave_of(&self, member: &Member) -> usize {
        self.0.iter().position(|wave| wave.members.matches(member)).unwrap_or(self.0.len())
    }

    /// In order of wave and name.
    pub fn placed<'a>(&self, binding: &Binding, members: &'a [Member]) -> Vec<Placed<'a>> {
        let statuses = binding.object.json().at(&["status", "aggregatedStatus"]);
        let statuses = statuses.into_iter().flat_map(Json::elements);
        let statuses: BTreeMap<_, _> =
            statuses.filter_map(|status| Some((status.str("clusterName")?, status))).collect();
        let mut placed = Vec::from_iter(members.iter().map(|member| Placed {
            wave: self.wave_of(member),
            name: &member.name,
            healthy_since: healthy_since(statuses.get(member.name.as_str()).copied()),
        }));
        placed.sort_unstable_by_key(|it| (it.wave, it.name));
        placed
    }

    /// Whether a member of the wave `own` may be written.
    pub fn timing(&self, own: usize, placed: &[Placed], now: u64) -> Result<Timing> {
        let mut soaks = Vec::new();
        for earlier in placed.iter().filter(|it| it.wave < own) {
            match earlier.healthy_since {
                Ok(since) => {
                    soaks.push((since.saturating_add(self.0[earlier.wave].soak.0)?, earlier))
                }
                Err(state) => return Ok(Timing::hold(earlier.waiting(state))),
            }
        }
        let Some((end, last)) = soaks.into_iter().max_by_key(|(end, _)| *end) else {
            return Ok(Timing::Proceed("no wave comes before it".into()));
        };
        Ok(match u64::try_from(end.as_millisecond()) {
            Ok(time) if time > now => {
                Timing::hold_until(time, last.waiting(&format!("soaks until {end}")))
            }
            _ => Timing::Proceed("the earlier waves are healthy".into()),
        })
    }
}

impl Placed<'_> {
    /// The reason of a hold.
    pub fn waiting(&self, state: &str) -> String {
        format!("waiting for wave {}: {} {state}", self.wave + 1, self.name)
    }
}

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
