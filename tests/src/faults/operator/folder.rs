//! The operator's checkout: the manifests that say an [`Intent`].

use std::path::{Path, PathBuf};
use std::{fs, slice};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::intent::{Intent, MEMBERS, OPERATED, SETTINGS, SOLO, SOLO_REPLICAS, WEB, spare};
use crate::{Member, kubeconfig, objects, paths};

pub const OVERRIDES: &str = "overrides.yaml";
pub const GIT_LOCK: &str = ".git/index.lock";
pub const BETWEEN_DOCUMENTS: &str = "\n---\n";

pub struct Folder {
    root: PathBuf,
    members: [Member; 2],
}

impl Folder {
    pub fn create(members: [Member; 2]) -> Result<Self> {
        let root = paths::scratch("operator-manifests")?;
        fs::create_dir(root.join(".git"))?;
        fs::write(root.join(".git/HEAD"), "ref: refs/heads/main\n")?;
        Ok(Self { root, members })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Writes all files under git's lock. Without it, a stall of the lab between two files would make a snapshot.
    pub fn commit(&self, intent: &Intent) -> Result<()> {
        self.write(GIT_LOCK, "")?;
        self.files(intent).iter().try_for_each(|(name, text)| self.write(name, text))?;
        self.remove(GIT_LOCK)
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.root.join(name), text)?)
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        Ok(fs::remove_file(self.root.join(name))?)
    }

    /// The name and text of each file.
    pub fn files(&self, intent: &Intent) -> [(&'static str, String); 6] {
        let members = self.members.iter().map(|member| declaration(intent, member));
        [
            ("members.yaml", documents(members)),
            ("policies.yaml", documents(policies(intent))),
            ("web.yaml", documents([deployment(WEB, intent.web_replicas, intent.release)])),
            ("solo.yaml", documents([deployment(SOLO, SOLO_REPLICAS, intent.release)])),
            ("maps.yaml", documents(config_maps(intent))),
            (OVERRIDES, overrides(intent)),
        ]
    }
}

/// One document for each member.
pub fn overrides(intent: &Intent) -> String {
    documents(MEMBERS.map(|member| {
        let label = json!({"operator": "add", "value": {"site": intent.site(member)}});
        let rule = json!({
            "targetCluster": {"clusterNames": [member]},
            "overriders": {"labelsOverrider": [label]},
        });
        let selectors = json!([
            {"apiVersion": "apps/v1", "kind": "Deployment"},
            {"apiVersion": "v1", "kind": "ConfigMap", "name": SETTINGS},
        ]);
        let spec = json!({"resourceSelectors": selectors, "overrideRules": [rule]});
        policy("OverridePolicy", member, spec)
    }))
}

fn documents(objects: impl IntoIterator<Item = Value>) -> String {
    let texts: Vec<_> = objects.into_iter().map(|object| object.to_string()).collect();
    texts.join(BETWEEN_DOCUMENTS)
}

fn declaration(intent: &Intent, member: &Member) -> Value {
    let env = if intent.relabelled == Some(member.name.as_str()) { "retired" } else { "prod" };
    let access = BASE64_STANDARD.encode(kubeconfig(slice::from_ref(member)));
    json!({
        "apiVersion": "cluster.clusterpedia.io/v1alpha2", "kind": "PediaCluster",
        "metadata": {"name": member.name, "labels": {"env": env}},
        "spec": {"kubeconfig": access, "syncResources": []},
    })
}

fn policies(intent: &Intent) -> Vec<Value> {
    let weights = MEMBERS.map(|member| {
        json!({"targetCluster": {"clusterNames": [member]}, "weight": intent.weight(member)})
    });
    let divided = json!({
        "clusterAffinity": {"labelSelector": {"matchLabels": {"env": "prod"}}},
        "replicaScheduling": {"weightPreference": {"staticWeightList": weights}},
    });
    let only_in = |members: &[&str]| json!({"clusterAffinity": {"clusterNames": members}});
    let named = |name| json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
    [
        (WEB, named(WEB), divided),
        (SOLO, named(SOLO), only_in(&[intent.favoured])),
        ("maps", json!({"apiVersion": "v1", "kind": "ConfigMap"}), only_in(&MEMBERS)),
    ]
    .into_iter()
    .filter(|(name, ..)| *name != SOLO || !intent.lacks_policy)
    .map(|(name, selector, mut placement)| {
        // Members are killed meanwhile, and the placement must not depend on who was up.
        placement["clusterTolerations"] =
            json!([{"key": "cluster.karmada.io/not-ready", "operator": "Exists"}]);
        let mut spec = json!({"resourceSelectors": [selector], "placement": placement});
        if let Some(member) = intent.suspended {
            spec["suspension"] = json!({"dispatchingOnClusters": {"clusterNames": [member]}});
        }
        policy("PropagationPolicy", name, spec)
    })
    .collect()
}

fn policy(kind: &str, name: &str, spec: Value) -> Value {
    json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": kind,
        "metadata": {"name": name, "namespace": OPERATED}, "spec": spec,
    })
}

fn deployment(name: &str, replicas: u64, release: u64) -> Value {
    let container = json!({"name": "app", "image": format!("registry.example.com/app:{release}")});
    let pod = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
    let object = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": pod},
    });
    template(object, release)
}

fn config_maps(intent: &Intent) -> Vec<Value> {
    let map = |name: &str, release: u64| {
        template(objects::config_map(name, json!({"release": release.to_string()})), release)
    };
    let spares = (0..intent.spares).map(|number| map(&spare(number), 0));
    spares.chain([map(SETTINGS, intent.release)]).collect()
}

fn template(mut object: Value, release: u64) -> Value {
    object["metadata"]["namespace"] = OPERATED.into();
    objects::labelled(object, json!({"release": release.to_string()}))
}
