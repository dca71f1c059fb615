//! How fast templates reach two members, beside a plain client that applies the same objects.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, ensure};
use moorline_tests::{Api, Cluster, Host, eventually_within, objects, paths};
use serde_json::{Value, json};

use super::{mebibytes, percentile};
use crate::cargo::HostChoice;

pub(super) const NAMESPACE: &str = "bench";
pub(super) const MAPS: &str = "/api/v1/namespaces/bench/configmaps";
pub(super) const POLICY: &str =
    "/apis/policy.karmada.io/v1alpha1/namespaces/bench/propagationpolicies/all";
pub(super) const TIMEOUT: Duration = Duration::from_secs(1800);
const BETWEEN_EDITS: Duration = Duration::from_millis(500);
/// How long a host is watched for writes that it should not make.
const REST: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    host: HostChoice,
    /// How many ConfigMaps go to each member
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u32).range(2..))]
    templates: u32,
    /// How many single edits are timed
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    edits: u32,
    /// The plain client's connections to each member; the best is the yardstick
    #[arg(long, value_delimiter = ',', default_value = "4,16,64")]
    connections: Vec<std::num::NonZeroUsize>,
    /// Which kinds of hub to measure
    #[arg(long, value_delimiter = ',', default_value = "folder,cluster")]
    hubs: Vec<Kind>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(super) enum Kind {
    Folder,
    Cluster,
}

pub(super) enum Hub {
    Folder(PathBuf),
    Cluster(Box<Cluster>),
}

pub fn run(options: &Options) -> Result<()> {
    let program = options.host.resolve()?;
    let count = options.templates;
    let rate = |time: Duration| f64::from(count) * 2.0 / time.as_secs_f64();
    println!("| A plain client, {count} objects to two members | Time | Objects a second |");
    println!("|---|---|---|");
    let mut best = 0.0_f64;
    for connections in &options.connections {
        let time = apply_plainly(count, connections.get())?;
        println!("| {connections} connections to each | {time:.1?} | {:.0} |", rate(time));
        best = best.max(rate(time));
    }
    for kind in &options.hubs {
        let hub = Hub::start(*kind, &program)?;
        let members = start_members()?;
        let mut host = hub.start_host(&program, &members)?;

        let start = hub.fill(count)?;
        let cpu_before = host.process().usage()?.cpu;
        members.iter().try_for_each(|member| wait_for_all(member, count))?;
        let time = start.elapsed();
        let cpu = host.process().usage()?.cpu - cpu_before;
        wait_until_settled(&host, count)?;
        println!("\n| {kind:?} hub | |\n|---|---|");
        println!("| Until both members have all | {time:.1?} |");
        println!("| Objects a second | {:.0} |", rate(time));
        println!("| Of the plain client's best | {:.0}% |", 100.0 * rate(time) / best);
        println!("| Host CPU meanwhile | {cpu:.1?} |");
        println!("| Until every binding says so | {:.1?} |", start.elapsed());

        let mut times = (0..options.edits)
            .map(|number| time_edit(&hub, &members, number % count, &format!("edit-{number}")))
            .collect::<Result<Vec<_>>>()?;
        let [median, p99] = [50, 99].map(|rank| percentile(&mut times, rank));
        println!("| An edit reaches both: median, p99 | {median:.0?}, {p99:.0?} |");

        thread::sleep(REST / 3);
        let settled = writes_during(&hub, &members, &mut host, |_| Ok(()))?;
        println!("| Writes to the hub and to members in {REST:?} at rest | {settled} |");
        let peak = mebibytes(host.process().usage()?.peak_resident_bytes);
        let restarted = writes_during(&hub, &members, &mut host, |host| {
            ensure!(host.terminate()?.success(), "the host did not stop cleanly:\n{}", host.log());
            host.restart()?;
            wait_until_settled(host, count)
        })?;
        // A host that has stopped working writes nothing either.
        time_edit(&hub, &members, 0, "restarted")?;
        let later_peak = mebibytes(host.process().usage()?.peak_resident_bytes);
        println!("| The same through a restart | {restarted} |");
        println!("| Peak memory, and after the restart | {peak:.0} MiB, {later_peak:.0} MiB |");
    }
    Ok(())
}

impl Hub {
    pub(super) fn start_host(&self, program: &Path, members: &[Cluster]) -> Result<Host> {
        let builder = Host::builder().program(program).members(members).sync("namespaces");
        let builder = match self {
            Self::Folder(folder) => builder.flag("--manifests", folder),
            Self::Cluster(cluster) => builder.flag("--hub", cluster.kubeconfig()),
        };
        let host = builder.arg("--propagate").start()?.quiet();
        members.iter().try_for_each(|member| host.wait_synced(member.name(), "namespaces"))?;
        Ok(host)
    }

    pub(super) fn start(kind: Kind, program: &Path) -> Result<Self> {
        match kind {
            Kind::Folder => paths::scratch("manifests").map(Self::Folder),
            Kind::Cluster => {
                let cluster = Cluster::start("hub")?;
                cluster.install_hub_crds(program)?;
                cluster.create_namespace(NAMESPACE)?;
                Ok(Self::Cluster(cluster.into()))
            }
        }
    }

    /// Returns when the host could begin: a folder gets all in one move, and a cluster gets the policy last.
    pub(super) fn fill(&self, count: u32) -> Result<Instant> {
        let policy = json!({
            "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy",
            "metadata": {"name": "all", "namespace": NAMESPACE},
            "spec": {"resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap"}], "placement": {}},
        });
        match self {
            Self::Folder(folder) => {
                let staged = paths::scratch("staged")?;
                fs::write(staged.join("policy.json"), policy.to_string())?;
                (0..count).try_for_each(|number| write(&staged, &template(number, "first")))?;
                fs::rename(staged, folder.join(NAMESPACE))?;
            }
            Self::Cluster(cluster) => {
                apply_all(&[cluster.api()], count, 16)?;
                cluster.api().apply(POLICY, &policy)?;
            }
        }
        Ok(Instant::now())
    }

    fn put(&self, object: &Value) -> Result<()> {
        match self {
            Self::Folder(folder) => write(&folder.join(NAMESPACE), object),
            Self::Cluster(cluster) => apply(cluster.api(), object),
        }
    }
}

pub(super) fn template(number: u32, version: &str) -> Value {
    let data = json!({"version": version, "settings": "colour: blue\n".repeat(16)});
    let mut template = objects::config_map(&format!("map-{number}"), data);
    template["metadata"]["namespace"] = NAMESPACE.into();
    objects::labelled(template, json!({"app": "bench"}))
}

pub(super) fn write(folder: &Path, object: &Value) -> Result<()> {
    Ok(fs::write(folder.join(format!("{}.json", objects::name(object))), object.to_string())?)
}

fn apply(api: &Api, object: &Value) -> Result<()> {
    api.apply(&format!("{MAPS}/{}", objects::name(object)), object).map(drop)
}

pub(super) fn start_members() -> Result<[Cluster; 2]> {
    Ok([Cluster::start("east")?, Cluster::start("west")?])
}

fn apply_plainly(count: u32, connections: usize) -> Result<Duration> {
    let members = start_members()?;
    members.iter().try_for_each(|member| member.create_namespace(NAMESPACE))?;
    let start = Instant::now();
    apply_all(&members.each_ref().map(Cluster::api), count, connections)?;
    let time = start.elapsed();
    members.iter().try_for_each(|member| wait_for_all(member, count)).map(|()| time)
}

fn apply_all(servers: &[&Api], count: u32, connections: usize) -> Result<()> {
    let share = |api: Api, first| {
        let mut numbers = (0..count).skip(first).step_by(connections);
        numbers.try_for_each(|number| apply(&api, &template(number, "first")))
    };
    thread::scope(|scope| {
        let lanes = servers.iter().flat_map(|api| (0..connections).map(move |first| (api, first)));
        let clients: Vec<_> =
            lanes.map(|(api, first)| scope.spawn(move || share(api.separate(), first))).collect();
        clients
            .into_iter()
            .try_for_each(|client| client.join().map_err(|_| anyhow!("a client panicked"))?)
    })
}

/// A watch would cost the member more than counting does, and the plain client has none to bear.
pub(super) fn wait_for_all(member: &Cluster, count: u32) -> Result<()> {
    wait_for_count(member, MAPS, count)
}

pub(super) fn wait_for_count(member: &Cluster, collection: &str, count: u32) -> Result<()> {
    eventually_within(TIMEOUT, "the member has every object", || {
        let list = member.api().get(&format!("{collection}?limit=1"))?;
        let others = &list["metadata"]["remainingItemCount"];
        ensure!(*others == count - 1, "it has one and {others}");
        Ok(())
    })
}

/// Every template and their namespace.
pub(super) fn wait_until_settled(host: &Host, count: u32) -> Result<()> {
    eventually_within(TIMEOUT, "every binding is fully applied", || {
        let metrics = host.api().raw("/metrics")?.text();
        let mut values =
            metrics.lines().filter_map(|line| line.strip_prefix("moorline_bindings_applied"));
        let applied: f64 =
            values.next().context("no metric")?.trim_matches(['{', '}', ' ']).parse()?;
        ensure!(applied > f64::from(count), "{applied} are");
        Ok(())
    })
}

pub(super) fn time_edit(
    hub: &Hub,
    members: &[Cluster],
    number: u32,
    version: &str,
) -> Result<Duration> {
    let watch = |member: &Cluster| {
        let path = format!("{MAPS}?resourceVersion=0&fieldSelector=metadata.name=map-{number}");
        member.api().watch(&path)
    };
    let watches = members.iter().map(watch).collect::<Result<Vec<_>>>()?;
    thread::sleep(BETWEEN_EDITS);
    let start = Instant::now();
    hub.put(&template(number, version))?;
    for mut watch in watches {
        watch.until(|event| event.object["data"]["version"] == version)?;
    }
    Ok(start.elapsed())
}

/// Counts the writes during `action` and a rest after it. A folder hub's are its files in the data folder that change.
fn writes_during(
    hub: &Hub,
    members: &[Cluster],
    host: &mut Host,
    action: impl FnOnce(&mut Host) -> Result<()>,
) -> Result<String> {
    let start = jiff::Timestamp::now();
    let data_dir = host.data_dir().to_owned();
    action(host)?;
    thread::sleep(REST);
    let requests = |cluster: &Cluster| {
        let log = cluster.audit_log()?;
        anyhow::Ok(log.iter().filter(|event| event.received >= start && event.is_write()).count())
    };
    let to_hub = match hub {
        Hub::Cluster(cluster) => requests(cluster)?,
        Hub::Folder(_) => {
            let files = paths::files_under(&data_dir.join("records"))?;
            let files = files.into_iter().chain(paths::files_under(&data_dir.join("hub"))?);
            // SQLite makes its log and its index anew at each start.
            let has_data = |file: &PathBuf| {
                file.extension().is_none_or(|it| it != "db-shm")
                    && file.metadata().is_ok_and(|it| it.len() > 0)
            };
            let files = files.filter(has_data);
            let changed =
                files.map(|file| Ok(fs::metadata(file)?.modified()? >= SystemTime::from(start)));
            changed.map(|changed: Result<bool>| changed.map(usize::from)).sum::<Result<_>>()?
        }
    };
    Ok(format!("{to_hub}, {}", members.iter().map(requests).sum::<Result<usize>>()?))
}
