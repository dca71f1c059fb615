//! What the host must leave alone in one member.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::kinds::{Kind, PROPAGATED};
use super::operator::OPERATED;
use super::outages::MOVED;
use super::world::Site;
use crate::{Api, objects};

/// Templates come and go under these names, but the members have ConfigMaps of their own there: one with no hub's
/// label, and one with another's.
pub const CONTESTED: [&str; 2] = ["taken", "foreign"];

/// A template and its policy that never change, so the copies must never be written again.
pub const PINNED: &str = "pinned";

pub struct Bystanders {
    /// Each path, with the UID and version that it must keep.
    objects: Vec<(String, Value)>,
    /// How far the audit log has been found in order.
    audited: u64,
}

impl Bystanders {
    pub fn create(member: &Api) -> Result<Self> {
        let mut bystanders = Self { objects: Vec::new(), audited: 0 };
        bystanders.add(member, format!("/api/v1/namespaces/{PROPAGATED}"))?;
        for (name, labels) in
            CONTESTED.into_iter().zip([json!({}), json!({"moorline.io/hub": "other"})])
        {
            let object = objects::labelled(Kind::ConfigMap.object(name, 1), labels);
            member.create(&Kind::ConfigMap.within(PROPAGATED), &object)?;
            bystanders.add(member, Kind::ConfigMap.path(PROPAGATED, name))?;
        }
        Ok(bystanders)
    }

    /// From now on the object at `path` must stay as it is.
    pub fn add(&mut self, member: &Api, path: String) -> Result<()> {
        let state = state(member, &path)?;
        self.objects.push((path, state));
        Ok(())
    }

    pub fn check(&mut self, member: &Site) -> Result<()> {
        for (path, was) in &self.objects {
            let is = state(&member.api, path)?;
            ensure!(is == *was, "{path} in {} has changed from {was} to {is}", member.name);
        }
        // The lab keeps changing the other objects, so only the requests tell whether the host has too.
        let (requests, end) = member.cluster().audit_log_after(self.audited)?;
        let allowed =
            [PROPAGATED, OPERATED, MOVED].map(|namespace| format!("/namespaces/{namespace}/"));
        for request in requests.iter().filter(|request| request.is_write()) {
            ensure!(
                allowed.iter().any(|part| request.uri.contains(part))
                    && request.verb != "deletecollection",
                "{} was asked to {} {}",
                member.name,
                request.verb,
                request.uri
            );
        }
        self.audited = end;
        Ok(())
    }
}

fn state(member: &Api, path: &str) -> Result<Value> {
    let metadata = member.get(path)?["metadata"].take();
    Ok(json!([metadata["uid"], metadata["resourceVersion"]]))
}
