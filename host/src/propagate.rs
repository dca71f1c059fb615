//! Keeps the hub's templates in the members that their policies choose.
//!
//! ```text
//! reader ─ snapshot ─ bind ─ books (bindings, Works) ─ apply ─ member
//!                       └──────────── status ────────────┘
//! ```
//!
//! The decisions themselves are in the crate `moorline-rules`, and the order of deletions in `teardown`.
//!
//! # Guarantees
//!
//! - What a member gets comes from one whole snapshot. While there is none, only drift is repaired.
//! - A Work is stored before its object is written, and is deleted only after its object has gone.
//! - A member that is held keeps the manifest that was last released to it.
//! - A member loses nothing until those that take it over are healthy.
//! - No failure and no doubt withdraws anything. An absence must settle, and many at once wait for the operator.
//! - Members are read before they are written, and never go back to an earlier revision.

mod apply;
mod bind;
pub mod binding;
mod board;
mod books;
mod capacity;
mod control;
pub mod explain;
mod inventory;
mod members;
pub mod metrics;
mod names;
pub mod plan;
pub mod policies;
mod publisher;
mod queue;
mod reader;
mod report;
mod rollout;
mod sealing;
mod sessions;
mod settings;
#[cfg(test)]
mod simulation;
mod slips;
mod snapshot;
pub mod status;
mod template_status;
mod undelivered;
mod unsupported;
mod unverified;
pub mod work;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use self::bind::Binder;
use self::board::Board;
use self::books::Books;
use self::members::Declared;
pub use self::settings::Settings;
use self::snapshot::Snapshot;
use self::status::Status;
use self::template_status::TemplateStatus;
use crate::config::Tuning;
use crate::deletion_guard::{Approvals, DeletionGuard, Limits};
use crate::fleet::Fleet;
use crate::hub::{Hub, Id};
use crate::listwatch::{JSON, fetch};
use crate::own::OwnObjects;
use crate::plugins::{Chain, Freshness};
use crate::state_store::StateStore;
use crate::vault::Vault;
use crate::{membership, teardown};

/// On each object that we write: a hash of the manifest that it was written from.
const DIGEST: &str = "moorline.io/digest";
/// On a Work and on its object: rises with each version, so that a member shows when the records are behind it.
const REVISION: &str = "moorline.io/revision";
/// On a namespace or CRD that we created, and so may delete.
const CREATED: &str = "moorline.io/created";
const PROTECTED: &str = "resourcetemplate.karmada.io/deletion-protected";

/// The names of our documents in the state store.
const WITHDRAWALS: &str = "withdrawals";
const SNAPSHOT: &str = "snapshot";

const RETRY_START: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Services {
    pub hub: Hub,
    pub fleet: Fleet,
    pub own: OwnObjects,
    pub chain: watch::Receiver<Arc<Chain>>,
    pub freshness: Freshness,
    pub approvals: Approvals,
    pub store: StateStore,
    pub vault: Vault,
    pub setup: Arc<Setup>,
    pub explainer: explain::Explainer,
}

/// What the configuration says about propagation.
pub struct Setup {
    settings: Settings,
    order: teardown::Order,
    discovery_poll: Duration,
    settle: Duration,
    /// The members of the kubeconfigs.
    fixed: BTreeMap<String, Arc<Declared>>,
}

/// What the loops and the appliers have in common.
struct Shared {
    binder: Binder,
    hub: Hub,
    own: OwnObjects,
    setup: Arc<Setup>,
    snapshot: Mutex<Arc<Snapshot>>,
    board: Mutex<Board>,
    template_status: TemplateStatus,
    /// Asks for a new snapshot.
    wake: Arc<Notify>,
}

impl Setup {
    /// `fixed` are the members of the kubeconfigs.
    pub fn new<'a>(
        settings: &Settings,
        order: &teardown::Order,
        tuning: Tuning,
        members: &membership::Settings,
        fixed: impl Iterator<Item = &'a String>,
    ) -> Self {
        let declare = |name: &String| {
            let own = members.configured.get(name).cloned().unwrap_or_default();
            (name.clone(), Arc::new(Declared::new(name, own.labels.clone(), own.profile())))
        };
        Self {
            settings: settings.clone(),
            order: order.clone(),
            discovery_poll: tuning.discovery_poll,
            settle: tuning.settle,
            fixed: fixed.map(declare).collect(),
        }
    }

    /// A folder's path says little, since every container has the same one.
    fn hub_id(&self, hub: &Hub, identity: &str, vault: &Vault) -> String {
        match &self.settings.hub_id {
            Some(configured) => configured.clone(),
            None if hub.connection().is_none() => vault.digest("the id of a folder hub"),
            None if names::is_dns_label(identity) => identity.into(),
            None => names::short_hash(identity),
        }
    }

    fn limits(&self) -> Limits {
        Limits {
            count: self.settings.confirm_above_count,
            percent: self.settings.confirm_above_percent,
        }
    }

    fn binder(
        &self,
        books: Books,
        guard: DeletionGuard,
        vault: Vault,
        hub_id: String,
        origin: String,
    ) -> Binder {
        Binder {
            copies_namespaces: self.settings.copy_namespaces,
            ..Binder::new(books, guard, vault, hub_id, origin)
        }
    }
}

/// Propagates until `stop`. It starts over whenever the hub turns out to be another one.
pub async fn run(services: Services, stop: CancellationToken) {
    let propagate = async {
        let (mut report, mut last_problem) = (services.hub.report(), None);
        loop {
            let identity = report
                .wait_for(|report| report.identity.is_some())
                .await
                .ok()
                .and_then(|report| report.identity.clone());
            let started = start(&services, identity.clone().unwrap_or_default()).await;
            match started.inspect(|shared| services.explainer.attach(shared)) {
                Ok(shared) => tokio::select! {
                    () = control::run(shared, &services) => {}
                    () = async { report.wait_for(|report| report.identity != identity).await.ok(); } => {}
                },
                Err(error) => {
                    let problem =
                        crate::text::printable(&format!("propagation cannot start: {error:#}"));
                    if last_problem.replace(problem.clone()).as_ref() != Some(&problem) {
                        tracing::error!("{problem}");
                    }
                    status::publish(
                        &services.own,
                        Some(&Status { problems: vec![problem], ..Status::default() }),
                    );
                    tokio::time::sleep(RETRY_START).await;
                }
            }
        }
    };
    stop.run_until_cancelled(propagate).await;
    status::publish(&services.own, None);
}

async fn start(services: &Services, identity: String) -> Result<Arc<Shared>> {
    let Services { hub, own, store, vault, setup, .. } = services.clone();
    check_definitions(&hub).await?;
    let (hub_id, wake) = (setup.hub_id(&hub, &identity, &vault), Arc::new(Notify::new()));
    let books = tokio::task::block_in_place(|| Books::open(&hub, &hub_id, wake.clone()))?;
    let stamp = store.load(SNAPSHOT).await?;
    let guard = DeletionGuard::open(store, WITHDRAWALS, setup.limits()).await?;
    let template_status = TemplateStatus::new(hub.clone(), setup.settings.template_status);
    template_status.look().await;
    tracing::info!("propagating, as the hub `{hub_id}`");
    let binder = setup.binder(books, guard, vault, hub_id, identity);
    let binder = Binder { hub: Some(hub.clone()), ..binder };
    let snapshot = Mutex::new(Arc::new(Snapshot { stamp, ..Snapshot::starting() }));
    Ok(Arc::new(Shared {
        binder,
        hub,
        own,
        setup,
        snapshot,
        board: Mutex::default(),
        template_status,
        wake,
    }))
}

/// Under Karmada's own definitions, the hub would silently drop what makes a binding or a Work ours.
async fn check_definitions(hub: &Hub) -> Result<()> {
    let Some(connection) = hub.connection() else { return Ok(()) };
    for (info, field) in [
        (binding::info(true), "templateDigest"),
        (binding::info(false), "templateDigest"),
        (work::info(), "lastApplied"),
    ] {
        let name = info.id.qualified_name();
        let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}");
        let fix = "apply the output of `moorline crds`";
        match fetch(&connection.client(), &path, JSON, Duration::from_secs(15)).await {
            Ok(crd) if memchr::memmem::find(&crd, field.as_bytes()).is_some() => {}
            Ok(_) => bail!("the hub's CRD {name} is not Moorline's; stop Karmada, and {fix}"),
            Err(crate::listwatch::SourceError::NotFound) => {
                bail!("the hub lacks the CRD {name}; {fix}")
            }
            Err(error) => bail!(
                "cannot read the hub's CRD {name}: {}",
                error.to_string().replace("the member", "the hub")
            ),
        }
    }
    Ok(())
}

impl Shared {
    fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.lock().clone()
    }
}

fn revision_of(object: &serde_json::Value) -> u64 {
    let revision = object["metadata"]["annotations"][REVISION].as_str();
    revision.and_then(|revision| revision.parse().ok()).unwrap_or_default()
}

fn is_namespace(id: &Id) -> bool {
    id.group.is_empty() && id.kind == "Namespace"
}

fn is_crd(id: &Id) -> bool {
    id.group == "apiextensions.k8s.io" && id.kind == "CustomResourceDefinition"
}

/// A volume or its claim.
fn is_volume(id: &Id) -> bool {
    id.group.is_empty() && id.kind.starts_with("PersistentVolume")
}

fn is_job(id: &Id) -> bool {
    id.group == "batch" && id.kind == "Job"
}

/// A misspelt `Always` must not lift it.
fn is_protection(label: &str) -> bool {
    !["", "never", "false"].contains(&&*label.to_lowercase())
}

fn is_protected(object: &serde_json::Value) -> bool {
    object["metadata"]["labels"][PROTECTED].as_str().is_some_and(is_protection)
}
