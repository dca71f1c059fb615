//! What history costs beside the same host without it, how fast it answers, and whether it levels off at its limit.
//!
//! The larger fleet is one scripted member under ten names. Each change is one that a kubelet makes at a restart.

use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use moorline_tests::{Api, Host, HostBuilder, escape, eventually_within, pods};
use serde_json::{Value, json};
use sha2::Digest;

use super::scripted::Scripted;
use super::{Storage, Store, mebibytes, percentile, read};
use crate::cargo::HostChoice;

const PODS: &str = "/api/v1/pods";
/// The scripted member keeps no more than a few times this for a watcher.
const CHUNK: usize = 4000;
const RUNS: usize = 9;
const TIMEOUT: Duration = Duration::from_secs(1800);
const SOAK_LIMIT: &str = "16Mi";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    host: HostChoice,
    /// Where they are stored
    #[arg(long, default_value = "sqlite")]
    storage: Storage,
    /// How many pods a member holds
    #[arg(long, default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(1000..))]
    pods: u32,
    /// How many versions each pod has
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(2..))]
    versions: u32,
    /// The sizes of fleet to measure
    #[arg(long, value_delimiter = ',', default_value = "1,10")]
    members: Vec<usize>,
}

/// A host that mirrors the scripted member under some names.
struct Run {
    host: Host,
    member: Scripted,
    store: Store,
    pods: usize,
    members: usize,
}

type Column = Vec<(&'static str, String)>;

pub fn run(options: &Options) -> Result<()> {
    let builder =
        Host::builder().program(&options.host.resolve()?).sync("pods").tuning("history", "1s");
    let columns = options.members.iter().map(|members| compare(options, &builder, *members));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let titles: String = options
        .members
        .iter()
        .map(|it| format!(" {} pods |", it * options.pods as usize))
        .collect();
    println!("| Work |{titles}\n|---|{}", "---|".repeat(columns.len()));
    for (row, (name, _)) in columns.first().context("--members is empty")?.iter().enumerate() {
        println!(
            "| {name} |{}",
            String::from_iter(columns.iter().map(|it| format!(" {} |", it[row].1)))
        );
    }
    soak(options, builder)
}

fn compare(options: &Options, builder: &HostBuilder, members: usize) -> Result<Column> {
    let mut figures = Vec::new();
    let mut answers = Vec::new();
    for enabled in [false, true] {
        let run = Run::start(
            options,
            builder.clone().config("history", json!({"enabled": enabled})),
            members,
        )?;
        let first_sync = run.cpu()?;
        // History begins a moment after the first list.
        thread::sleep(Duration::from_secs(3));
        let mut middle = Timestamp::now();
        for version in 1..options.versions {
            run.change_all(version)?;
            middle = if version == options.versions / 2 { Timestamp::now() } else { middle };
        }
        let changes = run.cpu()? - first_sync;
        (0..200).try_for_each(|number| run.member.annotate(number, "edited", "yes"))?;
        let disk = run.settled_disk()?;
        let fleet = run.host.fleet();
        let app = pods::pod(0)["metadata"]["labels"]["app"].take();
        let page = median(&fleet, &format!("{PODS}?limit=500"))?;
        let label = median(
            &fleet,
            &format!("{PODS}?labelSelector=app%3D{}", app.as_str().unwrap_or_default()),
        )?;
        figures.push(([first_sync, changes, page, label], disk));
        if enabled {
            answers = run.answers(middle, page)?;
        }
        let folder = run.host.data_dir().to_owned();
        drop(run);
        fs::remove_dir_all(folder)?;
    }
    let [(off, disk_off), (on, disk_on)] = [figures[0], figures[1]];
    let changes = members as u64 * u64::from(options.pods) * u64::from(options.versions - 1);
    let mut column = vec![(
        "Disk for one change",
        format!("{} bytes", disk_on.saturating_sub(disk_off) / changes),
    )];
    let names = [
        "CPU of the first sync",
        "CPU of the changes",
        "A page of the present",
        "A rare label in the present",
    ];
    column.extend(
        names
            .into_iter()
            .zip(on.into_iter().zip(off))
            .map(|(name, (on, off))| (name, beside(on, off, "without"))),
    );
    column.extend(answers);
    Ok(column)
}

fn soak(options: &Options, builder: HostBuilder) -> Result<()> {
    let builder =
        builder.config("history", json!({"maxSize": SOAK_LIMIT})).tuning("probeInterval", "200ms");
    let run = Run::start(options, builder, 1)?;
    let mut sizes = Vec::new();
    for version in 1..=12 {
        run.change_all(version)?;
        sizes.push(format!("{:.0}", mebibytes(run.settled_disk()?)));
    }
    println!(
        "\nWith a limit of {SOAK_LIMIT}, after each change of all pods the store has {} MiB.",
        sizes.join(", ")
    );
    Ok(())
}

impl Run {
    fn start(options: &Options, builder: HostBuilder, members: usize) -> Result<Self> {
        let pods = options.pods as usize;
        let (member, store) = (Scripted::start(pods)?, Store::new(options.storage)?);
        let names = Vec::from_iter((0..members).map(|number| format!("m{number}")));
        let host = store
            .under(builder)
            .members(names.iter().map(|name| member.member(name)))
            .start()?
            .quiet();
        eventually_within(TIMEOUT, "all is synced", || {
            names.iter().try_for_each(|it| host.check_synced(it, "pods"))
        })?;
        Ok(Self { host, member, store, pods, members })
    }

    fn cpu(&self) -> Result<Duration> {
        Ok(self.host.process().usage()?.cpu + self.store.cpu()?)
    }

    fn change_all(&self, version: u32) -> Result<()> {
        let start = Instant::now();
        for first in (0..self.pods).step_by(CHUNK) {
            let last = self.pods.min(first + CHUNK) - 1;
            (first..=last).try_for_each(|number| {
                self.member.change(number, |pod| restart(pod, number, version))
            })?;
            for member in 0..self.members {
                eventually_within(TIMEOUT, "the changes are stored", || {
                    let pod = self.host.cluster(&format!("m{member}")).get(&pods::path(last))?;
                    ensure!(pod["status"]["containerStatuses"][0]["restartCount"] == version);
                    Ok(())
                })?;
            }
        }
        eprintln!(
            "Version {version} of {} pods took {:.1?}",
            self.pods * self.members,
            start.elapsed()
        );
        Ok(())
    }

    /// Once the versions that are kept for watches have gone. SQLite's log is left out.
    fn settled_disk(&self) -> Result<u64> {
        thread::sleep(Duration::from_secs(3));
        eventually_within(TIMEOUT, "the host is idle", || {
            let before = self.cpu()?;
            thread::sleep(Duration::from_secs(1));
            ensure!(self.cpu()? - before < Duration::from_millis(100));
            Ok(())
        })?;
        self.store.settle()?;
        match &self.store {
            Store::Sqlite => {
                let files = moorline_tests::paths::files_under(self.host.data_dir())?;
                Ok(fs::metadata(
                    files.iter().find(|it| it.ends_with("mirror.db")).context("no database")?,
                )?
                .len())
            }
            Store::Postgres(server, database) => Ok(server
                .sql(&database.name, "SELECT pg_database_size(current_database())")?
                .trim()
                .parse()?),
        }
    }

    fn answers(&self, middle: Timestamp, page: Duration) -> Result<Column> {
        let (root, fleet) = (self.host.api(), &self.host.fleet());
        let listing = read(fleet, PODS)?.0;
        let pod = pods::pod(self.pods / 2);
        let text = |value: &Value| escape(value.as_str().unwrap_or_default());
        let one = format!(
            "clusters=m0&namespaces={}&names={}",
            pods::namespace(self.pods / 2),
            text(&pod["metadata"]["name"])
        );
        let image = text(&pod["spec"]["containers"][0]["image"]);
        let of_listing =
            |api, path: &str| anyhow::Ok(beside(median(api, path)?, listing, "for listing"));
        Ok(vec![
            (
                "A page at a past moment",
                beside(median(fleet, &format!("{PODS}?limit=500&at={middle}"))?, page, "now"),
            ),
            ("The last 100 changes", format!("{:.1?}", median(root, "/changes?limit=100")?)),
            (
                "The same with status",
                format!("{:.1?}", median(root, "/changes?limit=100&status=true&resources=/pods")?),
            ),
            (
                "One object's history",
                format!("{:.1?}", median(root, &format!("/changes?status=true&{one}"))?),
            ),
            (
                "A count by member and phase",
                of_listing(root, "/counts?resources=/pods&by=cluster,status.phase")?,
            ),
            ("The pods of one image", of_listing(fleet, &format!("{PODS}?image={image}"))?),
        ])
    }
}

/// The status of a running pod whose first container has restarted so often.
fn restart(pod: &mut Value, number: usize, count: u32) {
    let time = |restarts: u32| {
        format!("2026-01-01T{:02}:{:02}:{:02}Z", restarts % 24, number / 60 % 60, number % 60)
    };
    let id = |restarts: u32| {
        format!(
            "containerd://{}",
            hex::encode(sha2::Sha256::digest(format!("{number} {restarts}")))
        )
    };
    let condition = |kind, since| json!({"type": kind, "status": "True", "lastProbeTime": null, "lastTransitionTime": time(since)});
    let container = &pod["spec"]["containers"][0];
    let ended = json!({"exitCode": 137, "reason": "OOMKilled", "startedAt": time(count - 1), "finishedAt": time(count), "containerID": id(count - 1)});
    let status = json!({
        "name": container["name"], "image": container["image"], "ready": true, "started": true, "restartCount": count,
        "state": {"running": {"startedAt": time(count)}}, "lastState": {"terminated": ended}, "containerID": id(count),
    });
    pod["status"] = json!({
        "phase": pods::phase(number).unwrap_or("Running"), "startTime": time(0), "qosClass": "Burstable",
        "hostIP": format!("10.0.0.{}", number % 250), "podIP": format!("10.1.{}.{}", number / 250 % 250, number % 250),
        "conditions": [condition("Initialized", 0), condition("Ready", count), condition("ContainersReady", count), condition("PodScheduled", 0)],
        "containerStatuses": [status],
    });
}

fn median(api: &Api, path: &str) -> Result<Duration> {
    ensure!(!api.items(path)?.is_empty(), "{path} finds nothing");
    let mut times = (0..RUNS).map(|_| Ok(read(api, path)?.0)).collect::<Result<Vec<_>>>()?;
    Ok(percentile(&mut times, 50))
}

fn beside(time: Duration, other: Duration, what: &str) -> String {
    format!("{time:.1?}, {:.2} times the {other:.1?} {what}", time.div_duration_f64(other))
}
