//! The API groups that a `PediaCluster` asks for, which can be told before its member has been reached.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::SyncResources;
use super::spec::cluster_sync_resources;
use crate::{Hub, Selector};

const TIMEOUT: Duration = Duration::from_secs(3);

/// `*` stands for all. The core group is left out unless its Secrets are wanted.
pub async fn groups_to_sync(hub: &Hub, pedia_cluster: &Value) -> BTreeSet<String> {
    let spec = &pedia_cluster["spec"];
    let mut groups = groups_of(spec);
    if let Some(name) = spec["syncResourcesRefName"].as_str() {
        let mut lists =
            hub.follow(Selector::all(&cluster_sync_resources().id), &Default::default());
        if let Ok(Ok(view)) =
            tokio::time::timeout(TIMEOUT, lists.view.wait_for(|it| !it.is_pending())).await
        {
            groups.extend(view.get("", name).into_iter().flat_map(|it| groups_of(&it["spec"])));
        }
    }
    groups
}

fn groups_of(spec: &Value) -> BTreeSet<String> {
    let entries = Vec::<SyncResources>::deserialize(&spec["syncResources"]).unwrap_or_default();
    let is_secrets = |name: &String| ["*", "secret", "secrets"].contains(&&*name.to_lowercase());
    let wanted = entries
        .into_iter()
        .filter(|it| !it.group.is_empty() || it.resources.iter().any(is_secrets));
    let custom = (spec["syncAllCustomResources"] == true).then(|| "*".into());
    wanted.map(|it| it.group).chain(custom).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_are_within_the_groups_only_if_they_are_asked_for_or_all_custom_resources_are() {
        let one =
            |group, resource| json!({"syncResources": [{"group": group, "resources": [resource]}]});
        for (spec, want) in [
            (one("", "pods"), None),
            (one("", "Secret"), Some("")),
            (one("", "*"), Some("")),
            (one("a.io", "things"), Some("a.io")),
            (json!({"syncAllCustomResources": true}), Some("*")),
        ] {
            assert_eq!(groups_of(&spec).first().map(String::as_str), want, "{spec}");
        }
    }
}
