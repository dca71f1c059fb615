//! The hub's policies, and what they call for in the members, worked out without the host's own rules.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::bystanders::{CONTESTED, PINNED};
use super::check::same;
use super::kinds::{Kind, PROPAGATED, served};
use super::world::Site;
use crate::{Api, objects};

pub const HUB_ID: &str = "faults";
/// The query for what carries our hub's id.
pub const OURS: &str = "labelSelector=moorline.io/hub=faults";

/// The policies whose placement changes. Each selects the ConfigMaps and Secrets with its name in the label `policy`.
pub const MOVING: [&str; 3] = ["red", "green", "blue"];
pub const PLACEMENTS: [&[&str]; 3] = [&["east"], &["west"], BOTH];
const BOTH: &[&str] = &["east", "west"];

const API_VERSION: &str = "policy.karmada.io/v1alpha1";
const COPIED: [Kind; 2] = [Kind::ConfigMap, Kind::Secret];

pub fn path(name: &str) -> String {
    format!("{}/{name}", collection("propagationpolicies"))
}

fn collection(plural: &str) -> String {
    format!("/apis/{API_VERSION}/namespaces/{PROPAGATED}/{plural}")
}

fn policy(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn by_label(name: &str, members: &[&str]) -> Value {
    let selectors = COPIED.map(|kind| {
        json!({"apiVersion": "v1", "kind": format!("{kind:?}"), "labelSelector": {"matchLabels": {"policy": name}}})
    });
    let placement = json!({"clusterAffinity": {"clusterNames": members}});
    policy(
        "PropagationPolicy",
        name,
        json!({"resourceSelectors": selectors, "placement": placement}),
    )
}

pub fn install(hub: &Api) -> Result<()> {
    for (name, members) in MOVING.into_iter().zip(PLACEMENTS).chain([(PINNED, BOTH)]) {
        hub.apply(&path(name), &by_label(name, members))?;
    }
    let divided = json!({
        "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}],
        "placement": {"replicaScheduling": {}},
    });
    hub.apply(&path("divided"), &policy("PropagationPolicy", "divided", divided))?;
    let rule = json!({
        "targetCluster": {"clusterNames": ["west"]},
        "overriders": {"labelsOverrider": [{"operator": "add", "value": {"site": "west"}}]},
    });
    let in_west = policy("OverridePolicy", "site", json!({"overrideRules": [rule]}));
    hub.create(&collection("overridepolicies"), &in_west).map(drop)
}

pub fn check(hub: &Site, members: &[Site]) -> Result<()> {
    check_copies(hub, members)?;
    check_shares(hub, members)
}

fn check_copies(hub: &Site, members: &[Site]) -> Result<()> {
    let policies = by_name(hub.api.items(&collection("propagationpolicies"))?);
    for kind in COPIED {
        let mut templates = by_name(hub.api.items(&kind.within(PROPAGATED))?);
        templates.retain(|name, _| !CONTESTED.contains(&name.as_str()));
        for member in members {
            let mut wanted = BTreeMap::new();
            for (name, template) in &templates {
                let label = template["metadata"]["labels"]["policy"].as_str().unwrap_or_default();
                let policy =
                    policies.get(label).with_context(|| format!("{name} has no policy"))?;
                let names = &policy["spec"]["placement"]["clusterAffinity"]["clusterNames"];
                if names.as_array().is_some_and(|names| names.contains(&member.name.into())) {
                    wanted.insert(name.clone(), essence(&overridden(template, member)));
                }
            }
            let held = ours(member, kind)?
                .iter()
                .map(|(name, copy)| (name.clone(), essence(copy)))
                .collect();
            same(&held, &wanted).with_context(|| format!("the {kind:?}s in {}", member.name))?;
        }
    }
    Ok(())
}

/// How replicas are divided depends on who was healthy when, so only their sum is fixed.
fn check_shares(hub: &Site, members: &[Site]) -> Result<()> {
    let replicas = |object: &Value| object["spec"]["replicas"].as_u64().unwrap_or_default();
    let templates = by_name(hub.api.items(&Kind::Deployment.within(PROPAGATED))?);
    let mut sums = BTreeMap::<_, u64>::new();
    for member in members {
        for (name, share) in ours(member, Kind::Deployment)? {
            let wanted =
                templates.get(&name).map(|template| essence(&overridden(template, member)));
            let held = essence(&share);
            ensure!(
                wanted.as_ref() == Some(&held),
                "the Deployment {name} in {} is {held}, not {}",
                member.name,
                wanted.unwrap_or("absent".into())
            );
            *sums.entry(name).or_default() += replicas(&share);
        }
    }
    let wanted: BTreeMap<_, _> =
        templates.iter().map(|(name, template)| (name.clone(), replicas(template))).collect();
    ensure!(sums == wanted, "the members' replicas add up to {sums:?}, not {wanted:?}");
    Ok(())
}

/// No move ends before the pods run in their new place.
pub fn start_pods(member: &Site) -> Result<()> {
    for (name, copy) in ours(member, Kind::Deployment)? {
        let generation = &copy["metadata"]["generation"];
        if copy["status"]["observedGeneration"] != *generation {
            let status = objects::rolled_out(generation.clone(), copy["spec"]["replicas"].clone());
            let path = format!("{}/status", Kind::Deployment.path(PROPAGATED, &name));
            member.api.patch(&path, &json!({"status": status}))?;
        }
    }
    Ok(())
}

/// A restore can bring back an object whose Work has gone, or lose the Work of one that is there. The host withdraws
/// only by a Work, so these are left to the operator.
pub fn remove_orphans(hub: &Site, member: &Site) -> Result<()> {
    for kind in [Kind::ConfigMap, Kind::Secret, Kind::Deployment] {
        // In this order, since a Work is stored before its object is written.
        let mut orphans = ours(member, kind)?;
        let works =
            format!("/apis/work.karmada.io/v1alpha1/namespaces/karmada-es-{}/works", member.name);
        for work in hub.api.items(&works)? {
            let template = &work["spec"]["template"];
            if template["kind"] == format!("{kind:?}") {
                orphans.remove(template["name"].as_str().unwrap_or_default());
            }
        }
        for name in orphans.keys() {
            member.api.delete(&kind.path(PROPAGATED, name))?;
        }
    }
    Ok(())
}

fn ours(member: &Site, kind: Kind) -> Result<BTreeMap<String, Value>> {
    served(&member.api, &format!("{}?{OURS}", kind.within(PROPAGATED))).map(by_name)
}

fn by_name(objects: Vec<Value>) -> BTreeMap<String, Value> {
    objects.into_iter().map(|object| (objects::name(&object).to_owned(), object)).collect()
}

fn overridden(template: &Value, member: &Site) -> Value {
    let mut copy = template.clone();
    if member.name == "west" {
        copy["metadata"]["labels"]["site"] = "west".into();
    }
    copy
}

/// What a copy must have in common with its template.
fn essence(object: &Value) -> Value {
    let labels = &object["metadata"]["labels"];
    let annotations = &object["metadata"]["annotations"];
    json!([annotations["version"], labels["policy"], labels["lit"], labels["site"], object["data"]])
}
