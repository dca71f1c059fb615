//! An agent's life: invited, mirrored, written to, renewed, revoked and removed.

use std::fs;

use anyhow::{Context, Result, ensure};
use moorline_tests::agent::{self, Agent};
use moorline_tests::{Cluster, Host, Network, eventually, objects, paths, shared_pair, stdout_of};
use serde_json::{Value, json};

use super::{EDGE, Site, assert_resumed, declaration, delivery, isolated_member, list};

#[test]
fn an_agent_joins_renews_and_is_revoked() -> Result<()> {
    lives(&Network::default(), shared_pair()?[0])
}

#[test]
#[ignore = "slow: needs root for a network namespace"]
fn an_agent_joins_renews_and_is_revoked_in_a_network_that_the_host_cannot_dial() -> Result<()> {
    let (network, cluster) = isolated_member()?;
    lives(&network, &cluster)
}

fn lives(network: &Network, cluster: &Cluster) -> Result<()> {
    const NAMESPACE: &str = "agent-life";
    let host =
        Host::builder().arg("--propagate").config("propagation", json!({"hubId": NAMESPACE}));
    let host = host.config("agents", json!({"certificateLifetime": "90s"}));
    let mut site = Site::within(network, cluster, NAMESPACE, host)?;
    site.wait_unhealthy("AgentDisconnected", "run `moorline invite edge`")?;
    let invitation = site.invite(&[])?;
    let agent = site.start_agent(&invitation)?;
    site.wait_mirrored("first")?;

    let delivered = format!("{}/delivered", site.maps());
    let has_it = || network.enter(|| Ok(cluster.api().raw(&delivered)?.status == 200));
    let manifests = site.hub.join("delivery.json");
    fs::write(&manifests, list(&delivery(NAMESPACE, json!({"placement": {}}))))?;
    eventually("it is delivered", || has_it()?.then_some(()).context("it is not"))?;
    let draft = paths::scratch("draft")?.join("map.json");
    let [mut map, _] = delivery(NAMESPACE, json!({}));
    map["data"]["version"] = "2".into();
    fs::write(&draft, map.to_string())?;
    let config = draft.with_file_name("config.json");
    fs::write(&config, json!({"propagation": {"hubId": NAMESPACE}}).to_string())?;
    let mut plan = site.host.command(&["plan", "--manifests"]);
    let plan = plan.arg(&site.hub).arg("--config").arg(config).arg("-f").arg(draft).output()?;
    let printed = String::from_utf8([plan.stdout, plan.stderr].concat())?;
    assert!(plan.status.code() == Some(2) && printed.contains("+  version"), "{printed}");
    fs::write(&manifests, list(&delivery(NAMESPACE, json!({"placement": {}}))[1..]))?;
    eventually("it is withdrawn", || (!has_it()?).then_some(()).context("it is there"))?;

    // A cut tunnel, and a restart of the host, cost no list.
    site.way_out.refuse();
    site.wait_unhealthy("AgentDisconnected", "its agent is not connected")?;
    site.create("meanwhile")?;
    site.way_out.resume();
    site.wait_mirrored("after-the-cut")?;
    site.stored("meanwhile")?;
    assert_resumed(&site.host);
    site.host.restart()?;
    site.way_out.lead_to(site.host.port());
    site.wait_mirrored("after-the-restart")?;
    assert_resumed(&site.host);

    let state = site.agent.data_dir().join("agent.json");
    let certificate = || {
        let mut state: Value = serde_json::from_slice(&fs::read(&state)?)?;
        anyhow::Ok(state["joined"]["certificate"].take())
    };
    let before = certificate()?;
    eventually("the certificate is renewed", || {
        ensure!(certificate()? != before, "{}", agent.log());
        Ok(())
    })?;
    drop(agent);
    // As in a pod, the used invitation is still in its environment.
    let agent = site.start_agent(&invitation)?;
    site.wait_mirrored("renewed")?;

    let second = site.invite(&[])?;
    site.wait_refused(agent, "a later invitation for edge has revoked this agent")?;
    site.wait_unhealthy("AgentDisconnected", "waits for an agent to use its invitation")?;
    site.stored("renewed")?;
    let agent = site.start_agent(&second)?;
    site.wait_mirrored("joined-again")?;

    let key: Value = serde_json::from_slice(&fs::read(&state)?)?;
    let key = key["joined"]["key"].as_str().and_then(|it| it.lines().nth(1)).context("no key")?;
    let mut texts = vec![site.host.log(), agent.log()];
    for file in paths::files_under(site.host.data_dir())? {
        texts.push(String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned());
    }
    for secret in [cluster.token(), key, &second[second.len() - 60..]] {
        assert!(!texts.iter().any(|text| text.contains(secret)));
    }

    fs::remove_file(site.hub.join("edge.json"))?;
    site.wait_refused(agent, "member edge has been removed")?;
    fs::write(site.hub.join("edge.json"), declaration(NAMESPACE).to_string())?;
    site.wait_unhealthy("AgentDisconnected", "run `moorline invite edge`")?;
    site.wait_refused(site.start_agent("")?, "member edge has been removed")
}

#[test]
fn the_manifest_runs_two_agents_that_can_only_list_until_more_is_allowed() -> Result<()> {
    const OWN: &str = "/api/v1/namespaces/moorline-agent";
    // The manifest's objects have fixed names, and some are cluster-wide.
    let west = &Cluster::start("west")?;
    let site = Site::new(west, "agent-manifest", Host::builder())?;
    let kubectl = west.kubectl()?;
    let apply = |more: &[&str]| {
        let file = paths::scratch("manifest")?.join("agent.yaml");
        fs::write(&file, site.invite(&[&["--manifest"], more].concat())?)?;
        let applied =
            kubectl.command(&["apply", "--warnings-as-errors", "-f"]).arg(file).output()?;
        ensure!(applied.status.success(), "{}", String::from_utf8(applied.stderr)?);
        anyhow::Ok(())
    };
    let rights = || {
        let may = |question: &str| {
            let account = "--as=system:serviceaccount:moorline-agent:moorline-agent";
            let mut asked = kubectl.command(&["auth", "can-i", account]);
            asked.args(question.split(' ')).output().is_ok_and(|it| it.status.success())
        };
        [
            "list pods",
            "list secrets",
            "get pods --subresource=log",
            "get pods --subresource=exec",
            "create configmaps",
        ]
        .map(may)
    };
    // Stands in for the kubelet, and for the pod's service account.
    let start_pod = || {
        let deployment =
            west.api().get("/apis/apps/v1/namespaces/moorline-agent/deployments/moorline-agent")?;
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        let from = &container["env"][0]["valueFrom"]["secretKeyRef"];
        let [name, key] = ["name", "key"].map(|it| from[it].as_str().unwrap_or_default());
        let template = format!("-o=go-template={{{{.data.{key} | base64decode}}}}");
        let invitation =
            kubectl.run(&["get", "secret", name, "-n", "moorline-agent", &template])?;
        let token = west
            .api()
            .create(&format!("{OWN}/serviceaccounts/moorline-agent/token"), &json!({}))?;
        let member =
            west.member().with_token(token["status"]["token"].as_str().context("no token")?);
        let args: Vec<String> = serde_json::from_value(container["args"].clone())?;
        assert_eq!(
            [&container["env"][0]["name"], &container["args"][0]],
            ["MOORLINE_INVITATION", "agent"]
        );
        agent::spawn(Agent::of(site.host.program(), member)?.command(&invitation).args(&args[1..]))
    };
    let wait_rights = |want| {
        eventually("the member enforces the role", || {
            ensure!(rights() == want, "it may {:?}", rights());
            Ok(())
        })
    };

    let mut declared = super::declaration(site.namespace);
    declared["spec"]["syncResourcesRefName"] = "more".into();
    let more = json!({
        "apiVersion": declared["apiVersion"], "kind": "ClusterSyncResources", "metadata": {"name": "more"},
        "spec": {"syncResources": [{"group": "shop.example", "resources": ["carts"]}]},
    });
    fs::write(site.hub.join("edge.json"), super::list(&[declared, more]))?;
    eventually("the role has the groups that are synced", || {
        ensure!(site.invite(&["--manifest"])?.contains("shop.example"));
        Ok(())
    })?;
    apply(&[])?;
    wait_rights([true, false, false, false, false])?;
    let [first, second] = [start_pod()?, start_pod()?];
    [&first, &second].iter().try_for_each(|it| it.wait_for_line(&["connected to"]).map(drop))?;
    site.wait_mirrored("both")?;
    drop(first);
    site.wait_mirrored("one")?;

    apply(&["--allow=logs,connect"])?;
    site.wait_refused(second, "has revoked")?;
    wait_rights([true, false, true, true, false])?;
    apply(&["--allow=propagate", "--image=registry.example.com/moorline:1"])?;
    wait_rights([true; 5])?;
    apply(&[])?;
    assert_eq!(rights(), [true; 5]);
    let account = "--as=system:serviceaccount:moorline-agent:moorline-agent";
    kubectl.run(&[
        "create",
        "clusterrole",
        "metrics",
        "--verb=get",
        "--non-resource-url=/metrics",
        account,
        "--dry-run=server",
    ])?;
    let _replacement = start_pod()?;
    site.wait_mirrored("replaced")?;
    let status = stdout_of(&mut site.host.command(&["status"]))?;
    assert!(status.lines().any(|it| it.starts_with(EDGE) && it.ends_with("agent")), "{status}");
    assert_eq!(objects::member(&site.stored("both")?), EDGE);
    Ok(())
}
