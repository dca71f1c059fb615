//! Each mistake gets one clear message on both sides, and costs nothing that is stored.

use std::fs;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::agent::{self, Agent};
use moorline_tests::{Host, eventually, paths, shared_pair, stdout_of};
use serde_json::json;

use super::{EDGE, Site, declaration};

#[test]
fn a_bad_invitation_is_refused_and_the_agent_that_has_joined_goes_on() -> Result<()> {
    let [east, west] = shared_pair()?;
    let site = Site::new(east, "agent-bad", Host::builder())?;
    let replaced = site.invite(&[])?;
    let expired = site.invite(&["--expires=1s"])?;
    site.wait_unhealthy("AgentDisconnected", "which has expired")?;
    site.wait_refused(site.start_agent(&expired)?, "the invitation for edge expired at")?;
    site.wait_refused(site.start_agent(&replaced)?, "has been replaced by a later one")?;

    let used = site.invite(&[])?;
    let file = paths::scratch("invitation")?.join("saved.txt");
    fs::write(&file, format!("\u{feff}{}\r\n{}\r\n", &used[..70], &used[70..]))?;
    let joined = agent::spawn(site.agent.command("").arg("--invitation-file").arg(file))?;
    site.wait_mirrored("kept")?;
    let stranger = Agent::of(site.host.program(), east.member())?;
    site.wait_refused(stranger.start(&used)?, "has been used by another agent")?;

    let other = Site::new(west, "agent-bad", Host::builder())?;
    let misled = agent::invite(&other.host, EDGE, site.host.port(), &[])?;
    site.wait_refused(stranger.start(&misled)?, "invitation is for another host")?;
    let complaint =
        |mut command| format!("{:#}", stdout_of(&mut command).unwrap_err().root_cause());
    for (args, words) in
        [(&["--invitation-file", &used][..], "takes a file"), (&[&used], "takes only flags")]
    {
        let printed = String::from_utf8(stranger.command("").args(args).output()?.stderr)?;
        assert!(printed.contains(words) && !printed.contains(&used[20..60]), "{printed}");
    }
    fs::write(site.hub.join("other.json"), agent::declaration("other", &[]).to_string())?;
    let for_another = agent::invite(&site.host, "other", site.host.port(), &[])?;
    for (command, words) in [
        (stranger.command(&used[..used.len() - 20]), "is cut short"),
        (site.agent.command(&for_another), "holds the key of member edge"),
        (stranger.command(""), "run `moorline invite NAME`"),
        (site.host.command(&["invite", "egde"]), "did you mean `edge`"),
        (site.host.command(&["invite", EDGE, "--url=host:443"]), "must be a URL"),
        (site.host.command(&["invite", EDGE, "--expires=31d"]), "to 30d"),
    ] {
        let complaint = complaint(command);
        assert!(complaint.contains(words), "{complaint}");
    }

    // None of that has displaced its key, and a slip in the declaration leaves its tunnel alone.
    drop(joined);
    for unusable in [&replaced, &misled, "moorline1_cut"] {
        let agent = site.start_agent(unusable)?;
        agent.wait_for_line(&["the stored key works"])?;
        agent.wait_for_line(&["connected to"])?;
    }
    let _again = site.start_agent("")?;
    site.wait_mirrored("again")?;
    let mut both = declaration(site.namespace);
    both["spec"]["apiserver"] = "https://127.0.0.1:1".into();
    let misspelt = declaration(site.namespace).to_string().replace("\"agent\"", "\"agnet\"");
    for (name, text, words) in
        [("both", both.to_string(), "remove one"), ("slip", misspelt, "agnet")]
    {
        fs::write(site.hub.join("edge.json"), text)?;
        eventually("the mistake is named", || {
            let status = site.host.command(&["status"]).output()?.stdout;
            ensure!(String::from_utf8(status)?.contains(words));
            Ok(())
        })?;
        site.wait_mirrored(name)?;
    }
    Ok(())
}

#[test]
fn an_agent_that_fronts_another_cluster_is_refused_until_that_is_said_to_be_meant() -> Result<()> {
    let [east, west] = shared_pair()?;
    west.create_namespace("agent-other")?;
    let site = Site::new(east, "agent-other", Host::builder())?;
    // The same address leads to another cluster, while the agent runs.
    let address = moorline_tests::Proxy::to(east.port())?;
    let token = paths::scratch("token")?.join("token");
    fs::write(&token, east.token())?;
    let mut member = east.member().via(&address).with_user(json!({"tokenFile": token}));
    member.cluster["certificate-authority-data"] = json!(null);
    member.cluster["insecure-skip-tls-verify"] = true.into();
    site.agent.front(member)?;
    let agent = site.join()?;
    fs::write(&token, west.token())?;
    address.lead_to(west.port());
    address.cut();
    site.wait_refused(agent, "fronts another cluster")?;
    site.wait_unhealthy("AgentDisconnected", "fronts another cluster")?;
    site.wait_refused(site.start_agent(&site.invite(&[])?)?, "fronts another cluster")?;
    site.stored("joined")?;

    let _agent = site.start_agent(&site.invite(&["--new-cluster"])?)?;
    eventually("the mirror is that of the new cluster", || {
        site.host.check_synced(EDGE, "configmaps")?;
        ensure!(site.stored("joined").is_err());
        Ok(())
    })
}

#[test]
fn a_member_that_was_dialled_takes_only_an_agent_of_the_same_cluster_and_a_restore_revives_no_agent()
-> Result<()> {
    let [east, west] = shared_pair()?;
    let mut site = Site::new(east, "agent-switch", Host::builder())?;
    let mut direct = declaration(site.namespace);
    direct["spec"].as_object_mut().map(|spec| spec.remove("agent"));
    direct["spec"]["kubeconfig"] = BASE64_STANDARD.encode(fs::read(east.kubeconfig())?).into();
    fs::write(site.hub.join("edge.json"), direct.to_string())?;
    site.wait_mirrored("directly")?;
    site.host.terminate()?;
    fs::write(site.hub.join("edge.json"), declaration(site.namespace).to_string())?;
    site.host.restart()?;
    site.way_out.lead_to(site.host.port());
    site.wait_unhealthy("AgentDisconnected", "")?;
    let invitation = site.invite(&[])?;
    let elsewhere = Agent::of(site.host.program(), west.member())?;
    site.wait_refused(elsewhere.start(&invitation)?, "fronts another cluster")?;
    let revoked = site.start_agent(&invitation)?;
    site.wait_mirrored("by-the-first")?;

    let backup = paths::scratch("backup")?.join("backup.tar.gz");
    stdout_of(site.host.command(&["backup"]).arg(&backup))?;
    elsewhere.front(east.member())?;
    let _present = elsewhere.start(&site.invite(&[])?)?;
    site.wait_refused(revoked, "has revoked")?;
    site.wait_mirrored("by-the-second")?;
    site.host.kill();
    stdout_of(site.host.command(&["restore", "--force"]).arg(&backup))?;
    site.host.restart()?;
    site.way_out.lead_to(site.host.port());
    site.wait_mirrored("restored")?;
    site.wait_refused(site.start_agent("")?, "has revoked")
}

/// Only a host that has read its identity and its registry, and an agent that has read its key, get as far as that.
#[test]
fn what_each_release_has_stored_is_read_and_its_expired_certificate_is_refused() -> Result<()> {
    let [east, _] = shared_pair()?;
    let releases = fs::read_dir(paths::workspace().join("tests/frozen/agents"))?;
    let releases = releases.map(|it| Ok(it?.path())).collect::<Result<Vec<_>>>()?;
    assert!(!releases.is_empty());
    for (number, release) in releases.iter().enumerate() {
        let namespace = format!("agent-frozen-{number}");
        let mut site = Site::new(east, &namespace, Host::builder())?;
        site.host.kill();
        paths::copy_files(&release.join("host"), site.host.data_dir())?;
        paths::copy_files(&release.join("agent"), &site.agent.data_dir())?;
        site.host.restart()?;
        let url = format!("--url=https://127.0.0.1:{}", site.host.port());
        let agent = agent::spawn(site.agent.command("").arg(url))?;
        site.wait_refused(agent, "the certificate of the agent of edge expired")?;
    }
    Ok(())
}
