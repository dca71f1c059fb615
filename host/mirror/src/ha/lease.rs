//! The Leases on the hub, as this module reads and writes them. It does no I/O.
//!
//! Each host renews a Lease of its own, and the leader one more. A member's Lease is never renewed: it counts for as
//! long as its holder's own does, so the hub's load does not grow with the fleet.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use moorline_core::crypto::digest;
use moorline_core::resource::ResourceType;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::leader_status::LeaderStatus;

pub const LEAD: &str = "moorline-lead";
const HOST_PREFIX: &str = "moorline-host-";
const MEMBER_PREFIX: &str = "moorline-member-";

const PROFILE: &str = "moorline.io/host";
const LEADER_STATUS: &str = "moorline.io/bulletin";
const MEMBER: &str = "moorline.io/member";
const FENCE: &str = "moorline.io/fence";

/// What a host says of itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Profile {
    pub sharding_name: String,
    /// The members of its kubeconfigs.
    pub members: BTreeSet<String>,
    /// Whether, as the leader, it would propagate and stand in for the hub's controllers.
    pub jobs: [bool; 2],
    /// Digests, and the store's epoch. All hosts should have the same.
    pub filters: String,
    pub identity: String,
    pub store: String,
    /// Where the others reach the agents that are connected to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Lease<'a>(pub &'a Value);

pub fn leases() -> ResourceType {
    ResourceType::new("coordination.k8s.io", "v1", "leases")
}

pub fn of_host(host: &str) -> String {
    format!("{HOST_PREFIX}{host}")
}

pub fn of_member(member: &str) -> String {
    let fits = MEMBER_PREFIX.len() + member.len() <= 253;
    format!("{MEMBER_PREFIX}{}", if fits { member.to_owned() } else { digest(member.as_bytes()) })
}

impl<'a> Lease<'a> {
    pub fn name(self) -> &'a str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn version(self) -> &'a str {
        self.0["metadata"]["resourceVersion"].as_str().unwrap_or_default()
    }

    pub fn holder(self) -> Option<&'a str> {
        self.0["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty())
    }

    pub fn renewed(self) -> &'a str {
        self.0["spec"]["renewTime"].as_str().unwrap_or_default()
    }

    pub fn duration(self) -> Duration {
        Duration::from_secs(self.0["spec"]["leaseDurationSeconds"].as_u64().unwrap_or_default())
    }

    /// The host whose own Lease this is.
    pub fn host(self) -> Option<(&'a str, Profile)> {
        Some((
            self.name().strip_prefix(HOST_PREFIX)?,
            serde_json::from_str(self.annotation(PROFILE)?).ok()?,
        ))
    }

    pub fn leader_status(self) -> LeaderStatus {
        self.annotation(LEADER_STATUS)
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    pub fn member(self) -> Option<&'a str> {
        self.annotation(MEMBER).filter(|member| of_member(member) == self.name())
    }

    /// One that is out of all reason counts as none, so that there is always a higher one.
    pub fn fence(self) -> u64 {
        self.annotation(FENCE)
            .and_then(|fence| fence.parse().ok())
            .filter(|fence| *fence < 1 << 62)
            .unwrap_or_default()
    }

    fn annotation(self, key: &str) -> Option<&'a str> {
        self.0["metadata"]["annotations"][key].as_str()
    }
}

/// The content of a Lease that `holder` renews now.
pub fn renewal(holder: &str, duration: Duration) -> Value {
    json!({"spec": {"holderIdentity": holder, "leaseDurationSeconds": duration.as_secs(), "renewTime": now()}})
}

pub fn with_profile(mut content: Value, profile: &Profile) -> Value {
    content["metadata"]["annotations"][PROFILE] = json!(profile).to_string().into();
    content
}

pub fn with_leader_status(mut content: Value, leader_status: &LeaderStatus) -> Value {
    content["metadata"]["annotations"][LEADER_STATUS] = json!(leader_status).to_string().into();
    content
}

pub fn grant(member: &str, holder: &str, fence: u64) -> Value {
    json!({
        "metadata": {"annotations": {MEMBER: member, FENCE: fence.to_string()}},
        "spec": {"holderIdentity": holder, "acquireTime": now()},
    })
}

pub fn release() -> Value {
    json!({"spec": {"holderIdentity": null}})
}

/// Makes a patch fail if the Lease has changed since it was read.
pub fn if_unchanged(mut content: Value, held: Option<Lease<'_>>) -> Value {
    if let Some(held) = held {
        content["metadata"]["resourceVersion"] = held.version().into();
    }
    content
}

pub fn object(namespace: &str, name: &str, mut content: Value) -> Value {
    (content["apiVersion"], content["kind"]) = (leases().api_version().into(), "Lease".into());
    let metadata = &mut content["metadata"];
    (metadata["namespace"], metadata["name"]) = (namespace.into(), name.into());
    metadata["labels"] = json!({"app.kubernetes.io/managed-by": "moorline"});
    content
}

fn now() -> String {
    format!("{:.6}", Timestamp::now())
}
