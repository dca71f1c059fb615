//! The built-in `canary-analysis` predicate: a member is written once the pods of the earlier waves have run well.

mod analysis;

use jiff::{SignedDuration, Timestamp};
use moorline_sdk::lookup::{self, Lookup};
use moorline_sdk::predicate::{Binding, Predicate, Timing};
use moorline_sdk::{GroupKind, Header, LabelSelector, Member, Object, Result};
use moorline_waves::{Placed, Soak, WaveSettings, Waves};
use serde::Deserialize;
use serde_json::Value;

use self::analysis::{Bounds, Window};

/// The host's clock, in milliseconds, when it released this version to the member.
const REVISION: &str = "moorline.io/revision";
const KINDS: [(&str, &str); 5] = [
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("apps", "DaemonSet"),
    ("argoproj.io", "Rollout"),
    ("apps.kruise.io", "CloneSet"),
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings {
    label: Option<String>,
    #[serde(default = "default_soak")]
    soak: Soak,
    waves: Vec<WaveSettings>,
    #[serde(default)]
    max_restarts: u64,
    #[serde(default)]
    max_unready: usize,
    #[serde(default)]
    max_warnings: u64,
    #[serde(default)]
    ignore_reasons: Vec<String>,
}

fn default_soak() -> Soak {
    Soak(SignedDuration::from_mins(5))
}

struct CanaryAnalysis {
    waves: Waves,
    bounds: Bounds,
}

impl Predicate for CanaryAnalysis {
    type Settings = Settings;

    fn matches() -> Vec<GroupKind> {
        KINDS.map(|(group, kind)| GroupKind::new(group, kind)).into()
    }

    fn new(settings: Settings) -> Result<Self> {
        let Settings {
            label,
            soak,
            waves,
            max_restarts,
            max_unready,
            max_warnings,
            ignore_reasons,
        } = settings;
        let waves = Waves::new(label, soak, waves)?;
        if waves.soaks().any(|soak| soak.is_zero()) {
            return Err(
                "a `soak` of 0 leaves nothing to analyse; lengthen it, or use `staged-rollout`"
                    .into(),
            );
        }
        Ok(Self {
            waves,
            bounds: Bounds { max_restarts, max_unready, max_warnings, ignore_reasons },
        })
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
        let own = self.waves.wave_of(member);
        let placed = self.waves.placed(binding, placed);
        for earlier in placed.iter().filter(|it| it.wave < own) {
            let Ok(healthy_since) = earlier.healthy_since else { break };
            // What can change by itself is a hold, and not a failure.
            let problem = match self.analyse(&binding.template, earlier, healthy_since, &placed) {
                Err(error)
                    if matches!(error.downcast_ref(), Some(lookup::Error::Unavailable(_))) =>
                {
                    Some(format!("cannot be analysed: {error}"))
                }
                problem => problem?,
            };
            if let Some(problem) = problem {
                return Ok(Timing::hold(earlier.waiting(&problem)));
            }
        }
        self.waves.timing(own, &placed, now)
    }
}

impl CanaryAnalysis {
    /// What is out of bounds in one member.
    fn analyse(
        &self,
        template: &Header,
        canary: &Placed,
        healthy_since: Timestamp,
        placed: &[Placed],
    ) -> Result<Option<String>> {
        let Some(workload) = workload_in(canary.name, template).get(&template.name)? else {
            return Ok(Some("cannot be analysed: the mirror does not have the workload".into()));
        };
        let released = released_at(&workload).unwrap_or(healthy_since);
        // It passed then. A restart months later must not keep the version from a new member.
        let later = placed.iter().find(|it| it.wave > canary.wave && it.healthy_since.is_ok());
        let follower = later.and_then(|it| {
            workload_in(it.name, template).metadata_only().get(&template.name).ok()?
        });
        if follower.and_then(|it| released_at(&it)).is_some_and(|time| time > released) {
            return Ok(None);
        }
        let workload: Value = workload.parse()?;
        let selector = LabelSelector::deserialize(&workload["spec"]["selector"])
            .map_err(|_| "the workload has no `spec.selector` to find its pods by")?;
        let all = |lookup: Lookup| -> Result<Vec<Value>> {
            lookup.namespace(&template.namespace).list()?.iter().map(Object::parse).collect()
        };
        let pods = all(Lookup::member(canary.name, "v1", "Pod").labels(&selector.to_text()?))?;
        let events = match self.bounds.ignore_reasons.iter().any(|reason| reason == "*") {
            true => Vec::new(),
            false => all(Lookup::member(canary.name, "v1", "Event"))?,
        };
        Ok(self.bounds.exceeded(&workload, &pods, &events, Window { released, healthy_since }))
    }
}

fn workload_in(member: &str, Header { group, version, kind, namespace, .. }: &Header) -> Lookup {
    Lookup::member(member, &format!("{group}/{version}"), kind).namespace(namespace)
}

fn released_at(workload: &Object) -> Option<Timestamp> {
    Timestamp::from_millisecond(workload.annotation(REVISION)?.parse().ok()?).ok()
}

moorline_sdk::export_predicate!(CanaryAnalysis);
