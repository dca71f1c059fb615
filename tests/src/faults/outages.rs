//! A third host, which in each round loses a member, gets it back and drains one, on top of the round's own faults.

mod copies;

use std::fs;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use self::copies::{Copies, EXCLUSIVE, GRACEFUL};
use super::kinds::Kind;
use super::locked;
use super::world::account;
use crate::{Api, Cluster, Host, Proxy, controllers, eventually, paths, stdout_of};

pub const MOVED: &str = "moved";
const MEMBERS: [&str; 2] = ["east", "west"];
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

pub struct Outages {
    host: Mutex<Host>,
    members: [Api; 2],
    proxies: [Proxy; 2],
    copies: Mutex<Copies>,
    random: StdRng,
}

impl Outages {
    pub fn start(program: &Path, members: [&Cluster; 2], seed: u64) -> Result<Self> {
        members.iter().try_for_each(|member| member.create_namespace(MOVED))?;
        let folder = paths::scratch("outage-manifests")?;
        for (name, mode) in [(GRACEFUL, "Gracefully"), (EXCLUSIVE, "Directly")] {
            let mut workload = Kind::Deployment.object(name, 1);
            workload["metadata"]["namespace"] = MOVED.into();
            fs::write(
                folder.join(format!("{name}.yaml")),
                format!("{workload}\n---\n{}", policy(name, mode)),
            )?;
        }
        let proxies = [Proxy::to(members[0].port())?, Proxy::to(members[1].port())?];
        let mut host = Host::builder()
            .program(program)
            .arg("--propagate")
            .flag("--manifests", folder)
            .sync("csidrivers.storage.k8s.io")
            .members(members.iter().zip(&proxies).map(|(it, proxy)| it.member().via(proxy)))
            .config("propagation", json!({"hubId": "outages"}))
            .tuning("probeInterval", "250ms")
            .tuning("probeTimeout", "750ms")
            .start()?
            .quiet();
        host.kill();
        let members = members.map(|member| member.api().separate());
        Ok(Self {
            host: host.into(),
            members,
            proxies,
            copies: Mutex::default(),
            random: StdRng::seed_from_u64(seed),
        })
    }

    /// The host runs only meanwhile, since a member that goes back in time would break the checks by itself.
    pub fn play(&mut self) -> Result<()> {
        let [stalls, restarts] = [(); 2].map(|()| self.random.random_bool(0.5));
        let is_over = AtomicBool::new(false);
        let this = &*self;
        let outcome = thread::scope(|scope| {
            for member in 0..MEMBERS.len() {
                let is_over = &is_over;
                scope.spawn(move || {
                    while !is_over.load(Ordering::SeqCst) {
                        // Members are killed and frozen, so failures are to be expected.
                        let _ = this.run_controllers(member);
                        thread::sleep(BETWEEN_LOOKS);
                    }
                });
            }
            let outcome = this.take_steps(stalls, restarts);
            is_over.store(true, Ordering::SeqCst);
            outcome
        });
        let mut host = locked(&self.host);
        let outcome = outcome
            .and(host.ensure_no_panic())
            .with_context(|| account("the host that fails over", &host));
        host.kill();
        outcome
    }

    fn take_steps(&self, stalls: bool, restarts: bool) -> Result<()> {
        let restart = || {
            let mut host = locked(&self.host);
            host.kill();
            host.restart()
        };
        let run = |args: &[&str]| {
            eventually("the host takes the command", || {
                stdout_of(&mut locked(&self.host).command(args))
            })
        };
        restart()?;
        self.until("all is in the preferred member", |it| {
            it.is_only_in(GRACEFUL, 0) && it.is_only_in(EXCLUSIVE, 0)
        })?;

        if stalls {
            self.proxies[0].stall_after(0)
        } else {
            self.proxies[0].refuse()
        }
        self.until("the other member has taken over", |it| it.is_healthy(GRACEFUL, 1))?;
        if restarts {
            restart()?;
        }
        run(&["drain", MEMBERS[0], "--no-wait"])?;
        self.proxies[0].resume();
        self.until("the drain has ended", |it| {
            it.is_only_in(GRACEFUL, 1) && it.is_only_in(EXCLUSIVE, 1)
        })?;

        run(&["uncordon", MEMBERS[0]])?;
        self.until("all has failed back", |it| {
            it.is_only_in(GRACEFUL, 0) && it.is_only_in(EXCLUSIVE, 0)
        })
    }

    fn until(&self, what: &str, holds: impl Fn(&Copies) -> bool) -> Result<()> {
        eventually(what, || {
            let copies = locked(&self.copies);
            (copies.check().is_err() || holds(&copies))
                .then_some(())
                .with_context(|| format!("{copies:?}"))
        })?;
        locked(&self.copies).check()
    }

    /// What it notes is noted before the host can learn of it.
    fn run_controllers(&self, member: usize) -> Result<()> {
        let api = &self.members[member];
        let found = api.items(&Kind::Deployment.within(MOVED))?;
        locked(&self.copies).note(member, &found);
        found.iter().try_for_each(|deployment| controllers::reconcile(api, deployment))
    }
}

fn policy(name: &str, purge_mode: &str) -> Value {
    let terms = MEMBERS.map(|member| json!({"affinityName": member, "clusterNames": [member]}));
    let toleration = json!({"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0});
    json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy",
        "metadata": {"name": name, "namespace": MOVED, "annotations": {"moorline.io/failback": "500ms"}},
        "spec": {
            "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": name}],
            "placement": {"clusterAffinities": terms, "clusterTolerations": [toleration]},
            "failover": {"cluster": {"purgeMode": purge_mode}},
        },
    })
}
