//! The filters that are on by default, and the `memory` backend's own failure.

use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::shared_pair;

use super::*;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[test]
fn secrets_lose_their_values_unless_redact_is_turned_off() -> Result<()> {
    let [east, _] = shared_pair()?;
    let secrets = "/api/v1/namespaces/mirror-redact/secrets";
    east.create_namespace("mirror-redact")?;
    let encoded = BASE64_STANDARD.encode("correct horse");
    let secret = |name: &str| {
        let annotations = json!({LAST_APPLIED: json!({"data": {"password": encoded}}).to_string(), "copy": "correct horse", "team": "oak"});
        json!({"metadata": {"name": name, "annotations": annotations}, "data": {"password": encoded}})
    };
    east.api().create(secrets, &secret("listed"))?;
    let host = Host::builder().member(east).sync("secrets");
    for (index, host) in on_both_backends(host.clone())?.iter().enumerate() {
        host.wait_synced("east", "secrets")?;
        let mut watch = watch_from_now(&host.fleet(), secrets)?;
        let name = format!("watched-{index}");
        east.api().create(secrets, &secret(&name))?;
        let added = watch.until(|event| objects::name(&event.object) == name)?;
        east.api().delete(&format!("{secrets}/{name}"))?;
        let events = added
            .into_iter()
            .chain(watch.until(|event| event.summary() == format!("DELETED {name}"))?);
        for seen in events
            .map(|event| event.object)
            .chain([host.cluster("east").get(&format!("{secrets}/listed"))?])
        {
            assert_eq!(seen["data"], json!({"password": BASE64_STANDARD.encode("REDACTED")}));
            assert_eq!(seen["metadata"]["annotations"]["team"], "oak");
            assert!(
                !seen.to_string().contains(&encoded) && !seen.to_string().contains("horse"),
                "{seen}"
            );
        }
    }

    let open = host.config("pluginConfig", json!({"redact": {"enabled": false}})).start()?;
    open.wait_synced("east", "secrets")?;
    assert_eq!(
        open.cluster("east").get(&format!("{secrets}/listed"))?["data"]["password"],
        encoded
    );
    Ok(())
}

#[test]
fn pruned_fields_are_not_stored_and_a_change_to_them_wakes_nobody() -> Result<()> {
    let [east, _] = shared_pair()?;
    let widgets = Widgets::install("pruning", east)?;
    widgets.create(east, "a", json!({"noise": 1, "signal": 1}))?;
    let path = format!("{}/a", widgets.path);
    let real =
        east.api().patch(&path, &json!({"metadata": {"annotations": {LAST_APPLIED: "{}"}}}))?;
    assert!(real["metadata"]["managedFields"].is_array());

    let prune = json!({"prune": {"settings": {"paths": ["spec.noise", "metadata.generation"]}}});
    let hosts = on_both_backends(
        Host::builder().member(east).sync(&widgets.resource).config("pluginConfig", prune),
    )?;
    let mut watches = Vec::new();
    for host in &hosts {
        host.wait_synced("east", &widgets.resource)?;
        let stored = host.cluster("east").get(&path)?;
        assert_eq!(stored["spec"], json!({"signal": 1}));
        assert!(
            stored["metadata"]["managedFields"].is_null()
                && stored["metadata"]["annotations"][LAST_APPLIED].is_null()
        );
        watches.push(watch_from_now(&host.fleet(), &widgets.path)?);
    }
    widgets.change(east, "a", json!({"noise": 2}))?;
    widgets.create_all(east, &["marker"])?;
    for mut watch in watches {
        assert_eq!(watch.event()?.summary(), "ADDED marker");
    }
    Ok(())
}

#[test]
fn a_lost_memory_instance_is_filled_again_and_never_looks_empty() -> Result<()> {
    let [_, west] = shared_pair()?;
    let widgets = Widgets::install("loss", west)?;
    widgets.create_all(west, &["a", "b"])?;
    // Told that it has more room than its limit gives, the backend traps where it would have answered `full`.
    let memory =
        json!({"memory": {"limits": {"memory": "8Mi"}, "settings": {"maxBytes": 1u64 << 30}}});
    let host = Host::builder()
        .member(west)
        .storage("memory")
        .sync(&widgets.resource)
        .config("pluginConfig", memory)
        // The watch is read only once all changes are made.
        .config("limits", json!({"slowWatcher": "10m"}))
        .start()?;
    host.wait_synced("west", &widgets.resource)?;
    let before = objects::revision(&host.fleet().get(&widgets.path)?)?;
    let mut watch = watch_from_now(&host.fleet(), &widgets.path)?;

    // Its history keeps every version, while a relist brings only the last.
    for _ in 0..40 {
        let noise: Vec<u8> = rand::random_iter().take(400 << 10).collect();
        widgets.change(west, "a", json!({"noise": BASE64_STANDARD.encode(noise)}))?;
        let answer = host.fleet().raw(&widgets.path)?;
        assert!(
            answer.status == 503
                || answer.json()?["items"].as_array().is_some_and(|items| items.len() == 2),
            "{}",
            answer.status
        );
    }
    assert_eq!(
        watch.until(|event| event.kind == "ERROR")?.pop().map(|event| event.object["code"].clone()),
        Some(410.into())
    );

    widgets.change(west, "a", json!({"noise": null}))?;
    wait_equal(&host, west, &widgets.path)?;
    assert!(
        objects::revision(&host.cluster("west").get(&format!("{}/b", widgets.path))?)? > before
    );
    assert_eq!(
        host.fleet().watch(&format!("{}?resourceVersion={before}", widgets.path))?.event()?.object
            ["code"],
        410
    );
    Ok(())
}

#[test]
fn passwords_in_a_pod_are_hidden_and_a_new_filter_reaches_a_member_that_cannot_be_listed()
-> Result<()> {
    let [east, _] = shared_pair()?;
    let pods = "/api/v1/namespaces/mirror-refilter/pods";
    east.create_namespace("mirror-refilter")?;
    let env = |password: &str, dsn: &str| {
        json!([
            {"name": "DB_PASSWORD", "value": password},
            {"name": "DB_URL", "value": format!("postgres://app:{password}@db")},
            {"name": "TOKEN_TTL", "value": "60"},
            {"name": "SENTRY_DSN", "value": dsn},
        ])
    };
    let mut pod = objects::pod("app");
    pod["spec"]["containers"][0]["env"] = env("hunter2", "key-1");
    east.api().create(pods, &pod)?;
    let proxy = moorline_tests::Proxy::to(east.port())?;
    let plugins = moorline_tests::paths::scratch("plugins")?;
    let builder = Host::builder().member(east.member().via(&proxy)).sync("pods").plugins(&plugins);
    let host = builder.tuning("probeInterval", "200ms").start()?;
    let wait_for = |want: Value| {
        eventually("the pod is filtered", || {
            let served = host.cluster("east").get(&format!("{pods}/app"))?;
            ensure!(served["spec"]["containers"][0]["env"] == want, "it is {served}");
            Ok(())
        })
    };
    wait_for(env("REDACTED", "key-1"))?;
    proxy.refuse();
    host.wait_condition("east", "ClusterHealthy", "False")?;
    std::fs::write(plugins.join("redact.yaml"), "settings: {names: {hide: ['*_DSN']}}")?;
    wait_for(env("REDACTED", "REDACTED"))
}
