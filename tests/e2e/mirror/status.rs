//! What an operator sees: status objects, `moorline status`, the log and the terminal.

use std::fs::File;
use std::io::Read;
use std::sync::mpsc;
use std::thread;

use moorline_tests::{Proxy, TIMEOUT, paths, shared_pair, stdout_of};
use nix::pty::{Winsize, openpty};

use super::*;

#[test]
fn each_member_has_its_conditions_in_the_api_in_kubectl_and_in_moorline_status() -> Result<()> {
    let [east, west] = shared_pair()?;
    let closed = Proxy::to(west.port())?;
    closed.refuse();
    let host = Host::builder()
        .members([east.member(), west.member().via(&closed)])
        .flag("--log-format", "json");
    let host = host
        .sync("pods,deployments.apps")
        .config("members", json!({"east": {"labels": {"region": "eu"}}}))
        .start()?;
    host.wait_synced("east", "pods,deployments.apps")?;
    host.wait_condition("east", "Ready", "True")?;
    assert_eq!(host.wait_condition("west", "ClusterHealthy", "False")?["reason"], "NotReachable");

    let list: Value =
        serde_json::from_str(&stdout_of(&mut host.command(&["status", "-o", "json"]))?)?;
    let status = &list["items"][0]["status"];
    let version = &east.api().get("/version")?["gitVersion"];
    assert_eq!(
        (&list["kind"], &list["items"][0]["metadata"]["labels"]),
        (&json!("PediaClusterList"), &json!({"region": "eu"}))
    );
    assert_eq!((&status["apiserver"], &status["version"]), (&json!(east.api().url()), version));
    for (kind, reason) in [
        ("Validated", "Validated"),
        ("SynchroRunning", "Running"),
        ("ClusterHealthy", "Healthy"),
        ("Ready", "Ready"),
    ] {
        let condition = host.condition("east", kind)?;
        assert_eq!((&condition["status"], &condition["reason"]), (&json!("True"), &json!(reason)));
        condition["lastTransitionTime"].as_str().unwrap_or_default().parse::<jiff::Timestamp>()?;
    }
    let deployments = &status["syncResources"][1]["resources"][0];
    assert_eq!(
        (&deployments["kind"], &deployments["namespaced"]),
        (&json!("Deployment"), &json!(true))
    );
    assert_eq!(deployments["syncConditions"][0]["version"], "v1");

    let version = version.as_str().unwrap_or_default();
    for table in [
        stdout_of(&mut host.command(&["status"]))?,
        host.kubectl("moorline")?.run(&["get", "pediaclusters"])?,
    ] {
        let row = |name: &str| {
            table.lines().find(|row| row.trim_start().starts_with(name)).unwrap_or_default()
        };
        mentions(row("east"), &["True", version])?;
        mentions(row("west"), &["False"])?;
    }

    let log = host.log().lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    assert!(log.iter().any(|line| mentions(&line.to_string(), &["west", "is unhealthy"]).is_ok()));
    Ok(())
}

#[test]
fn moorline_status_says_so_when_no_host_runs() -> Result<()> {
    let [east, _] = shared_pair()?;
    let mut host = Host::builder().member(east).sync("namespaces").start()?;
    host.terminate()?;
    let error = stdout_of(&mut host.command(&["status"])).expect_err("nothing answers");
    mentions(&error.to_string(), &["moorline run"])
}

#[test]
fn on_a_terminal_run_ends_its_progress_with_a_kubectl_line_that_works() -> Result<()> {
    let [east, _] = shared_pair()?;
    let terminal = openpty(&Winsize { ws_row: 24, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 }, None)?;
    let data = paths::scratch("terminal")?;
    let host = Host::builder().member(east).sync("pods").data_dir(&data).env("TERM", "xterm");
    let _process = host.spawn_on(terminal.slave.into())?;

    let mut screen = File::from(terminal.master);
    let (sender, chunks) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = screen.read(&mut buffer) {
            let _ = sender.send(String::from_utf8_lossy(&buffer[..length]).into_owned());
        }
    });
    let mut shown = String::new();
    let line = loop {
        shown += &chunks
            .recv_timeout(TIMEOUT)
            .map_err(|error| anyhow::anyhow!("{error}, after: {shown}"))?;
        if let Some((line, _)) =
            shown.split_once("kubectl ").and_then(|(_, rest)| rest.split_once(['\r', '\n']))
        {
            break line;
        }
    };
    let kubectl = moorline_tests::tools::kubernetes()?.kubectl;
    let mut shell = std::process::Command::new("sh");
    stdout_of(
        shell
            .args(["-c", &format!("\"$0\" {line}")])
            .arg(kubectl)
            .env("HOME", &data)
            .env_remove("KUBECONFIG"),
    )?;
    assert!(shown.contains("\x1b["), "no progress was drawn: {shown}");
    Ok(())
}
