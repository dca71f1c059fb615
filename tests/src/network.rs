//! A network namespace with nothing but a loopback of its own. Making one needs root.

use std::fs::File;
use std::process::Command;
use std::thread;

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, setns, unshare};

use crate::stdout_of;

/// The default is the lab's own.
#[derive(Default)]
pub struct Network(Option<File>);

impl Network {
    pub fn isolated() -> Result<Self> {
        on_a_thread(|| {
            unshare(CloneFlags::CLONE_NEWNET).context("making a network namespace needs root")?;
            stdout_of(Command::new("ip").args(["link", "set", "lo", "up"]))?;
            Ok(Self(Some(File::open("/proc/thread-self/ns/net")?)))
        })
    }

    /// The sockets that `work` opens and the programs that it starts are in this network, and stay there.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let Some(namespace) = &self.0 else { return work() };
        on_a_thread(|| {
            setns(namespace, CloneFlags::CLONE_NEWNET)?;
            work()
        })
    }
}

fn on_a_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|it| std::panic::resume_unwind(it))
}
