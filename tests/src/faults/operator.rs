//! A second propagating host, whose hub is a folder, and the operator who edits that folder.
//!
//! It has a hub id and a namespace of its own, and reaches the members directly. The operator tells the monitor what it
//! asks for, and the monitor judges every event in the members by that.

mod folder;
mod harm;
mod intent;
mod invariants;
mod kubelet;
mod monitor;
mod script;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::json;

use self::folder::Folder;
pub use self::harm::{OperatorHarm, rounds};
use self::intent::Intent;
pub use self::intent::OPERATED;
use self::monitor::Monitor;
use super::check::Check;
use super::world::account;
use crate::{Cluster, Host, eventually, paths, stdout_of};

const GATE_FILE: &str = "freeze.yaml";
const NOTHING_WAITS: &str = "fully applied, and 0 wait";

pub struct Operator {
    host: Host,
    folder: Folder,
    plugins: PathBuf,
    monitor: Monitor,
    /// What the next commit will say.
    intent: Intent,
    random: StdRng,
}

impl Operator {
    /// Returns once the host at `program` has filled `east` and `west`.
    pub fn start(program: &Path, members: [&Cluster; 2], seed: u64) -> Result<Self> {
        members.iter().try_for_each(|member| member.create_namespace(OPERATED))?;
        let intent = Intent::default();
        let monitor = Monitor::start(members.map(Cluster::api), &intent);
        let folder = Folder::create(members.map(Cluster::member))?;
        folder.commit(&intent)?;
        let plugins = paths::scratch("operator-plugins")?;
        write_gate(&plugins, None)?;
        let host = Host::builder()
            .program(program)
            .arg("--propagate")
            .flag("--manifests", folder.root())
            .plugins(&plugins)
            .config("propagation", json!({"hubId": "operator"}))
            .tuning("probeInterval", "250ms")
            .tuning("probeTimeout", "750ms")
            .start()?
            .quiet();
        let random = StdRng::seed_from_u64(seed);
        let mut operator = Self { host, folder, plugins, monitor, intent, random };
        operator.settle().with_context(|| operator.account())?;
        Ok(operator)
    }

    /// Does the harm and ends it. Returns once the members have all that the folder then asks for.
    pub fn play(&mut self, harm: OperatorHarm) -> Result<()> {
        self.inflict(harm)
            .and_then(|()| self.settle())
            .with_context(|| self.account())
            .with_context(|| format!("during the operator's {harm:?}"))
    }

    /// Closes the gate for one member. Nothing may change there until it opens.
    pub fn close_gate(&self, member: &'static str) -> Result<()> {
        self.monitor.invariants().held = vec![member];
        write_gate(&self.plugins, Some(member))
    }

    fn open_gate(&self) -> Result<()> {
        self.monitor.invariants().held.clear();
        write_gate(&self.plugins, None)
    }

    /// Fails for good once an event has broken this check.
    pub(super) fn check(&self, check: Check) -> Result<()> {
        self.monitor.invariants().check(check)
    }

    /// Commits the intent as a new release, whose arrival shows that the host has read all before it.
    fn publish(&mut self) -> Result<()> {
        self.intent.release += 1;
        self.monitor.invariants().ask(&self.intent);
        self.folder.commit(&self.intent)
    }

    fn settle(&mut self) -> Result<()> {
        self.until("the members have what the folder asks for", |operator| {
            operator.monitor.invariants().check_settled()?;
            operator.check_status(&[NOTHING_WAITS])
        })?;
        self.monitor.invariants().forget_earlier_intents();
        Ok(())
    }

    /// Like [`eventually`], but gives up as soon as a check has failed.
    fn until(&mut self, what: &str, condition: impl Fn(&Self) -> Result<()>) -> Result<()> {
        eventually(what, || if self.check_all().is_err() { Ok(()) } else { condition(self) })?;
        self.check_all()
    }

    fn check_all(&mut self) -> Result<()> {
        if let Some(status) = self.host.exit_status()? {
            bail!("the operator's host has ended: {status}");
        }
        self.host.ensure_no_panic()?;
        let describe =
            |check| Some(format!("the check `{check:?}` fails: {}", self.check(check).err()?));
        let failures: Vec<_> = Check::ON_EVERY_EVENT.into_iter().filter_map(describe).collect();
        ensure!(failures.is_empty(), "{}", failures.join("\n"));
        Ok(())
    }

    fn check_status(&self, words: &[&str]) -> Result<()> {
        self.status_line(words).map(drop)
    }

    /// The line of `moorline status` that has all these words.
    fn status_line(&self, words: &[&str]) -> Result<String> {
        let status = self.run(&["status"])?;
        let line = status.lines().find(|line| words.iter().all(|word| line.contains(word)));
        line.map(str::to_owned).with_context(|| format!("no line of the status has {words:?}"))
    }

    fn run(&self, args: &[&str]) -> Result<String> {
        stdout_of(&mut self.host.command(args))
    }

    /// Kills the host, and starts it again after `meanwhile`.
    fn restart(&mut self, meanwhile: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        // A restart would hide how the run went.
        self.check_all()?;
        self.host.kill();
        meanwhile(self)?;
        self.host.restart()
    }

    fn account(&self) -> String {
        account("the operator's host", &self.host)
    }
}

/// The gate's file is edited and never removed, since a removal takes seconds to count.
fn write_gate(plugins: &Path, closed_for: Option<&str>) -> Result<()> {
    let expression = closed_for.map_or("true".into(), |name| format!("member.name != '{name}'"));
    let may_write = json!({"expression": expression, "message": "change freeze"});
    let gate = json!({"builtIn": "cel", "settings": {"mayWrite": may_write}});
    Ok(fs::write(plugins.join(GATE_FILE), gate.to_string())?)
}
