//! The members `m1` and `m2` of the recorded answers. No test changes them.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};
use moorline_tests::{Cluster, Host, objects};
use serde_json::{Value, json};

use super::{BACKENDS, each, synced};

pub const RESOURCES: &str = "namespaces,nodes,pods,services,configmaps,deployments.apps,replicasets.apps,\
                             daemonsets.apps,statefulsets.apps,widgets.example.com";

pub struct Fixture {
    members: [Cluster; 2],
    /// By `member/Kind/namespace/name`.
    pub uids: BTreeMap<String, String>,
}

pub fn fixture() -> Result<&'static Fixture> {
    static FIXTURE: OnceLock<Result<Fixture>> = OnceLock::new();
    FIXTURE.get_or_init(load).as_ref().map_err(|error| anyhow!("loading the fixture: {error:#}"))
}

/// A host on each backend that mirrors the fixture and its Events.
pub fn hosts() -> Result<&'static [Host]> {
    static HOSTS: OnceLock<Result<Vec<Host>>> = OnceLock::new();
    let start = |backend| fixture()?.host(Host::builder().storage(backend));
    let hosts = HOSTS.get_or_init(|| BACKENDS.into_iter().map(start).collect());
    hosts.as_deref().map_err(|error| anyhow!("starting the fixture's hosts: {error:#}"))
}

/// The first of [`hosts`], for what does not depend on the backend.
pub fn host() -> Result<&'static Host> {
    Ok(&hosts()?[0])
}

impl Fixture {
    pub fn members(&self) -> [&Cluster; 2] {
        self.members.each_ref()
    }

    pub fn host(&self, builder: moorline_tests::HostBuilder) -> Result<Host> {
        synced(builder, &self.members(), &format!("{RESOURCES},events"))
    }
}

fn load() -> Result<Fixture> {
    let all: Value = serde_json::from_str(include_str!("../data/search/fixture.json"))?;
    let members = [Cluster::start("m1")?, Cluster::start("m2")?];
    let mut uids = BTreeMap::new();
    for member in &members {
        for object in each(&all[member.name()]) {
            create(member, object.clone(), &mut uids)?;
        }
        let uid = &uids[&format!("{}/Pod/shop/web-1", member.name())];
        let event = json!({
            "metadata": {"name": "web-1.pulled"}, "type": "Normal", "reason": "Pulled",
            "message": format!("pulled in {}", member.name()),
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": "shop", "name": "web-1", "uid": uid},
        });
        member.api().create("/api/v1/namespaces/shop/events", &event)?;
    }
    Ok(Fixture { members, uids })
}

fn create(member: &Cluster, mut object: Value, uids: &mut BTreeMap<String, String>) -> Result<()> {
    if object["kind"] == "CustomResourceDefinition" {
        return member.install_crd(&object);
    }
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let kind = text(&object["kind"]);
    let namespace = text(&object["metadata"]["namespace"]);
    let key = |kind: &str, namespace: &str, name: &str| {
        format!("{}/{kind}/{namespace}/{name}", member.name())
    };
    let owners = object["metadata"].get_mut("ownerReferences").and_then(Value::as_array_mut);
    for owner in owners.into_iter().flatten() {
        let places = [namespace.as_str(), ""]
            .map(|place| key(&text(&owner["kind"]), place, &text(&owner["name"])));
        owner["uid"] =
            json!(places.iter().find_map(|place| uids.get(place)).context("an owner comes first")?);
    }
    let version = text(&object["apiVersion"]);
    let root = if version == "v1" { "api" } else { "apis" };
    let scope =
        if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
    let collection = format!("/{root}/{version}{scope}/{}s", kind.to_lowercase());
    let status = object.as_object_mut().and_then(|object| object.remove("status"));
    let name = objects::name(&object);
    let created = member.api().create(&collection, &object)?;
    uids.insert(key(&kind, &namespace, name), text(&created["metadata"]["uid"]));
    if let Some(status) = status {
        member.api().patch(&format!("{collection}/{name}/status"), &json!({"status": status}))?;
    }
    Ok(())
}
