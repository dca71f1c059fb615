//! Runs another program within limits.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use moorline_core::{data_dir, text, yaml};
use serde_json::Value;
use tempfile::TempDir;

use super::Settings;

const MAX_OUTPUT: u64 = 32 << 20;
const POLL: Duration = Duration::from_millis(5);
/// What git and Go need to reach a remote base.
const NETWORK_VARIABLES: [&str; 7] = [
    "PATH",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "GIT_SSL_CAINFO",
];

pub struct Runner {
    pub settings: Settings,
    /// Where it may make files of its own. A container may have no other such place.
    pub scratch: PathBuf,
}

impl Runner {
    /// The first of these programs that is on the `PATH`.
    pub(super) fn find(names: &[&str]) -> Result<PathBuf> {
        let folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
        let places = names.iter().flat_map(|name| folders.iter().map(move |it| it.join(name)));
        places.filter(|place| place.is_absolute()).find(|place| place.is_file()).with_context(|| {
            let names = names.join("` or `");
            format!("`{names}` is not on the host's PATH; install it, or use the image with the tools")
        })
    }

    /// An empty home, in which a program finds no plugin and no kubeconfig.
    pub(super) fn home(&self) -> Result<TempDir> {
        let made =
            data_dir::create_private(&self.scratch).and_then(|()| TempDir::new_in(&self.scratch));
        made.with_context(|| format!("cannot make a folder in {}", self.scratch.display()))
    }

    /// The documents that it prints. An error has none of the `secrets`.
    pub(super) fn run(
        &self,
        mut command: Command,
        home: &Path,
        secrets: &[String],
    ) -> Result<Vec<Value>> {
        let program = Path::new(command.get_program()).file_name().unwrap_or_default();
        let name = program.display().to_string();
        let allows_network = self.settings.allow_network;
        let inherited = env::vars_os().filter(|(variable, _)| {
            allows_network && NETWORK_VARIABLES.iter().any(|it| variable.eq_ignore_ascii_case(it))
        });
        command.env_clear().envs(inherited).env("HOME", home).env("TMPDIR", home).current_dir(home);
        let outputs = [tempfile::tempfile_in(home)?, tempfile::tempfile_in(home)?];
        command
            .stdin(Stdio::null())
            .stdout(outputs[0].try_clone()?)
            .stderr(outputs[1].try_clone()?);
        let child = if allows_network { command.spawn() } else { spawn_offline(command) };
        let mut child = child.with_context(|| format!("cannot start {name}"))?;
        let ended = self.wait(&mut child, &outputs).with_context(|| format!("{name} was stopped"));
        child.kill().ok();
        let status = child.wait()?;
        ended?;
        let [printed, complaints] = outputs.map(text_of);
        if !status.success() {
            let complaints = complaints?;
            let cause = complaints.find("Error: ").map_or(&*complaints, |at| &complaints[at + 7..]);
            let advice = "Use --debug flag to render out invalid YAML";
            bail!("{name} failed: {}", text::conceal(&cause.replace(advice, ""), secrets).trim());
        }
        yaml::rendered_manifests(&printed?).with_context(|| format!("in what {name} printed"))
    }

    fn wait(&self, child: &mut Child, outputs: &[File]) -> Result<()> {
        let started = Instant::now();
        let timeout = self.settings.timeout;
        loop {
            let has_ended = child.try_wait()?.is_some();
            for output in outputs {
                let limit = MAX_OUTPUT >> 20;
                let fits = output.metadata()?.len() <= MAX_OUTPUT;
                ensure!(
                    fits,
                    "it printed more than the limit of {limit} MiB; split the application"
                );
            }
            if has_ended {
                return Ok(());
            }
            ensure!(
                started.elapsed() < timeout,
                "it took over {timeout:?}; raise `rendering.timeout`"
            );
            thread::sleep(POLL);
        }
    }
}

fn text_of(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// Both programs fetch whatever URL stands in the place of a file, and neither has a flag against that.
#[cfg(target_os = "linux")]
fn spawn_offline(mut command: Command) -> io::Result<Child> {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    // A filter binds the thread that sets it, and the processes that this starts.
    let spawn = move || -> Result<Child> {
        let refused = [(libc::SYS_socket, Vec::new())].into();
        let refusal = SeccompAction::Errno(libc::ENETDOWN.unsigned_abs());
        let filter = SeccompFilter::new(
            refused,
            SeccompAction::Allow,
            refusal,
            env::consts::ARCH.try_into()?,
        )?;
        seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?;
        Ok(command.spawn()?)
    };
    let spawned =
        thread::spawn(spawn).join().map_err(|_| io::Error::other("its thread panicked"))?;
    spawned.map_err(io::Error::other)
}

#[cfg(not(target_os = "linux"))]
fn spawn_offline(mut command: Command) -> io::Result<Child> {
    command.spawn()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(script: &str, settings: Settings) -> Result<Vec<Value>, String> {
        let scratch = tempfile::tempdir().unwrap();
        let mut command = Command::new(Runner::find(&["bash"]).unwrap());
        command.args(["-c", script]);
        let runner = Runner { settings, scratch: scratch.path().into() };
        runner.run(command, scratch.path(), &[]).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn a_program_is_stopped_at_its_limits() {
        let brief = Settings { timeout: Duration::from_millis(50), ..Settings::default() };
        assert!(run("while :; do :; done", brief).unwrap_err().contains("`rendering.timeout`"));
        let endless = "while :; do printf '%1000000s'; done";
        assert!(run(endless, Settings::default()).unwrap_err().contains("32 MiB"));
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_program_reaches_no_server_unless_that_is_allowed() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let script = format!(": </dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
        assert!(run(&script, Settings::default()).unwrap_err().contains("Network is down"));
        run(&script, Settings { allow_network: true, ..Settings::default() }).unwrap();
    }
}
