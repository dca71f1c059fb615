//! The command line and files of a host that is about to start.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use crate::{Host, Member, Postgres, Process, kubeconfig, paths, plugin_cache};

/// Describes `moorline run`. One description can start any number of hosts.
#[derive(Clone, Default)]
pub struct HostBuilder {
    program: Option<PathBuf>,
    data_dir: Option<PathBuf>,
    members: Vec<Member>,
    config: Map<String, Value>,
    args: Vec<OsString>,
    env: Vec<(String, OsString)>,
    cold: bool,
}

impl HostBuilder {
    /// Adds a context to the kubeconfig that the host is given: a `&Cluster` or a [`Member`].
    pub fn member(self, member: impl Into<Member>) -> Self {
        self.members([member])
    }

    pub fn members(mut self, members: impl IntoIterator<Item = impl Into<Member>>) -> Self {
        self.members.extend(members.into_iter().map(Into::into));
        self
    }

    pub fn sync(self, list: &str) -> Self {
        self.flag("--sync", list)
    }

    /// With `postgres`, each host gets a new database, unless one is named.
    pub fn storage(self, name: &str) -> Self {
        self.flag("--storage", name)
    }

    /// Stores in the PostgreSQL database at this URL.
    pub fn database(self, url: &str) -> Self {
        self.storage("postgres").flag("--database-url", url)
    }

    pub fn plugins(self, dir: &Path) -> Self {
        self.flag("--plugins", dir)
    }

    pub fn flag(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.arg(name).arg(value)
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.args.push(arg.as_ref().to_owned());
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Sets a top-level key of the config file.
    pub fn config(mut self, key: &str, value: Value) -> Self {
        self.config.insert(key.to_owned(), value);
        self
    }

    /// Sets a key under `tuning` in the config file.
    pub fn tuning(mut self, key: &str, value: &str) -> Self {
        self.config.entry("tuning").or_insert_with(|| json!({}))[key] = value.into();
        self
    }

    /// Uses this data folder as it is, in place of a new one.
    pub fn data_dir(self, dir: &Path) -> Self {
        Self { data_dir: Some(dir.to_owned()), ..self }
    }

    /// Starts with no compiled plugins, and keeps its own apart from the lab's.
    pub fn cold(self) -> Self {
        Self { cold: true, ..self }
    }

    /// Runs this binary in place of [`paths::moorline`].
    pub fn program(self, path: &Path) -> Self {
        Self { program: Some(path.to_owned()), ..self }
    }

    /// Starts the host and waits until it serves, which is before it has synced.
    pub fn start(&self) -> Result<Host> {
        Host::start(self.prepare()?)
    }

    /// Runs a host that must refuse to start, and returns what it printed.
    pub fn refusal(&self) -> Result<String> {
        let Launch { mut command, dir, .. } = self.prepare()?;
        let mut process = Process::spawn(&mut command, &dir.join("host.log"))?;
        let status = process.wait()?;
        let log = process.log();
        ensure!(
            matches!(status.code(), Some(1 | 2)),
            "the host did not refuse; it ended with {status}:\n{log}"
        );
        Ok(log)
    }

    /// Starts the host with its output on a terminal, and waits for nothing.
    pub fn spawn_on(&self, terminal: fs::File) -> Result<Process> {
        let Launch { mut command, dir, .. } = self.prepare()?;
        Process::spawn_on(&mut command, terminal, &dir.join("host.log"))
    }

    fn has_flag(&self, name: &str) -> bool {
        self.args.iter().any(|arg| arg == name)
    }

    fn prepare(&self) -> Result<Launch> {
        let program = self.program.clone().map_or_else(paths::moorline, Ok)?;
        let dir = paths::scratch("host")?;
        let data_dir = self.data_dir.clone().unwrap_or_else(|| dir.join("data"));
        if self.data_dir.is_none() && !self.cold {
            plugin_cache::link(&data_dir)?;
        }

        let mut command = isolated(&program, &dir);
        command
            .arg("run")
            .arg("--data-dir")
            .arg(&data_dir)
            .args(&self.args)
            .envs(self.env.iter().cloned());
        if !self.has_flag("--listen") {
            command.args(["--listen", "127.0.0.1:0"]);
        }
        let names_database =
            self.has_flag("--database-url") || self.env.iter().any(|(name, _)| name == "PGHOST");
        if self.args.windows(2).any(|pair| pair == ["--storage", "postgres"]) && !names_database {
            command.args(["--database-url", &Postgres::shared()?.database()?.url()]);
        }
        if !self.members.is_empty() {
            fs::write(dir.join("members.yaml"), kubeconfig(&self.members))?;
            command.arg("--kubeconfig").arg(dir.join("members.yaml"));
        }
        if !self.config.is_empty() {
            fs::write(dir.join("config.yaml"), serde_json::to_vec_pretty(&self.config)?)?;
            command.arg("--config").arg(dir.join("config.yaml"));
        }
        Ok(Launch { command, dir, data_dir })
    }
}

pub(crate) struct Launch {
    pub command: Command,
    pub dir: PathBuf,
    pub data_dir: PathBuf,
}

/// A command that cannot find the developer's own clusters, proxy or settings.
pub(crate) fn isolated(program: &Path, home: &Path) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        if ["MOORLINE_", "KUBE", "PG"].iter().any(|prefix| upper.starts_with(prefix))
            || upper.ends_with("_PROXY")
        {
            command.env_remove(name);
        }
    }
    command.env("HOME", home);
    command
}
