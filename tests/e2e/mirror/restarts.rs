//! The host ends, gently or not, and starts again on the same data folder.

use std::fs;

use moorline_tests::{Proxy, shared_pair};

use super::*;

#[test]
fn after_a_kill_in_the_middle_of_a_sync_and_changes_meanwhile_the_mirror_equals_the_member()
-> Result<()> {
    const COUNT: usize = 700;
    const SIZE: usize = 8000;
    let [east, _] = shared_pair()?;
    let cluster = Cluster::start("large")?;
    // With one member listed, the fleet shows how far the other has come.
    Widgets::install("kill", east)?;
    let widgets = Widgets::install("kill", &cluster)?;
    let name = |number: usize| format!("w{number:03}");
    (0..COUNT).try_for_each(|number| {
        widgets.create(&cluster, &name(number), json!({"padding": "x".repeat(SIZE)}))
    })?;
    let mut round = 0;
    let mut change_both_ends = || {
        round += 2;
        for number in [round, COUNT - round] {
            widgets.delete(&cluster, &name(number))?;
            widgets.change(&cluster, &name(number + 1), json!({"changed": true}))?;
            widgets.create_all(&cluster, &[&format!("{}-new", name(number))])?;
        }
        anyhow::Ok(())
    };

    for backend in BACKENDS {
        let proxy = Proxy::to(cluster.port())?;
        proxy.stall_after((COUNT * SIZE * 9 / 10) as u64);
        let members = [cluster.member().via(&proxy), east.member()];
        let mut host =
            Host::builder().members(members).storage(backend).sync(&widgets.resource).start()?;
        let stored = eventually("a part of the list is stored", || {
            let stored = names(&host.fleet(), &widgets.path)?.len();
            ensure!(stored > 20);
            Ok(stored)
        })?;
        assert!(
            stored < COUNT && host.check_synced("large", &widgets.resource).is_err(),
            "{stored} are stored"
        );

        // First in the middle of the list, and then while it watches.
        for _ in 0..2 {
            host.kill();
            proxy.resume();
            change_both_ends()?;
            host.restart()?;
            wait_equal(&host, &cluster, &widgets.path)?;
        }
    }
    Ok(())
}

#[test]
fn with_sqlite_a_restart_resumes_without_a_relist_and_so_do_its_watchers() -> Result<()> {
    let [east, _] = shared_pair()?;
    let widgets = Widgets::install("resume", east)?;
    widgets.create_all(east, &["a", "b"])?;
    let mut host =
        Host::builder().member(as_reader(east, "resume")?).sync(&widgets.resource).start()?;
    host.wait_synced("east", &widgets.resource)?;
    let credentials = |host: &Host| {
        let config: Value = serde_json::from_slice(&fs::read(host.kubeconfig())?)?;
        anyhow::Ok((
            config["users"].clone(),
            config["clusters"][0]["cluster"]["certificate-authority-data"].clone(),
        ))
    };
    let issued = credentials(&host)?;

    for (name, gently) in [("a", true), ("b", false)] {
        let before = objects::revision(&host.fleet().get(&widgets.path)?)?;
        let mut open = watch_from_now(&host.fleet(), &widgets.path)?;
        if gently {
            assert!(host.terminate()?.success());
            assert_eq!(open.read()?, None, "a watch ends cleanly");
            assert_eq!(lines_with(&host, "ERROR") + lines_with(&host, "panic"), 0);
        }
        host.kill();
        widgets.delete(east, name)?;
        host.restart()?;
        let event =
            host.fleet().watch(&format!("{}?resourceVersion={before}", widgets.path))?.event()?;
        assert_eq!(event.summary(), format!("DELETED {name}"));
    }
    assert_eq!(relists(east, "resume", "widgets")?, 1);
    assert!(credentials(&host)? == issued);
    Ok(())
}

#[test]
fn with_memory_a_restart_relists_at_higher_revisions_and_older_watches_expire() -> Result<()> {
    let [east, _] = shared_pair()?;
    let widgets = Widgets::install("forget", east)?;
    widgets.create_all(east, &["a"])?;
    let proxy = Proxy::to(east.port())?;
    let mut host = Host::builder()
        .member(east.member().via(&proxy))
        .storage("memory")
        .sync(&widgets.resource)
        .start()?;
    host.wait_synced("east", &widgets.resource)?;
    let before = objects::revision(&host.fleet().get(&widgets.path)?)?;

    proxy.refuse();
    host.restart()?;
    assert_eq!(
        host.fleet().raw(&widgets.path)?.status,
        503,
        "until it is relisted, and never an empty list"
    );
    proxy.resume();
    host.wait_synced("east", &widgets.resource)?;
    assert!(objects::revision(&host.fleet().items(&widgets.path)?[0])? > before);
    let event =
        host.fleet().watch(&format!("{}?resourceVersion={before}", widgets.path))?.event()?;
    assert_eq!((event.kind.as_str(), &event.object["code"]), ("ERROR", &json!(410)));
    assert!(host.terminate()?.success());
    Ok(())
}

#[test]
#[ignore = "slow: an API server sends a bookmark once a minute"]
fn a_bookmark_moves_the_checkpoint_of_a_quiet_resource() -> Result<()> {
    let cluster = &Cluster::builder("quiet").reporting_progress().start()?;
    let mut host =
        Host::builder().member(as_reader(cluster, "quiet")?).sync("podtemplates").start()?;
    host.wait_synced("quiet", "podtemplates")?;
    cluster.create_namespace("mirror-bookmark")?;
    let later = objects::revision(&cluster.api().get("/api/v1/podtemplates")?)?;
    std::thread::sleep(std::time::Duration::from_secs(70));
    assert!(host.terminate()?.success());
    host.restart()?;
    eventually("the new run watches from the bookmark", || {
        let requests = requests_of(cluster, "quiet")?;
        let watch = requests
            .iter()
            .rfind(|request| request.resource == "podtemplates" && request.verb == "watch");
        let from = watch.and_then(|watch| watch.parameter("resourceVersion")?.parse::<u64>().ok());
        ensure!(from >= Some(later), "it watches from {from:?}");
        Ok(())
    })?;
    assert_eq!(relists(cluster, "quiet", "podtemplates")?, 1);
    Ok(())
}
