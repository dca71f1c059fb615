//! All of a cluster's objects, without what must differ between clusters and without Moorline's marks.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use crate::{Api, Cluster};

/// Each cluster makes these by itself. A bare cluster never finishes deleting a namespace.
const OWN_KINDS: [&str; 5] = ["Event", "IPAddress", "Lease", "Namespace", "ComponentStatus"];
const OWN_METADATA: [&str; 5] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"];
/// They are allocated, or generated for a Job.
const OWN_FIELDS: [&str; 8] = [
    "job-name",
    "batch.kubernetes.io/job-name",
    "clusterIP",
    "clusterIPs",
    "nodePort",
    "healthCheckNodePort",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
];

pub struct Objects(BTreeMap<String, Value>);

/// A resource that a cluster serves.
pub struct Served {
    pub api_version: String,
    pub kind: String,
    /// For a version that is not the preferred one, or a resource that cannot be listed, there is none.
    list: Option<String>,
}

impl Objects {
    pub fn of(cluster: &Cluster) -> Result<Self> {
        let mut objects = BTreeMap::new();
        for Served { kind, list, .. } in served(cluster.api())? {
            let Some(list) = list.filter(|_| !OWN_KINDS.contains(&&*kind)) else { continue };
            for mut object in cluster.api().items(&list)? {
                let [namespace, name] = ["namespace", "name"]
                    .map(|key| object["metadata"][key].as_str().unwrap_or_default());
                let key = format!("{kind} {namespace}/{name}");
                object.as_object_mut().map(|object| object.remove("status"));
                object["metadata"].as_object_mut().into_iter().for_each(|metadata| {
                    metadata.retain(|key, _| !OWN_METADATA.contains(&key.as_str()));
                });
                strip(&mut object);
                objects.insert(key, object);
            }
        }
        Ok(Self(objects))
    }

    pub fn without(mut self, others: &Self) -> Self {
        self.0.retain(|key, _| !others.0.contains_key(key));
        self
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn check_equal(&self, wanted: &Self) -> Result<()> {
        match self
            .0
            .keys()
            .chain(wanted.0.keys())
            .find(|key| self.0.get(*key) != wanted.0.get(*key))
        {
            Some(key) => {
                bail!("{key} is\n{}\nand not\n{}", json!(self.0.get(key)), json!(wanted.0.get(key)))
            }
            None => Ok(()),
        }
    }
}

/// Groups that a missing backend would serve are left out.
pub fn served(api: &Api) -> Result<Vec<Served>> {
    let groups = api.get("/apis")?;
    let versions = each(&groups["groups"]).flat_map(|group| {
        each(&group["versions"])
            .map(move |it| (text(&it["groupVersion"]), *it == group["preferredVersion"]))
    });
    let mut found = Vec::new();
    for (api_version, is_preferred) in versions.chain([("v1".into(), true)]) {
        let path =
            if api_version == "v1" { "/api/v1".into() } else { format!("/apis/{api_version}") };
        let answer = api.raw(&path)?;
        if answer.status == 503 {
            continue;
        }
        for resource in
            each(&answer.json()?["resources"]).filter(|it| !text(&it["name"]).contains('/'))
        {
            let can_list = is_preferred && each(&resource["verbs"]).any(|verb| verb == "list");
            let list = can_list.then(|| format!("{path}/{}", text(&resource["name"])));
            found.push(Served {
                api_version: api_version.clone(),
                kind: text(&resource["kind"]),
                list,
            });
        }
    }
    Ok(found)
}

fn strip(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.values_mut().for_each(strip);
            map.retain(|key, value| {
                let is_emptied =
                    ["annotations", "labels"].contains(&key.as_str()) && *value == json!({});
                let is_own = OWN_FIELDS.contains(&key.as_str()) && *value != "None";
                !key.starts_with("moorline.io/") && !is_own && !is_emptied
            });
        }
        Value::Array(list) => list.iter_mut().for_each(strip),
        _ => {}
    }
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
