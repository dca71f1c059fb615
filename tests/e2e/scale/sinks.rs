//! Sinks among several hosts.

use std::fs;

use anyhow::Result;
use moorline_tests::{Answer, Host, Installation, Postgres, Receiver, paths, shared_pair};

use super::{Maps, declare_all, installation, start_together, wait_leader};

#[test]
fn a_sink_gets_every_hosts_changes_and_the_next_leader_carries_on_from_its_cursor() -> Result<()> {
    let (installation, _) = installation()?;
    let [east, west] = shared_pair()?;
    let members = [("east", east), ("west", west)];
    let maps = Maps::new("scale-sink", &[east, west])?;
    declare_all(&installation, &members, &maps)?;
    let receiver = Receiver::start()?;
    let plugins = paths::scratch("plugins")?;
    fs::write(plugins.join("webhook.yaml"), receiver.webhook().to_string())?;
    let mut hosts: [Host; 2] = start_together(&installation.host.clone().plugins(&plugins))?;
    Installation::wait_spread(&hosts.each_ref(), 2)?;
    let leader = wait_leader(&hosts.each_ref())?;
    hosts.rotate_left(leader);
    let [mut leader, follower] = hosts;
    receiver.wait_story_ends("ConfigMap", &["complete"])?;
    for (name, member) in members {
        maps.create(member, "early")?;
        receiver.wait_story_ends("ConfigMap", &[&format!("added {name}/early")])?;
    }

    receiver.answer(Answer::Refuse);
    maps.create(west, "brief")?;
    maps.wait_equal(&follower, &members)?;
    maps.delete(west, "brief")?;
    maps.wait_equal(&follower, &members)?;
    leader.terminate()?;
    receiver.answer(Answer::Take);
    maps.create(east, "late")?;
    let rest = ["added west/early", "added west/brief", "deleted west/brief", "added east/late"];
    receiver.wait_story_ends("ConfigMap", &rest)
}

#[test]
fn a_database_that_is_restored_while_all_hosts_are_stopped_is_a_gap() -> Result<()> {
    let (installation, database) = installation()?;
    let [east, _] = shared_pair()?;
    let maps = Maps::new("scale-sink-restore", &[east])?;
    declare_all(&installation, &[("east", east)], &maps)?;
    maps.create(east, "kept")?;
    let receiver = Receiver::start()?;
    let plugins = paths::scratch("plugins")?;
    fs::write(plugins.join("webhook.yaml"), receiver.webhook().to_string())?;
    let mut host = installation.host.clone().plugins(&plugins).start()?;
    receiver.wait_story_ends("ConfigMap", &["complete"])?;
    host.terminate()?;
    let dump = Postgres::shared()?.dump(&database)?;

    host.restart()?;
    maps.create(east, "lost")?;
    receiver.wait_story_ends("ConfigMap", &["added east/lost"])?;
    assert!(!receiver.story("ConfigMap").contains(&"reset gap".into()));
    host.terminate()?;
    maps.delete(east, "lost")?;
    Postgres::shared()?.restore(&database, &dump)?;
    host.restart()?;
    receiver.wait_equal("ConfigMap", &host.fleet(), &maps.path)?;
    assert!(receiver.story("ConfigMap").contains(&"reset gap".into()));
    Ok(())
}
