//! The real kubectl, bound to one context.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::{Process, paths, stdout_of, tools};

/// Each value starts with an empty discovery cache.
pub struct Kubectl {
    program: PathBuf,
    kubeconfig: PathBuf,
    context: String,
    cache: PathBuf,
}

impl Kubectl {
    pub fn new(kubeconfig: &Path, context: &str) -> Result<Self> {
        Ok(Self {
            program: tools::kubernetes()?.kubectl,
            kubeconfig: kubeconfig.to_owned(),
            context: context.to_owned(),
            cache: paths::scratch("kubectl")?,
        })
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .env("KUBECACHEDIR", &self.cache)
            .env("KUBERC", "off");
        command.args(["--context", &self.context]).args(args);
        command
    }

    /// Returns standard output. A failure carries standard error.
    pub fn run(&self, args: &[&str]) -> Result<String> {
        stdout_of(&mut self.command(args))
    }

    /// Leaves it running, as for `get -w`.
    pub fn spawn(&self, args: &[&str]) -> Result<Process> {
        Process::spawn(&mut self.command(args), &paths::scratch("kubectl")?.join("output"))
    }
}
