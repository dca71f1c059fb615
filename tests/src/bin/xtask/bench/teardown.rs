//! How long many namespaces take to go, with the host and with kube-controller-manager as their controller.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use moorline_tests::{Cluster, Host, Process, content};

use crate::cargo::HostChoice;

const NAMESPACES: &str = "/api/v1/namespaces";
const CLIENTS: usize = 8;
const MAX_DURATION: Duration = Duration::from_secs(900);
/// The same two that the host runs.
const CONTROLLERS: &str = "--controllers=namespace-controller,garbage-collector-controller";
const LIFTED: [&str; 4] = [
    CONTROLLERS,
    "--kube-api-qps=100000",
    "--kube-api-burst=100000",
    "--concurrent-namespace-syncs=50",
];

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    host: HostChoice,
    /// How many namespaces, of 20 objects each
    #[arg(long, default_value_t = 200)]
    namespaces: usize,
    /// How many times to measure, each time on new clusters
    #[arg(long, default_value_t = 1)]
    runs: usize,
}

pub fn run(options: &Options) -> Result<()> {
    let program = options.host.resolve()?;
    let count = options.namespaces;
    println!(
        "| {count} namespaces of 20 objects | Time | Requests | Its CPU | The API server's CPU |"
    );
    println!("|---|---|---|---|---|");
    for _ in 0..options.runs {
        let cluster = filled(count)?;
        let host = Host::builder().program(&program).flag("--hub", cluster.kubeconfig());
        let host = host.arg("--bare-hub").start()?.quiet();
        measure("Moorline", &cluster, host.process(), count)?;
        drop((host, cluster));
        for (name, flags) in [
            ("kube-controller-manager", &[CONTROLLERS][..]),
            ("The same, with its limits lifted", &LIFTED),
        ] {
            let cluster = filled(count)?;
            measure(name, &cluster, &cluster.controller_manager(flags)?, count)?;
        }
    }
    Ok(())
}

fn filled(count: usize) -> Result<Cluster> {
    let cluster = Cluster::start("bench")?;
    for_each_namespace(count, |name| content::fill(&cluster, name))?;
    Ok(cluster)
}

/// From the first request to delete a namespace until the last is gone.
fn measure(name: &str, cluster: &Cluster, controller: &Process, count: usize) -> Result<()> {
    let api = cluster.api();
    // One that goes shows that the controller has started.
    cluster.create_namespace("first")?;
    api.delete(&format!("{NAMESPACES}/first"))?;
    content::wait_gone(cluster, &format!("{NAMESPACES}/first"))?;

    let cpu = || anyhow::Ok([controller.usage()?.cpu, cluster.usage()?.cpu]);
    let requests_before = cluster.audit_log()?.len();
    let cpu_before = cpu()?;
    let start = Instant::now();
    for_each_namespace(count, |name| api.delete(&format!("{NAMESPACES}/{name}")).map(drop))?;
    // The server would end a watch that fell behind such a burst.
    let terminating = format!("{NAMESPACES}?fieldSelector=status.phase%3DTerminating&limit=1");
    while !api.items(&terminating)?.is_empty() {
        ensure!(
            start.elapsed() < MAX_DURATION,
            "{name} has not finished:\n{}",
            controller.log_tail()
        );
        thread::sleep(Duration::from_millis(100));
    }
    let time = start.elapsed();
    let cpu_after = cpu()?;

    for left in [
        "/api/v1/pods",
        "/api/v1/secrets",
        "/apis/apps/v1/deployments",
        "/apis/networking.k8s.io/v1/networkpolicies",
    ] {
        ensure!(api.items(left)?.is_empty(), "{name} has left some of {left}");
    }
    let requests = cluster.audit_log()?.len() - requests_before;
    let [time, own, server] = [time, cpu_after[0] - cpu_before[0], cpu_after[1] - cpu_before[1]]
        .map(|time: Duration| time.as_secs_f64());
    println!("| {name} | {time:.1} s | {requests} | {own:.1} s | {server:.1} s |");
    Ok(())
}

fn for_each_namespace(count: usize, action: impl Fn(&str) -> Result<()> + Sync) -> Result<()> {
    let share = |first| {
        (first..count).step_by(CLIENTS).try_for_each(|number| action(&format!("bench-{number}")))
    };
    thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|first| scope.spawn(move || share(first))).collect();
        clients
            .into_iter()
            .try_for_each(|client| client.join().map_err(|_| anyhow!("a client panicked"))?)
    })
}
