//! Opens the hub and its records without changing either. Of a data folder, only a copy is opened.

use moorline_client::cache::StaleReason;
use moorline_hub::database;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use anyhow::{Context, Result, bail};
use moorline_core::data_dir::{self, DataDir};
use moorline_core::identity::Identity;
use moorline_core::sealing::Sealer;
use moorline_hub::members::spec::cluster_sync_resources;
use moorline_hub::{Hub, Location, member_state};
use moorline_store::deletion_guard::{DeletionGuard, Limits, State};
use moorline_store::local_objects::LocalObjects;
use moorline_store::state_store::StateStore;
use tempfile::TempDir;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::{Settings, TIMEOUT};
use crate::crd_check::check_definitions;
use crate::policies;
use crate::setup::WITHDRAWALS;
use crate::store::Store;

pub struct Source {
    pub hub: Hub,
    pub sealer: Sealer,
    /// Whether the bindings and Works that a host has made are at hand.
    pub has_records: bool,
    /// The folder that a host has recorded, which this one stands in for.
    recorded_root: Option<String>,
    /// What the host's guard has stored, if it is in the data folder.
    guard_store: StateStore,
    _scratch: TempDir,
}

impl Source {
    pub async fn open(settings: &Settings<'_>, files: &[PathBuf]) -> Result<Self> {
        let scratch = tempfile::Builder::new().prefix("moorline-").tempdir();
        let scratch = scratch.context("cannot make a scratch folder; set TMPDIR")?;
        let real = settings.data_dir;
        let copy = DataDir::open(&scratch.path().join("data"))?;
        let mut has_records = !matches!(settings.hub.location, Location::Folder(_));
        let identity = match data_dir::load(&real.join(data_dir::IDENTITY))? {
            Some(identity) if has_records => identity,
            Some(identity) => {
                has_records = copy_records(real, &copy).with_context(|| {
                    format!("cannot read the data folder {}; let this user read it", real.display())
                })?;
                identity
            }
            None => Identity::load_or_create(&copy.identity())?,
        };
        let mut known = vec![member_state::status::info(), cluster_sync_resources()];
        known.extend(policies::infos().into_iter().chain(policies::other_infos()));
        let hub = Hub::open(settings.hub, &copy, &identity, &LocalObjects::default(), known, true)
            .await?;

        let sealer = Sealer::new(&identity.signing_key());
        Ok(Self {
            recorded_root: hub.suppose_stable().await,
            hub: tokio::task::block_in_place(|| {
                hub.overlaid(files, settings.hub.rendering, &copy.scratch(), &sealer)
            })?,
            sealer,
            has_records,
            guard_store: StateStore::Folder(real.join(data_dir::PROPAGATION)),
            _scratch: scratch,
        })
    }

    pub async fn identity(&self) -> Result<String> {
        let mut report = self.hub.report();
        let answered =
            report.wait_for(|report| report.identity.is_some() || !report.problems.is_empty());
        let report = timeout(TIMEOUT, answered).await.context("the hub does not answer")??;
        let identity = self.recorded_root.clone().or_else(|| report.identity.clone());
        identity.with_context(|| report.problems.join("; "))
    }

    pub async fn copy_guard(&self, limits: Limits) -> Result<DeletionGuard> {
        let stored = self.guard_store.load(WITHDRAWALS).await?;
        let has_records = stored.is_some();
        let mut state = State::resume(stored, limits);
        // A plan in CI has no records of the host's, which does not mean that the host has lost them.
        if !has_records {
            state.note_accounted_for();
        }
        Ok(DeletionGuard::in_memory(state))
    }

    pub async fn copy_availability(
        &self,
    ) -> Result<moorline_rules::availability::FleetAvailability> {
        Ok(self.guard_store.load(crate::setup::AVAILABILITY).await?.unwrap_or_default())
    }

    pub async fn copy_store(&self, hub_id: &str) -> Result<Store> {
        check_definitions(&self.hub).await?;
        let wake = Arc::new(Notify::new());
        let store = tokio::task::block_in_place(|| Store::open(&self.hub, hub_id, wake.clone()))?;
        let read = async {
            while store.stale_reason() == Some(StaleReason::Unread) {
                wake.notified().await;
            }
        };
        tokio::select! {
            () = store.follow() => {}
            _ = timeout(TIMEOUT, read) => {}
        }
        if let Some(stale_reason) = store.stale_reason() {
            bail!("{stale_reason}");
        }
        let bindings = store.index().bindings.values().cloned().collect();
        Ok(Store::scratch(bindings, store.works.all(), wake))
    }
}

/// Returns whether there are any bindings or Works. A running host may be replacing a file meanwhile.
fn copy_records(real: &Path, copy: &DataDir) -> io::Result<bool> {
    if_there(fs::copy(real.join(data_dir::HUB_STAMP), copy.hub_stamp()))?;
    copy_files(&real.join(data_dir::HUB), &copy.hub())?;
    copy_files(&real.join(data_dir::PENDING), &copy.pending())?;
    copy_files(&real.join(data_dir::RENDERED), &copy.rendered())?;
    copy_files(&real.join(data_dir::RECORDS), &copy.records())
}

/// Returns whether there is such a folder.
fn copy_files(from: &Path, to: &Path) -> io::Result<bool> {
    let Some(files) = if_there(fs::read_dir(from))? else { return Ok(false) };
    data_dir::create_private(to)?;
    for file in files {
        let file = file?;
        if !database::is_companion(&file.file_name().to_string_lossy()) {
            if_there(database::copy(&file.path(), &to.join(file.file_name())))?;
        }
    }
    Ok(true)
}

fn if_there<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
