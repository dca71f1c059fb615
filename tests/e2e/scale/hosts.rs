//! Several hosts on one database and one hub.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use moorline_tests::{
    AuditEvent, Host, Installation, Member, Postgres, Proxy, escape, eventually, kubeconfig,
    objects, paths, shared_pair, stdout_of,
};
use serde_json::json;

use super::{
    Maps, contents, declare_all, installation, start_together, wait_leader, wait_reported,
    wait_status,
};

fn file_of(member: Member) -> Result<PathBuf> {
    let file = paths::scratch("hub")?.join("kubeconfig");
    fs::write(&file, kubeconfig(&[member]))?;
    Ok(file)
}

fn wait_owner(host: &Host, member: &str, owner: &Host) -> Result<()> {
    let name = owner.name()?;
    eventually(&format!("{name} has {member}"), || {
        ensure!(
            host.owners()?.get(member) == Some(&name),
            "the members are at {:?}",
            host.owners()?
        );
        host.check_synced(member, "configmaps")
    })
}

#[test]
fn hosts_that_start_together_serve_as_one_and_move_few_members_as_they_come_and_go() -> Result<()> {
    let (installation, _) = installation()?;
    let [east, west] = shared_pair()?;
    let maps = Maps::new("scale-spread", &[east, west])?;
    ["a", "b"]
        .into_iter()
        .try_for_each(|name| maps.create(east, name).and_then(|()| maps.create(west, name)))?;
    let members =
        [("e1", east), ("e2", east), ("e3", east), ("w1", west), ("w2", west), ("w3", west)];
    declare_all(&installation, &members, &maps)?;
    let [mut a, b, c] = start_together(&installation.host.clone().tuning("leaseDuration", "5m"))?;
    let first = Installation::wait_spread(&[&a, &b, &c], 6)?;
    wait_reported(&installation, &first)?;

    // One host's kubeconfig is good for another.
    let server = format!("--server={}", b.fleet().url());
    assert!(
        a.kubectl("fleet")?
            .run(&[&server, "get", "configmaps", "-n", maps.namespace])?
            .contains("w3")
    );

    let before = maps.in_members(&members)?;
    let mut items = Vec::new();
    let mut token = String::new();
    for (number, host) in [&a, &b, &c].into_iter().enumerate() {
        let mut page =
            host.fleet().get(&format!("{}?limit=4&continue={}", maps.path, escape(&token)))?;
        items.append(page["items"].as_array_mut().context("no items")?);
        token = page["metadata"]["continue"].as_str().unwrap_or_default().into();
        maps.create(west, &format!("later-{number}"))?;
        maps.wait_equal(host, &members)?;
    }
    assert_eq!((contents(&items), token), (before, String::new()), "the pages are one snapshot");

    // With Leases this long, the members move in time only if the host gives them up.
    let gone = a.name()?;
    assert!(a.terminate()?.success());
    eventually("its Lease is gone", || {
        ensure!(!b.peers()?.contains_key(&gone));
        Ok(())
    })?;
    let second = Installation::wait_spread(&[&b, &c], 6)?;
    assert!(
        first.iter().all(|(member, owner)| *owner == gone || second[member] == *owner),
        "{first:?} {second:?}"
    );
    wait_leader(&[&b, &c])?;
    let d = installation.host.clone().tuning("leaseDuration", "5m").start()?;
    let third = Installation::wait_spread(&[&b, &c, &d], 6)?;
    assert_eq!(third.iter().filter(|(member, owner)| second[*member] != **owner).count(), 2);
    maps.delete(east, "a")?;
    maps.wait_equal(&d, &members)?;
    for host in [&b, &c, &d] {
        assert!(!host.log().contains("listing again"), "a new owner resumes from the checkpoints");
    }
    Ok(())
}

#[test]
fn pins_health_removals_and_confirmations_reach_every_host() -> Result<()> {
    let (installation, _) = installation()?;
    let [east, _] = shared_pair()?;
    let maps = Maps::new("scale-pins", &[east])?;
    let proxy = Proxy::to(east.port())?;
    let hub = installation.hub.api();
    maps.create(east, "a")?;
    declare_all(&installation, &[("m1", east), ("m2", east), ("m3", east)], &maps)?;
    installation.declare("pinned", &east.member().via(&proxy), maps.namespace)?;
    let plain = installation.host.start()?;
    Installation::wait_spread(&[&plain], 4)?;
    hub.patch(&Installation::member_path("pinned"), &json!({"spec": {"shardingName": "eu"}}))?;
    wait_status(&plain, &["pinned", "no host has the sharding name `eu`"])?;
    wait_leader(&[&plain])?;
    let anything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    let account = installation
        .hub
        .member()
        .with_token(&installation.hub.token_with_rules("follower", anything)?);
    eventually("the role is in force", || {
        hub.with_token(account.user["token"].as_str().unwrap_or_default()).get("/api/v1/namespaces")
    })?;
    let eu = installation
        .host
        .clone()
        .flag("--hub", file_of(account)?)
        .flag("--sharding-name", "eu")
        .start()?;
    wait_owner(&plain, "pinned", &eu)?;
    ["m1", "m2", "m3"].into_iter().try_for_each(|member| wait_owner(&eu, member, &plain))?;

    proxy.refuse();
    proxy.cut();
    plain.wait_condition("pinned", "ClusterHealthy", "False")?;
    assert!(
        plain
            .fleet()
            .raw(&maps.path)?
            .header("warning")
            .is_some_and(|warning| warning.contains("pinned is unhealthy"))
    );
    proxy.resume();
    plain.wait_condition("pinned", "Ready", "True")?;

    ["m1", "m2", "m3"]
        .into_iter()
        .try_for_each(|member| hub.delete(&Installation::member_path(member)).map(drop))?;
    [&plain, &eu]
        .into_iter()
        .try_for_each(|host| wait_status(host, &["waiting for `moorline confirm`", "m3"]))?;
    stdout_of(&mut eu.command(&["confirm", "--all"]))?;
    eventually("the members are gone everywhere", || {
        ensure!(plain.owners()?.len() == 1 && eu.owners()?.len() == 1);
        ensure!(hub.raw(&Installation::member_path("m3"))?.status == 404, "its finalizer stays");
        let leases = hub.items(&format!(
            "/apis/coordination.k8s.io/v1/namespaces/{}/leases",
            Installation::NAMESPACE
        ))?;
        ensure!(
            leases
                .iter()
                .filter(|lease| objects::name(lease).starts_with("moorline-member-"))
                .count()
                == 1
        );
        Ok(())
    })?;
    let requests = installation
        .hub
        .audit_log()?
        .into_iter()
        .filter(|request| request.user.ends_with(":follower"));
    let (writes, reads): (Vec<_>, Vec<_>) = requests.partition(AuditEvent::is_write);
    assert!(
        !writes.is_empty() && writes.iter().all(|write| write.resource == "leases"),
        "only the leader writes: {writes:?}"
    );
    assert!(
        reads.iter().all(|read| read.resource != "clusterimportpolicies"),
        "only the leader imports"
    );
    maps.wait_equal(&eu, &[("pinned", east)])
}

#[test]
fn a_late_commit_is_not_skipped_and_a_lost_notification_is_made_up_for() -> Result<()> {
    let (installation, database) = installation()?;
    let [east, west] = shared_pair()?;
    let maps = Maps::new("scale-order", &[east, west])?;
    let server = Postgres::shared()?;
    let run = |statements: &str| server.sql(&database.name, statements);
    declare_all(&installation, &[("east", east), ("west", west)], &maps)?;
    let [a, b] = start_together(&installation.host)?;
    let owners = Installation::wait_spread(&[&a, &b], 2)?;
    let other = if owners["east"] == a.name()? { &b } else { &a };
    let mut watch = maps.watch_from(&other.fleet(), maps.revision(other)?)?;

    run("CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(3); RETURN NULL; END';
         CREATE CONSTRAINT TRIGGER dawdle AFTER INSERT ON moorline.versions INITIALLY DEFERRED
         FOR EACH ROW WHEN (NEW.name = 'late') EXECUTE FUNCTION dawdle()")?;
    let sessions = "FROM pg_stat_activity WHERE usename = current_database()";
    maps.create(east, "late")?;
    eventually("its commit is under way", || {
        ensure!(
            run(&format!(
                "SELECT count(*) {sessions} AND wait_event = 'PgSleep' AND query LIKE 'NOTIFY%'"
            ))? == "1"
        );
        Ok(())
    })?;
    maps.create(west, "prompt")?;
    let first = watch.event()?;
    let second = watch.event()?;
    assert_eq!([first.summary(), second.summary()], ["ADDED late", "ADDED prompt"]);
    assert!(objects::revision(&first.object)? < objects::revision(&second.object)?);

    // The hosts keep the connections that they have, but cannot listen again.
    run(&format!("ALTER ROLE {} CONNECTION LIMIT 0", database.name))?;
    assert_eq!(
        run(&format!(
            "SELECT count(pg_terminate_backend(pid, 10000)) {sessions} AND query LIKE '%LISTEN%'"
        ))?,
        "2"
    );
    maps.create(east, "unannounced")?;
    assert_eq!(watch.event()?.summary(), "ADDED unannounced");
    Ok(())
}

#[test]
fn a_host_without_the_hub_stops_leading_and_mirrors_on_until_storage_fences_it() -> Result<()> {
    let (installation, _) = installation()?;
    let [east, _] = shared_pair()?;
    let maps = Maps::new("scale-fence", &[east])?;
    let proxy = Proxy::to(installation.hub.port())?;
    declare_all(&installation, &[("east", east)], &maps)?;
    let host = installation.host.clone().tuning("leaseDuration", "6s");
    // What this host writes can be told by its lack of data.
    let pruning =
        host.clone().config("pluginConfig", json!({"prune": {"settings": {"paths": ["data"]}}}));
    let old = pruning.flag("--hub", file_of(installation.hub.member().via(&proxy))?).start()?;
    wait_owner(&old, "east", &old)?;
    old.process().wait_for_line(&["this host leads"])?;

    proxy.refuse();
    proxy.cut();
    old.process().wait_for_line(&["this host no longer leads"])?;
    wait_status(&old, &["cannot keep its Leases"])?;
    let first = maps.revision(&old)?;
    maps.create(east, "before")?;
    assert!(maps.watch_from(&old.fleet(), first)?.event()?.object["data"].is_null());

    let new = host.start()?;
    wait_owner(&new, "east", &new)?;
    wait_leader(&[&new])?;
    // Its other filter makes it list again and erase the history, which would end a watch that lagged.
    eventually("the history is erased", || {
        let exact = format!("{}?resourceVersion={first}&resourceVersionMatch=Exact", maps.path);
        ensure!(new.fleet().raw(&exact)?.status == 410, "it is served");
        Ok(())
    })?;
    assert!(new.fleet().items(&maps.path)?[0]["data"].is_object());
    let mut watch = maps.watch_from(&old.fleet(), maps.revision(&old)?)?;
    maps.create(east, "after")?;
    wait_owner(&old, "east", &new)?;
    maps.create(east, "last")?;
    let events = watch.until(|event| event.summary() == "ADDED last")?;
    assert_eq!(
        events.iter().map(|event| event.summary()).collect::<Vec<_>>(),
        ["ADDED after", "ADDED last"]
    );
    assert!(events.iter().all(|event| event.object["data"].is_object()));

    proxy.resume();
    for (host, other) in [(&old, &new), (&new, &old)] {
        wait_status(
            host,
            &[&format!("host {}", other.name()?), "filters or indexed fields differ"],
        )?;
    }
    Ok(())
}

#[test]
fn hosts_that_would_not_know_of_each_other_are_refused() -> Result<()> {
    let (installation, database) = installation()?;
    let [east, _] = shared_pair()?;
    let refused = |host: moorline_tests::HostBuilder, words: &[&str]| {
        let printed = host.refusal()?;
        ensure!(words.iter().all(|word| printed.contains(word)), "wanted {words:?} in: {printed}");
        Ok(())
    };
    let alone = Host::builder().member(east).sync("namespaces");
    refused(
        alone.clone().flag("--sharding-name", "eu"),
        &["--sharding-name", "--storage postgres", "--hub"],
    )?;
    let nobody = installation
        .hub
        .member()
        .with_token(&installation.hub.token_with_rules("nobody", json!([]))?);
    refused(
        installation.host.clone().flag("--hub", file_of(nobody)?),
        &["serving identity", "get and create Secrets"],
    )?;

    let alone = alone.database(&database.url());
    let mut first = alone.start()?;
    refused(
        alone.clone().flag("--manifests", paths::scratch("manifests")?),
        &["in use by host", "runs alone", "--hub"],
    )?;
    first.kill();
    let _together = installation.host.start()?;
    refused(alone, &["in use by the hosts in the namespace", "--hub"])?;

    installation.declare("pinned", &east.member(), "default")?;
    installation
        .hub
        .api()
        .patch(&Installation::member_path("pinned"), &json!({"spec": {"shardingName": "eu"}}))?;
    let on_sqlite = Host::builder().flag("--hub", installation.hub.kubeconfig()).start()?;
    wait_status(&on_sqlite, &["pinned", "`spec.shardingName` is for several hosts"])
}
