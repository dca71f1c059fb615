//! One etcd server, with the operations that make a cluster lose history.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::port::Port;
use crate::{Process, TIMEOUT, paths};

/// For etcd and kube-apiserver, which otherwise spend much of their start in collecting garbage.
pub(crate) const GO_SETTINGS: [(&str, &str); 1] = [("GOGC", "200")];

pub(crate) struct Etcd {
    process: Process,
    command: Command,
    dir: PathBuf,
    pub url: String,
    _ports: [Port; 2],
}

/// A backup of a cluster's data.
pub struct Snapshot(PathBuf);

impl Drop for Snapshot {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

impl Etcd {
    pub fn start(program: &Path, dir: &Path, reports_progress: bool) -> Result<Self> {
        let ports = [Port::reserve()?, Port::reserve()?];
        let [url, peer] = ports.each_ref().map(|port| format!("http://127.0.0.1:{}", port.number));
        let mut command = Command::new(program);
        command.arg("--data-dir").arg(dir.join("etcd"));
        command.args(["--unsafe-no-fsync", "--quota-backend-bytes=8000000000"]);
        // A lone server elects itself after one beat. Each later beat only costs CPU.
        command.args(["--heartbeat-interval=200", "--election-timeout=1000"]);
        command.envs(GO_SETTINGS);
        command.args(["--listen-client-urls", &url, "--advertise-client-urls", &url]);
        command.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]);
        command.arg(format!("--initial-cluster=default={peer}"));
        if reports_progress {
            command.arg("--experimental-watch-progress-notify-interval=1s");
        }
        let process = launch(&mut command, dir, &url)?;
        Ok(Self { process, command, dir: dir.to_owned(), url, _ports: ports })
    }

    /// Copies the files of a paused server, as a volume snapshot would.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let copy = paths::scratch("snapshot")?;
        self.process.signal(Signal::SIGSTOP)?;
        let copied = paths::copy_files(&self.dir.join("etcd"), &copy);
        self.process.signal(Signal::SIGCONT)?;
        copied.map(|()| Snapshot(copy))
    }

    /// Starts again from `snapshot`, or from nothing.
    pub fn reset(&mut self, snapshot: Option<&Snapshot>) -> Result<()> {
        self.process.kill();
        let data = self.dir.join("etcd");
        fs::remove_dir_all(&data)?;
        if let Some(Snapshot(copy)) = snapshot {
            paths::copy_files(copy, &data)?;
        }
        self.process = launch(&mut self.command, &self.dir, &self.url)?;
        Ok(())
    }

    pub fn compact(&self) -> Result<()> {
        call(&self.url, "compaction", &json!({"revision": revision(&self.url)?, "physical": true}))
            .map(drop)
    }
}

fn launch(command: &mut Command, dir: &Path, url: &str) -> Result<Process> {
    let mut process = Process::spawn(command, &dir.join("etcd.log"))?;
    process.wait_until("etcd answers", || revision(url))?;
    Ok(process)
}

fn revision(url: &str) -> Result<Value> {
    // Any read tells it. The key is "/" in base64.
    call(url, "range", &json!({"key": "Lw=="}))?
        .pointer("/header/revision")
        .cloned()
        .context("etcd gave no revision")
}

fn call(url: &str, operation: &str, body: &Value) -> Result<Value> {
    let request = ureq::post(format!("{url}/v3/kv/{operation}"))
        .config()
        .proxy(None)
        .timeout_global(Some(TIMEOUT));
    Ok(serde_json::from_reader(request.build().send(body.to_string())?.into_body().into_reader())?)
}
