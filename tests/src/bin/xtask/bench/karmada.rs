//! Moorline beside Karmada: the same templates and policy, each on a new cluster hub with two new members.

pub(super) mod control_plane;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, bail, ensure};
use moorline_tests::{Cluster, Usage, eventually_within, objects};
use serde_json::Value;

use self::control_plane::{Checkout, ControlPlane, Limits};
use super::chart::{self, Ratio, rounded};
use super::propagate::{
    Hub, Kind, MAPS, NAMESPACE, TIMEOUT, start_members, time_edit, wait_for_all,
};
use super::{mebibytes, percentile};
use crate::cargo::HostChoice;

/// A hub that has had no write for this long counts as settled.
const QUIET: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    host: HostChoice,
    /// A checkout of Karmada, with its controller manager, scheduler, webhook and aggregated API server built
    #[arg(long, value_name = "DIR")]
    karmada: PathBuf,
    /// How many ConfigMaps go to each member
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(2..))]
    templates: u32,
    /// How many single edits are timed
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    edits: u32,
    /// Draw the ratios into this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

struct Figures {
    time: Duration,
    cpu: Duration,
    hub_cpu: Duration,
    peak_bytes: u64,
    hub_writes: usize,
    edit: Duration,
    /// The data of each member's ConfigMaps, by name.
    delivered: Vec<BTreeMap<String, Value>>,
}

/// A name, a unit, the ratio that we aim at, and the cost.
type Row = (&'static str, &'static str, Option<f64>, fn(&Figures) -> f64);

const ROWS: [Row; 6] = [
    ("CPU", "s", Some(10.0), |it| it.cpu.as_secs_f64()),
    ("Peak memory", "MiB", Some(10.0), |it| mebibytes(it.peak_bytes)),
    ("Writes to the hub", "", Some(2.0), |it| it.hub_writes as f64),
    ("The CPU of the hub's API server", "s", None, |it| it.hub_cpu.as_secs_f64()),
    ("Time until both members have all", "s", Some(1.0), |it| it.time.as_secs_f64()),
    ("An edit's delay, median", "ms", Some(1.0), |it| it.edit.as_secs_f64() * 1000.0),
];

pub fn run(options: &Options) -> Result<()> {
    let checkout = Checkout::find(&options.karmada)?;
    let program = options.host.resolve()?;
    let ours = {
        eprintln!("Moorline");
        let hub = Hub::start(Kind::Cluster, &program)?;
        let members = start_members()?;
        let host = hub.start_host(&program, &members)?;
        measure(options, &hub, &members, || host.process().usage())?
    };
    let mut theirs = Vec::new();
    for limits in [Limits::Default, Limits::Lifted] {
        eprintln!("Karmada, {limits:?}");
        let members = start_members()?;
        let (hub, control_plane) = ControlPlane::start(&checkout, limits, &[], &members)?;
        hub.create_namespace(NAMESPACE)?;
        let hub = Hub::Cluster(hub.into());
        let figures = measure(options, &hub, &members, || control_plane.usage())?;
        ensure!(
            figures.delivered == ours.delivered,
            "the two have filled their members differently"
        );
        theirs.push(figures);
    }
    let ratios = print(&ours, &theirs);
    if let Some(path) = &options.chart {
        let count = options.templates;
        let title = format!("Karmada's cost as a multiple of Moorline's, on {count} templates");
        fs::write(path, chart::draw(&title, &ratios))?;
    }
    Ok(())
}

/// Returns the ratios that have a goal. In each row the peer counts with the better of its two settings.
fn print(ours: &Figures, theirs: &[Figures]) -> Vec<Ratio> {
    println!("| | Moorline | Karmada, defaults | Karmada, limits lifted | Ratio | Goal |");
    println!("|---|---|---|---|---|---|");
    let ratios = ROWS.into_iter().filter_map(|(name, unit, goal, cost)| {
        let cells =
            [ours].into_iter().chain(theirs).map(|it| format!("{} {unit}", rounded(cost(it))));
        let cells: Vec<_> = cells.collect();
        let value = theirs.iter().map(cost).fold(f64::INFINITY, f64::min) / cost(ours);
        let shown = goal.map(|goal| goal.to_string()).unwrap_or_default();
        println!("| {name} | {} | {} | {shown} |", cells.join(" | "), rounded(value));
        Some(Ratio { name: name.into(), value, goal: goal? })
    });
    ratios.collect()
}

fn measure(
    options: &Options,
    hub: &Hub,
    members: &[Cluster],
    usage: impl Fn() -> Result<Usage>,
) -> Result<Figures> {
    let Hub::Cluster(cluster) = hub else { bail!("the peer has no other hub than a cluster") };
    let count = options.templates;
    let (_, place) = writes_until_quiet(cluster, 0)?;
    let before = (usage()?.cpu, cluster.usage()?.cpu);
    let start = hub.fill(count)?;
    members.iter().try_for_each(|member| wait_for_all(member, count))?;
    let time = start.elapsed();
    let mut place = place;
    let mut hub_writes = 0;
    eventually_within(TIMEOUT, "every binding is fully applied", || {
        let (writes, end) = writes_until_quiet(cluster, place)?;
        (hub_writes, place) = (hub_writes + writes, end);
        let applied = applied_bindings(cluster)?;
        ensure!(applied == count as usize, "{applied} are");
        Ok(())
    })?;
    let settled = usage()?;
    let hub_cpu = cluster.usage()?.cpu - before.1;
    let mut edits = (0..options.edits)
        .map(|number| time_edit(hub, members, number % count, &format!("edit-{number}")))
        .collect::<Result<Vec<_>>>()?;
    Ok(Figures {
        time,
        cpu: settled.cpu - before.0,
        hub_cpu,
        peak_bytes: settled.peak_resident_bytes,
        hub_writes,
        edit: percentile(&mut edits, 50),
        delivered: members.iter().map(delivered).collect::<Result<_>>()?,
    })
}

/// Counts the writes after a place in the hub's audit log, and returns where they end.
fn writes_until_quiet(hub: &Cluster, mut place: u64) -> Result<(usize, u64)> {
    let start = Instant::now();
    let mut total = 0;
    loop {
        thread::sleep(QUIET);
        let (events, end) = hub.audit_log_after(place)?;
        // These are questions, and store nothing.
        let writes = events.iter().filter(|it| it.is_write() && !it.resource.ends_with("reviews"));
        match writes.filter(|it| it.resource != "leases").count() {
            0 => return Ok((total, end)),
            writes => (total, place) = (total + writes, end),
        }
        ensure!(start.elapsed() < TIMEOUT, "the hub is written without end");
    }
}

fn applied_bindings(hub: &Cluster) -> Result<usize> {
    let path = format!("/apis/work.karmada.io/v1alpha2/namespaces/{NAMESPACE}/resourcebindings");
    let is_applied = |binding: &&Value| {
        let mut conditions = binding["status"]["conditions"].as_array().into_iter().flatten();
        conditions.any(|it| it["type"] == "FullyApplied" && it["status"] == "True")
    };
    Ok(hub.api().items(&path)?.iter().filter(is_applied).count())
}

fn delivered(member: &Cluster) -> Result<BTreeMap<String, Value>> {
    let maps = member.api().items(MAPS)?.into_iter();
    Ok(maps.map(|mut map| (objects::name(&map).to_owned(), map["data"].take())).collect())
}
