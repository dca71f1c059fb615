//! Propagation among several hosts.

use anyhow::{Result, ensure};
use moorline_tests::{Host, Installation, eventually, objects, shared_pair, stdout_of};
use serde_json::json;

use super::{Maps, declare_all, installation, start_together, wait_leader, wait_status};

#[test]
fn the_leader_propagates_to_every_hosts_members_and_another_carries_on_after_it() -> Result<()> {
    let (installation, _) = installation()?;
    let [east, west] = shared_pair()?;
    let hub = &installation.hub;
    let members = [("east", east), ("west", west)];
    let maps = Maps::new("scale-lead", &[hub, east, west])?;
    let wait_placed = |want: &[&str]| {
        eventually(&format!("both members have {want:?}"), || {
            for (member, cluster) in members {
                let items = cluster.api().items(&maps.path)?;
                ensure!(
                    items.iter().map(objects::name).eq(want.iter().copied()),
                    "{member} has {items:?}"
                );
            }
            Ok(())
        })
    };
    declare_all(&installation, &members, &maps)?;
    let policy = json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy", "metadata": {"name": "maps"},
        "spec": {"resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap"}], "placement": {}},
    });
    hub.api().create(
        "/apis/policy.karmada.io/v1alpha1/namespaces/scale-lead/propagationpolicies",
        &policy,
    )?;
    let asks_always = json!({"confirmAboveCount": 0, "confirmAbovePercent": 0});
    let host = installation.host.clone().arg("--propagate").config("propagation", asks_always);
    let mut hosts: [Host; 2] = start_together(&host)?;
    Installation::wait_spread(&hosts.each_ref(), 2)?;
    let leader = wait_leader(&hosts.each_ref())?;
    hosts.rotate_left(leader);
    let [mut leader, follower] = hosts;

    ["a", "b"].into_iter().try_for_each(|name| maps.create(hub, name))?;
    wait_placed(&["a", "b"])?;
    eventually("the follower shows the leader's status", || {
        let status =
            follower.api().get("/apis/moorline.io/v1alpha1/propagations/hub")?["status"].take();
        ensure!(status["fullyApplied"] == 3, "with their namespace, it is {status}");
        Ok(())
    })?;
    maps.delete(hub, "a")?;
    for member in ["east", "west"] {
        wait_status(&follower, &["waiting for `moorline confirm`", member])?;
    }
    assert!(
        stdout_of(&mut follower.command(&["confirm", "--all"]))?.contains("withdrawing ConfigMap")
    );
    wait_placed(&["b"])?;

    leader.kill();
    maps.create(hub, "c")?;
    wait_placed(&["b", "c"])?;
    maps.wait_equal(&follower, &members)
}
