//! Child processes that log to a file and never outlive this program.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, SysconfVar, sysconf};

use crate::eventually;

/// A shell that cleans up once this program is gone, however it went: it waits for the end of a pipe that only this
/// program holds. Dropping it calls the clean-up off.
pub(crate) struct Watchdog(Child);

impl Watchdog {
    fn kill(pid: u32) -> Result<Self> {
        Self::start(r#"kill -KILL "$1""#, pid.to_string().as_ref())
    }

    /// The pause lets the other watchdogs end the processes that still write there.
    pub(crate) fn remove(dir: &Path) -> Result<Self> {
        Self::start(r#"sleep 1; chmod -R u+rwX "$1"; rm -rf "$1""#, dir.as_ref())
    }

    fn start(script: &str, argument: &OsStr) -> Result<Self> {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("read -r _; {script}"), "watchdog"]).arg(argument);
        // In a group of its own, it is spared by Ctrl-C.
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self(shell.spawn().context("starting sh")?))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A running program, killed when dropped.
pub struct Process {
    name: String,
    child: Child,
    log: PathBuf,
    watchdog: Option<Watchdog>,
}

/// What a process has consumed since it started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// User and system time, over all threads.
    pub cpu: Duration,
    pub resident_bytes: u64,
    /// The part of that which is not a file's, such as the program's.
    pub anonymous_bytes: u64,
    pub peak_resident_bytes: u64,
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            cpu: sum.cpu + part.cpu,
            resident_bytes: sum.resident_bytes + part.resident_bytes,
            anonymous_bytes: sum.anonymous_bytes + part.anonymous_bytes,
            peak_resident_bytes: sum.peak_resident_bytes + part.peak_resident_bytes,
        })
    }
}

impl Process {
    /// Starts `command` with both output streams going to the file `log`, which it replaces.
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        let file = fs::File::create(log).with_context(|| format!("creating {}", log.display()))?;
        Self::spawn_on(command, file, log)
    }

    /// Sends the output to `file`. [`Self::log`] reads `log`.
    pub(crate) fn spawn_on(command: &mut Command, file: fs::File, log: &Path) -> Result<Self> {
        let name = command.get_program().display().to_string();
        command.process_group(0).stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        let child = command.spawn().with_context(|| format!("starting {name}"))?;
        let mut process = Self { name, child, log: log.to_owned(), watchdog: None };
        process.watchdog = Some(Watchdog::kill(process.id())?);
        Ok(process)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has printed so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The last lines that it printed.
    pub fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(40)..].join("\n")
    }

    /// Waits for a line that contains all of `words`, and returns it.
    pub fn wait_for_line(&self, words: &[&str]) -> Result<String> {
        eventually(&format!("{} prints {words:?}", self.name), || {
            let log = self.log();
            let line = log.lines().find(|line| words.iter().all(|word| line.contains(word)));
            line.map(str::to_owned).with_context(|| self.log_tail())
        })
    }

    /// Like [`eventually`], but gives up at once if the process ends.
    pub fn wait_until<T>(&mut self, what: &str, mut check: impl FnMut() -> Result<T>) -> Result<T> {
        let outcome = eventually(what, || match self.exit_status()? {
            Some(status) => Ok(Err(status)),
            None => check().map(Ok),
        });
        match outcome.with_context(|| format!("{} printed:\n{}", self.name, self.log_tail()))? {
            Ok(value) => Ok(value),
            Err(status) => {
                bail!("{} ended ({status}) before {what}:\n{}", self.name, self.log_tail())
            }
        }
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        ensure!(self.watchdog.is_some(), "{} has ended already", self.name);
        Ok(kill(Pid::from_raw(self.id().try_into()?), signal)?)
    }

    /// Makes its writes fail past this place in any file, as on a full disk; or with none, lets them work again.
    pub fn limit_file_size(&self, bytes: Option<u64>) -> Result<()> {
        ensure!(self.watchdog.is_some(), "{} has ended already", self.name);
        let limit = bytes.map_or("unlimited".into(), |bytes| bytes.to_string());
        let args = [format!("--pid={}", self.id()), format!("--fsize={limit}:")];
        stdout_of(Command::new("prlimit").args(args)).map(drop)
    }

    /// How it ended, if it has.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.child.try_wait()?;
        if status.is_some() {
            // Its id may now be given to a stranger.
            self.watchdog = None;
        }
        Ok(status)
    }

    /// Waits for it to end.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        eventually(&format!("{} ends", self.name), || {
            self.exit_status()?.with_context(|| self.log_tail())
        })
    }

    /// Ends it as `kill -9` does.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.watchdog = None;
        let _ = self.child.wait();
    }

    /// With that of its children, running or ended.
    pub fn cpu_with_children(&self) -> Result<Duration> {
        let mut ticks = 0;
        for entry in fs::read_dir("/proc")? {
            let Some(id) = entry?.file_name().to_str().and_then(|name| name.parse().ok()) else {
                continue;
            };
            match Stat::read(id) {
                Ok(stat) if id == self.id() || stat.parent == u64::from(self.id()) => {
                    ticks += stat.own + stat.reaped
                }
                _ => {}
            }
        }
        time_of(ticks)
    }

    pub fn descriptors(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.id()))?.count())
    }

    pub fn threads(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/task", self.id()))?.count())
    }

    pub fn usage(&self) -> Result<Usage> {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.id())).context("reading /proc")?;
        let bytes = |key: &str| -> Result<u64> {
            let line = status
                .lines()
                .find_map(|line| line.strip_prefix(key))
                .context("the process has ended")?;
            Ok(line.trim_end_matches("kB").trim().parse::<u64>()? * 1024)
        };
        Ok(Usage {
            cpu: time_of(Stat::read(self.id())?.own)?,
            resident_bytes: bytes("VmRSS:")?,
            anonymous_bytes: bytes("RssAnon:")?,
            peak_resident_bytes: bytes("VmHWM:")?,
        })
    }
}

/// From `/proc/PID/stat`. Times are in clock ticks.
struct Stat {
    parent: u64,
    own: u64,
    reaped: u64,
}

impl Stat {
    fn read(id: u32) -> Result<Self> {
        let text = fs::read_to_string(format!("/proc/{id}/stat")).context("reading /proc")?;
        // The name may hold spaces, so fields are counted from its end.
        let fields: Vec<_> = text
            .rsplit_once(')')
            .context("no name in /proc/PID/stat")?
            .1
            .split_whitespace()
            .collect();
        let field = |place: usize| {
            anyhow::Ok(fields.get(place).context("/proc/PID/stat is short")?.parse::<u64>()?)
        };
        Ok(Self {
            parent: field(1)?,
            own: field(11)? + field(12)?,
            reaped: field(13)? + field(14)?,
        })
    }
}

fn time_of(ticks: u64) -> Result<Duration> {
    let per_second = sysconf(SysconfVar::CLK_TCK)?.context("the clock tick is unknown")?;
    Ok(Duration::from_secs_f64(ticks as f64 / per_second as f64))
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Runs `command` to its end and returns what it printed. A failure carries its standard error.
pub fn stdout_of(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("starting {}", command.get_program().display()))?;
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    ensure!(output.status.success(), "{command:?} failed ({}):\n{stdout}{stderr}", output.status);
    Ok(stdout)
}
