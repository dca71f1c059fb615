//! Declares, invites and starts agents.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use crate::host_builder::isolated;
use crate::{Host, Member, Process, eventually, kubeconfig, paths, stdout_of};

/// A `PediaCluster` that waits for an agent, and mirrors resources such as `pods` and `deployments.apps`.
pub fn declaration(name: &str, resources: &[&str]) -> Value {
    let entries = resources.iter().map(|resource| {
        let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
        json!({"group": group, "resources": [plural]})
    });
    json!({
        "apiVersion": "cluster.clusterpedia.io/v1alpha2", "kind": "PediaCluster", "metadata": {"name": name},
        "spec": {"agent": {}, "syncResources": Value::from_iter(entries)},
    })
}

/// An invitation that leads to this loopback port.
pub fn invite(host: &Host, member: &str, port: u16, more: &[&str]) -> Result<String> {
    eventually("the host knows the member", || host.member_status(member))?;
    let url = format!("--url=https://127.0.0.1:{port}");
    Ok(stdout_of(host.command(&["invite", member, &url]).args(more))?.trim().into())
}

/// One description can start any number of agents, which share its data folder.
#[derive(Clone)]
pub struct Agent {
    program: PathBuf,
    dir: PathBuf,
}

impl Agent {
    pub fn of(program: &Path, member: Member) -> Result<Self> {
        let agent = Self { program: program.into(), dir: paths::scratch("agent")? };
        agent.front(member).map(|()| agent)
    }

    /// From its next start on.
    pub fn front(&self, member: Member) -> Result<()> {
        Ok(fs::write(self.dir.join("kubeconfig"), kubeconfig(&[member]))?)
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir.join("data")
    }

    /// With an empty invitation, it uses what it has stored.
    pub fn command(&self, invitation: &str) -> Command {
        let mut command = isolated(&self.program, &self.dir);
        command.arg("agent").arg("--kubeconfig").arg(self.dir.join("kubeconfig"));
        command.env("MOORLINE_DATA_DIR", self.data_dir()).env("MOORLINE_INVITATION", invitation);
        command
    }

    pub fn start(&self, invitation: &str) -> Result<Process> {
        spawn(&mut self.command(invitation))
    }
}

pub fn spawn(command: &mut Command) -> Result<Process> {
    Process::spawn(command, &paths::scratch("agent-log")?.join("agent.log"))
}
