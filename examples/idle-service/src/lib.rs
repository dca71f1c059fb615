//! Finds Services that select no pod. The finding goes when a pod comes, though the Service has not changed.

use std::collections::BTreeMap;

use moorline_sdk::audit::{Audit, Finding, Severity};
use moorline_sdk::lookup::Lookup;
use moorline_sdk::{GroupKind, Member, NoSettings, Object, Result};
use serde::Deserialize;

#[derive(Deserialize)]
struct Service {
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    #[serde(default)]
    selector: BTreeMap<String, String>,
}

struct IdleService;

impl Audit for IdleService {
    type Settings = NoSettings;

    fn matches() -> Vec<GroupKind> {
        vec![GroupKind::new("", "Service")]
    }

    fn new(_: NoSettings) -> Result<Self> {
        Ok(Self)
    }

    fn inspect(&self, service: &Object, member: &Member) -> Result<Vec<Finding>> {
        let labels = service.parse::<Service>()?.spec.selector;
        let selector =
            Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}={value}"))).join(",");
        let pods = Lookup::member(&member.name, "v1", "Pod").namespace(&service.header.namespace);
        if labels.is_empty() || !pods.labels(&selector).metadata_only().list()?.is_empty() {
            return Ok(Vec::new());
        }
        Ok(vec![Finding::new(
            "no-pods",
            Severity::Medium,
            format!("no pod has the labels {selector}"),
        )])
    }
}

moorline_sdk::export_audit!(IdleService);
