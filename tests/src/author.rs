//! `moorline plugin`, as an author runs it: in an empty folder outside the checkout, with no host.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::{paths, stdout_of};

pub struct Author {
    program: PathBuf,
    home: PathBuf,
}

impl Author {
    pub fn new() -> Result<Self> {
        Self::with_program(&paths::moorline()?)
    }

    pub fn with_program(program: &Path) -> Result<Self> {
        Ok(Self { program: program.to_owned(), home: paths::scratch("author")? })
    }

    /// The folder that commands run in, which is also their home.
    pub fn home(&self) -> &Path {
        &self.home
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.home.join(file);
        fs::create_dir_all(path.parent().unwrap_or(&self.home))?;
        Ok(fs::write(path, content)?)
    }

    /// Copies a file in. A relative path is in the checkout.
    pub fn copy(&self, from: impl AsRef<Path>, file: &str) -> Result<()> {
        self.write(file, fs::read(paths::workspace().join(from))?)
    }

    /// `moorline plugin ARGS`, split at spaces.
    pub fn command(&self, args: &str) -> Result<Command> {
        let mut command = self.at_home(&self.program)?;
        command.arg("plugin").args(args.split(' '));
        Ok(command)
    }

    /// Returns standard output.
    pub fn run(&self, args: &str) -> Result<String> {
        stdout_of(&mut self.command(args)?)
    }

    /// Runs a command that must fail without a panic, and checks that it prints each of `words`.
    pub fn refused(&self, args: &str, words: &[&str]) -> Result<()> {
        let output = self.command(args)?.output()?;
        let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
        ensure!(
            matches!(output.status.code(), Some(1 | 2)),
            "`{args}` ended with {}:\n{printed}",
            output.status
        );
        ensure!(
            words.iter().all(|word| printed.contains(word)),
            "`{args}` does not say {words:?}:\n{printed}"
        );
        Ok(())
    }

    /// Runs a shell script with `moorline` and kubectl on PATH, and returns standard output.
    pub fn script(&self, script: &str) -> Result<String> {
        stdout_of(&mut self.shell(script)?)
    }

    /// The command that [`Self::script`] runs.
    pub fn shell(&self, script: &str) -> Result<Command> {
        let kubectl = crate::tools::kubernetes()?.kubectl;
        let ours = [&self.program, &kubectl].map(|program| program.with_file_name(""));
        let path = env::var_os("PATH").unwrap_or_default();
        let mut shell = self.at_home("sh".as_ref())?;
        shell.env("PATH", env::join_paths(ours.into_iter().chain(env::split_paths(&path)))?);
        shell.args(["-ec", script]);
        Ok(shell)
    }

    fn at_home(&self, program: &Path) -> Result<Command> {
        let mut command = Command::new(program);
        command.current_dir(&self.home).env("HOME", &self.home);
        for name in ["DOCKER_CONFIG", "KUBECONFIG", "RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS"] {
            command.env_remove(name);
        }
        // The lab's servers are on loopback, whatever proxy cargo may need.
        let direct = env::var("NO_PROXY").or_else(|_| env::var("no_proxy")).unwrap_or_default();
        command.env("NO_PROXY", format!("127.0.0.1,{direct}"));
        let real_home = env::home_dir().context("set HOME")?;
        for (name, folder) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
            command.env(name, env::var_os(name).unwrap_or_else(|| real_home.join(folder).into()));
        }
        // All authors share these, so that each crate and each component is compiled once.
        command.env("CARGO_TARGET_DIR", paths::target_dir()?.join("lab/guests"));
        command.env("XDG_CACHE_HOME", paths::target_dir()?.join("lab/author-cache"));
        Ok(command)
    }
}
