//! Lost tunnels, and several hosts.

use std::fs;

use anyhow::{Context, Result, ensure};
use moorline_tests::agent::{self, Agent};
use moorline_tests::{
    Cluster, Host, Installation, Network, Postgres, Proxy, eventually, objects, paths, shared_pair,
};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{EDGE, Site, assert_resumed, declaration, delivery, isolated_member, list};

#[test]
fn a_lost_tunnel_starts_no_failover_unless_asked_to_and_a_lost_api_server_does() -> Result<()> {
    const NAMESPACE: &str = "agent-failover";
    let [east, west] = shared_pair()?;
    west.create_namespace(NAMESPACE)?;
    let settings = json!({"hubId": NAMESPACE, "maxUnhealthyPercent": 100});
    let host = Host::builder().member(west).sync("csidrivers.storage.k8s.io").arg("--propagate");
    let site = Site::new(east, NAMESPACE, host.config("propagation", settings))?;
    let server = Proxy::to(east.port())?;
    site.agent.front(east.member().via(&server))?;
    let _agent = site.join()?;
    let in_order = [EDGE, "west"].map(|it| json!({"affinityName": it, "clusterNames": [it]}));
    let at_once = json!([{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 1}]);
    let placement = json!({"clusterAffinities": in_order, "clusterTolerations": at_once});
    let spec = json!({"failover": {"cluster": {}}, "placement": placement});
    fs::write(site.hub.join("delivery.json"), list(&delivery(NAMESPACE, spec)))?;
    let delivered = format!("{}/delivered", site.maps());
    let wait_in = |want: [u16; 2]| {
        eventually(&format!("the members answer {want:?}"), || {
            ensure!(
                [east.api().raw(&delivered)?.status, west.api().raw(&delivered)?.status] == want
            );
            Ok(())
        })
    };
    wait_in([200, 404])?;
    let rehearsed = || {
        let mut plan = site.host.command(&["plan", "--without", EDGE, "-o", "json", "--manifests"]);
        let output = plan.arg(&site.hub).arg("--kubeconfig").arg(west.kubeconfig()).output()?;
        let rehearsal: Value = serde_json::from_slice(&output.stdout)
            .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
        let effects = rehearsal["losses"][0]["templates"].as_array().context("no templates")?;
        let effect = effects.iter().find(|it| it["object"].to_string().contains("delivered"));
        anyhow::Ok(effect.with_context(|| rehearsal.to_string())?["outcome"].clone())
    };
    assert_eq!(rehearsed()?, "noFailover");

    site.way_out.refuse();
    site.wait_unhealthy("AgentDisconnected", "")?;
    // After three more tries, the agent has been away for several times the toleration.
    let tries = site.way_out.connections();
    eventually("the agent redials", || {
        (site.way_out.connections() > tries + 2).then_some(()).context("not yet")
    })?;
    assert!(!site.host.log().contains("moves:"), "{}", site.host.log());
    site.way_out.resume();
    site.wait_mirrored("back")?;

    server.refuse();
    site.wait_unhealthy("NotReachable", "its agent reports")?;
    wait_in([200, 200])?;
    site.host.process().wait_for_line(&["moves:"])?;
    server.resume();
    wait_in([404, 200])?;

    let mut eager = declaration(NAMESPACE);
    eager["spec"]["agent"]["failoverWhenDisconnected"] = true.into();
    fs::write(site.hub.join("edge.json"), eager.to_string())?;
    moorline_tests::stdout_of(&mut site.host.command(&["rebalance", "--all"]))?;
    wait_in([200, 404])?;
    assert_eq!(rehearsed()?, "moves");
    site.way_out.refuse();
    wait_in([200, 200])
}

#[test]
fn a_host_that_starts_places_nothing_elsewhere_before_the_agent_has_dialled() -> Result<()> {
    const NAMESPACE: &str = "agent-start";
    let [east, west] = shared_pair()?;
    west.create_namespace(NAMESPACE)?;
    let host = Host::builder().member(west).sync("csidrivers.storage.k8s.io").arg("--propagate");
    let mut site =
        Site::new(east, NAMESPACE, host.config("propagation", json!({"hubId": NAMESPACE})))?;
    let _agent = site.join()?;
    site.way_out.refuse();
    site.host.terminate()?;
    let in_order = [EDGE, "west"].map(|it| json!({"affinityName": it, "clusterNames": [it]}));
    let [map, policy] = delivery(NAMESPACE, json!({"placement": {"clusterAffinities": in_order}}));
    // This one shows that scheduling has begun.
    let text = list(&delivery(
        NAMESPACE,
        json!({"placement": {"clusterAffinity": {"clusterNames": ["west"]}}}),
    ));
    fs::write(
        site.hub.join("other.json"),
        text.replace("delivered", "other").replace("\"all\"", "\"other\""),
    )?;
    fs::write(site.hub.join("delivery.json"), list(&[map, policy]))?;
    site.host.restart()?;
    site.wait_unhealthy("AgentDisconnected", "")?;
    let path = |name| format!("{}/{name}", site.maps());
    eventually("west has what is meant for it", || west.api().get(&path("other")))?;

    site.way_out.lead_to(site.host.port());
    site.way_out.resume();
    eventually("edge has what is meant for it", || east.api().get(&path("delivered")))?;
    assert_eq!(west.api().raw(&path("delivered"))?.status, 404);
    Ok(())
}

#[test]
fn a_second_agent_takes_over_from_one_that_hangs() -> Result<()> {
    let [east, _] = shared_pair()?;
    let site = Site::new(east, "agent-pair", Host::builder().tuning("probeTimeout", "2s"))?;
    let first = site.join()?;
    let second = site.start_agent("")?;
    second.wait_for_line(&["connected to"])?;
    first.signal(Signal::SIGSTOP)?;
    site.wait_mirrored("by-the-second")
}

#[test]
fn an_agent_lands_on_any_host_and_outlives_a_takeover() -> Result<()> {
    is_shared(&Network::default(), shared_pair()?[0])
}

#[test]
#[ignore = "slow: needs root for a network namespace"]
fn an_agent_outlives_a_takeover_in_a_network_that_no_host_can_dial() -> Result<()> {
    let (network, cluster) = isolated_member()?;
    is_shared(&network, &cluster)
}

fn is_shared(network: &Network, cluster: &Cluster) -> Result<()> {
    const NAMESPACE: &str = "agent-hosts";
    let maps = format!("/api/v1/namespaces/{NAMESPACE}/configmaps");
    let program = paths::moorline()?;
    let Installation { hub, host } =
        Installation::new(&program, &Postgres::shared()?.database()?.url())?;
    network.enter(|| cluster.create_namespace(NAMESPACE))?;
    hub.create_namespace(NAMESPACE)?;
    hub.api().apply(&Installation::member_path(EDGE), &declaration(NAMESPACE))?;
    let [map, policy] = delivery(NAMESPACE, json!({"placement": {}}));
    hub.api().create(&maps, &map)?;
    hub.api().create(
        &format!("/apis/policy.karmada.io/v1alpha1/namespaces/{NAMESPACE}/propagationpolicies"),
        &policy,
    )?;
    let host =
        host.arg("--propagate").tuning("probeInterval", "500ms").tuning("leaseDuration", "6s");
    let mut owner = host.start()?;
    owner.process().wait_for_line(&["this host leads"])?;
    owner.wait_condition(EDGE, "ClusterHealthy", "False")?;
    let other = host.start()?;
    let works_through = |host: &Host, version: &str| {
        let created = objects::config_map(&format!("version-{version}"), json!({}));
        network.enter(|| cluster.api().create(&maps, &created))?;
        hub.api().patch(&format!("{maps}/delivered"), &json!({"data": {"version": version}}))?;
        eventually("it is mirrored and written to", || {
            host.cluster(EDGE).get(&format!("{maps}/version-{version}"))?;
            let delivered = network.enter(|| cluster.api().get(&format!("{maps}/delivered")))?;
            ensure!(delivered["data"]["version"] == version);
            Ok(())
        })
    };

    // One host invites, the other admits, and the first mirrors and propagates.
    let balancer = Proxy::out_of(network, other.port())?;
    let invitation = agent::invite(&owner, EDGE, balancer.port(), &[])?;
    let description = Agent::of(&program, cluster.member())?;
    let mut agent = network.enter(|| description.start(&invitation))?;
    works_through(&owner, "2")?;
    assert!(!owner.log().contains("has connected") && other.log().contains("has connected"));

    balancer.lead_to(owner.port());
    balancer.cut();
    owner.process().wait_for_line(&["an agent of member edge has connected"])?;
    works_through(&other, "3")?;
    balancer.lead_to(other.port());
    owner.kill();
    works_through(&other, "4")?;
    assert_resumed(&other);

    // An invitation at one host closes the tunnel at another.
    let third = host.start()?;
    agent::invite(&third, EDGE, balancer.port(), &[])?;
    assert_eq!(agent.wait()?.code(), Some(1));
    other.process().wait_for_line(&["has revoked this agent"]).map(drop)
}
