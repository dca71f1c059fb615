//! Takes in changes to the config file's `access`, and to the files that it names, while the host runs.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use moorline_core::files::{Stamp, Writers};
use moorline_core::identity::Identity;
use moorline_core::paths::locate;
use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_core::text::printable;
use moorline_store::local_objects::column;
use serde::{Deserialize, Serialize};

use crate::authentication::Policy;
use crate::settings::{Access, ConfigFile};
use crate::state::State;

/// Files are read once they have stayed the same for this long.
const POLL: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub struct AccessStatus {
    pub problem: String,
}

/// The type of the one object that exists while a change to `access` is refused.
pub fn access_problems() -> ResourceType {
    ResourceType::new("moorline.io", "v1alpha1", "accessproblems")
}

pub struct Reloader {
    file: ConfigFile,
    identity: Arc<Identity>,
    base: PathBuf,
    client_ca_file: Option<PathBuf>,
    /// The config file, and those that it named when it was last read.
    paths: Vec<PathBuf>,
}

impl Reloader {
    pub fn new(file: ConfigFile, access: &Access, identity: Arc<Identity>, base: PathBuf) -> Self {
        let client_ca_file = access.client_ca_file.clone();
        let mut reloader = Self { file, identity, base, client_ca_file, paths: Vec::new() };
        reloader.follow_files_of(access);
        reloader
    }

    /// Never returns.
    pub async fn run(mut self, state: &State) {
        // The first round also reads, since the file may have changed while the host was starting.
        let mut read = Vec::new();
        loop {
            let before = self.stamps();
            tokio::time::sleep(POLL).await;
            let is_written = |path: &PathBuf| Writers::default().is_open_for_writing(path);
            // A rule that is cut off before its `namespaces` would grant all of them.
            if before == read || before != self.stamps() || self.paths.iter().any(is_written) {
                continue;
            }
            let policy = tokio::task::block_in_place(|| self.load(state));
            if before != self.stamps() {
                continue;
            }
            let is_first = std::mem::replace(&mut read, before).is_empty();
            match policy {
                Ok(policy) => {
                    state.authenticator.policy.send_replace(policy.into());
                    publish(state, None);
                    if !is_first {
                        tracing::info!("the config file's `access` has been read again");
                    }
                }
                Err(error) => {
                    publish(state, Some(format!("the earlier `access` stays in force: {error:#}")))
                }
            }
        }
    }

    fn load(&mut self, state: &State) -> Result<Policy> {
        let access = (self.file.read_access)(&self.file.path)?;
        self.follow_files_of(&access);
        ensure!(
            access.client_ca_file == self.client_ca_file,
            "a change of access.clientCaFile needs a restart"
        );
        let authenticator = &state.authenticator;
        ensure!(
            authenticator.delegation.is_none()
                || !access.rules.is_empty()
                || authenticator.policy().rules.is_empty(),
            "with no rule left, the hub's users could read everything; restart the host if you mean that"
        );
        Policy::new(&access, &self.identity, &self.base)
    }

    fn follow_files_of(&mut self, access: &Access) {
        let named = access.files().map(|file| locate(&self.base, file));
        self.paths = named.chain([self.file.path.clone()]).collect();
    }

    fn stamps(&self) -> Vec<Stamp> {
        self.paths.iter().map(|path| Stamp::of(path)).collect()
    }
}

fn publish(state: &State, problem: Option<String>) {
    let status = problem.map(|problem| AccessStatus { problem: printable(&problem) });
    if let Some(AccessStatus { problem }) = &status {
        tracing::error!("{problem}");
        let columns = Some(vec![column("Problem", "string", ".status.problem", false)]);
        let plain = ResourceInfo::plain(access_problems(), "AccessProblem", false);
        state.local_objects.register(ResourceInfo { columns, ..plain });
    }
    let object = status.map(|status| serde_json::json!({"status": status}));
    state.local_objects.publish(&access_problems(), "", "config", object);
}
