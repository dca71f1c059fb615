//! Metrics, backups and completions.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use moorline_tests::{Host, eventually, objects, paths, shared_pair, stdout_of};
use serde_json::json;

#[test]
fn metrics_show_the_hosts_state_to_those_who_may_see_it_and_have_all_that_the_alerts_use()
-> Result<()> {
    let [east, _] = shared_pair()?;
    let namespace = "measured";
    east.create_namespace(namespace)?;
    let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
    ["a", "b"].iter().try_for_each(|name| {
        east.api().create(&maps, &objects::config_map(name, json!({}))).map(drop)
    })?;
    let plugins = paths::scratch("plugins")?;
    fs::write(plugins.join("odd\"name.wasm"), "junk")?;
    let access = json!({
        "users": [{"name": "prometheus", "token": "a-token-for-prometheus"}, {"name": "other", "token": "a-token-for-another"}],
        "rules": [{"users": ["prometheus"], "resources": ["metrics.moorline.io"], "verbs": ["get"]}],
    });
    let mut dead = east.member().named("dead");
    let closed = moorline_tests::Proxy::to(east.port())?;
    closed.refuse();
    dead = dead.via(&closed);
    let builder = Host::builder()
        .member(east)
        .member(dead)
        .sync("configmaps")
        .plugins(&plugins)
        .arg("--propagate")
        .flag("--manifests", paths::scratch("manifests")?);
    let host = builder
        .config("members", json!({"east": {"namespaces": [namespace]}}))
        .config("access", access)
        .start()?;
    host.wait_synced("east", "configmaps")?;
    let _watch = host.fleet().watch(&maps)?;
    fs::write(plugins.join("prune.yaml"), "settings: {paths: [data]}")?;

    let text = eventually("the metrics are as the host is", || {
        let text = host.api().with_token("a-token-for-prometheus").raw("/metrics")?.text();
        for (series, want) in [
            (r#"moorline_member_healthy{member="east"}"#, 1.0),
            (r#"moorline_member_healthy{member="dead"}"#, 0.0),
            (r#"moorline_member_lag_seconds{member="east"}"#, 0.0),
            (r#"moorline_member_relists_total{member="east"}"#, 1.0),
            (r#"moorline_objects{resource="configmaps/v1"}"#, 2.0),
            (r#"moorline_plugin_calls_total{plugin="prune"}"#, 4.0),
            (r#"moorline_plugin_refused{plugin="odd_name"}"#, 1.0),
            ("moorline_watchers", 1.0),
            ("moorline_hub_ready", 1.0),
            ("moorline_bindings_waiting", 0.0),
        ] {
            let value = text
                .lines()
                .find(|line| line.starts_with(series))
                .and_then(|line| line.rsplit(' ').next()?.parse::<f64>().ok());
            ensure!(value == Some(want), "{series} is {value:?} in\n{text}");
        }
        Ok(text)
    })?;
    let alerts = fs::read_to_string(paths::workspace().join("deploy/alerts.yaml"))?;
    for name in alerts
        .split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
        .filter(|word| word.starts_with("moorline_"))
    {
        assert!(text.lines().any(|line| line.split(['{', ' ']).next() == Some(name)), "{name}");
    }
    assert_eq!(host.api().with_token("a-token-for-another").raw("/metrics")?.status, 403);
    assert_eq!(
        host.api()
            .with_token("a-token-for-prometheus")
            .send("POST", "/admin/confirm/0123456789", &[])?
            .status,
        403
    );
    assert_eq!(host.api().anonymous().raw("/metrics")?.status, 401);
    Ok(())
}

#[test]
fn a_backup_of_a_running_host_restores_catches_up_and_uses_no_revision_again() -> Result<()> {
    let [east, _] = shared_pair()?;
    let namespace = "backed-up";
    east.create_namespace(namespace)?;
    let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
    let create = |name| east.api().create(&maps, &objects::config_map(name, json!({})));
    let wait_for = |host: &Host, name: &str| {
        eventually(name, || {
            objects::revision(&host.cluster("east").get(&format!("{maps}/{name}"))?)
        })
    };
    create("before")?;
    let builder = Host::builder().member(east).sync("configmaps");
    let mut host = builder.start()?;
    let before = wait_for(&host, "before")?;
    let scratch = paths::scratch("backup")?;
    let archive = scratch.join("backup.tar.gz");
    let cut = scratch.join("cut.tar.gz");
    let [archive_name, cut_name] = [&archive, &cut].map(|path| path.to_string_lossy().into_owned());
    stdout_of(&mut host.command(&["backup", &archive_name]))?;
    create("after")?;
    let after = wait_for(&host, "after")?;

    let refusal = |host: &Host, args: &[&str]| {
        stdout_of(&mut host.command(args))
            .err()
            .map(|error| format!("{error:#}"))
            .context("it was accepted")
    };
    fs::write(&cut, "precious")?;
    assert!(refusal(&host, &["backup", &cut_name])?.contains("is not a backup"));
    assert_eq!(fs::read_to_string(&cut)?, "precious");
    fs::copy(&archive, &cut)?;
    stdout_of(&mut host.command(&["backup", &cut_name]))?;
    assert!(refusal(&host, &["restore", "--force", &archive_name])?.contains("in use"));
    host.terminate()?;
    assert!(refusal(&host, &["restore", &archive_name])?.contains("already holds data"));
    let whole = fs::read(&archive)?;
    fs::write(&cut, &whole[..whole.len() - 4])?;
    assert!(refusal(&host, &["restore", "--force", &cut_name])?.contains("nothing was changed"));
    assert!(!host.data_dir().join("before-restore").exists());

    stdout_of(&mut host.command(&["restore", "--force", &archive_name]))?;
    host.restart()?;
    assert_eq!(wait_for(&host, "before")?, before);
    assert!(wait_for(&host, "after")? > after);
    assert_eq!(
        host.fleet().watch(&format!("{maps}?resourceVersion={after}"))?.event()?.object["code"],
        410
    );

    let elsewhere = scratch.join("data");
    stdout_of(
        host.command(&["restore", "-", "--data-dir"])
            .arg(&elsewhere)
            .stdin(fs::File::open(&archive)?),
    )?;
    let moved = builder.data_dir(&elsewhere).start()?;
    assert_eq!(wait_for(&moved, "before")?, before);
    assert_eq!(
        fs::read(moved.data_dir().join("identity.json"))?,
        fs::read(host.data_dir().join("identity.json"))?
    );
    Ok(())
}

#[test]
fn bash_completes_commands_and_flags() -> Result<()> {
    let script = paths::scratch("completions")?.join("moorline.bash");
    fs::write(&script, stdout_of(Command::new(paths::moorline()?).args(["completions", "bash"]))?)?;
    let complete = r#"source "$0"; COMP_WORDS=(moorline run --manif); COMP_CWORD=2; _moorline moorline --manif run; echo "${COMPREPLY[@]}""#;
    assert_eq!(
        stdout_of(Command::new("bash").args(["-c", complete]).arg(script))?.trim(),
        "--manifests"
    );
    Ok(())
}
