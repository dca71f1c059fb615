//! Hundreds of watches on one member, and storage that takes nothing from them.

use moorline_tests::Proxy;

use super::*;

const KINDS: usize = 300;
const GROUP: &str = "many.mirror.test";

fn path(number: usize) -> String {
    format!("/apis/{GROUP}/v1/namespaces/default/kind{number}s")
}

fn create(cluster: &Cluster, number: usize, name: &str, size: usize) -> Result<()> {
    let mut object = objects::custom(GROUP, &format!("Kind{number}"), name);
    object["padding"] = "x".repeat(size).into();
    cluster.api().create(&path(number), &object).map(drop)
}

#[test]
fn three_hundred_crds_share_a_few_connections_and_stalled_storage_is_not_the_members_fault()
-> Result<()> {
    let cluster = Cluster::start("many")?;
    for number in 0..KINDS {
        cluster.api().create(CRDS, &objects::crd(GROUP, &format!("Kind{number}")))?;
    }
    (0..KINDS).try_for_each(|number| {
        eventually("the CRD is served", || cluster.api().get(&path(number))).map(drop)
    })?;
    let proxy = Proxy::to(cluster.port())?;
    let member = as_reader(&cluster, "many")?.via(&proxy);
    let host = Host::builder()
        .member(member)
        .sync(&format!("*.{GROUP}"))
        .tuning("probeInterval", "250ms")
        .start()?;
    let all: Vec<_> = (0..KINDS).map(|number| format!("kind{number}s.{GROUP}")).collect();
    host.wait_synced("many", &all.join(","))?;
    println!("connections for {KINDS} watches: {}", proxy.connections());
    assert!(proxy.connections() <= 6, "{} connections", proxy.connections());

    // Another writer holds the database, while a dozen watches bring more than their windows hold.
    let database = rusqlite::Connection::open(host.data_dir().join("sql/mirror.db"))?;
    database.busy_timeout(moorline_tests::TIMEOUT)?;
    database.execute_batch("BEGIN IMMEDIATE")?;
    let busy = (0..KINDS).step_by(25);
    for number in busy.clone() {
        (0..8)
            .try_for_each(|index| create(&cluster, number, &format!("large-{index}"), 400 << 10))?;
    }
    let probes = || {
        anyhow::Ok(
            requests_of(&cluster, "many")?
                .iter()
                .filter(|request| request.uri == "/readyz")
                .count(),
        )
    };
    let before = probes()?;
    eventually("the member has been probed for longer than a probe may take", || {
        ensure!(probes()? > before + 48);
        Ok(())
    })?;
    assert_eq!(
        names(&host.fleet(), &path(0))?,
        [""; 0],
        "storage is stalled, and readers do not wait for it"
    );
    assert_eq!(host.condition("many", "ClusterHealthy")?["status"], "True");

    database.execute_batch("ROLLBACK")?;
    create(&cluster, KINDS - 1, "last", 0)?;
    busy.chain([KINDS - 1]).try_for_each(|number| wait_equal(&host, &cluster, &path(number)))?;
    assert_eq!(lines_with(&host, "is unhealthy"), 0);
    Ok(())
}
