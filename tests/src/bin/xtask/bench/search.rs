//! How long searches take, from sending a request to having read its answer, and what a full list costs in memory.
//!
//! The larger fleet is the same cluster joined under ten names: an API server that held 200,000 pods would need more
//! memory than most machines have. Ten times as many objects match there, so limits keep the answers the same size.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use moorline_tests::{Api, Cluster, Host, escape, events, eventually_within, pods};
use serde_json::Value;

use super::{Storage, Store, cluster_with_pods, mebibytes, percentile, read};
use crate::cargo::HostChoice;

const PODS: &str = "/api/v1/pods";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    host: HostChoice,
    /// Another binary to measure in the same run
    #[arg(long, value_name = "PATH")]
    baseline: Option<PathBuf>,
    /// Where they are stored
    #[arg(long, default_value = "sqlite")]
    storage: Storage,
    /// How many pods a member holds
    #[arg(long, default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(2000..))]
    pods: u32,
    /// How many Events a member holds
    #[arg(long, default_value_t = 40_000)]
    events: usize,
    /// The sizes of fleet to measure
    #[arg(long, value_delimiter = ',', default_value = "1,10")]
    members: Vec<usize>,
    /// How many times to send each search; the median is shown
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
}

pub fn run(options: &Options) -> Result<()> {
    let program = options.host.resolve()?;
    let count = options.pods as usize;
    let cluster = cluster_with_pods(count)?;
    events::create_family(&cluster)?;
    events::create(&cluster, options.events)?;

    let mut columns = Vec::new();
    let mut titles = String::new();
    let baseline = options.baseline.iter().map(|path| (", baseline", path));
    let programs: Vec<_> = baseline.chain([("", &program)]).collect();
    let runs = options.members.iter().flat_map(|size| programs.iter().map(move |it| (*size, it)));
    for (members, (title, program)) in runs {
        titles += &format!(" {} pods{title} |", members * count);
        let store = Store::new(options.storage)?;
        let mut host = mirror(store.under(Host::builder().program(program)), &cluster, members)?;
        store.settle()?;
        let mut column = Vec::new();
        for (name, path) in searches(&host.fleet(), count, members)? {
            column.push((name, measure(&host, &store, &path, options.runs)?));
        }
        column.push(("Full list", full_list(&mut host, members)?));
        std::fs::remove_dir_all(host.data_dir())?;
        columns.push(column);
    }

    println!("| Search |{titles}\n|---|{}", "---|".repeat(columns.len()));
    for (row, (name, _)) in columns.first().context("--members is empty")?.iter().enumerate() {
        let cells: String = columns.iter().map(|column| format!(" {} |", column[row].1)).collect();
        println!("| {name} |{cells}");
    }
    Ok(())
}

fn mirror(host: moorline_tests::HostBuilder, cluster: &Cluster, members: usize) -> Result<Host> {
    let named = (0..members).map(|number| cluster.member().named(&format!("m{number}")));
    let host = host.members(named).sync(events::RESOURCES).start()?.quiet();
    wait_synced(&host, members)?;
    eprintln!("Synced {members} members");
    Ok(host)
}

fn wait_synced(host: &Host, members: usize) -> Result<()> {
    eventually_within(Duration::from_secs(1800), "all is synced", || {
        (0..members)
            .try_for_each(|number| host.check_synced(&format!("m{number}"), events::RESOURCES))
    })
}

fn searches(fleet: &Api, count: usize, members: usize) -> Result<Vec<(&'static str, String)>> {
    let app = |number| {
        pods::pod(number)["metadata"]["labels"]["app"].as_str().unwrap_or_default().to_owned()
    };
    let as_in_one = |selector: String| {
        let matches = fleet.items(&format!("/clusters/m0{PODS}?{selector}"))?.len();
        anyhow::Ok(format!("{PODS}?{selector}&limit={matches}"))
    };
    let deep = fleet.accepting("application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1");
    let deep = deep.get(&format!("{PODS}?limit={}", count * members * 9 / 10))?;
    let deep = escape(deep["metadata"]["continue"].as_str().context("the list has no token")?);
    let other_path =
        escape(&format!("spec.serviceAccountName in ({},{})", app(0), app(pods::REPLICAS)));
    Ok(vec![
        ("Get", format!("/clusters/m0{}", pods::path(count / 2))),
        ("A rare label", as_in_one(format!("labelSelector=app%3D{}", app(0)))?),
        ("An indexed field, 1% match", as_in_one("fieldSelector=status.phase%3DFailed".into())?),
        ("Any other path, 1% match, no limit", format!("{PODS}?fieldSelector={other_path}")),
        (
            "A page by name, with count",
            format!("{PODS}?orderby=name&limit=50&withRemainingCount=true"),
        ),
        (
            "A page by age, with count",
            format!("{PODS}?orderby=created_at+desc&limit=50&withRemainingCount=true"),
        ),
        (
            "A label, 25% match, with count",
            format!("{PODS}?labelSelector=tier%3Dbackend&limit=50&withRemainingCount=true"),
        ),
        ("The first page", format!("{PODS}?limit=500")),
        ("A page 90% of the way in", format!("{PODS}?limit=500&continue={deep}")),
        ("Owner search beside the Events", format!("/clusters/m0{}", events::OWNER_SEARCH)),
    ])
}

/// The median time; the mean CPU time of host and database, which other load disturbs less; and how many objects the answer holds.
fn measure(host: &Host, store: &Store, path: &str, runs: u32) -> Result<String> {
    let fleet = &host.fleet();
    let answer: Value = fleet.get(path)?;
    let items = answer["items"].as_array().map_or(1, Vec::len);
    ensure!(items > 0, "{path} finds nothing");
    let spent = || anyhow::Ok(host.process().usage()?.cpu + store.cpu()?);
    let before = spent()?;
    let mut times = (0..runs).map(|_| Ok(read(fleet, path)?.0)).collect::<Result<Vec<_>>>()?;
    let cpu = spent()?.saturating_sub(before) / runs;
    let [median, cpu] = [percentile(&mut times, 50), cpu].map(|time| time.as_secs_f64() * 1000.0);
    Ok(format!("{median:.1} ms, CPU {cpu:.0} ms ({items})"))
}

/// On a host that has just started, so that no earlier peak hides this one.
fn full_list(host: &mut Host, members: usize) -> Result<String> {
    host.terminate()?;
    host.restart()?;
    wait_synced(host, members)?;
    let before = host.process().usage()?.resident_bytes;
    let (time, bytes) = read(&host.fleet(), PODS)?;
    let added = host.process().usage()?.peak_resident_bytes.saturating_sub(before);
    host.terminate()?;
    Ok(format!("{time:.1?} for {:.0} MiB, adding {:.0} MiB", mebibytes(bytes), mebibytes(added)))
}
