//! Members that lose or rewrite their history.

use moorline_tests::{Event, Proxy, Watch};

use super::*;

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

fn create(cluster: &Cluster, names: &[&str]) -> Result<()> {
    names.iter().try_for_each(|name| {
        cluster.api().create(MAPS, &objects::config_map(name, json!({"key": "first"}))).map(drop)
    })
}

fn change(cluster: &Cluster, name: &str, value: &str) -> Result<u64> {
    objects::revision(
        &cluster.api().patch(&format!("{MAPS}/{name}"), &json!({"data": {"key": value}}))?,
    )
}

/// Waits for the hosts to catch up, and then watches each.
fn settle(hosts: &[Host], cluster: &Cluster) -> Result<Vec<Watch>> {
    let settle = |host: &Host| {
        wait_equal(host, cluster, MAPS)?;
        watch_from_now(&host.fleet(), MAPS)
    };
    hosts.iter().map(settle).collect()
}

/// Checks that the watchers were told exactly this, in any order.
fn check_events(
    hosts: &[Host],
    cluster: &Cluster,
    watches: Vec<Watch>,
    wanted: &[&str],
) -> Result<()> {
    settle(hosts, cluster)?;
    create(cluster, &["marker"])?;
    for mut watch in watches {
        let mut events: Vec<_> = watch
            .until(|event| event.summary() == "ADDED marker")?
            .iter()
            .map(Event::summary)
            .collect();
        events.pop();
        events.sort();
        assert_eq!(events, wanted);
    }
    cluster.api().delete(&format!("{MAPS}/marker")).map(drop)
}

/// Does `harm` while the hosts cannot see the member.
fn unseen(
    hosts: &[Host],
    proxy: &Proxy,
    cluster: &mut Cluster,
    harm: impl FnOnce(&mut Cluster) -> Result<()>,
) -> Result<()> {
    proxy.refuse();
    for host in hosts {
        host.wait_condition(cluster.name(), "ClusterHealthy", "False")?;
    }
    harm(cluster)?;
    proxy.resume();
    Ok(())
}

#[test]
fn a_member_without_http2_streaming_lists_or_the_history_to_resume_is_listed_again() -> Result<()> {
    let cluster =
        Cluster::builder("plain").flag("--watch-cache=false").flag("--disable-http2-serving");
    let mut cluster = cluster.flag("--feature-gates=WatchList=false").start()?;
    create(&cluster, &["same", "changed", "deleted"])?;
    let proxy = Proxy::to(cluster.port())?;
    let host = Host::builder().member(cluster.member().via(&proxy)).tuning("list", "streaming");
    let hosts = on_both_backends(host.sync("configmaps,pods,services,nodes"))?;
    let watches = settle(&hosts, &cluster)?;
    eventually("each watch has a connection of its own", || {
        ensure!(proxy.open_connections() >= 2 * 6, "{} are open", proxy.open_connections());
        Ok(())
    })?;

    unseen(&hosts, &proxy, &mut cluster, |cluster| {
        cluster.api().delete(&format!("{MAPS}/deleted"))?;
        change(cluster, "changed", "second")?;
        create(cluster, &["added"])?;
        cluster.compact()
    })?;
    check_events(&hosts, &cluster, watches, &["ADDED added", "DELETED deleted", "MODIFIED changed"])
}

#[test]
fn a_member_that_is_restored_or_replaced_is_noticed() -> Result<()> {
    let mut cluster = Cluster::start("rewound")?;
    create(&cluster, &["same", "changed", "deleted"])?;
    let snapshot = cluster.snapshot()?;
    cluster.api().delete(&format!("{MAPS}/deleted"))?;
    create(&cluster, &["added"])?;
    // Far enough ahead that the member's own writes after a restart do not catch up.
    (0..150).try_for_each(|round| change(&cluster, "changed", &round.to_string()).map(drop))?;
    let proxy = Proxy::to(cluster.port())?;
    let hosts =
        on_both_backends(Host::builder().member(cluster.member().via(&proxy)).sync("configmaps"))?;

    let watches = settle(&hosts, &cluster)?;
    cluster.restore(&snapshot)?;
    check_events(
        &hosts,
        &cluster,
        watches,
        &["ADDED deleted", "DELETED added", "MODIFIED changed"],
    )?;

    // The new cluster's versions pass the old one's, so only its identity gives it away.
    let watches = settle(&hosts, &cluster)?;
    let reached = objects::revision(&cluster.api().get(MAPS)?)?;
    unseen(&hosts, &proxy, &mut cluster, |cluster| {
        cluster.replace()?;
        create(cluster, &["stranger"])?;
        overtake(cluster, reached)
    })?;
    for host in &hosts {
        host.process().wait_for_line(&["listing again", "restore"])?;
        host.process().wait_for_line(&["listing again", "replaced"])?;
    }
    check_events(
        &hosts,
        &cluster,
        watches,
        &["ADDED stranger", "DELETED changed", "DELETED deleted", "DELETED same"],
    )
}

#[test]
fn an_audit_finds_what_no_watch_will_ever_tell() -> Result<()> {
    let mut cluster = Cluster::start("audited")?;
    create(&cluster, &["same", "changed", "deleted"])?;
    let snapshot = cluster.snapshot()?;
    cluster.api().delete(&format!("{MAPS}/deleted"))?;
    create(&cluster, &["added"])?;
    (0..150).try_for_each(|round| change(&cluster, "changed", &round.to_string()).map(drop))?;
    let proxy = Proxy::to(cluster.port())?;
    let host = Host::builder()
        .member(cluster.member().via(&proxy))
        .sync("configmaps")
        .tuning("auditInterval", "2s");
    let hosts = on_both_backends(host)?;

    // The same cluster, at a later version than the checkpoints: resuming succeeds, and misses the restore.
    let watches = settle(&hosts, &cluster)?;
    let reached = objects::revision(&cluster.api().get(MAPS)?)?;
    unseen(&hosts, &proxy, &mut cluster, |cluster| {
        cluster.restore(&snapshot)?;
        overtake(cluster, reached)
    })?;
    for host in &hosts {
        host.process().wait_for_line(&["listing again", "audit"])?;
    }
    check_events(&hosts, &cluster, watches, &["ADDED deleted", "DELETED added", "MODIFIED changed"])
}

/// Takes the cluster's version well past `version`, with writes to a resource that is not mirrored.
fn overtake(cluster: &Cluster, version: u64) -> Result<()> {
    for round in 0.. {
        let patch = json!({"metadata": {"labels": {"round": round.to_string()}}});
        if objects::revision(&cluster.api().patch("/api/v1/namespaces/default", &patch)?)?
            > version + 50
        {
            break;
        }
    }
    Ok(())
}
