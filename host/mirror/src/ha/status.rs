//! Each live host as a `Host` object on the host's own API.

use std::collections::BTreeMap;

use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_core::text;
use moorline_store::local_objects::{LocalObjects, column};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::lease::{Lease, Profile};
use super::spread::Hosts;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// Whether this is the host that answers.
    pub local: bool,
    pub leads: bool,
    /// How many members it mirrors.
    pub members: usize,
    pub sharding_name: String,
    /// A digest of its inbound filters and indexed fields.
    pub filters: String,
    pub problems: Vec<String>,
}

pub fn hosts() -> ResourceType {
    ResourceType::new("moorline.io", "v1alpha1", "hosts")
}

fn info() -> ResourceInfo {
    let columns = vec![
        column("Leads", "boolean", ".status.leads", false),
        column("Members", "integer", ".status.members", false),
        column("Shard", "string", ".status.shardingName", false),
        column("Filters", "string", ".status.filters", true),
        column("Problem", "string", ".status.problems[0]", false),
    ];
    ResourceInfo { columns: Some(columns), ..ResourceInfo::plain(hosts(), "Host", false) }
}

pub(super) struct StatusPublisher {
    local_objects: LocalObjects,
    me: String,
    shown: BTreeMap<String, Status>,
}

impl StatusPublisher {
    pub fn new(local_objects: LocalObjects, me: String) -> Self {
        local_objects.register(info());
        Self { local_objects, me, shown: BTreeMap::new() }
    }

    /// `trouble` is why this host cannot read or write Leases.
    pub fn publish(
        &mut self,
        live: &Hosts<'_>,
        members: &BTreeMap<&str, Lease<'_>>,
        leader: Option<&str>,
        trouble: Option<String>,
    ) {
        let mine = live.get(self.me.as_str());
        let status = |(&host, profile): (&&str, &Profile)| {
            let status = Status {
                local: false,
                leads: leader == Some(host),
                members: members.values().filter(|lease| lease.holder() == Some(host)).count(),
                sharding_name: text::printable(&profile.sharding_name),
                filters: text::printable(&profile.filters),
                problems: mine.map(|mine| differences(profile, mine, &self.me)).unwrap_or_default(),
            };
            (host.to_owned(), status)
        };
        let mut all: BTreeMap<_, _> = live.iter().map(status).collect();
        let local = all.entry(self.me.clone()).or_default();
        local.local = true;
        local.problems.extend(trouble.map(|cause| {
            format!("it cannot keep its Leases, so it neither leads nor takes on members: {cause}")
        }));

        let mut earlier = std::mem::replace(&mut self.shown, all);
        for (host, status) in &self.shown {
            let was = earlier.remove(host);
            let is_new =
                |problem: &&String| was.as_ref().is_none_or(|was| !was.problems.contains(problem));
            status
                .problems
                .iter()
                .filter(is_new)
                .for_each(|problem| tracing::warn!("host {host}: {problem}"));
            if was.as_ref() != Some(status) {
                self.local_objects.publish(&hosts(), "", host, Some(json!({"status": status})));
            }
        }
        for host in earlier.keys() {
            tracing::info!("host {host} is gone");
            self.local_objects.publish(&hosts(), "", host, None);
        }
    }
}

fn differences(theirs: &Profile, mine: &Profile, me: &str) -> Vec<String> {
    let checks = [
        (
            theirs.jobs != mine.jobs,
            "--propagate or --bare-hub differs",
            "give both the same, or the behaviour depends on which host is the leader",
        ),
        (
            theirs.filters != mine.filters,
            "filters or indexed fields differ",
            "give both the same plugins and settings, or what is stored depends on which host mirrors a member",
        ),
        (
            theirs.store != mine.store,
            "database differs",
            "give both the same one, or each has only some members' objects",
        ),
        (
            theirs.identity != mine.identity,
            "serving identity differs",
            "restart the older of the two",
        ),
    ];
    let failed = checks.into_iter().filter(|(differs, ..)| *differs);
    failed.map(|(_, what, fix)| format!("its {what} from host {me}'s; {fix}")).collect()
}
