//! What the first sync costs the host, beside what serving it costs the member in the same run.

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, io};

use anyhow::{Result, ensure};
use moorline_tests::{Cluster, Host, HostBuilder, eventually, eventually_within};

use super::{Storage, Store, cluster_with_pods, mebibytes, size_of_files, wait_until_idle};
use crate::cargo::HostChoice;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    host: HostChoice,
    /// Where they are stored
    #[arg(long, default_value = "sqlite")]
    storage: Storage,
    /// How many pods the member holds
    #[arg(long, default_value_t = 20_000)]
    pods: usize,
    /// How many times to sync them, each time into a new data folder
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Another `moorline` binary, which takes turns with the first
    #[arg(long)]
    baseline: Option<PathBuf>,
    /// Also measure the first binary with `tuning.list: paged`
    #[arg(long)]
    paged: bool,
}

pub struct Measurement {
    wall: Duration,
    pub host_cpu: Duration,
    database_cpu: Duration,
    member_cpu: Duration,
    pub peak_bytes: u64,
    disk_bytes: u64,
}

pub fn run(options: &Options) -> Result<()> {
    let program = options.host.resolve()?;
    let cluster = cluster_with_pods(options.pods)?;
    let host = Host::builder().program(&program).member(&cluster);
    let mut hosts = vec![("this build", host.clone())];
    hosts.extend(options.paged.then(|| ("in pages", host.clone().tuning("list", "paged"))));
    hosts.extend(options.baseline.iter().map(|it| ("baseline", host.clone().program(it))));
    // Compiling the plugins is paid once per installation, not per sync.
    for (_, host) in &hosts {
        Store::new(options.storage)?
            .under(host.clone())
            .sync("namespaces")
            .start()?
            .quiet()
            .wait_synced(cluster.name(), "namespaces")?;
    }

    println!(
        "First sync of {} pods into {:?}, default filters on\n",
        options.pods, options.storage
    );
    println!(
        "| Run | Wall time | Host CPU | Database CPU | Member CPU | Host and database / member | Host peak memory | Database |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for (run, (name, host)) in
        (1..=options.runs).flat_map(|run| hosts.iter().map(move |it| (run, it)))
    {
        let Measurement { wall, host_cpu, database_cpu, member_cpu, peak_bytes, disk_bytes } =
            measure(&host.clone().sync("pods"), &cluster, options.storage, options.pods)?;
        println!(
            "| {run}, {name} | {:.1} s | {:.2} s | {:.2} s | {:.2} s | {:.2} | {:.0} MiB | {:.0} MiB |",
            wall.as_secs_f64(),
            host_cpu.as_secs_f64(),
            database_cpu.as_secs_f64(),
            member_cpu.as_secs_f64(),
            (host_cpu + database_cpu).div_duration_f64(member_cpu),
            mebibytes(peak_bytes),
            mebibytes(disk_bytes),
        );
    }
    let cached = cost_of_a_cached_list(&cluster)?.as_secs_f64();
    println!("\nMember CPU for the same pods in one answer from its cache: {cached:.2} s");
    Ok(())
}

/// A second yardstick: on an old etcd, a member cannot serve the host's pages from its cache.
fn cost_of_a_cached_list(cluster: &Cluster) -> Result<Duration> {
    wait_until_idle(cluster)?;
    let before = cluster.usage()?.cpu;
    let answer = cluster.api().open("GET", "/api/v1/pods?resourceVersion=0", &[])?;
    ensure!(answer.status() == 200, "the list answered {}", answer.status());
    io::copy(&mut answer.into_body().into_reader(), &mut io::sink())?;
    Ok(cluster.usage()?.cpu - before)
}

/// If there is a plugin named `sink`, it counts until that has had every pod.
pub fn measure(
    host: &HostBuilder,
    cluster: &Cluster,
    storage: Storage,
    pods: usize,
) -> Result<Measurement> {
    let store = Store::new(storage)?;
    store.settle()?;
    wait_until_idle(cluster)?;
    let start = Instant::now();
    let member_before = cluster.usage()?.cpu;
    let database_before = store.cpu()?;
    let mut host = store.under(host.clone()).start()?.quiet();
    eventually_within(Duration::from_secs(1800), "the pods are synced", || {
        host.check_synced(cluster.name(), "pods")
    })?;
    let wall = start.elapsed();
    eventually("a sink has had every pod", || {
        let sink = host.api().raw("/apis/moorline.io/v1alpha1/plugins/sink")?;
        ensure!(sink.status == 404 || sink.json()?["status"]["verdicts"]["delivered"] == pods);
        Ok(())
    })?;
    let usage = host.process().usage()?;
    let member_cpu = cluster.usage()?.cpu - member_before;
    store.settle()?;
    let database_cpu = store.cpu()? - database_before;

    let mirrored = count_pods(&host)?;
    ensure!(
        mirrored == pods,
        "the host says it has synced, but it holds {mirrored} of {pods} pods"
    );
    ensure!(host.terminate()?.success(), "the host did not stop cleanly:\n{}", host.log());
    let disk_bytes = match &store {
        Store::Sqlite => size_of_files(&host.data_dir().join("sql"))?,
        Store::Postgres(server, database) => {
            let size = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables";
            server.sql(&database.name, size)?.parse()?
        }
    };
    fs::remove_dir_all(host.data_dir())?;
    Ok(Measurement {
        wall,
        host_cpu: usage.cpu,
        database_cpu,
        member_cpu,
        peak_bytes: usage.peak_resident_bytes,
        disk_bytes,
    })
}

fn count_pods(host: &Host) -> Result<usize> {
    let api =
        host.fleet().accepting("application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1");
    api.pages("/api/v1/pods", 500)
        .map(|page| Ok(page?["items"].as_array().map_or(0, Vec::len)))
        .sum()
}
