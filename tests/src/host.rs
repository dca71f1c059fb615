//! A running `moorline`, seen as its users see it: through its kubeconfig, its API and its log.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::host_builder::{Launch, isolated};
use crate::{Api, HostBuilder, Kubectl, Process, eventually};

/// Killed when dropped. It then prints the end of its log, which the test harness shows only for a failed test.
pub struct Host {
    launch: Launch,
    process: Process,
    api: Api,
    quiet: bool,
}

impl Host {
    pub fn builder() -> HostBuilder {
        HostBuilder::default()
    }

    pub(crate) fn start(mut launch: Launch) -> Result<Self> {
        let (process, api) = serve(&mut launch)?;
        Ok(Self { launch, process, api, quiet: false })
    }

    /// Keeps the log from being printed at the end.
    pub fn quiet(mut self) -> Self {
        self.quiet = true;
        self
    }

    /// For a host that was started in another way.
    pub fn client_in(data_dir: &Path) -> Result<Api> {
        root_client(&serde_json::from_slice(&fs::read(data_dir.join("kubeconfig"))?)?)
    }

    pub fn program(&self) -> &Path {
        self.launch.command.get_program().as_ref()
    }

    pub fn data_dir(&self) -> &Path {
        &self.launch.data_dir
    }

    /// The kubeconfig that the host wrote.
    pub fn kubeconfig(&self) -> PathBuf {
        self.data_dir().join("kubeconfig")
    }

    /// The root of its API, with the generated token. Ask again after a restart: the port changes.
    pub fn api(&self) -> &Api {
        &self.api
    }

    /// All members, as context `fleet` sees them.
    pub fn fleet(&self) -> Api {
        self.api.at("/apis/clusterpedia.io/v1beta1/resources")
    }

    /// One member, as context `cluster/NAME` sees it.
    pub fn cluster(&self, name: &str) -> Api {
        self.fleet().at(&format!("/clusters/{name}"))
    }

    /// kubectl on `fleet`, `cluster/NAME` or `moorline`.
    pub fn kubectl(&self, context: &str) -> Result<Kubectl> {
        Kubectl::new(&self.kubeconfig(), context)
    }

    /// `moorline ARGS`, with `MOORLINE_DATA_DIR` naming this host's folder.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = isolated(self.program(), &self.launch.dir);
        command.args(args).env("MOORLINE_DATA_DIR", self.data_dir());
        command
    }

    /// The current run: its log, its usage and its id.
    pub fn process(&self) -> &Process {
        &self.process
    }

    pub fn port(&self) -> u16 {
        let port = self.api.url().rsplit(':').next().and_then(|port| port.parse().ok());
        port.expect("the lab's hosts have a port in their address")
    }

    /// A link that signs the administrator in to the console.
    pub fn console_link(&self) -> Result<String> {
        let printed = crate::stdout_of(&mut self.command(&["console", "--no-open"]))?;
        Ok(printed.lines().next().unwrap_or_default().to_owned())
    }

    /// All that the current run has logged.
    pub fn log(&self) -> String {
        self.process.log()
    }

    pub fn ensure_no_panic(&self) -> Result<()> {
        // A plugin's panic is quoted within a line of the log.
        match self.log().lines().find(|line| line.starts_with("thread '")) {
            Some(line) => bail!("the host has panicked: {line}"),
            None => Ok(()),
        }
    }

    /// Sends SIGTERM and waits for the end, which must come without a panic.
    pub fn terminate(&mut self) -> Result<ExitStatus> {
        self.process.signal(Signal::SIGTERM)?;
        let status = self.process.wait()?;
        self.ensure_no_panic().map(|()| status)
    }

    /// How it ended, if it has.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        self.process.exit_status()
    }

    /// Ends it as `kill -9` does.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Pauses it, as a stalled machine would.
    pub fn freeze(&self) -> Result<()> {
        self.process.signal(Signal::SIGSTOP)
    }

    pub fn thaw(&self) -> Result<()> {
        self.process.signal(Signal::SIGCONT)
    }

    /// Kills it if it still runs, then starts it as before, on the same data folder and with an empty log.
    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        (self.process, self.api) = serve(&mut self.launch)?;
        Ok(())
    }

    /// A member's `pediaclusters` object.
    pub fn member_status(&self, member: &str) -> Result<Value> {
        self.api.get(&format!("/apis/cluster.clusterpedia.io/v1alpha2/pediaclusters/{member}"))
    }

    /// One of a member's conditions, such as `ClusterHealthy`.
    pub fn condition(&self, member: &str, kind: &str) -> Result<Value> {
        let status = self.member_status(member)?;
        let found =
            each(&status["status"]["conditions"]).find(|condition| condition["type"] == kind);
        found.cloned().with_context(|| format!("no condition {kind} in {status}"))
    }

    /// Waits until a member's condition has this `status`, and returns the condition.
    pub fn wait_condition(&self, member: &str, kind: &str, status: &str) -> Result<Value> {
        eventually(&format!("{kind} of {member} is {status}"), || {
            let condition = self.condition(member, kind)?;
            ensure!(condition["status"] == status, "it is {condition}");
            Ok(condition)
        })
    }

    /// The `syncConditions` of a resource such as `pods` or `deployments.apps`: one for each version.
    pub fn sync_conditions(&self, member: &str, resource: &str) -> Result<Vec<Value>> {
        sync_conditions(&self.member_status(member)?, resource)
    }

    /// Succeeds if the first list of each of the comma-separated `resources` is stored and its watch runs.
    pub fn check_synced(&self, member: &str, resources: &str) -> Result<()> {
        let status = self.member_status(member)?;
        for resource in resources.split(',') {
            for state in sync_conditions(&status, resource)? {
                ensure!(
                    state["status"] == "Syncing" && state["initialListPhase"] != true,
                    "{resource} is at {state}"
                );
            }
        }
        Ok(())
    }

    /// Waits for [`Self::check_synced`].
    pub fn wait_synced(&self, member: &str, resources: &str) -> Result<()> {
        eventually(&format!("{member} has synced {resources}"), || {
            self.check_synced(member, resources)
        })
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if !self.quiet {
            eprintln!("--- the end of the host's log\n{}", self.process.log_tail());
        }
    }
}

fn each(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

fn sync_conditions(member: &Value, resource: &str) -> Result<Vec<Value>> {
    let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
    let groups = each(&member["status"]["syncResources"]).filter(|entry| entry["group"] == group);
    let resources =
        groups.flat_map(|entry| each(&entry["resources"])).filter(|entry| entry["name"] == plural);
    let states: Vec<_> =
        resources.flat_map(|entry| each(&entry["syncConditions"])).cloned().collect();
    ensure!(
        !states.is_empty(),
        "{resource} is not in the status; conditions: {}",
        member["status"]["conditions"]
    );
    Ok(states)
}

/// Starts the process and waits for the kubeconfig of this run.
fn serve(launch: &mut Launch) -> Result<(Process, Api)> {
    let path = launch.data_dir.join("kubeconfig");
    let stamp =
        || fs::metadata(&path).ok().map(|file| (file.ino(), file.mtime(), file.mtime_nsec()));
    let earlier = stamp();
    let mut process = Process::spawn(&mut launch.command, &launch.dir.join("host.log"))?;
    let config = process.wait_until("the host writes its kubeconfig", || {
        ensure!(stamp() != earlier, "{} has not changed", path.display());
        Ok(fs::read(&path)?)
    })?;
    Ok((process, root_client(&serde_json::from_slice(&config)?)?))
}

fn root_client(config: &Value) -> Result<Api> {
    let named = |list: &str, name: &Value| {
        each(&config[list])
            .find(|entry| entry["name"] == *name)
            .with_context(|| format!("no {name} in {list}"))
    };
    let context = &named("contexts", &"moorline".into())?["context"];
    let cluster = &named("clusters", &context["cluster"])?["cluster"];
    let user = &named("users", &context["user"])?["user"];
    let text = |stanza: &Value, key: &str| {
        stanza[key].as_str().map(str::to_owned).context(format!("no {key}"))
    };
    let authority =
        String::from_utf8(BASE64_STANDARD.decode(text(cluster, "certificate-authority-data")?)?)?;
    Ok(Api::new(&text(cluster, "server")?, &authority)?.with_token(&text(user, "token")?))
}
