//! One contender's turn. It is measured from outside, through the API that both have.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use moorline_tests::{Api, Cluster, TIMEOUT, events, eventually_within, objects, pods};
use serde_json::{Value, json};

use super::contender::Contender;
use crate::bench::{percentile, read, wait_until_idle};

const PODS: &str = "/api/v1/pods";
/// How long it is left alone before its memory is read.
const REST: Duration = Duration::from_secs(10);
/// The same before its disk is read.
const SETTLING: Duration = Duration::from_secs(3);
const REQUESTS_PER_SEARCH: usize = 9;
const CHANGES: usize = 500;
const MARK: &str = "example.com/mark";
/// Sorts after every generated pod, so that it is the last that a relist comes to.
const LAST_NAMESPACE: &str = "zz";

pub struct Trial<'a> {
    member: &'a Cluster,
    pods: usize,
}

pub struct Figures {
    pub sync_time: Duration,
    pub sync_cpu: Duration,
    pub member_cpu: Duration,
    pub peak_bytes: u64,
    pub idle_bytes: u64,
    pub disk_bytes: u64,
    pub searches: Vec<Search>,
    pub change_median: Duration,
    pub change_p99: Duration,
    /// The part of a change's time that passes after the member has answered it.
    pub lag_median: Duration,
    pub lag_p99: Duration,
    pub restart: Duration,
}

pub struct Search {
    pub name: &'static str,
    pub time: Duration,
    /// The UIDs, sorted unless the search has an order, and how many more there are.
    pub answer: (Vec<String>, Option<u64>),
}

impl<'a> Trial<'a> {
    pub fn new(member: &'a Cluster, pods: usize) -> Self {
        Self { member, pods }
    }

    pub fn run(&self, contender: &mut dyn Contender) -> Result<Figures> {
        wait_until_idle(self.member)?;
        let before = (contender.usage()?.cpu, self.member.usage()?.cpu);
        let start = Instant::now();
        contender.join()?;
        let fleet = contender.fleet()?;
        self.wait_for_all(&fleet)?;
        let sync_time = start.elapsed();
        let synced = contender.usage()?;
        let member_cpu = self.member.usage()?.cpu - before.1;

        wait_until_idle(self.member)?;
        let (mut delays, mut lags) = (0..CHANGES)
            .map(|number| self.time_change(&fleet, number))
            .collect::<Result<(Vec<_>, Vec<_>)>>()?;
        thread::sleep(SETTLING);
        // Only now has the peer moved its objects from its log into its database, where it reads them sooner.
        let disk_bytes = contender.disk_bytes()?;
        ensure!(
            disk_bytes > 100 * self.pods as u64,
            "a database of {disk_bytes} bytes has not settled"
        );
        let searches = self.searches().into_iter().map(|(name, path)| search(&fleet, name, &path));
        let searches = searches.collect::<Result<_>>()?;
        let restart = self.time_restart(contender)?;
        thread::sleep(REST);
        Ok(Figures {
            sync_time,
            sync_cpu: synced.cpu - before.0,
            member_cpu,
            peak_bytes: synced.peak_resident_bytes,
            idle_bytes: contender.usage()?.resident_bytes,
            disk_bytes,
            searches,
            change_median: percentile(&mut delays, 50),
            change_p99: percentile(&mut delays, 99),
            lag_median: percentile(&mut lags, 50),
            lag_p99: percentile(&mut lags, 99),
            restart,
        })
    }

    /// Counting costs the contender too, so it begins only when the last pod of the list is there.
    fn wait_for_all(&self, fleet: &Api) -> Result<()> {
        let last = (0..self.pods).rev().take(pods::NAMESPACES * pods::REPLICAS);
        let last = self.in_member(&last.map(pods::path).max().context("there are no pods")?);
        eventually_within(Duration::from_secs(1800), "every pod is stored", || {
            fleet.get(&last)?;
            let list = fleet.get(&format!("{PODS}?limit=1&withRemainingCount=true"))?;
            // The one that is returned makes up for the family's.
            let others = &list["metadata"]["remainingItemCount"];
            ensure!(*others == self.pods, "it has one and {others}");
            Ok(())
        })
    }

    /// Each has one right answer, so that the contenders' can be compared.
    fn searches(&self) -> [(&'static str, String); 7] {
        let metadata = &pods::pod(0)["metadata"];
        let [app, owner] = [&metadata["labels"]["app"], &metadata["ownerReferences"][0]["uid"]]
            .map(|text| text.as_str().unwrap_or_default());
        let counted = "orderby=name&limit=50&withRemainingCount=true";
        [
            ("by label", format!("{PODS}?labelSelector=app%3D{app}")),
            ("by indexed field", format!("{PODS}?fieldSelector=status.phase%3DFailed")),
            ("by owner's UID", self.in_member(&format!("{PODS}?ownerUID={owner}"))),
            ("by owner's owner", self.in_member(events::OWNER_SEARCH)),
            ("50 in order of age", format!("{PODS}?orderby=created_at+desc,name&limit=50")),
            ("50 by name, with count", format!("{PODS}?{counted}")),
            ("50 by label, with count", format!("{PODS}?labelSelector=tier%3Dbackend&{counted}")),
        ]
    }

    /// Until a get shows a change: from sending it, and from the member's answer. The peer has no watch on SQL storage.
    fn time_change(&self, fleet: &Api, number: usize) -> Result<(Duration, Duration)> {
        let path = pods::path(number);
        let mark = rand::random::<u64>().to_string();
        let mirrored = self.in_member(&path);
        thread::sleep(Duration::from_millis(20));
        let start = Instant::now();
        self.member.api().patch(&path, &json!({"metadata": {"annotations": {MARK: mark}}}))?;
        let answered = Instant::now();
        while fleet.get(&mirrored)?["metadata"]["annotations"][MARK] != mark {
            ensure!(start.elapsed() < TIMEOUT, "the change of {path} never came");
        }
        Ok((start.elapsed(), answered.elapsed()))
    }

    /// From its start until it shows that one pod was deleted and another made while it was stopped.
    fn time_restart(&self, contender: &mut dyn Contender) -> Result<Duration> {
        let api = self.member.api();
        let collection = format!("/api/v1/namespaces/{LAST_NAMESPACE}/pods");
        let shows_only = |fleet: Api, name: &str| {
            let start = Instant::now();
            let names = |pods: Vec<Value>| pods.iter().map(objects::name).eq([name]);
            while !fleet.items(&collection).is_ok_and(names) {
                ensure!(start.elapsed() < 5 * TIMEOUT, "it never showed only the pod `{name}`");
                thread::sleep(Duration::from_millis(10).max(start.elapsed() / 50));
            }
            Ok(())
        };
        if api.raw(&format!("/api/v1/namespaces/{LAST_NAMESPACE}"))?.status == 404 {
            self.member.create_namespace(LAST_NAMESPACE)?;
        }
        api.create(&collection, &objects::pod("before"))?;
        shows_only(contender.fleet()?, "before")?;
        contender.stop()?;
        api.delete(&format!("{collection}/before"))?;
        api.create(&collection, &objects::pod("after"))?;
        let start = Instant::now();
        contender.start_again()?;
        shows_only(contender.fleet()?, "after")?;
        let time = start.elapsed();
        api.delete(&format!("{collection}/after")).map(|_| time)
    }

    fn in_member(&self, path: &str) -> String {
        format!("/clusters/{}{path}", self.member.name())
    }
}

fn search(fleet: &Api, name: &'static str, path: &str) -> Result<Search> {
    let list = fleet.get(path)?;
    let items = list["items"].as_array().into_iter().flatten();
    let mut uids: Vec<_> = items.map(|item| item["metadata"]["uid"].to_string()).collect();
    ensure!(!uids.is_empty(), "{path} finds nothing");
    if !path.contains("orderby") {
        uids.sort();
    }
    let remaining = list["metadata"]["remainingItemCount"].as_u64();
    let times = (0..REQUESTS_PER_SEARCH).map(|_| Ok(read(fleet, path)?.0));
    let time = percentile(&mut times.collect::<Result<Vec<_>>>()?, 50);
    Ok(Search { name, time, answer: (uids, remaining.filter(|_| path.contains("Count"))) })
}
