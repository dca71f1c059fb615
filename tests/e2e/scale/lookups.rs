//! Lookups among several hosts.

use std::fs;

use anyhow::{Result, ensure};
use moorline_tests::{Host, Installation, eventually, guest, objects, paths, shared_pair};
use serde_json::json;

use super::{Maps, declare_all, installation, start_together};

const PODS: &str = "/api/v1/namespaces/scale-lookup/pods";

#[test]
fn each_host_filters_again_when_what_it_has_looked_up_changes_and_so_does_the_next() -> Result<()> {
    let (installation, _) = installation()?;
    let [east, west] = shared_pair()?;
    let members = [("east", east), ("west", west)];
    let maps = Maps::new("scale-lookup", &[east, west])?;
    declare_all(&installation, &members, &maps)?;
    for (name, member) in members {
        let synced = json!([{"group": "", "resources": ["configmaps", "pods", "namespaces"]}]);
        let patch = json!({"spec": {"syncResources": synced}});
        installation.hub.api().patch(&Installation::member_path(name), &patch)?;
        member.api().create(PODS, &objects::pod("web"))?;
    }
    let plugins = paths::scratch("plugins")?;
    let config = json!({
        "settings": {"labels": ["team"]}, "grants": {"lookups": {"mirror": ["namespaces"]}},
    });
    fs::write(plugins.join("labels.yaml"), config.to_string())?;
    fs::copy(guest::build("examples/namespace-labels")?, plugins.join("labels.wasm"))?;
    let [mut first, second]: [Host; 2] =
        start_together(&installation.host.clone().plugins(&plugins))?;
    Installation::wait_spread(&[&first, &second], 2)?;

    for team in ["ash", "elm", "fir"] {
        if team == "fir" {
            first.kill();
        }
        for (name, member) in members {
            let patch = json!({"metadata": {"labels": {"team": team}}});
            member.api().patch("/api/v1/namespaces/scale-lookup", &patch)?;
            eventually(&format!("the pod in {name} is of {team}"), || {
                let pod = second.cluster(name).get(&format!("{PODS}/web"))?;
                ensure!(pod["metadata"]["labels"]["team"] == team, "it is {pod}");
                Ok(())
            })?;
        }
    }
    Ok(())
}
