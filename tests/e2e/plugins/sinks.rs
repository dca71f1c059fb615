//! The built-in webhook gets every change in order, or is told of the gap.

use anyhow::{Result, ensure};
use moorline_tests::{Answer, Host, Proxy, Receiver, eventually, objects, stdout_of};
use ring::hmac;
use serde_json::{Value, json};

use super::{Rig, wait_plugin};

fn rig_with_webhook(name: &str) -> Result<(Rig, Receiver)> {
    let rig = Rig::new(name)?;
    let receiver = Receiver::start()?;
    rig.create("first", "", json!({}))?;
    rig.write("webhook.yaml", receiver.webhook().to_string())?;
    Ok((rig, receiver))
}

fn delete(rig: &Rig, name: &str) -> Result<()> {
    rig.member.api().delete(&format!("{}/{name}", rig.things())).map(drop)
}

/// Waits until a watch of this path can no longer resume from the present revision, while `change` keeps changing it.
fn wait_compacted(host: &Host, path: &str, mut change: impl FnMut() -> Result<()>) -> Result<()> {
    let revision = objects::revision(&host.fleet().get(path)?)?;
    change()?;
    eventually("history is compacted", || {
        let event = host.fleet().watch(&format!("{path}?resourceVersion={revision}"))?.event()?;
        ensure!(event.object["code"] == 410);
        Ok(())
    })
}

#[test]
fn a_webhook_gets_the_present_objects_and_then_each_change_signed() -> Result<()> {
    let rig = Rig::new("webhook")?;
    let receiver = Receiver::start()?;
    rig.create("first", "", json!({}))?;
    let host = rig.start()?;
    let mut config = receiver.webhook();
    config["settings"]["secret"] = "shared".into();
    config["settings"]["headers"] = json!({"Authorization": "Bearer abc"});
    rig.write("webhook.yaml", config.to_string())?;
    receiver.wait_story_ends("Thing", &["reset start", "present east/first", "complete"])?;

    rig.create("web", "", json!({"n": 1}))?;
    rig.patch("web", json!({"n": 2, "url": "postgres://app:hunter2@db"}))?;
    delete(&rig, "web")?;
    receiver
        .wait_story_ends("Thing", &["added east/web", "modified east/web", "deleted east/web"])?;
    let (head, body) = receiver.last_request();
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"shared"), &body);
    for line in [
        "POST /events HTTP/1.1",
        "content-type: application/cloudevents-batch+json",
        "authorization: Bearer abc",
        &format!("x-moorline-signature: sha256={}", hex::encode(tag)),
    ] {
        assert!(head.lines().any(|own| own == line), "{line} is not in {head}");
    }
    let last = serde_json::from_slice::<Vec<Value>>(&body)?.pop().unwrap_or_default();
    assert_eq!(last["data"]["type"], "DELETED");
    assert_eq!(last["data"]["object"]["url"], "postgres://app:REDACTED@db");

    // Other settings keep the cursor, and another match starts over.
    config["settings"]["filter"] = "object.metadata.name != 'noise'".into();
    rig.write("webhook.yaml", config.to_string())?;
    eventually("the filter is loaded", || {
        ensure!(host.log().matches("loaded sink plugin").count() == 2);
        Ok(())
    })?;
    rig.still_syncs(&host, "noise")?;
    rig.still_syncs(&host, "news")?;
    receiver.wait_story_ends("Thing", &["deleted east/web", "added east/news"])?;
    config["match"] = json!({"namespaces": ["elsewhere"]});
    rig.write("webhook.yaml", config.to_string())?;
    receiver.wait_story_ends("Thing", &["added east/news", "reset start", "complete"])
}

#[test]
fn a_receiver_that_is_down_misses_nothing_through_compaction_and_a_kill() -> Result<()> {
    let (rig, receiver) = rig_with_webhook("outage")?;
    let mut config = receiver.webhook();
    config["match"] = json!({"kinds": [rig.resource()]});
    rig.write("webhook.yaml", config.to_string())?;
    let resources = format!("{},namespaces", rig.resource());
    let builder = Host::builder().member(rig.member).sync(&resources).plugins(&rig.folder);
    let mut host = builder.tuning("history", "500ms").start()?;
    receiver.wait_story_ends("Thing", &["complete"])?;
    // Only a saved cursor holds changes, and this host compacts more often than it saves.
    eventually("the cursor is saved", || {
        let cursors = std::fs::read_to_string(host.data_dir().join("sinks/cursors.json"))?;
        let cursors: Value = serde_json::from_str(&cursors)?;
        ensure!(cursors["sinks"]["webhook"]["types"][0]["phase"] == "complete", "{cursors}");
        Ok(())
    })?;

    receiver.answer(Answer::Refuse);
    rig.create("brief", "", json!({"padding": "x".repeat(4000)}))?;
    rig.patch("first", json!({"padding": "x".repeat(4000)}))?;
    delete(&rig, "brief")?;
    rig.still_syncs(&host, "last")?;
    wait_plugin(&host, "webhook", "Running", &[receiver.url(), "503"])?;
    // What no sink follows is compacted as usual.
    for name in ["outage-1", "outage-2", "outage-3"] {
        wait_compacted(&host, "/api/v1/namespaces", || rig.member.create_namespace(name))?;
    }
    let metrics = host.api().raw("/metrics")?.text();
    assert!(metrics.contains(r#"moorline_sink_behind_seconds{plugin="webhook"}"#), "{metrics}");
    eventually("status names the sink", || {
        let status = stdout_of(&mut host.command(&["status"]))?;
        ensure!(status.lines().any(|it| it.starts_with("sink webhook is") && it.contains("503")));
        Ok(())
    })?;
    host.kill();

    receiver.answer(Answer::TakeUpTo(8000));
    host.restart()?;
    let missed = [
        "complete",
        "added east/brief",
        "modified east/first",
        "deleted east/brief",
        "added east/last",
    ];
    receiver.wait_story_ends("Thing", &missed)?;
    eventually("status says that it has caught up", || {
        ensure!(wait_plugin(&host, "webhook", "Running", &[])?["behindSeconds"] == 0);
        Ok(())
    })
}

#[test]
fn past_the_limit_a_sink_is_told_of_the_gap_and_given_the_present_objects() -> Result<()> {
    let (rig, receiver) = rig_with_webhook("gap")?;
    let host = rig.builder().tuning("history", "500ms").tuning("sinkHistory", "1s").start()?;
    receiver.wait_story_ends("Thing", &["complete"])?;
    receiver.answer(Answer::Refuse);
    wait_compacted(&host, &rig.things(), || {
        rig.create("second", "", json!({}))?;
        delete(&rig, "first")
    })?;
    receiver.answer(Answer::Take);
    receiver.wait_equal("Thing", &host.fleet(), &rig.things())?;
    receiver.wait_story_ends("Thing", &["complete"])?;
    assert!(receiver.story("Thing").contains(&"reset gap".into()));
    assert!(host.log().contains("the sink has missed changes"));
    Ok(())
}

#[test]
fn after_storage_is_lost_a_type_is_not_complete_for_a_member_that_is_down() -> Result<()> {
    let (rig, receiver) = rig_with_webhook("lost")?;
    let proxy = Proxy::to(rig.member.port())?;
    let members = [rig.member.member(), rig.member.member().named("far").via(&proxy)];
    let builder = Host::builder().members(members).sync(&rig.resource()).plugins(&rig.folder);
    let mut host = builder.storage("memory").tuning("probeInterval", "100ms").start()?;
    host.wait_synced("far", &rig.resource())?;
    receiver.wait_equal("Thing", &host.fleet(), &rig.things())?;
    receiver.wait_story_ends("Thing", &["complete"])?;
    host.terminate()?;
    proxy.refuse();
    host.restart()?;
    receiver.wait_story_ends("Thing", &["added east/first", "complete without far"])?;
    proxy.resume();
    receiver.wait_story_ends("Thing", &["added far/first", "complete"])
}

#[test]
fn a_broken_sink_is_named_keeps_its_place_and_holds_up_nothing_else() -> Result<()> {
    let (rig, receiver) = rig_with_webhook("broken-sink")?;
    let mut config = receiver.webhook();
    config["builtIn"] = "webhook".into();
    for (name, key, value) in [
        ("ungranted", "grants", json!({})),
        ("misdirected", "grants", json!({"http": ["http://127.0.0.1:1"]})),
        ("unmirrored", "match", json!({"kinds": ["Secret"]})),
        ("shadowed", "mode", json!("shadow")),
        ("misspelt", "settings", json!({"ulr": "https://a.test"})),
    ] {
        let mut config = config.clone();
        config[key] = value;
        rig.write(&format!("{name}.yaml"), config.to_string())?;
    }
    rig.write("unindented.yaml", "builtIn: webhook\nsettings:\n  url: a\n secret: b")?;
    rig.write("lower-case.yaml", "{builtin: webhook}")?;
    rig.write("own-code.yaml", "setings: {}")?;
    rig.write("own-code.wasm", include_bytes!("../../frozen/1.2.0/sink.wasm"))?;
    let host = rig.start()?;
    for name in ["ungranted", "misdirected"] {
        wait_plugin(&host, name, "Blocking", &["may not reach", receiver.url(), "grants: {http:"])?;
    }
    for name in ["unindented", "lower-case", "own-code"] {
        assert_eq!(wait_plugin(&host, name, "Blocking", &[])?["world"], "sink");
    }
    eventually("the log names the sink that gets nothing", || {
        ensure!(host.log().contains("add it to --sync plugin=unmirrored"));
        Ok(())
    })?;
    wait_plugin(&host, "shadowed", "Refused", &["mode: shadow", "sink"])?;
    wait_plugin(&host, "misspelt", "Blocking", &["`ulr`"])?;
    receiver.wait_story_ends("Thing", &["complete"])?;
    rig.write("webhook.yaml", "settings: {url: nowhere}")?;
    wait_plugin(&host, "webhook", "LastGood", &[])?;
    rig.still_syncs(&host, "second")?;
    receiver.wait_story_ends("Thing", &["complete", "added east/second"])
}

#[test]
fn a_receiver_that_never_answers_is_named() -> Result<()> {
    let rig = Rig::new("hung")?;
    let silent = std::net::TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", silent.local_addr()?);
    let config =
        json!({"settings": {"url": url}, "grants": {"http": [url]}, "limits": {"time": "2s"}});
    rig.write("webhook.yaml", config.to_string())?;
    wait_plugin(&rig.start()?, "webhook", "Running", &[&url, "did not answer in time"]).map(drop)
}
