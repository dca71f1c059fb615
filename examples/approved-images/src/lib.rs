//! Holds a Deployment back from a member until a ConfigMap on the hub approves every image that the member would get.
//!
//! The ConfigMap is `approved-images` in the Deployment's namespace, and `data.images` lists them.

use moorline_sdk::lookup::Lookup;
use moorline_sdk::predicate::{Binding, Predicate, Timing};
use moorline_sdk::{GroupKind, Member, NoSettings, Result};
use serde_json::Value;

const APPROVAL: &str = "approved-images";

struct ApprovedImages;

impl Predicate for ApprovedImages {
    type Settings = NoSettings;

    fn matches() -> Vec<GroupKind> {
        vec![GroupKind::new("apps", "Deployment")]
    }

    fn new(_: NoSettings) -> Result<Self> {
        Ok(Self)
    }

    fn may_write(&self, binding: &Binding, _: &Member, _: &[Member], _: u64) -> Result<Timing> {
        let Some(manifest) = binding.manifest() else {
            return Ok(Timing::Proceed("it is being withdrawn".into()));
        };
        let approvals = Lookup::hub("v1", "ConfigMap").namespace(&binding.template.namespace);
        let approval: Option<Value> = approvals.get(APPROVAL)?.map(|it| it.parse()).transpose()?;
        let approval = approval.unwrap_or_default();
        let approved = approval["data"]["images"].as_str().unwrap_or_default();
        Ok(match first_unapproved(&manifest.parse()?, approved) {
            Some(image) => Timing::hold(format!("the ConfigMap {APPROVAL} does not list {image}")),
            None => Timing::Proceed("its images are approved".into()),
        })
    }
}

fn first_unapproved<'a>(deployment: &'a Value, approved: &str) -> Option<&'a str> {
    let pod = &deployment["spec"]["template"]["spec"];
    let containers = ["initContainers", "containers"].map(|key| pod[key].as_array());
    let mut images =
        containers.into_iter().flatten().flatten().filter_map(|it| it["image"].as_str());
    images.find(|image| !approved.split_whitespace().any(|it| it == *image))
}

moorline_sdk::export_predicate!(ApprovedImages);
