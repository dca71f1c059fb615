//! What real members held at many moments is what `at=` gives.

use std::fs;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use moorline_tests::{
    Cluster, Host, HostBuilder, Proxy, escape, eventually, objects, paths, shared_pair,
};
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{Maps, builder, contents, moment, on_postgres};
use crate::hub::data_dir_holds;

const SEED: u64 = 19;
const HIDDEN: &str = "a-value-that-a-later-filter-hides";

struct Moment {
    time: Timestamp,
    /// For east and west.
    held: [Value; 2],
    /// Whether the mirror was known to be equal to the members.
    is_in_step: bool,
}

struct Story {
    members: [&'static Cluster; 2],
    maps: Maps,
    random: Random,
    moments: Vec<Moment>,
    is_east_cut_off: bool,
}

impl Story {
    /// Changes both members a few times, and notes a moment after each. With a host, it waits for that first.
    fn play(&mut self, count: usize, host: Option<&Host>) -> Result<()> {
        for _ in 0..count {
            for member in self.members {
                for _ in 0..self.random.random_range(1..4) {
                    let name = format!("m{}", self.random.random_range(0..6));
                    let number = self.random.random_range(0..1000);
                    // Some changes are small beside the object, and some replace most of it.
                    let filler = String::from_iter(
                        (0..200).map(|it| format!("{:x}", it * 7919 * (1 + number / 800))),
                    );
                    self.maps.set(
                        member,
                        &name,
                        json!({"n": number.to_string(), "filler": filler, "hidden": HIDDEN}),
                    )?;
                    if self.random.random_ratio(1, 4) {
                        self.maps.delete(member, &name)?;
                    }
                }
                // Without this, the mirror would also equal the member before an object has come and gone.
                let round = json!({"n": self.random.random_range(0..i32::MAX).to_string()});
                self.maps.set(member, "round", round)?;
                let host = host.filter(|_| !(self.is_east_cut_off && member.name() == "east"));
                host.map(|host| self.wait_mirrored(host, member)).transpose()?;
            }
            let [east, west] = self.members.map(|member| member.api().items(&self.maps.path));
            let held = [east?, west?].map(|items| shown(&items));
            self.moments.push(Moment {
                time: moment(),
                held,
                is_in_step: host.is_some() && !self.is_east_cut_off,
            });
        }
        Ok(())
    }

    fn wait_mirrored(&self, host: &Host, member: &Cluster) -> Result<()> {
        eventually("the mirror equals the member", || {
            let [mirrored, real] =
                [&host.cluster(member.name()), member.api()].map(|api| api.items(&self.maps.path));
            ensure!(shown(&mirrored?) == shown(&real?));
            Ok(())
        })
    }

    fn check(&self, host: &Host, Moment { time, held, is_in_step }: &Moment) -> Result<()> {
        for (member, held) in self.members.iter().zip(held) {
            let api = host.cluster(member.name());
            let path = format!("{}?at={time}", self.maps.path);
            let answer = api.raw(&path)?;
            ensure!(
                answer.status == 200 && !answer.text().contains(HIDDEN),
                "{path}: {}",
                answer.text()
            );
            let items = api.items(&path)?;
            if shown(&items) != *held {
                let warning = answer.header("warning").unwrap_or_default();
                ensure!(
                    !is_in_step && warning.contains("out of step"),
                    "{path}, in step: {is_in_step}, warns of `{warning}` and is {}, not {held}",
                    shown(&items)
                );
                continue;
            }
            let paged = api
                .pages(&path, 2)
                .map(|page| Ok(page?["items"].as_array().cloned().unwrap_or_default()));
            ensure!(
                paged.collect::<Result<Vec<_>>>()?.concat() == items,
                "the pages of {path} differ"
            );
            let sorted = api.items(&format!(
                "{path}&orderby=name+desc&fieldSelector={}",
                escape("data.n>499")
            ))?;
            let is_large =
                |it: &&Value| it["data"]["n"].as_str().and_then(|n| n.parse().ok()) > Some(499);
            ensure!(
                sorted.iter().eq(items.iter().rev().filter(is_large)),
                "sorted and selected, {path} differs"
            );
            let one = api.raw(&format!("{}/m0?at={time}", self.maps.path))?;
            ensure!(
                one.status == if held["m0"].is_null() { 404 } else { 200 },
                "m0 at {time}: {}",
                one.text()
            );
            let counts = format!(
                "/counts?clusters={}&namespaces={}&at={time}",
                member.name(),
                self.maps.namespace
            );
            ensure!(host.api().get(&counts)?["total"] == items.len(), "{counts} differs");
        }
        Ok(())
    }
}

/// Without what the filter hides.
fn shown(items: &[Value]) -> Value {
    let mut all = contents(items);
    for (_, data) in all.as_object_mut().into_iter().flatten() {
        data.as_object_mut().and_then(|it| it.remove("hidden"));
    }
    all
}

fn the_past_is_what_the_members_held(
    name: &str,
    storage: fn(HostBuilder) -> Result<HostBuilder>,
) -> Result<Host> {
    let members @ [east, west] = shared_pair()?;
    let maps = Maps::new(name, &members)?;
    let (proxy, plugins) = (Proxy::to(east.port())?, paths::scratch("plugins")?);
    let mut story = Story {
        members,
        maps,
        random: Random::seed_from_u64(SEED),
        moments: Vec::new(),
        is_east_cut_off: false,
    };
    story.play(2, None)?;
    let before = story.moments.drain(..).next_back().map(|it| it.time).unwrap_or_default();
    // Versions are kept for watches only briefly, so that compaction runs meanwhile.
    let builder = builder([east.member().via(&proxy), west.member()])
        .plugins(&plugins)
        .tuning("history", "1s");
    let mut host = storage(builder)?.start()?;
    story.maps.wait_begun(&host)?;
    let refusal = story.maps.at(&host, before)?;
    assert!(refusal.status == 400 && refusal.text().contains("begins at 20"), "{}", refusal.text());
    let first = moment();
    story.play(12, Some(&host))?;
    // Only what has been noted outlasts the host, and that lags by the time in which an outage may go unnoticed.
    eventually("the first moments are noted", || {
        ensure!(Timestamp::now().duration_since(first).as_secs() > 8);
        Ok(())
    })?;

    host.kill();
    story.play(3, None)?;
    host.restart()?;
    story.play(4, Some(&host))?;

    proxy.refuse();
    // West is still waited for: the moment by which its mirror lags is no outage, and gets no warning.
    story.is_east_cut_off = true;
    story.play(2, Some(&host))?;
    story.is_east_cut_off = false;
    host.wait_condition("east", "ClusterHealthy", "False")?;
    proxy.resume();
    story.play(4, Some(&host))?;

    let prune = json!({"builtIn": "prune", "match": {"kinds": ["ConfigMap"]}, "settings": {"paths": ["data.hidden"]}});
    fs::write(plugins.join("hide.yaml"), prune.to_string())?;
    story.play(4, Some(&host))?;
    for moment in &story.moments {
        eventually("the past is right", || story.check(&host, moment))?;
    }
    let changes = eventually("the changes can be read", || {
        story.maps.changes(&host, "limit=1000&objects=true")
    })?;
    assert!(changes.len() > 50 && !json!(changes).to_string().contains(HIDDEN));
    assert!(
        changes
            .iter()
            .all(|it| objects::name(&it["before"]) == it["name"] || it["action"] == "created")
    );
    Ok(host)
}

#[test]
fn the_past_is_what_the_members_held_on_sqlite() -> Result<()> {
    let host = the_past_is_what_the_members_held("past-sqlite", Ok)?;
    eventually("the hidden value has left the disk", || {
        ensure!(!data_dir_holds(&host, HIDDEN)?);
        Ok(())
    })
}

#[test]
fn the_past_is_what_the_members_held_on_postgres() -> Result<()> {
    the_past_is_what_the_members_held("past-postgres", on_postgres).map(drop)
}
