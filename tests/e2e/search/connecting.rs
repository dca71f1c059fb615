//! `exec`, `attach`, `cp` and `port-forward` by real kubectl, through real API servers, to a stand-in for the kubelet.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Output};

use anyhow::{Context, Result};
use moorline_tests::{Cluster, Host, Kubelet, TIMEOUT, paths, stdout_of};
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use super::{assert_refused, pair_with, synced};
use crate::console::ConfigFile;

const ANN: &str = "token-of-ann-0123456789";
const BOB: &str = "token-of-bob-0123456789";
/// Whether kubectl may use WebSocket, and the method by which the host's log tells the protocol.
const PROTOCOLS: [(&str, &str); 2] = [("true", "method=GET"), ("false", "method=POST")];

pub fn lending() -> Value {
    json!({"enabled": true, "hostCredentials": true})
}

/// A member with the pod `web` in a new namespace.
fn member_with_pod(namespace: &str) -> Result<(&'static Cluster, Kubelet)> {
    let [east, _] = pair_with(namespace)?;
    let kubelet = Kubelet::start(east, namespace)?;
    kubelet.run_pod(east, namespace, "web")?;
    Ok((east, kubelet))
}

fn kubectl(host: &Host, namespace: &str, websocket: &str, args: &[&str]) -> Result<Command> {
    kubectl_in(host, "east", namespace, websocket, args)
}

fn kubectl_in(
    host: &Host,
    member: &str,
    namespace: &str,
    websocket: &str,
    args: &[&str],
) -> Result<Command> {
    let mut command = host.kubectl(&format!("cluster/{member}"))?.command(&["-n", namespace]);
    command.env("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", websocket);
    command.env("KUBECTL_PORT_FORWARD_WEBSOCKETS", websocket).args(args);
    Ok(command)
}

fn with_input(mut command: Command, input: &[u8]) -> Result<Output> {
    let file = paths::scratch("input")?.join("input");
    fs::write(&file, input)?;
    Ok(command.stdin(fs::File::open(file)?).output()?)
}

#[test]
fn kubectl_reaches_into_a_pod_over_websocket_and_spdy() -> Result<()> {
    const NAMESPACE: &str = "connect";
    let (east, kubelet) = member_with_pod(NAMESPACE)?;
    let host = synced(Host::builder().config("forwarding", lending()), &[east], "pods")?;
    reach_into_pod(&host, "east", NAMESPACE, &kubelet)
}

/// Runs each of the four commands on the pod `web`, over both protocols.
pub fn reach_into_pod(host: &Host, member: &str, namespace: &str, kubelet: &Kubelet) -> Result<()> {
    let mut bytes = vec![0; 3 << 20];
    rand::rngs::StdRng::seed_from_u64(1).fill_bytes(&mut bytes);

    for (websocket, method) in PROTOCOLS {
        let kubectl = |args: &[&str]| kubectl_in(host, member, namespace, websocket, args);
        let script = "tr a-z A-Z; echo 'a&b=c' >&2; exit 3";
        let ran = with_input(kubectl(&["exec", "-i", "web", "--", "sh", "-c", script])?, b"hello")?;
        let errors = String::from_utf8(ran.stderr)?;
        assert!(errors.starts_with("a&b=c\n"), "{errors}");
        assert_eq!((ran.status.code(), &*ran.stdout), (Some(3), &b"HELLO"[..]));
        let logged = [method, "caller=", &format!("member={member:?}"), r#"pod="web""#, script];
        host.process().wait_for_line(&logged)?;

        let attached = with_input(kubectl(&["attach", "-i", "-q", "web"])?, b"anyone?")?;
        assert_eq!(String::from_utf8(attached.stdout)?, "anyone?");

        let folder = paths::scratch("cp")?;
        fs::write(folder.join("sent"), &bytes)?;
        let there = format!("web:{websocket}");
        stdout_of(kubectl(&["cp", "sent", &there])?.current_dir(&folder))?;
        assert!(fs::read(kubelet.folder().join(websocket))? == bytes);
        stdout_of(kubectl(&["cp", &there, "back"])?.current_dir(&folder))?;
        assert!(fs::read(folder.join("back"))? == bytes);

        let mut command = kubectl(&["port-forward", "--address=127.0.0.1", "web", ":80"])?;
        let forwarder = moorline_tests::Process::spawn(&mut command, &folder.join("output"))?;
        let line = forwarder.wait_for_line(&["Forwarding from"])?;
        let mut socket = TcpStream::connect(line.split(' ').nth(2).context("no address")?)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        for sent in bytes.chunks(16 << 10).take(20) {
            let mut echo = vec![0; sent.len()];
            socket.write_all(sent)?;
            socket.read_exact(&mut echo)?;
            assert!(echo == sent);
        }
        host.process().wait_for_line(&[method, "/portforward", "status=101"])?;
    }
    assert!(!host.log().contains("status=4"), "kubectl fell back:\n{}", host.log());
    Ok(())
}

#[test]
fn only_the_verb_connect_opens_a_shell_and_losing_it_closes_the_shell() -> Result<()> {
    const NAMESPACE: &str = "connect-rules";
    let (east, _kubelet) = member_with_pod(NAMESPACE)?;
    let access = |verb| {
        json!({
            "users": [{"name": "ann", "token": ANN}, {"name": "bob", "token": BOB}],
            "rules": [
                {"users": ["ann", "bob"], "resources": ["*"], "verbs": ["get", "list", "forward"]},
                {"users": ["bob"], "namespaces": [NAMESPACE], "resources": ["pods/exec"], "verbs": [verb]},
            ],
        })
    };
    let refusal = Host::builder().member(east).config("access", access("forward")).refusal()?;
    assert!(refusal.contains("pods/exec needs the verb connect"), "{refusal}");
    let config = ConfigFile::with(access("connect"), json!({"forwarding": lending()}))?;
    let host = synced(config.builder(), &[east], "pods")?;
    let kubectl = |token, args: &[&str]| {
        kubectl(&host, NAMESPACE, "true", &[&["--token", token], args].concat())
    };

    for (token, answer) in [(ANN, "no\n"), (BOB, "yes\n")] {
        let asked =
            kubectl(token, &["auth", "can-i", "create", "pods", "--subresource=exec"])?.output()?;
        assert_eq!(String::from_utf8(asked.stdout)?, answer);
        let listed = stdout_of(&mut kubectl(token, &["auth", "can-i", "--list"])?)?;
        assert!(
            listed.contains("pods/log") && listed.contains("pods/exec") == (token == BOB),
            "{listed}"
        );
    }
    let refused = stdout_of(&mut kubectl(ANN, &["exec", "web", "--", "true"])?).unwrap_err();
    assert!(format!("{refused:#}").contains("cannot connect"), "{refused:#}");
    let bob = host.cluster("east").with_token(BOB);
    let pod = format!("/api/v1/namespaces/{NAMESPACE}/pods/web");
    for path in [&format!("{pod}/portforward"), "/api/v1/namespaces/default/pods/web/exec"] {
        assert_refused(bob.raw(path), 403, "cannot connect");
    }
    assert_refused(bob.raw(&format!("{pod}/exec?command=true")), 400, "WebSocket or SPDY");
    assert_refused(bob.raw(&format!("{pod}/exec?at=1h")), 400, "no past");
    assert_refused(host.fleet().raw(&format!("{pod}/exec")), 400, "cluster/NAME");

    let mut command = kubectl(BOB, &["exec", "web", "--", "sh", "-c", "echo in; exec sleep 600"])?;
    let mut shell =
        moorline_tests::Process::spawn(&mut command, &paths::scratch("shell")?.join("output"))?;
    shell.wait_for_line(&["in"])?;
    let mut less = access("connect");
    less["rules"][1]["namespaces"] = json!(["other"]);
    config.set(less)?;
    shell.wait()?;
    host.process().wait_for_line(&["caller=bob", "disconnected from a pod"]).map(drop)
}

#[test]
fn a_connection_that_the_member_did_not_upgrade_stays_with_the_host() -> Result<()> {
    const NAMESPACE: &str = "connect-refused";
    let (east, _kubelet) = member_with_pod(NAMESPACE)?;
    let host = synced(Host::builder().config("forwarding", lending()), &[east], "pods")?;
    let api = host.cluster("east").separate();
    let upgrading = api.with_header("connection", "Upgrade").with_header("upgrade", "SPDY/3.1");
    let pod = format!("/api/v1/namespaces/{NAMESPACE}/pods/web");

    let answer = upgrading.send("POST", &format!("{pod}/exec?container=absent&stdout=true"), &[]);
    assert_refused(answer, 400, "member east: container absent is not valid");
    // The same connection. The member would answer this with its own Secrets.
    assert_refused(api.raw("/api/v1/secrets"), 404, "secrets");

    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    let own = upgrading
        .with_header("x-clusterpedia-proxy-token", &east.token_with_rules(NAMESPACE, rules)?);
    let answer = own.send("POST", &format!("{pod}/exec?command=true&stdout=true"), &[]);
    assert_refused(answer, 403, "system:serviceaccount:kube-system:connect-refused");
    Ok(())
}
