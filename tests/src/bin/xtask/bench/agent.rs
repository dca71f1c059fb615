//! What a tunnel costs: the first sync beside a direct one, and the memory of idle agents at both ends.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::agent::{self, Agent};
use moorline_tests::{Cluster, Host, Member, Process, Usage, eventually_within, kubeconfig, paths};
use serde_json::{Value, json};

use super::scripted::Scripted;
use super::{allow_many_files, cluster_with_pods, mebibytes, percentile, wait_until_idle};
use crate::cargo::HostChoice;

const SYNC_TIMEOUT: Duration = Duration::from_secs(900);
/// Long enough for free memory to go back to the system.
const REST: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    host: HostChoice,
    /// How many pods the member holds
    #[arg(long, default_value_t = 20_000)]
    pods: usize,
    /// How many times to sync them each way
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// How many idle agents to connect, each to a scripted member
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    agents: u32,
}

pub fn run(options: &Options) -> Result<()> {
    let program = options.host.resolve()?;
    allow_many_files()?;
    first_sync(&program, options)?;
    at_rest(&program, options.agents)
}

/// The same `PediaCluster`, for an agent or with the member's credential.
fn declaration(member: &Member, has_agent: bool, resources: &[&str]) -> Value {
    let mut declaration = agent::declaration(&member.name, resources);
    if !has_agent && let Some(spec) = declaration["spec"].as_object_mut() {
        spec.remove("agent");
        let access = BASE64_STANDARD.encode(kubeconfig(std::slice::from_ref(member)));
        spec.insert("kubeconfig".into(), access.into());
    }
    declaration
}

fn start_agent(host: &Host, member: &Member) -> Result<Process> {
    let invitation = agent::invite(host, &member.name, host.port(), &[])?;
    Agent::of(host.program(), member.clone())?.start(&invitation)
}

fn first_sync(program: &Path, options: &Options) -> Result<()> {
    let cluster = cluster_with_pods(options.pods)?;
    println!(
        "| First sync of {} pods | Time | Host CPU | Agent CPU | Agent's peak | Agent at rest |",
        options.pods
    );
    println!("|---|---|---|---|---|---|");
    let mut all = [[(); 2]; 2].map(|it| it.map(|()| Vec::new()));
    for has_agent in (0..options.runs).flat_map(|_| [false, true]) {
        let measured = sync(program, &cluster, has_agent, options.pods)?;
        all[usize::from(has_agent)].iter_mut().zip(measured).for_each(|(all, one)| all.push(one));
    }
    let [direct, tunnelled] = all.map(|it| it.map(|mut times| percentile(&mut times, 50)));
    let [time, cpu] = [0, 1].map(|index| tunnelled[index].div_duration_f64(direct[index]));
    println!(
        "\nBy the medians, the tunnel takes {time:.2} times the time and {cpu:.2} times the host's CPU.\n"
    );
    Ok(())
}

/// The time and the host's CPU, from when the pods are asked for of a member that is connected.
fn sync(program: &Path, cluster: &Cluster, has_agent: bool, pods: usize) -> Result<[Duration; 2]> {
    let member = cluster.member();
    let hub = paths::scratch("hub")?;
    let declare = |resources: &[&str]| {
        fs::write(hub.join("member.json"), declaration(&member, has_agent, resources).to_string())
    };
    declare(&["namespaces"])?;
    let host = Host::builder().program(program).flag("--manifests", &hub).tuning("settle", "10ms");
    let host = host.start()?.quiet();
    let agent = has_agent.then(|| start_agent(&host, &member)).transpose()?;
    host.wait_synced(&member.name, "namespaces")?;
    wait_until_idle(cluster)?;

    let (start, before) = (Instant::now(), host.process().usage()?.cpu);
    declare(&["namespaces", "pods"])?;
    eventually_within(SYNC_TIMEOUT, "the pods are synced", || {
        host.check_synced(&member.name, "pods")
    })?;
    let (time, cpu) = (start.elapsed(), host.process().usage()?.cpu - before);
    let total = &host.api().get("/counts?resources=/pods")?["total"];
    ensure!(*total == pods, "the host holds {total} of {pods} pods");
    match agent {
        Some(agent) => {
            let busy = agent.usage()?;
            thread::sleep(REST);
            let [peak, rest] =
                [busy.peak_resident_bytes, agent.usage()?.resident_bytes].map(mebibytes);
            println!(
                "| agent | {time:.2?} | {cpu:.2?} | {:.2?} | {peak:.1} MiB | {rest:.1} MiB |",
                busy.cpu
            );
        }
        None => println!("| direct | {time:.2?} | {cpu:.2?} | | | |"),
    }
    fs::remove_dir_all(host.data_dir())?;
    Ok([time, cpu])
}

fn at_rest(program: &Path, count: u32) -> Result<()> {
    let server = Scripted::start(2)?;
    let members = Vec::from_iter((0..count).map(|number| server.member(&format!("m{number}"))));
    println!("| The host at rest | Memory | Mean of the agents |");
    println!("|---|---|---|");
    for (name, members, has_agents) in [
        ("One direct member".into(), &members[..1], false),
        (format!("{count} direct members"), &members[..], false),
        (format!("{count} agents"), &members[..], true),
    ] {
        let hub = paths::scratch("hub")?;
        let items =
            Value::from_iter(members.iter().map(|it| declaration(it, has_agents, &["pods"])));
        fs::write(
            hub.join("members.json"),
            json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
        )?;
        let host = Host::builder().program(program).flag("--manifests", &hub).start()?.quiet();
        let agents = members.iter().filter(|_| has_agents).map(|it| start_agent(&host, it));
        let agents = agents.collect::<Result<Vec<_>>>()?;
        for member in members {
            eventually_within(SYNC_TIMEOUT, "a member is synced", || {
                host.check_synced(&member.name, "pods")
            })?;
        }
        thread::sleep(REST);
        let all = agents.iter().map(Process::usage).sum::<Result<Usage>>()?;
        let [resident, anonymous] =
            [all.resident_bytes, all.anonymous_bytes].map(|it| mebibytes(it) / f64::from(count));
        let mean = has_agents.then(|| format!("{resident:.1} MiB, {anonymous:.1} of it anonymous"));
        let own = mebibytes(host.process().usage()?.resident_bytes);
        println!("| {name} | {own:.0} MiB | {} |", mean.unwrap_or_default());
    }
    Ok(())
}
