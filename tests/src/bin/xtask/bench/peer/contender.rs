//! What a trial needs of a program that mirrors a member, and Moorline as one.

use anyhow::{Context, Result, ensure};
use moorline_tests::{Api, Host, HostBuilder, Usage};

use crate::bench::size_of_files;

/// The resources that each mirrors.
pub const MIRRORED: [(&str, &str); 3] =
    [("", "pods"), ("apps", "replicasets"), ("apps", "deployments")];

pub trait Contender {
    /// Has it begin to mirror the member.
    fn join(&mut self) -> Result<()>;

    /// The root of its API for all members.
    fn fleet(&self) -> Result<Api>;

    /// Summed over its processes.
    fn usage(&self) -> Result<Usage>;

    /// What its database takes.
    fn disk_bytes(&self) -> Result<u64>;

    fn stop(&mut self) -> Result<()>;

    fn start_again(&mut self) -> Result<()>;
}

/// It starts when it joins, so its start counts towards the first sync.
pub struct Moorline {
    builder: HostBuilder,
    host: Option<Host>,
}

impl Moorline {
    pub fn new(builder: &HostBuilder) -> Self {
        let names = MIRRORED.map(|(group, plural)| format!("{plural}.{group}"));
        let names = names.each_ref().map(|name| name.trim_end_matches('.'));
        Self { builder: builder.clone().sync(&names.join(",")), host: None }
    }

    fn host(&self) -> Result<&Host> {
        self.host.as_ref().context("the host has not started")
    }

    fn host_mut(&mut self) -> Result<&mut Host> {
        self.host.as_mut().context("the host has not started")
    }
}

impl Contender for Moorline {
    fn join(&mut self) -> Result<()> {
        self.host = Some(self.builder.start()?.quiet());
        Ok(())
    }

    fn fleet(&self) -> Result<Api> {
        Ok(self.host()?.fleet())
    }

    fn usage(&self) -> Result<Usage> {
        self.host.as_ref().map_or(Ok(Usage::default()), |host| host.process().usage())
    }

    fn disk_bytes(&self) -> Result<u64> {
        size_of_files(&self.host()?.data_dir().join("sql"))
    }

    fn stop(&mut self) -> Result<()> {
        let host = self.host_mut()?;
        ensure!(host.terminate()?.success(), "the host did not stop cleanly:\n{}", host.log());
        Ok(())
    }

    fn start_again(&mut self) -> Result<()> {
        self.host_mut()?.restart()
    }
}
