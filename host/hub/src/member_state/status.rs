//! Each member as a `PediaCluster` object, with Clusterpedia's conditions and per-resource states.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use moorline_client::connection::Failure;
use moorline_core::condition::Condition;
use moorline_core::resource::{ResourceInfo, pediaclusters, timestamp};
use moorline_store::local_objects::{LocalObjects, column};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Fleet, Member, Phase, State, Stream};

/// Bounds the work of publishing while hundreds of streams start.
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub apiserver: String,
    pub version: String,
    /// Among several hosts, the one that mirrors it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub host: String,
    pub conditions: Vec<Condition>,
    pub sync_resources: Vec<GroupStatus>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct GroupStatus {
    pub group: String,
    pub resources: Vec<ResourceStatus>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceStatus {
    pub name: String,
    pub kind: String,
    pub namespaced: bool,
    pub sync_conditions: Vec<SyncCondition>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SyncCondition {
    pub version: String,
    pub storage_version: String,
    pub status: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub initial_list_phase: bool,
    pub last_transition_time: String,
}

/// A member in one line.
#[derive(Serialize)]
pub struct Summary {
    pub state: SummaryState,
    #[serde(flatten)]
    pub details: Option<SummaryDetails>,
}

/// The worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SummaryState {
    Unreachable,
    Failing,
    Starting,
    Ready,
}

#[derive(Serialize)]
pub struct SummaryDetails {
    pub problem: Option<String>,
    pub version: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub resources: usize,
    /// How many of those are in step.
    pub synced: usize,
}

impl Summary {
    pub fn of(member: &Member) -> Self {
        let failing = member.streams.values().map(|it| (it, sync_condition(it).message));
        let mut failing = failing.filter(|(_, message)| !message.is_empty());
        let unmet = conditions(member).into_iter().rev().skip(1).find(|it| it.status == "False");
        let is_starting = matches!(member.state, State::Connecting | State::Healthy)
            && member.trouble.is_none()
            && member.refusal.is_none();
        let problem = unmet.filter(|_| !is_starting).map(|it| it.message);
        let problem = problem
            .or_else(|| failing.next().map(|(it, message)| format!("{}: {message}", it.info.id)));
        let synced = member.streams.values().filter(|it| it.in_step_since().is_some()).count();
        let state = match Self::of_health(member).state {
            SummaryState::Unreachable => SummaryState::Unreachable,
            _ if problem.is_some() => SummaryState::Failing,
            _ if synced < member.streams.len() => SummaryState::Starting,
            state => state,
        };
        let version =
            member.version.as_ref().and_then(|it| it["gitVersion"].as_str().map(String::from));
        let labels = member.labels.clone();
        Self {
            state,
            details: Some(SummaryDetails {
                problem,
                version,
                labels,
                resources: member.streams.len(),
                synced,
            }),
        }
    }

    /// No more than the warnings on a list of its objects tell.
    pub fn of_health(member: &Member) -> Self {
        let state = match member.state {
            State::Unhealthy(_) => SummaryState::Unreachable,
            State::Healthy if member.discovered => SummaryState::Ready,
            State::Healthy | State::Connecting => SummaryState::Starting,
            _ => SummaryState::Failing,
        };
        Self { state, details: None }
    }

    pub fn has_problem(&self) -> bool {
        self.state <= SummaryState::Failing
    }
}

pub fn info() -> ResourceInfo {
    let condition =
        |kind: &str, field: &str| format!(".status.conditions[?(@.type == '{kind}')].{field}");
    let reason = |kind| column(kind, "string", &condition(kind, "reason"), true);
    let columns = vec![
        column("Ready", "string", &condition("Ready", "status"), false),
        column("Version", "string", ".status.version", false),
        column("APIServer", "string", ".status.apiserver", false),
        reason("Validated"),
        reason("SynchroRunning"),
        reason("ClusterHealthy"),
        column("Host", "string", ".status.host", true),
    ];
    ResourceInfo {
        columns: Some(columns),
        ..ResourceInfo::plain(pediaclusters(), "PediaCluster", false)
    }
}

/// Publishes every member now. The future, which never completes, keeps them up to date.
pub fn publish(fleet: Fleet, local_objects: LocalObjects) -> impl Future<Output = ()> {
    local_objects.register(info());
    let mut changes = fleet.changes();
    let mut published = HashMap::new();
    let mut publish_touched = move || {
        let touched = std::mem::take(&mut *fleet.0.touched.lock());
        for name in touched {
            let earlier: Vec<Condition> = published.remove(&name).unwrap_or_default();
            let object = fleet.members().get(&name).map(|member| {
                let status = Status::of(member, &earlier, Timestamp::now());
                published.insert(name.clone(), status.conditions.clone());
                let undeclared = || json!({"metadata": {"labels": member.labels}, "spec": {"syncResources": []}});
let mut object = member.declaration.clone().unwrap_or_else(undeclared);
(object["spec"]["apiserver"], object["status"]) = (member.server.clone().into(), json!(status));
object
            });
            local_objects.publish(&pediaclusters(), "", &name, object);
        }
    };
    publish_touched();
    async move {
        while changes.changed().await.is_ok() {
            publish_touched();
            tokio::time::sleep(PAUSE).await;
        }
    }
}

impl Status {
    /// A condition keeps its time from `earlier` while its status stays the same.
    pub fn of(member: &Member, earlier: &[Condition], now: Timestamp) -> Self {
        let mut conditions = conditions(member);
        for condition in &mut conditions {
            let unchanged = earlier
                .iter()
                .find(|old| (&old.r#type, &old.status) == (&condition.r#type, &condition.status));
            condition.last_transition_time =
                unchanged.map_or_else(|| timestamp(now), |old| old.last_transition_time.clone());
        }
        let version = member.version.as_ref().and_then(|version| version["gitVersion"].as_str());
        let version = moorline_core::text::printable(version.unwrap_or_default());
        Self {
            apiserver: member.server.clone(),
            version,
            host: member.host.clone(),
            conditions,
            sync_resources: groups(member),
        }
    }
}

fn conditions(member: &Member) -> Vec<Condition> {
    const STALE: &str = "it is not among this run's members; its stored objects are kept, and not updated, until `moorline purge`";
    let condition = |kind: &str, (status, reason, message): (&str, &str, &str)| Condition {
        r#type: kind.into(),
        status: status.into(),
        reason: reason.into(),
        message: message.into(),
        last_transition_time: String::new(),
    };
    let notices = member.notices.join("; ");
    let trouble =
        member.trouble.as_ref().map(|trouble| ("False", trouble.reason, trouble.message.as_str()));
    let refusal = member.refusal.as_deref().map(|refusal| ("False", "InvalidConfig", refusal));
    let valid = trouble.or(refusal).unwrap_or(("True", "Validated", &notices));
    let running = ("True", "Running", "");
    let unwatched = ("Unknown", "MonitorStop", "");
    let [validated, synchro, healthy] = match &member.state {
        State::Stale => [("False", "Stale", STALE), ("False", "Stale", STALE), unwatched],
        State::Invalid(cause) => [
            ("False", "InvalidConfig", cause.as_str()),
            ("False", "InvalidConfig", cause),
            unwatched,
        ],
        State::Held => [valid, trouble.unwrap_or(("False", "WaitInit", &notices)), unwatched],
        State::Purging => {
            [valid, ("False", "Shutdown", "its stored objects are being removed"), unwatched]
        }
        State::Connecting => [valid, ("False", "WaitInit", "it has not answered yet"), unwatched],
        State::Healthy if !member.discovered => [
            valid,
            ("False", "Pending", "its resources are being discovered"),
            ("True", "Healthy", ""),
        ],
        State::Healthy => [valid, running, ("True", "Healthy", "")],
        State::Unhealthy(cause) if member.failure == Some(Failure::Disconnected) => {
            [valid, running, ("False", "AgentDisconnected", cause)]
        }
        State::Unhealthy(cause) => [valid, running, ("False", "NotReachable", cause)],
    };
    let mut all = vec![
        condition("Validated", validated),
        condition("SynchroRunning", synchro),
        condition("ClusterHealthy", healthy),
    ];
    let ready = match all.iter().find(|condition| condition.status != "True") {
        Some(first) => condition(
            "Ready",
            (
                "False",
                "NotReady",
                &format!("{} is {}: {}", first.r#type, first.status, first.message),
            ),
        ),
        None => condition("Ready", ("True", "Ready", "")),
    };
    all.push(ready);
    all
}

fn groups(member: &Member) -> Vec<GroupStatus> {
    let mut groups: BTreeMap<&str, BTreeMap<&str, ResourceStatus>> = BTreeMap::new();
    for (id, stream) in &member.streams {
        let resource =
            groups.entry(&id.group).or_default().entry(&id.plural).or_insert_with(|| {
                ResourceStatus {
                    name: id.plural.clone(),
                    kind: stream.info.kind.clone(),
                    namespaced: stream.info.namespaced,
                    sync_conditions: Vec::new(),
                }
            });
        resource.sync_conditions.push(sync_condition(stream));
    }
    groups
        .into_iter()
        .map(|(group, resources)| GroupStatus {
            group: group.into(),
            resources: resources.into_values().collect(),
        })
        .collect()
}

fn sync_condition(stream: &Stream) -> SyncCondition {
    let (status, reason, message) = match &stream.phase {
        Phase::Pending => ("Pending", String::new(), ""),
        Phase::Listing if stream.listed => ("Pending", "Relisting".into(), ""),
        Phase::Listing | Phase::Syncing => ("Syncing", String::new(), ""),
        Phase::Filtering(message) => ("Syncing", "FilterFailed".into(), message.as_str()),
        Phase::Failed { reason, message } => ("Error", format!("{reason:?}"), message.as_str()),
        Phase::Stopped { reason, message } => ("Stop", format!("{reason:?}"), message.as_str()),
    };
    SyncCondition {
        version: stream.info.id.version.clone(),
        storage_version: stream.info.id.version.clone(),
        status: status.into(),
        reason,
        message: message.into(),
        initial_list_phase: !stream.listed,
        last_transition_time: timestamp(stream.since),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ready_names_the_first_condition_that_fails_and_only_a_new_status_gets_a_new_time() {
        let mut member = Member { state: State::Healthy, discovered: true, ..Member::default() };
        let before = Status::of(&member, &[], Timestamp::UNIX_EPOCH).conditions;
        assert!(before.iter().all(|condition| condition.status == "True"));
        member.state = State::Unhealthy("connection refused".into());
        let after = Status::of(&member, &before, Timestamp::now()).conditions;
        let moved = before
            .iter()
            .zip(&after)
            .filter(|(old, new)| old.last_transition_time != new.last_transition_time);
        assert_eq!(
            moved.map(|(old, _)| old.r#type.as_str()).collect::<Vec<_>>(),
            ["ClusterHealthy", "Ready"]
        );
        assert_eq!(after[3].message, "ClusterHealthy is False: connection refused");
    }
}
