//! A real PostgreSQL server, with TLS and passwords, and the operations that make it lose history.

use crate::pki::Identity;
use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nix::sys::signal::Signal;
use nix::unistd::geteuid;

use crate::port::Port;
use crate::{Authority, Process, paths, stdout_of, tools};

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

const ADMINISTRATOR: &str = "postgres";

/// Stopped when dropped.
pub struct Postgres {
    process: Option<Process>,
    programs: PathBuf,
    dir: PathBuf,
    port: Port,
    password: String,
    is_durable: bool,
}

/// A database, and the role of the same name that owns it and has no other rights.
#[derive(Clone)]
pub struct Database {
    pub name: String,
    pub password: String,
    pub port: u16,
}

impl Database {
    pub fn url(&self) -> String {
        self.url_at(&[self.port])
    }

    pub fn url_at(&self, ports: &[u16]) -> String {
        let servers: Vec<_> = ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
        format!("postgres://{0}:{1}@{2}/{0}", self.name, self.password, servers.join(","))
    }
}

impl Postgres {
    /// One server for all tests that do it no harm.
    pub fn shared() -> Result<&'static Self> {
        static SHARED: OnceLock<Result<Postgres>> = OnceLock::new();
        SHARED.get_or_init(Self::start).as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    /// It does not wait for the disk.
    pub fn start() -> Result<Self> {
        Self::initialize(false)
    }

    /// With the settings that PostgreSQL comes with, for measuring.
    pub fn start_durable() -> Result<Self> {
        Self::initialize(true)
    }

    fn initialize(is_durable: bool) -> Result<Self> {
        let mut server = Self::vacant(hex::encode(rand::random::<[u8; 16]>()), is_durable)?;
        server.write("password", &server.password)?;
        let mut initdb = server.command("initdb");
        initdb.args(["--pgdata=data", "--no-sync", "--auth=scram-sha-256", "--pwfile=password"]);
        stdout_of(initdb.args(["--encoding=UTF8", "--locale=C", "--username", ADMINISTRATOR]))?;
        let authority = Authority::new("database authority")?;
        server.certify(&authority.loopback_server()?, &authority).map(|()| server)
    }

    fn vacant(password: String, is_durable: bool) -> Result<Self> {
        let dir = paths::scratch("postgres")?;
        fs::set_permissions(dir.join(".."), fs::Permissions::from_mode(0o711))?;
        chown(&dir, owner(), owner())?;
        let programs = tools::postgres(|dir| is_usable(&dir.join("postgres")))?;
        Ok(Self { process: None, programs, dir, port: Port::reserve()?, password, is_durable })
    }

    /// A replica that follows this server through `port`, which may be a proxy's.
    pub fn replica_through(&self, port: u16) -> Result<Self> {
        let mut replica = Self::vacant(self.password.clone(), self.is_durable)?;
        let mut copy = replica.command("pg_basebackup");
        copy.args(["--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync"]);
        stdout_of(copy.env("PGPORT", port.to_string()))?;
        replica.restart().map(|()| replica)
    }

    pub fn promote(&self) -> Result<()> {
        self.sql(ADMINISTRATOR, "SELECT pg_promote()").map(drop)
    }

    pub fn port(&self) -> u16 {
        self.port.number
    }

    /// The file of the authority that signed its certificate.
    pub fn authority(&self) -> PathBuf {
        self.dir.join("authority.pem")
    }

    /// Restarts it with another certificate, for which `authority` is the file to trust.
    pub fn certify(&mut self, identity: &Identity, authority: &Authority) -> Result<()> {
        self.write("authority.pem", &authority.pem())?;
        self.write("data/server.crt", &identity.certificate)?;
        self.write("data/server.key", &identity.key)?;
        self.restart()
    }

    /// A new database, whose collation is not that of bytes: it ignores punctuation and case at first.
    pub fn database(&self) -> Result<Database> {
        let [name, password] =
            ["db", "pw"].map(|prefix| format!("{prefix}{:016x}", rand::random::<u64>()));
        self.sql(ADMINISTRATOR, &format!("CREATE ROLE {name} LOGIN PASSWORD '{password}'"))?;
        let create = "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US-u-ka-shifted'";
        self.sql(ADMINISTRATOR, &format!("CREATE DATABASE {name} OWNER {name} {create}"))?;
        Ok(Database { name, password, port: self.port() })
    }

    /// Runs statements as the administrator, in one transaction, and returns the last one's rows.
    pub fn sql(&self, database: &str, statements: &str) -> Result<String> {
        let mut psql = self.command("psql");
        psql.args(["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--dbname", database]);
        Ok(stdout_of(psql.args(["--command", statements]))?.trim().to_owned())
    }

    /// Backs a database up, and returns the file.
    pub fn dump(&self, database: &Database) -> Result<PathBuf> {
        let file = self.dir.join(format!("{:016x}.dump", rand::random::<u64>()));
        stdout_of(
            self.command("pg_dump")
                .args(["--format=custom", "--file"])
                .arg(&file)
                .arg(&database.name),
        )?;
        Ok(file)
    }

    /// The dump may be of another database.
    pub fn restore(&self, database: &Database, dump: &Path) -> Result<()> {
        let mut restore = self.command("pg_restore");
        restore.args(["--clean", "--if-exists", "--single-transaction", "--no-owner"]);
        restore.args(["--role", &database.name, "--dbname", &database.name]);
        stdout_of(restore.stdin(fs::File::open(dump)?)).map(drop)
    }

    /// Ends it with no shutdown, so that its next start is a recovery.
    pub fn crash(&mut self) -> Result<()> {
        let Some(mut process) = self.process.take() else { return Ok(()) };
        process.signal(Signal::SIGQUIT)?;
        process.wait().map(drop)
    }

    /// Crashes it if it still runs, and starts it.
    pub fn restart(&mut self) -> Result<()> {
        self.crash()?;
        let mut command = self.command("postgres");
        command.args([
            "-D",
            "data",
            "--listen_addresses=127.0.0.1",
            "--unix_socket_directories=",
            "--ssl=on",
        ]);
        // Shared memory of the usual kind would outlive a server that is killed.
        command.args(["--dynamic_shared_memory_type=mmap", "--max_connections=200"]);
        command.args((!self.is_durable).then_some("--fsync=off"));
        let mut process = Process::spawn(&mut command, &self.dir.join("postgres.log"))?;
        process.wait_until("PostgreSQL answers", || self.sql(ADMINISTRATOR, "SELECT 1"))?;
        self.process = Some(process);
        Ok(())
    }

    /// Of all its processes, also those that have ended.
    pub fn cpu(&self) -> Result<Duration> {
        self.process.as_ref().context("PostgreSQL is stopped")?.cpu_with_children()
    }

    fn command(&self, program: &str) -> Command {
        let mut command = unprivileged(&self.programs.join(program));
        command
            .current_dir(&self.dir)
            .env("PGHOST", "127.0.0.1")
            .env("PGPORT", self.port().to_string());
        command.env("PGUSER", ADMINISTRATOR).env("PGPASSWORD", &self.password);
        command
    }

    fn write(&self, file: &str, content: &str) -> Result<()> {
        let path = self.dir.join(file);
        fs::write(&path, content)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600))?;
        Ok(chown(path, owner(), owner())?)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.crash();
        // Each server takes over 100 MB, which a long run should not keep.
        let _ = fs::remove_dir_all(self.dir.join("data"));
    }
}

fn owner() -> Option<u32> {
    geteuid().is_root().then_some(NOBODY)
}

fn unprivileged(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().current_dir("/");
    if let Some(id) = owner() {
        command.uid(id).gid(id);
    }
    command
}

/// Older ones cannot give a database an ICU collation.
fn is_usable(postgres: &Path) -> bool {
    let printed = stdout_of(unprivileged(postgres).arg("--version")).unwrap_or_default();
    printed
        .split([' ', '.'])
        .find_map(|word| word.parse::<u32>().ok())
        .is_some_and(|major| major >= 15)
}
