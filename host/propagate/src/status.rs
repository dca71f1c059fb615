//! Propagation as a whole, as a `Propagation` object on the host's own API.

use std::collections::BTreeMap;
use std::fmt;

use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_store::local_objects::{LocalObjects, column};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The value of the label `moorline.io/hub` on what is ours.
    pub hub_id: String,
    /// The one that members are kept in line with.
    pub snapshot: Option<Stamp>,
    /// What keeps the next from being made.
    pub next_snapshot: Option<String>,
    pub bindings: usize,
    /// The bindings whose present version is in all their members.
    pub fully_applied: usize,
    /// Those whose present version is also healthy there.
    pub healthy: usize,
    /// What is not healthy, where that is all that is wrong with it; the first few.
    pub unhealthy: Vec<String>,
    /// Each Bundle, with what keeps it from being healthy everywhere.
    pub bundles: BTreeMap<String, Option<String>>,
    /// A folder's objects that nothing delivers.
    pub undelivered: usize,
    /// What has no effect, which may be a mistake.
    pub notes: Vec<String>,
    /// The counts may not be about `snapshot` yet.
    pub is_deciding: bool,
    pub works: usize,
    /// The templates that wait for something, or have failed.
    pub waiting: usize,
    /// Those that should leave a member, but cannot.
    pub stuck: usize,
    /// Too many members look unhealthy for anything to be evicted.
    pub is_braked: bool,
    /// What the first few of those wait for.
    pub reasons: Vec<String>,
    /// How many lines `reasons` and `unhealthy` leave out.
    pub unlisted: usize,
    /// What concerns no single template.
    pub problems: Vec<String>,
}

/// What tells one snapshot from another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stamp {
    pub number: u64,
    pub time: String,
    /// Where the hub is a checkout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

impl fmt::Display for Stamp {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "snapshot {} of {}", self.number, self.time)?;
        self.commit.iter().try_for_each(|commit| write!(formatter, ", at commit {commit}"))
    }
}

pub fn propagations() -> ResourceType {
    ResourceType::new("moorline.io", "v1alpha1", "propagations")
}

pub fn info() -> ResourceInfo {
    let count = |name, field: &str| column(name, "integer", &format!(".status.{field}"), false);
    let columns = vec![
        count("Bindings", "bindings"),
        count("Applied", "fullyApplied"),
        count("Healthy", "healthy"),
        count("Waiting", "waiting"),
        count("Works", "works"),
    ];
    ResourceInfo {
        columns: Some(columns),
        ..ResourceInfo::plain(propagations(), "Propagation", false)
    }
}

pub fn publish(local_objects: &LocalObjects, status: Option<&Status>) {
    local_objects.register(info());
    local_objects.publish(
        &propagations(),
        "",
        "hub",
        status.map(|status| serde_json::json!({"status": status})),
    );
}
