//! Members that dial the host.

mod bad_input;
mod faults;
mod joining;
mod restores;
mod tunnels;

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use moorline_tests::agent::{self, Agent};
use moorline_tests::{
    Cluster, Host, HostBuilder, Network, Process, Proxy, eventually, objects, paths,
};
use serde_json::{Value, json};

const EDGE: &str = "edge";

/// A host with a folder hub that declares `edge`, and the way from that member to it.
struct Site<'a> {
    cluster: &'a Cluster,
    network: &'a Network,
    namespace: &'a str,
    hub: PathBuf,
    host: Host,
    way_out: Proxy,
    agent: Agent,
}

impl<'a> Site<'a> {
    fn new(cluster: &'a Cluster, namespace: &'a str, host: HostBuilder) -> Result<Self> {
        static SHARED: std::sync::LazyLock<Network> = std::sync::LazyLock::new(Network::default);
        Self::within(&SHARED, cluster, namespace, host)
    }

    fn within(
        network: &'a Network,
        cluster: &'a Cluster,
        namespace: &'a str,
        host: HostBuilder,
    ) -> Result<Self> {
        network.enter(|| cluster.create_namespace(namespace))?;
        let hub = paths::scratch("hub")?;
        fs::write(hub.join("edge.json"), declaration(namespace).to_string())?;
        let host = host.flag("--manifests", &hub).tuning("probeInterval", "500ms").start()?;
        let way_out = Proxy::out_of(network, host.port())?;
        let agent = Agent::of(host.program(), cluster.member())?;
        Ok(Self { cluster, network, namespace, hub, host, way_out, agent })
    }

    fn invite(&self, more: &[&str]) -> Result<String> {
        agent::invite(&self.host, EDGE, self.way_out.port(), more)
    }

    fn start_agent(&self, invitation: &str) -> Result<Process> {
        self.network.enter(|| self.agent.start(invitation))
    }

    /// Invites and starts an agent, and waits until the member is mirrored.
    fn join(&self) -> Result<Process> {
        let agent = self.start_agent(&self.invite(&[])?)?;
        self.wait_mirrored("joined").map(|()| agent)
    }

    fn maps(&self) -> String {
        format!("/api/v1/namespaces/{}/configmaps", self.namespace)
    }

    fn create(&self, name: &str) -> Result<()> {
        let (path, map) = (format!("{}/{name}", self.maps()), objects::config_map(name, json!({})));
        let api = self.cluster.api();
        self.network.enter(|| api.apply(&path, &map).map(drop))
    }

    fn stored(&self, name: &str) -> Result<Value> {
        self.host.cluster(EDGE).get(&format!("{}/{name}", self.maps()))
    }

    /// Creates a ConfigMap in the member, and waits for it in the mirror.
    fn wait_mirrored(&self, name: &str) -> Result<()> {
        self.create(name)?;
        eventually(&format!("{name} is mirrored"), || self.stored(name))?;
        self.host.wait_synced(EDGE, "configmaps")
    }

    fn wait_unhealthy(&self, reason: &str, words: &str) -> Result<()> {
        eventually(&format!("edge is {reason} with {words:?}"), || {
            let condition = self.host.condition(EDGE, "ClusterHealthy")?;
            let message = condition["message"].as_str().unwrap_or_default();
            ensure!(condition["reason"] == reason && message.contains(words), "it is {condition}");
            Ok(())
        })
    }

    /// Waits until the agent has given up, and both sides have said why.
    fn wait_refused(&self, mut agent: Process, words: &str) -> Result<()> {
        assert_eq!(agent.wait()?.code(), Some(1), "{}", agent.log());
        assert_eq!(agent.log().matches(words).count(), 1, "{}", agent.log());
        self.host.process().wait_for_line(&["an agent is refused", words]).map(drop)
    }
}

/// Only the ConfigMaps have changed so lately that the member is sure to have their history.
fn assert_resumed(host: &Host) {
    let is_relist = |line: &str| line.contains("listing again") && line.contains("configmaps");
    assert!(!host.log().lines().any(is_relist), "{}", host.log());
}

fn declaration(namespace: &str) -> Value {
    let mut declaration = agent::declaration(EDGE, &["configmaps", "pods"]);
    declaration["spec"]["namespaces"] = json!([namespace]);
    declaration
}

/// A ConfigMap `delivered`, and a policy with this spec for it.
fn delivery(namespace: &str, mut spec: Value) -> [Value; 2] {
    let mut map = objects::config_map("delivered", json!({"version": "1"}));
    map["metadata"]["namespace"] = namespace.into();
    spec["resourceSelectors"] =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "delivered"}]);
    let policy = json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy",
        "metadata": {"name": "all", "namespace": namespace}, "spec": spec,
    });
    [map, policy]
}

fn list(items: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

/// A member in a network that nothing can dial into.
fn isolated_member() -> Result<(Network, Cluster)> {
    // Nothing can be downloaded in there.
    moorline_tests::tools::kubernetes()?;
    let network = Network::isolated()?;
    let cluster = network.enter(|| Cluster::start(EDGE))?;
    let dialled = std::net::TcpStream::connect(("127.0.0.1", cluster.port()));
    ensure!(dialled.is_err(), "the member can be dialled");
    Ok((network, cluster))
}
