//! What a tunnel passes through, and what passes through it.

use std::fs;
use std::process::Command;

use anyhow::Result;
use moorline_tests::{
    Authority, Host, Kubelet, Port, Process, Proxy, agent, paths, shared_pair, stdout_of, tools,
};
use serde_json::json;

use super::{EDGE, Site};
use crate::search::connecting::{lending, reach_into_pod};

#[test]
fn kubectl_reaches_into_a_pod_through_an_agent_behind_an_http_proxy() -> Result<()> {
    const NAMESPACE: &str = "agent-connect";
    let [east, _] = shared_pair()?;
    let site = Site::new(east, NAMESPACE, Host::builder().config("forwarding", lending()))?;
    let kubelet = Kubelet::start(east, NAMESPACE)?;
    kubelet.run_pod(east, NAMESPACE, "web")?;
    let proxy = Proxy::http_connect(site.host.port())?;
    let mut command = site.agent.command(&site.invite(&[])?);
    command.arg(format!("--url=https://{}:{}", Proxy::NAME, site.host.port()));
    let _agent =
        agent::spawn(command.env("HTTPS_PROXY", format!("http://127.0.0.1:{}", proxy.port())))?;
    site.wait_mirrored("joined")?;
    site.host.wait_synced(EDGE, "pods")?;
    reach_into_pod(&site.host, EDGE, NAMESPACE, &kubelet)?;
    assert_eq!((proxy.connections(), site.way_out.connections()), (1, 0));

    // A caller who brings a credential gets nothing of the agent's.
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]);
    let token = east.token_with_rules("agent-caller", rules)?;
    let forwarded = |token: &str, resource: &str| {
        let caller = site.host.cluster(EDGE).with_header("X-Clusterpedia-Proxy-Token", token);
        let path = format!("/api/v1/namespaces/{NAMESPACE}/{resource}");
        anyhow::Ok(
            caller
                .raw(&format!("{path}?labelSelector=search.clusterpedia.io/forward%3Dtrue"))?
                .status,
        )
    };
    assert_eq!(
        [forwarded(&token, "pods")?, forwarded(&token, "configmaps")?, forwarded("wrong", "pods")?],
        [200, 403, 401]
    );
    Ok(())
}

#[test]
#[ignore = "slow: installs nginx"]
fn an_agent_gets_through_an_ingress_that_ends_tls_with_another_certificate() -> Result<()> {
    let [east, _] = shared_pair()?;
    let site = Site::new(east, "agent-ingress", Host::builder())?;
    let (dir, port) = (paths::scratch("nginx")?, Port::reserve()?);
    let serving = Authority::new("ingress")?.loopback_server()?;
    fs::write(dir.join("tls.pem"), serving.certificate + &serving.key)?;
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|it| format!("{it}_temp_path {it};"));
    let config = format!(
        "user root root; daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
        http {{ access_log off; {} server {{
            listen 127.0.0.1:{} ssl; ssl_certificate tls.pem; ssl_certificate_key tls.pem;
            location = /plain/agent {{ proxy_pass https://127.0.0.1:{host}/agent; }}
            location = /moorline/agent {{
                proxy_pass https://127.0.0.1:{host}/agent; proxy_http_version 1.1;
                proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;
            }}
        }} }}",
        temporary.concat(),
        port.number,
        host = site.host.port(),
    );
    fs::write(dir.join("nginx.conf"), config)?;
    let mut nginx = Command::new(tools::program("nginx", "nginx")?);
    nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(&dir);
    let mut nginx = Process::spawn(&mut nginx, &dir.join("nginx.log"))?;
    nginx.wait_until("nginx listens", || {
        Ok(std::net::TcpStream::connect(("127.0.0.1", port.number))?)
    })?;

    let url = |path| format!("--url=https://127.0.0.1:{}/{path}", port.number);
    let invitation = stdout_of(&mut site.host.command(&["invite", EDGE, &url("moorline")]))?;
    let without_upgrades = agent::spawn(site.agent.command(&invitation).arg(url("plain")))?;
    without_upgrades.wait_for_line(&["400", "passes WebSockets on"])?;
    let _agent = site.start_agent(&invitation)?;
    site.wait_mirrored("through-the-ingress")
}
