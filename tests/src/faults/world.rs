//! The clusters, the host and the watchers of one run.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use super::bystanders::{Bystanders, PINNED};
use super::check::Check;
use super::churn::{Role, Writer};
use super::kinds::{Kind, MIRRORED, PROPAGATED, WIDGET_GROUP};
use super::operator::Operator;
use super::past::Moment;
use super::plugins::Plugins;
use super::watcher::{Fleet, Watcher};
use super::{joined, locked, policies};
use crate::agent::{self, Agent};
use crate::{
    Answer, Api, Cluster, ClusterBuilder, Host, Process, Proxy, Receiver, kubeconfig, objects,
    paths, stdout_of,
};

/// How long the host keeps changes. It is short, so that compaction runs among the faults.
pub const HISTORY: Duration = Duration::from_secs(30);

pub struct World {
    pub hub: Site,
    /// `east` and `west`.
    pub members: [Site; 2],
    host: Mutex<Host>,
    /// If there is one, it fronts `west`, whose proxy then leads from it to the host.
    agent: Option<(Agent, Mutex<Process>)>,
    fleet: Fleet,
    /// Where the log of each of the host's runs is kept.
    logs: PathBuf,
    restarts: AtomicUsize,
    writers: [Mutex<Writer>; 3],
    pub(super) plugins: Mutex<Plugins>,
    pub(super) watchers: Vec<Watcher>,
    pub(super) receiver: Receiver,
    /// The latest first.
    pub(super) moments: Mutex<VecDeque<Moment>>,
    pub(super) bystanders: [Mutex<Bystanders>; 2],
    pub(super) operator: Option<Mutex<Operator>>,
    /// Whether a cluster has gone back in time in this round.
    pub(super) has_restored: AtomicBool,
}

/// A cluster, which the host reaches through a proxy.
pub struct Site {
    pub name: &'static str,
    pub api: Api,
    pub(super) proxy: Proxy,
    cluster: Mutex<Cluster>,
}

impl Site {
    fn start(name: &'static str, adjust: fn(ClusterBuilder) -> ClusterBuilder) -> Result<Self> {
        let cluster = adjust(Cluster::builder(name)).start()?;
        cluster.create_namespace(PROPAGATED)?;
        let api = cluster.api().clone();
        let proxy = Proxy::to(cluster.port())?;
        Ok(Self { name, api, proxy, cluster: cluster.into() })
    }

    fn start_hub(program: &Path) -> Result<Self> {
        let hub = Self::start("hub", |cluster| cluster)?;
        hub.cluster().install_hub_crds(program)?;
        hub.cluster().create_namespace("clusterpedia-system")?;
        policies::install(&hub.api)?;
        let pinned =
            objects::labelled(Kind::ConfigMap.object(PINNED, 1), json!({"policy": PINNED}));
        hub.api.create(&Kind::ConfigMap.within(PROPAGATED), &pinned)?;
        Ok(hub)
    }

    fn start_member(
        name: &'static str,
        adjust: fn(ClusterBuilder) -> ClusterBuilder,
    ) -> Result<Self> {
        let member = Self::start(name, adjust)?;
        member.cluster().create_namespace(MIRRORED)?;
        member.cluster().install_crd(&objects::crd(WIDGET_GROUP, "Widget"))?;
        Ok(member)
    }

    pub fn cluster(&self) -> MutexGuard<'_, Cluster> {
        locked(&self.cluster)
    }

    fn context(&self) -> crate::Member {
        self.cluster().member().via(&self.proxy)
    }
}

impl World {
    /// Returns once the host at `program` has caught up with filled clusters, and has passed every check.
    pub fn start(program: &Path, seed: u64) -> Result<Self> {
        Self::start_with(program, seed, false)
    }

    pub(super) fn start_with(program: &Path, seed: u64, has_agent: bool) -> Result<Self> {
        let receiver = Receiver::start()?;
        receiver.answer(Answer::Flaky);
        let plugins = Plugins::install(&receiver)?;
        let [east, west, hub] = thread::scope(|scope| {
            [
                scope.spawn(|| Site::start_member("east", |cluster| cluster)),
                // With no cache of its own, it loses its history when etcd does.
                scope.spawn(|| {
                    Site::start_member("west", |cluster| cluster.flag("--watch-cache=false"))
                }),
                scope.spawn(|| Site::start_hub(program)),
            ]
            .map(joined)
        });
        let members = [east?, west?];
        let hub = hub?;
        let [east, west] = &members;
        let bystanders = [Bystanders::create(&east.api)?, Bystanders::create(&west.api)?];
        let mut writers = [(east, Role::Member, 1), (west, Role::Member, 2), (&hub, Role::Hub, 3)]
            .map(|(site, role, salt)| {
                Writer::new(site.api.clone(), role, seed.rotate_left(8) ^ salt)
            });
        writers.iter_mut().try_for_each(Writer::fill)?;

        let direct = &members[..if has_agent { 1 } else { 2 }];
        let host = start_host(program, &hub, direct, &plugins.folder)?;
        let agent = has_agent.then(|| start_agent(&host, &hub, west)).transpose()?;
        let fleet = Arc::new(Mutex::new(host.fleet()));
        // A watcher that lists before that is rightly told of a type that is not there yet.
        let resources = Kind::ALL.map(Kind::resource).join(",");
        members.iter().try_for_each(|member| host.wait_synced(member.name, &resources))?;
        let steady = Kind::ALL.map(|kind| (kind, "", 3600));
        let restless =
            [(Kind::ConfigMap, "", 1), (Kind::ConfigMap, "lit%3Dtrue", 2), (Kind::Pod, "", 1)];
        let watchers = steady.into_iter().chain(restless);
        let world = Self {
            watchers: watchers
                .map(|(kind, selector, seconds)| Watcher::start(&fleet, kind, selector, seconds))
                .collect(),
            host: host.into(),
            agent,
            logs: paths::scratch("host-logs")?,
            restarts: AtomicUsize::new(0),
            writers: writers.map(Mutex::new),
            plugins: plugins.into(),
            bystanders: bystanders.map(Mutex::new),
            operator: None,
            moments: Mutex::default(),
            has_restored: AtomicBool::new(false),
            hub,
            members,
            fleet,
            receiver,
        };
        world.verify().with_context(|| world.account())?;
        for (member, bystanders) in world.members.iter().zip(&world.bystanders) {
            locked(bystanders).add(&member.api, Kind::ConfigMap.path(PROPAGATED, PINNED))?;
        }
        Ok(world)
    }

    /// Adds the operator, with a second host at `program`.
    pub fn with_operator(mut self, program: &Path, seed: u64) -> Result<Self> {
        let [east, west] = &self.members;
        let operator = Operator::start(program, [&east.cluster(), &west.cluster()], seed)?;
        self.operator = Some(operator.into());
        Ok(self)
    }

    pub fn operator(&self) -> Result<MutexGuard<'_, Operator>> {
        self.operator.as_ref().map(locked).context("this world has no operator")
    }

    pub fn host(&self) -> MutexGuard<'_, Host> {
        locked(&self.host)
    }

    pub fn plugin_folder(&self) -> PathBuf {
        locked(&self.plugins).folder.clone()
    }

    /// Keeps all clusters changing during `work`, each member with this pause between changes. Returns their number.
    pub fn churn_while(&self, pause: Duration, work: impl FnOnce() -> Result<()>) -> Result<usize> {
        thread::scope(|scope| {
            let start = |writer| {
                let (running, stop) = mpsc::channel();
                (running, scope.spawn(move || locked::<Writer>(writer).run(pause, &stop)))
            };
            let (running, writers): (Vec<_>, Vec<_>) = self.writers.iter().map(start).unzip();
            let outcome = work();
            drop(running);
            outcome?;
            writers.into_iter().map(joined).sum()
        })
    }

    /// Starts the host again once `end` has ended it.
    pub(super) fn restart_host(&self, end: impl FnOnce(&mut Host) -> Result<()>) -> Result<()> {
        // A restart would hide how the run went.
        self.check(Check::Conduct)?;
        let mut host = self.host();
        end(&mut host)?;
        self.keep_log(&host)?;
        self.restarts.fetch_add(1, Ordering::SeqCst);
        host.restart()?;
        *locked(&self.fleet) = host.fleet();
        self.agent.iter().for_each(|_| self.members[1].proxy.lead_to(host.port()));
        Ok(())
    }

    /// Kills and restarts a cluster, and its agent with it.
    pub(super) fn restart_site(&self, site: &Site) -> Result<()> {
        let Some((agent, process)) = self.agent.as_ref().filter(|_| site.name == "west") else {
            return site.cluster().restart();
        };
        let mut process = locked(process);
        process.kill();
        site.cluster().restart()?;
        *process = agent.start("")?;
        Ok(())
    }

    /// The logs of the present run, and of those that can have been part of this round.
    pub(super) fn recent_logs(&self) -> Result<Vec<PathBuf>> {
        const MAX_RESTARTS_IN_A_ROUND: usize = 3;
        self.keep_log(&self.host())?;
        let run = self.restarts.load(Ordering::SeqCst);
        Ok((run.saturating_sub(MAX_RESTARTS_IN_A_ROUND)..=run)
            .map(|run| self.log_of(run))
            .collect())
    }

    fn keep_log(&self, host: &Host) -> Result<()> {
        Ok(fs::write(self.log_of(self.restarts.load(Ordering::SeqCst)), host.log())?)
    }

    fn log_of(&self, run: usize) -> PathBuf {
        self.logs.join(format!("{run:04}.log"))
    }

    /// The host's own view of things, for the report of a failure.
    pub fn account(&self) -> String {
        account("the host", &self.host())
    }
}

pub(super) fn account(name: &str, host: &Host) -> String {
    let status = stdout_of(&mut host.command(&["status", "-o", "wide"]));
    let status = status.unwrap_or_else(|error| error.to_string());
    format!("the status of {name}:\n{status}\nthe end of its log:\n{}", host.process().log_tail())
}

fn start_agent(host: &Host, hub: &Site, member: &Site) -> Result<(Agent, Mutex<Process>)> {
    let declaration = agent::declaration(member.name, &Kind::ALL.map(Kind::resource));
    hub.api.create("/apis/cluster.clusterpedia.io/v1alpha2/pediaclusters", &declaration)?;
    member.proxy.lead_to(host.port());
    let agent = Agent::of(host.program(), member.cluster().member())?;
    let process = agent.start(&agent::invite(host, member.name, member.proxy.port(), &[])?)?;
    Ok((agent, process.into()))
}

fn start_host(program: &Path, hub: &Site, members: &[Site], plugins: &Path) -> Result<Host> {
    let to_hub = paths::scratch("hub-access")?.join("kubeconfig");
    fs::write(&to_hub, kubeconfig(&[hub.context()]))?;
    let host = Host::builder()
        .program(program)
        .members(members.iter().map(Site::context))
        .flag("--hub", to_hub)
        .arg("--propagate")
        .plugins(plugins)
        .sync(&Kind::ALL.map(Kind::resource).join(","))
        // So many templates come and go that each withdrawal would wait for a confirmation.
        .config("propagation", json!({"hubId": policies::HUB_ID, "confirmAboveCount": 1_000_000}))
        .config("history", json!({"maxAge": format!("{}s", 2 * HISTORY.as_secs())}))
        .tuning("probeInterval", "250ms")
        .tuning("probeTimeout", "750ms")
        // The hub is never quiet for long.
        .tuning("settle", "50ms")
        .tuning("auditInterval", "3s")
        .tuning("bookmarkInterval", "1s")
        .tuning("history", &format!("{}s", HISTORY.as_secs()));
    Ok(host.start()?.quiet())
}
