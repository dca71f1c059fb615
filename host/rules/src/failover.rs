//! The part of a policy that says when its templates leave a member by themselves.

use std::time::Duration;

use serde_json::Value;

use crate::placement::Toleration;
use crate::shape::{Faults, api_types, api_words, each};

/// On a policy or a Bundle: how long a preferred member must have been healthy before its templates return.
pub const FAILBACK: &str = "moorline.io/failback";
pub const NOT_READY: &str = "cluster.karmada.io/not-ready";
pub const UNREACHABLE: &str = "cluster.karmada.io/unreachable";
pub const DEFAULT_TOLERATION: Duration = Duration::from_secs(300);
const DEFAULT_GRACE_SECONDS: i32 = 600;
pub const DEFAULT_GRACE: Duration = Duration::from_secs(DEFAULT_GRACE_SECONDS as u64);
const MAX_STATE_RULES: usize = 32;

api_types! {
    /// Moves templates off a member that has failed.
    pub struct Failover {
        /// How a member that has failed, or has a NoExecute taint, is left.
        pub cluster: Option<ClusterFailover>,
        /// Also leaves a healthy member in which the workload is degraded.
        pub application: Option<ApplicationFailover>,
    }

    /// How a failed member is left.
    pub struct ClusterFailover {
        /// Gracefully (the default) removes the old copy once the new one is healthy. Directly never runs two.
        pub purge_mode: PurgeMode,
        /// What the new copy is told of the old one.
        pub state_preservation: Option<StatePreservation>,
    }

    /// When and how a degraded workload moves.
    pub struct ApplicationFailover {
        /// When it moves.
        pub decision_conditions: DecisionConditions,
        /// Gracefully (the default), Directly, or Never, which keeps the old copy until a person lets it go.
        pub purge_mode: PurgeMode,
        /// After this long, an old copy that serves nothing goes even if the new one is not healthy. 600 by default.
        pub grace_period_seconds: Option<i32>,
        /// What the new copy is told of the old one.
        pub state_preservation: Option<StatePreservation>,
    }

    /// When a degraded workload moves.
    pub struct DecisionConditions {
        /// How long it must have been degraded. 300 by default.
        pub toleration_seconds: Option<i32>,
    }

    /// Labels for the new copy, from the status of the old one.
    pub struct StatePreservation {
        /// One for each label.
        pub rules: Vec<StateRule>,
    }

    /// One label of the new copy.
    pub struct StateRule {
        /// Its key.
        pub alias_label_name: String,
        /// Where its value is in the old copy's status, such as {.jobStatus.jobId}.
        pub json_path: String,
    }
}

api_words! {
    #[derive(Default)]
    pub enum PurgeMode { #[default] Gracefully, Directly, Never }
}

impl Failover {
    /// Whether no move of any cause may run two copies.
    pub fn is_exclusive(&self) -> bool {
        let of_application = self.application.as_ref().map(|it| it.purge_mode);
        self.cluster.as_ref().map(|it| it.purge_mode).or(of_application)
            == Some(PurgeMode::Directly)
    }

    /// How long a workload may be degraded, or its pods unschedulable.
    pub fn toleration(&self) -> Duration {
        let seconds =
            self.application.as_ref().and_then(|it| it.decision_conditions.toleration_seconds);
        seconds.map_or(DEFAULT_TOLERATION, |it| Duration::from_secs(it.unsigned_abs().into()))
    }

    /// How long a new copy has to become healthy.
    pub fn grace(&self) -> Duration {
        let seconds = self.application.as_ref().and_then(|it| it.grace_period_seconds);
        seconds.map_or(DEFAULT_GRACE, |it| Duration::from_secs(it.unsigned_abs().into()))
    }

    pub(crate) fn check(&self, preserves_resources: bool, faults: &mut Faults) {
        let modes = [
            ("cluster", self.cluster.as_ref().map(|it| (it.purge_mode, &it.state_preservation))),
            (
                "application",
                self.application.as_ref().map(|it| (it.purge_mode, &it.state_preservation)),
            ),
        ];
        for (part, (mode, state)) in modes.into_iter().filter_map(|(part, it)| Some((part, it?))) {
            let path = format!("spec.failover.{part}");
            let problem = match mode {
                PurgeMode::Never if part == "cluster" => "must be Gracefully or Directly",
                PurgeMode::Directly if preserves_resources => {
                    "cannot be Directly with preserveResourcesOnDeletion, which would leave the old copy running"
                }
                _ => "",
            };
            faults.require(problem.is_empty(), &format!("{path}.purgeMode"), problem);
            state
                .iter()
                .for_each(|it| it.check(&format!("{path}.statePreservation.rules"), faults));
        }
        let Some(application) = &self.application else { return };
        faults.require(
            application.decision_conditions.toleration_seconds.is_none_or(|it| it >= 0),
            "spec.failover.application.decisionConditions.tolerationSeconds",
            "must not be negative",
        );
        faults.require(
            application
                .grace_period_seconds
                .is_none_or(|it| it > 0 && application.purge_mode == PurgeMode::Gracefully),
            "spec.failover.application.gracePeriodSeconds",
            "must be above 0, and is only for purgeMode Gracefully",
        );
    }
}

impl ApplicationFailover {
    pub fn grace_seconds(&self) -> Option<i32> {
        let seconds = self.grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS);
        (self.purge_mode == PurgeMode::Gracefully).then_some(seconds)
    }
}

impl StatePreservation {
    fn check(&self, path: &str, faults: &mut Faults) {
        let count = format!("must have 1 to {MAX_STATE_RULES} entries");
        faults.require((1..=MAX_STATE_RULES).contains(&self.rules.len()), path, &count);
        for (path, rule) in each(path, &self.rules) {
            let (prefix, name) =
                rule.alias_label_name.split_once('/').unwrap_or(("a", &rule.alias_label_name));
            faults.require(
                !name.is_empty()
                    && is_label_value(name)
                    && prefix.split('.').all(|it| !it.is_empty() && is_label_value(it)),
                &format!("{path}.aliasLabelName"),
                "must be a label's key",
            );
            faults.require(
                rule.path().is_some(),
                &format!("{path}.jsonPath"),
                "must be one path in braces, such as {.jobId}",
            );
        }
    }
}

impl StateRule {
    /// Without its braces.
    pub fn path(&self) -> Option<&str> {
        let inner = self.json_path.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
        (inner.starts_with(['.', '[']) && !inner.contains('}')).then_some(inner)
    }
}

pub fn is_label_value(text: &str) -> bool {
    let marks = ['-', '_', '.'];
    text.len() <= 63
        && text.chars().all(|it| it.is_ascii_alphanumeric() || marks.contains(&it))
        && !text.starts_with(marks)
        && !text.ends_with(marks)
}

/// A toleration that just misses a failed member's taint would leave the default in force.
pub(crate) fn check_tolerations(tolerations: &[Toleration], faults: &mut Faults) {
    for (path, toleration) in each("spec.placement.clusterTolerations", tolerations) {
        let key = toleration.key.replace("node.kubernetes.io/", "cluster.karmada.io/");
        let meant = [NOT_READY, UNREACHABLE]
            .into_iter()
            .find(|it| strsim::damerau_levenshtein(&key, it) <= 2);
        let Some(meant) = meant else { continue };
        faults.require(
            toleration.key == meant,
            &format!("{path}.key"),
            &format!("matches no taint; did you mean {meant}?"),
        );
        faults.require(
            toleration.toleration_seconds.is_none()
                || ["", "NoExecute"].contains(&toleration.effect.as_str()),
            &format!("{path}.effect"),
            "must be NoExecute for tolerationSeconds to count",
        );
    }
}

pub(crate) fn failback(policy: &Value, faults: &mut Faults) -> Option<Duration> {
    for place in ["annotations", "labels"] {
        for key in policy["metadata"][place].as_object().into_iter().flat_map(|it| it.keys()) {
            faults.require(
                strsim::damerau_levenshtein(key, FAILBACK) > 2
                    || (place, key.as_str()) == ("annotations", FAILBACK),
                &format!("metadata.{place}.{key}"),
                &format!("has no effect; did you mean the annotation {FAILBACK}?"),
            );
        }
    }
    let written = policy["metadata"]["annotations"].get(FAILBACK)?;
    let parsed = written.as_str().and_then(|it| it.parse::<jiff::SignedDuration>().ok());
    let duration = parsed.and_then(|it| Duration::try_from(it).ok()).filter(|it| !it.is_zero());
    faults.require(
        duration.is_some(),
        &format!("the annotation {FAILBACK}"),
        "must be a duration above 0, such as 10m",
    );
    duration
}

/// Whether a copy's reflected status says that its controller has given up on the present version.
pub fn has_given_up(status: &Value) -> bool {
    let says = |it: &Value| match it["type"].as_str() {
        Some("Progressing") => {
            it["status"] == "False" && it["reason"] == "ProgressDeadlineExceeded"
        }
        Some("Stalled") => it["status"] == "True",
        _ => false,
    };
    crate::json::items(status, "/conditions").iter().any(says)
}

/// Whether a copy's reflected status shows pods of two versions, or a controller at work.
pub fn is_rolling_out(status: &Value) -> bool {
    let is_behind = |updated: &str, all: &str| {
        status[updated].as_u64().is_some_and(|it| Some(it) < status[all].as_u64())
    };
    is_behind("updatedReplicas", "replicas")
        || is_behind("updatedNumberScheduled", "desiredNumberScheduled")
        || crate::conditions::is_true(status, "Reconciling")
}
