//! Hosts and the database fail while members change, and a client moves from host to host.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use moorline_tests::{
    Api, Cluster, Event, Host, Installation, Postgres, Proxy, eventually, objects, paths,
    shared_pair,
};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::{
    Contents, Maps, contents, declare_all, key_of, start_together, wait_leader, wait_reported,
};

/// Lists once, and from then on only watches, for a second at a time and each time on the next host.
struct Client {
    maps: Maps,
    hosts: Mutex<Vec<Api>>,
    view: Mutex<View>,
}

struct View {
    contents: Contents,
    revision: u64,
    events: usize,
    failure: Option<String>,
}

impl Client {
    fn list(maps: &Maps, hosts: &[&Host]) -> Result<Self> {
        let list = hosts[0].fleet().get(&maps.path)?;
        let contents = contents(list["items"].as_array().map_or(&[], Vec::as_slice));
        let view = View { contents, revision: objects::revision(&list)?, events: 0, failure: None };
        let client = Self { maps: maps.clone(), hosts: Mutex::default(), view: view.into() };
        client.move_among(hosts);
        Ok(client)
    }

    fn move_among(&self, hosts: &[&Host]) {
        *self.hosts.lock().unwrap() = hosts.iter().map(|host| host.fleet()).collect();
    }

    fn follow(&self, stop: &AtomicBool) {
        for turn in (0..).take_while(|_| !stop.load(Ordering::SeqCst)) {
            let hosts = self.hosts.lock().unwrap().clone();
            let revision = self.view.lock().unwrap().revision;
            let path = format!(
                "{}?resourceVersion={revision}&timeoutSeconds=1&allowWatchBookmarks=true",
                self.maps.path
            );
            let Ok(mut watch) = hosts[turn % hosts.len()].watch(&path) else {
                thread::sleep(Duration::from_millis(100));
                continue;
            };
            while let Ok(Some(event)) = watch.read() {
                let mut view = self.view.lock().unwrap();
                if let Err(failure) = view.take_in(&event) {
                    view.failure.get_or_insert(format!("{failure}: {event:?}"));
                }
            }
        }
    }

    /// Waits until `check` passes, and fails at once if the watch has broken a rule.
    fn wait(&self, what: &str, check: impl Fn(&View) -> Result<()>) -> Result<()> {
        let failure = eventually(what, || {
            let view = self.view.lock().unwrap();
            if view.failure.is_none() {
                check(&view)?;
            }
            Ok(view.failure.clone())
        })?;
        failure.map_or(Ok(()), |failure| bail!(failure))
    }

    fn wait_for_more(&self) -> Result<()> {
        let before = self.view.lock().unwrap().events;
        self.wait("more changes come", |view| {
            ensure!(view.events > before + 60);
            Ok(())
        })
    }
}

impl View {
    fn take_in(&mut self, Event { kind, object }: &Event) -> Result<()> {
        if kind == "ERROR" {
            ensure!(object["code"] == 503, "the client would have to list again");
            return Ok(());
        }
        let revision = objects::revision(object)?;
        ensure!(
            revision > self.revision || (revision == self.revision && kind == "BOOKMARK"),
            "it is not after {}",
            self.revision
        );
        self.revision = revision;
        let was_there = match kind.as_str() {
            "BOOKMARK" => return Ok(()),
            "DELETED" => self.contents.remove(&key_of(object)).is_some(),
            _ => self.contents.insert(key_of(object), object["data"].clone()).is_some(),
        };
        self.events += 1;
        ensure!(was_there == (kind != "ADDED"), "an earlier event is missing");
        Ok(())
    }
}

fn keep_changing(maps: &Maps, clusters: [&Cluster; 2], stop: &AtomicBool) -> Result<()> {
    let mut random = StdRng::seed_from_u64(8);
    for step in (0..).take_while(|_| !stop.load(Ordering::SeqCst)) {
        let cluster = clusters[step % 2];
        let name = format!("map-{}", random.random_range(0..30));
        let path = format!("{}/{name}", maps.path);
        match cluster.api().raw(&path)?.status {
            404 => maps.create(cluster, &name)?,
            _ if random.random_ratio(1, 4) => maps.delete(cluster, &name)?,
            _ => drop(cluster.api().patch(&path, &json!({"data": {"value": step.to_string()}}))?),
        }
        thread::sleep(Duration::from_millis(40));
    }
    Ok(())
}

/// Runs `work` beside `background`, which is told to stop however that ends.
fn beside(
    background: impl FnOnce(&AtomicBool) -> Result<()> + Send,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::SeqCst);
        }
    }
    let stop = AtomicBool::new(false);
    thread::scope(|scope| {
        let background = scope.spawn(|| background(&stop));
        let stop = Stop(&stop);
        let outcome = work();
        drop(stop);
        outcome.and(background.join().expect("it does not panic"))
    })
}

#[test]
fn a_client_misses_nothing_while_a_host_dies_another_freezes_and_the_database_restarts()
-> Result<()> {
    let mut server = Postgres::start()?;
    let [east, west] = shared_pair()?;
    let installation = Installation::new(&paths::moorline()?, &server.database()?.url())?;
    let maps = Maps::new("scale-faults", &[east, west])?;
    let members =
        [("e1", east), ("e2", east), ("e3", east), ("w1", west), ("w2", west), ("w3", west)];
    declare_all(&installation, &members, &maps)?;
    let mut hosts: [Host; 3] =
        start_together(&installation.host.clone().tuning("leaseDuration", "6s"))?;
    Installation::wait_spread(&hosts.each_ref(), 6)?;
    let leader = wait_leader(&hosts.each_ref())?;
    hosts.rotate_left(leader);
    let [mut killed, frozen, steady] = hosts;
    let client = Client::list(&maps, &[&killed, &frozen, &steady])?;

    let faults = || {
        client.wait_for_more()?;
        killed.kill();
        wait_reported(&installation, &Installation::wait_spread(&[&frozen, &steady], 6)?)?;
        client.wait_for_more()?;

        client.move_among(&[&steady]);
        frozen.freeze()?;
        let taken_over =
            Installation::wait_spread(&[&steady], 6).and_then(|_| wait_leader(&[&steady]));
        frozen.thaw()?;
        taken_over?;
        client.move_among(&[&frozen, &steady]);
        Installation::wait_spread(&[&frozen, &steady], 6)?;
        client.wait_for_more()?;

        server.restart()?;
        client.wait_for_more()
    };
    let all = || {
        beside(|stop| keep_changing(&maps, [east, west], stop), faults)?;
        [&frozen, &steady].into_iter().try_for_each(|host| maps.wait_equal(host, &members))?;
        let real = maps.in_members(&members)?;
        client.wait("the client has what the members have", |view| {
            ensure!(view.contents == real);
            Ok(())
        })
    };
    let follow = |stop: &AtomicBool| {
        client.follow(stop);
        Ok(())
    };
    beside(follow, all)
}

#[test]
fn a_lagging_replica_that_is_promoted_is_filled_up_and_uses_no_revision_again() -> Result<()> {
    let mut primary = Postgres::start()?;
    let [east, west] = shared_pair()?;
    let database = primary.database()?;
    let link = Proxy::to(primary.port())?;
    let replica = primary.replica_through(link.port())?;
    let installation = Installation::new(
        &paths::moorline()?,
        &database.url_at(&[replica.port(), primary.port()]),
    )?;
    let maps = Maps::new("scale-replica", &[east, west])?;
    let members = [("east", east), ("west", west)];
    declare_all(&installation, &members, &maps)?;
    let [a, b] = start_together(&installation.host)?;
    ["kept", "deleted"].into_iter().try_for_each(|name| maps.create(east, name))?;
    Installation::wait_spread(&[&a, &b], 2)?;
    maps.wait_equal(&a, &members)?;
    let replicated = maps.revision(&a)?;
    let head = |server: &Postgres| {
        anyhow::Ok(
            server
                .sql(&database.name, "SELECT head FROM moorline.moorline_store")?
                .parse::<u64>()?,
        )
    };
    eventually("the replica has caught up", || {
        ensure!(head(&replica)? == replicated);
        Ok(())
    })?;

    link.refuse();
    link.cut();
    maps.delete(east, "deleted")?;
    ["lost-1", "lost-2"].into_iter().try_for_each(|name| maps.create(west, name))?;
    maps.wait_equal(&b, &members)?;
    let seen = maps.revision(&b)?;
    let page = b.fleet().get(&format!("{}?limit=1", maps.path))?;
    let mut watch = maps.watch_from(&b.fleet(), seen)?;
    assert_eq!((head(&replica)?, seen), (replicated, replicated + 3));
    primary.crash()?;
    replica.promote()?;
    maps.create(east, "new")?;

    assert_eq!(watch.event()?.object["code"], 410);
    for host in [&a, &b] {
        maps.wait_equal(host, &members)?;
        (replicated + 1..=seen).try_for_each(|lost| maps.assert_expired(host, lost))?;
        let token =
            moorline_tests::escape(page["metadata"]["continue"].as_str().unwrap_or_default());
        assert_eq!(
            host.fleet().raw(&format!("{}?limit=1&continue={token}", maps.path))?.status,
            410
        );
        assert!(host.log().contains("every member will be listed again"));
    }
    // What the replica had is still history, and all that follows it is new.
    let mut resumed = maps.watch_from(&a.fleet(), replicated)?;
    let mut summaries = Vec::new();
    for _ in 0..4 {
        let event = resumed.event()?;
        assert!(objects::revision(&event.object)? > seen);
        summaries.push(event.summary());
    }
    summaries.sort();
    assert_eq!(summaries, ["ADDED lost-1", "ADDED lost-2", "ADDED new", "DELETED deleted"]);
    Ok(())
}

#[test]
fn no_host_serves_an_emptied_database_as_if_the_members_were_empty() -> Result<()> {
    let server = Postgres::shared()?;
    let [east, west] = shared_pair()?;
    let database = server.database()?;
    let installation = Installation::new(&paths::moorline()?, &database.url())?;
    let maps = Maps::new("scale-emptied", &[east, west])?;
    let members = [("east", east), ("west", west)];
    members.iter().try_for_each(|(name, cluster)| maps.create(cluster, name))?;
    declare_all(&installation, &members, &maps)?;
    let hosts: [Host; 2] = start_together(&installation.host)?;
    let owners = Installation::wait_spread(&hosts.each_ref(), 2)?;
    let real = maps.in_members(&members)?;
    let seen = maps.revision(&hosts[0])?;
    let keep_listing = |stop: &AtomicBool| {
        for host in hosts.iter().cycle().take_while(|_| !stop.load(Ordering::SeqCst)) {
            let answer = host.fleet().raw(&maps.path)?;
            let is_whole =
                contents(answer.json()?["items"].as_array().map_or(&[], Vec::as_slice)) == real;
            ensure!(answer.status == 503 || is_whole, "it answered {}", answer.text());
            thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    };
    beside(keep_listing, || {
        server.sql(&database.name, "DROP SCHEMA moorline CASCADE")?;
        hosts.iter().try_for_each(|host| maps.wait_equal(host, &members))
    })?;
    assert_eq!(Installation::wait_spread(&hosts.each_ref(), 2)?, owners);
    hosts.iter().try_for_each(|host| maps.assert_expired(host, seen))
}
