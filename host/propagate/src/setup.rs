//! What stays the same for as long as the host runs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use moorline_client::teardown;
use moorline_core::sealing::Sealer;
use moorline_core::tuning::Tuning;
use moorline_hub::{Hub, members};
use moorline_store::deletion_guard::{DeletionGuard, Limits};

use crate::bind::Binder;
use crate::members::Declared;
use crate::names;
use crate::settings::Settings;
use crate::store::Store;

/// The names of our documents in the state store.
pub const WITHDRAWALS: &str = "withdrawals";
pub const AVAILABILITY: &str = "availability";
pub const SNAPSHOT: &str = "snapshot";

/// What the configuration says about propagation.
pub struct Setup {
    pub(super) settings: Settings,
    pub(super) order: teardown::Order,
    pub(super) discovery_poll: Duration,
    pub(super) settle: Duration,
    probe_interval: Duration,
    /// The members of the kubeconfigs.
    pub(super) fixed: BTreeMap<String, Arc<Declared>>,
}

impl Setup {
    /// `fixed` are the members of the kubeconfigs.
    pub fn new<'a>(
        settings: &Settings,
        order: &teardown::Order,
        tuning: Tuning,
        members: &members::Settings,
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
            probe_interval: tuning.probe_interval,
            fixed: fixed.map(declare).collect(),
        }
    }

    /// A folder's path says little, since every container has the same one.
    pub(super) fn hub_id(&self, hub: &Hub, identity: &str, sealer: &Sealer) -> String {
        match &self.settings.hub_id {
            Some(configured) => configured.clone(),
            None if hub.connection().is_none() => sealer.digest("the id of a folder hub"),
            None if names::is_dns_label(identity) => identity.into(),
            None => names::short_hash(identity),
        }
    }

    pub(super) fn limits(&self) -> Limits {
        Limits {
            count: self.settings.confirm_above_count,
            percent: self.settings.confirm_above_percent,
        }
    }

    pub(super) fn binder(
        &self,
        store: Store,
        guard: DeletionGuard,
        sealer: Sealer,
        hub_id: String,
        origin: String,
    ) -> Binder {
        Binder {
            copies_namespaces: self.settings.copy_namespaces,
            eviction_rate: crate::eviction_rate::EvictionRate::per_second(
                self.settings.evictions_per_second,
            )
            .into(),
            // Members that the host loses together are found out within one round of probes.
            least_toleration: self.probe_interval * 2,
            ..Binder::new(store, guard, sealer, hub_id, origin)
        }
    }
}
