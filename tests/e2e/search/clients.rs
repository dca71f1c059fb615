//! Real clients: kubectl, kube-rs, the official Python client and k9s.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::{reflector, watcher};
use moorline_tests::{Host, Process, eventually, objects, paths, stdout_of, tools};
use serde_json::{Value, json};

use super::fixture::host;
use super::{BACKENDS, pair_with, synced};

#[test]
fn kubectl_gets_describes_sorts_and_explains() -> Result<()> {
    let host = host()?;
    for (context, line, want) in [
        ("fleet", "get pods -A --chunk-size=3", &["CLUSTER", "api-1", "web-10"][..]),
        ("fleet", "get po -n shop -o wide", &["NOMINATED NODE", "10.1.0.11", "10.2.0.11"]),
        ("fleet", "get all -n infra", &["pod/logs-1", "service/metrics", "daemonset.apps/logs"]),
        ("fleet", "events -n shop", &["pulled in m1", "pulled in m2"]),
        ("fleet", "api-resources", &["deploy", "example.com/v1"]),
        ("fleet", "explain deployments.spec.replicas", &["FIELD: replicas <integer>"]),
        ("fleet", "explain pods.spec --output=plaintext-openapiv2", &["nodeName"]),
        ("fleet", "version", &["Server Version: v1."]),
        ("cluster/m2", "get ns shop -o yaml", &["team: retail"]),
        ("cluster/m2", "events -n shop --for pod/web-1", &["pulled in m2"]),
        ("cluster/m1", "describe pod web-1 -n shop", &["10.1.0.11", "pulled in m1"]),
        ("cluster/m1", "describe deployment web -n shop", &["NewReplicaSet"]),
        ("cluster/m1", "describe node node-1", &["(4 in total)", "db-0"]),
        ("cluster/m2", "explain widgets", &["VERSION:    v2"]),
        ("moorline", "get pediaclusters", &["READY", "m1", "m2"]),
        ("moorline", "get plugins", &["prune", "sqlite"]),
        (
            "moorline",
            "get collectionresources",
            &["apps.deployments,apps.daemonsets,apps.statefulsets"],
        ),
        ("moorline", "api-resources", &["pediaclusters", "collectionresources"]),
    ] {
        let printed = host.kubectl(context)?.run(&line.split(' ').collect::<Vec<_>>())?;
        assert!(want.iter().all(|text| printed.contains(text)), "kubectl {line}:\n{printed}");
    }
    let sorted =
        ["get", "pods", "-A", "--field-selector=status.phase=Running", "--sort-by=.status.podIP"];
    let sorted = host.kubectl("fleet")?.run(&sorted)?;
    let names: Vec<_> =
        sorted.lines().skip(1).filter_map(|line| line.split_whitespace().nth(2)).collect();
    assert_eq!(
        names,
        ["web-1", "api-1", "db-0", "web-1", "logs-1", "proxy-node-1", "web-1", "web-2"]
    );
    Ok(())
}

#[test]
fn kubectl_watches_and_waits() -> Result<()> {
    let [east, west] = pair_with("kubectl-wait")?;
    let pods = "/api/v1/namespaces/kubectl-wait/pods";
    east.api().create(pods, &objects::pod("web"))?;
    let host = synced(Host::builder(), &[east, west], "pods")?;
    let spawn = |context, line: &str| {
        host.kubectl(context)?
            .spawn(&line.split(' ').chain(["-n", "kubectl-wait"]).collect::<Vec<_>>())
    };
    let all = spawn("fleet", "get pods -w")?;
    let one = spawn("cluster/east", "get pod web -w")?;
    let mut running =
        spawn("cluster/east", "wait pod/web --for=jsonpath={.status.phase}=Running --timeout=90s")?;
    let mut gone = spawn("cluster/east", "wait pod/web --for=delete --timeout=90s")?;
    for watcher in [&all, &one] {
        watcher.wait_for_line(&["east", "web", "Pending"])?;
    }
    west.api().create(pods, &objects::pod("other"))?;
    all.wait_for_line(&["west", "other"])?;
    east.api().patch(&format!("{pods}/web/status"), &json!({"status": {"phase": "Running"}}))?;
    one.wait_for_line(&["east", "web", "Running"])?;
    assert!(running.wait()?.success(), "{}", running.log());
    assert!(gone.exit_status()?.is_none(), "{}", gone.log());
    east.api().delete(&format!("{pods}/web"))?;
    assert!(gone.wait()?.success(), "{}", gone.log());
    Ok(())
}

#[test]
fn a_kube_rs_reflector_follows_a_member_in_both_list_modes() -> Result<()> {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, which a test does not need"
    )]
    rustls::crypto::ring::default_provider().install_default().ok();
    let runtime = tokio::runtime::Runtime::new()?;
    for backend in BACKENDS {
        let namespace = format!("reflector-{backend}");
        let [east, _] = pair_with(&namespace)?;
        let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
        let create =
            |name| east.api().create(&maps, &objects::config_map(name, json!({}))).map(drop);
        ["a", "b", "c"].into_iter().try_for_each(create)?;
        let host = synced(Host::builder().storage(backend), &[east], "configmaps")?;
        let client = runtime.block_on(async {
            let options =
                KubeConfigOptions { context: Some("cluster/east".into()), ..Default::default() };
            let mut config = kube::Config::from_custom_kubeconfig(
                Kubeconfig::read_from(host.kubeconfig())?,
                &options,
            )
            .await?;
            config.proxy_url = None;
            anyhow::Ok(kube::Client::try_from(config)?)
        })?;
        let modes =
            [watcher::Config::default().page_size(2), watcher::Config::default().streaming_lists()];
        let reflectors = modes.map(|mode| {
            let (store, writer) = reflector::store::<ConfigMap>();
            let events =
                reflector(writer, watcher(kube::Api::namespaced(client.clone(), &namespace), mode));
            (store, runtime.spawn(events.try_for_each(|_| async { Ok(()) })))
        });
        let hold = |want: [&str; 3]| {
            eventually("both stores are up to date", || {
                for (store, task) in &reflectors {
                    assert!(!task.is_finished(), "a reflector met an error");
                    let names: BTreeSet<_> =
                        store.state().iter().map(|map| map.name_any()).collect();
                    ensure!(names.iter().eq(want), "one holds {names:?}");
                }
                Ok(())
            })
        };
        hold(["a", "b", "c"])?;
        east.api().delete(&format!("{maps}/b"))?;
        create("d")?;
        hold(["a", "c", "d"])?;
    }
    Ok(())
}

#[test]
#[ignore = "slow: installs Python and its Kubernetes client"]
fn the_python_client_lists_pages_gets_and_watches() -> Result<()> {
    let host = host()?;
    let programs = tools::environment(&["python-kubernetes"])?;
    let mut python = Command::new(programs.join("python"));
    python
        .arg(paths::workspace().join("tests/e2e/search/client.py"))
        .arg(host.kubeconfig())
        .env_clear();
    let seen: Value = serde_json::from_str(&stdout_of(&mut python)?)?;
    let want = json!({
        "pages": [7, 7, 2], "selected": ["web-10", "web-2"], "got": "10.2.0.11", "missing": 404,
        "watched": ["ADDED logs-1", "ADDED metrics-1"], "expired": 410, "widgets": 7, "allowed": true,
        "yaml": true,
    });
    assert_eq!(seen, want);
    Ok(())
}

#[test]
#[ignore = "slow: installs k9s and tmux"]
fn k9s_browses_a_member_the_fleet_and_the_merged_context() -> Result<()> {
    let host = host()?;
    let programs = tools::environment(&["k9s", "tmux"])?;
    let home = paths::scratch("k9s")?;
    fs::write(home.join("config.yaml"), "k9s:\n  skipLatestRevCheck: true\n")?;
    fs::copy(host.kubeconfig(), home.join("kubeconfig"))?;
    let tmux = |args: &[&str]| {
        let mut tmux = Command::new(programs.join("tmux"));
        tmux.env_clear().env("HOME", &home).env("K9S_CONFIG_DIR", &home).env("K9S_LOGS_DIR", &home);
        tmux.env("KUBECONFIG", home.join("kubeconfig")).env("USER", "k9s").current_dir(&home);
        tmux.args(["-u", "-S", "socket"]).args(args);
        tmux
    };
    let mut server = Process::spawn(&mut tmux(&["-D"]), &home.join("tmux.log"))?;
    server.wait_until("tmux listens", || stdout_of(&mut tmux(&["-N", "list-sessions"])))?;
    let k9s = programs.join("k9s").display().to_string();
    stdout_of(&mut tmux(&[
        "new-session",
        "-d",
        "-x",
        "200",
        "-y",
        "60",
        &k9s,
        "--context",
        "cluster/m1",
        "-A",
    ]))?;

    for (keys, shown, gone) in [
        (&[][..], &["proxy-node-1", "10.1.0.11"][..], None),
        // k9s can show a filter before it has applied it to the rows.
        (&["/db-0", "Enter"], &["</db-0>", "10.1.0.13"], Some("web-1")),
        (&["d"], &["Describe(shop/db-0)", "10.1.0.13"], None),
        (&[":deployments", "Enter"], &["UP-TO-DATE", "api"], None),
        (&[":widgets", "Enter"], &["CLUSTER", "gauge"], None),
        (&[":nodes", "Enter"], &["node-2"], None),
        (&[":ctx fleet", "Enter"], &["Context: fleet"], None),
        (&[":pods all", "Enter"], &["proxy-node-1", "web-10"], None),
        (&[":ctx merged", "Enter"], &["Context: merged"], None),
        (&[":pods all", "Enter"], &["shop@m1", "shop@m2", "10.1.0.11", "10.2.0.11"], None),
        (&["/10.2.0.11", "Enter"], &["</10.2.0.11>", "shop@m2"], Some("shop@m1")),
        (&["d"], &["Describe(shop@m2/web-1)", "10.2.0.11"], None),
    ] {
        for key in keys {
            stdout_of(&mut tmux(&["send-keys", key]))?;
        }
        eventually(&format!("k9s shows {shown:?}"), || {
            let screen = stdout_of(&mut tmux(&["capture-pane", "-p"]))?;
            ensure!(shown.iter().all(|text| screen.contains(text)), "it shows\n{screen}");
            ensure!(gone.is_none_or(|text| !screen.contains(text)), "it still shows\n{screen}");
            Ok(())
        })?;
    }
    stdout_of(&mut tmux(&["kill-session"])).map(drop)
}
