//! A member that stops, or hangs with its sockets open, beside one that does not.

use std::thread;
use std::time::Duration;

use moorline_tests::{Proxy, shared_pair};

use super::*;

/// Waits until the member has fallen ill this many times, and checks how that looks.
fn check_outage(host: &Host, outage: usize, widgets: &Widgets) -> Result<()> {
    host.wait_condition("fragile", "ClusterHealthy", "False")?;
    eventually("its streams have stopped", || {
        mentions(&host.sync_conditions("fragile", &widgets.resource)?[0].to_string(), &["Stop"])
    })?;
    assert_eq!(host.condition("fragile", "Ready")?["status"], "False");
    let answer = host.cluster("fragile").raw(&widgets.path)?;
    mentions(&answer.text(), &["steady"])?;
    mentions(answer.header("warning").unwrap_or_default(), &["fragile", "unhealthy"])?;
    assert_eq!(lines_with(host, "is unhealthy"), outage);
    Ok(())
}

#[test]
fn a_stopped_or_frozen_member_is_left_alone_and_recovers_by_itself() -> Result<()> {
    let [east, _] = shared_pair()?;
    let mut fragile = Cluster::start("fragile")?;
    Widgets::install("health", east)?;
    let widgets = Widgets::install("health", &fragile)?;
    widgets.create_all(&fragile, &["steady", "doomed"])?;
    let member = as_reader(&fragile, "health")?;
    let mut hosts = Vec::new();
    for backend in BACKENDS {
        let proxy = Proxy::to(fragile.port())?;
        let host =
            Host::builder().members([member.clone().via(&proxy), east.member()]).storage(backend);
        let host = host.sync(&format!("*.k8s.io,*.apps,pods,{}", widgets.resource)).start()?;
        host.wait_synced("fragile", &format!("pods,{}", widgets.resource))?;
        hosts.push((host, proxy));
    }
    let east_still_syncs = |name| {
        widgets.create_all(east, &[name])?;
        hosts.iter().try_for_each(|(host, _)| wait_equal(host, east, &widgets.path))
    };
    let check_recovery = |fragile: &Cluster, outage| {
        for (host, _) in &hosts {
            wait_equal(host, fragile, &widgets.path)?;
            host.wait_condition("fragile", "Ready", "True")?;
            assert_eq!(
                (lines_with(host, "is unhealthy"), lines_with(host, "is healthy again")),
                (outage, outage)
            );
        }
        anyhow::Ok(())
    };

    fragile.freeze()?;
    east_still_syncs("during-freeze")?;
    for (host, proxy) in &hosts {
        check_outage(host, 1, &widgets)?;
        eventually("only the probe has a connection", || {
            ensure!(proxy.open_connections() <= 1, "{} are open", proxy.open_connections());
            Ok(())
        })?;
    }
    fragile.thaw()?;
    widgets.delete(&fragile, "doomed")?;
    check_recovery(&fragile, 1)?;
    assert_eq!(
        relists(&fragile, "health", "widgets")?,
        hosts.len(),
        "recovery resumes from the checkpoints"
    );

    let before: Vec<_> = hosts.iter().map(|(_, proxy)| proxy.connections()).collect();
    fragile.stop();
    // The promise is about a span of time, so here the test waits for time.
    thread::sleep(Duration::from_secs(15));
    let made: Vec<_> =
        hosts.iter().zip(before).map(|((_, proxy), before)| proxy.connections() - before).collect();
    println!("connections in 15 s to a stopped member: {made:?}");
    assert!(made.iter().all(|count| (1..=10).contains(count)), "{made:?}");
    east_still_syncs("during-stop")?;
    hosts.iter().try_for_each(|(host, _)| check_outage(host, 2, &widgets))?;

    fragile.restart()?;
    eventually("widgets are served again", || widgets.create_all(&fragile, &["after"]))?;
    check_recovery(&fragile, 2)
}
