//! Tells the operator of each repair of drift: what had been changed, and by whom.

use moorline_core::condition::Fault;
use moorline_core::text::{printable, some_of};
use moorline_rules::fields::{Drift, IGNORE_FIELDS};

use super::Applier;
use crate::work::{Work, WorkExt};

#[derive(Clone)]
pub enum Repair {
    Deleted,
    Changed(Vec<Drift>),
}

impl Repair {
    /// A write is also due when only a field that is ceded has changed hands.
    pub fn is_real(&self) -> bool {
        !matches!(self, Self::Changed(fields) if fields.is_empty())
    }

    fn describe(&self) -> String {
        let Self::Changed(fields) = self else { return "it was deleted".into() };
        let changes = fields.iter().map(|Drift { field, manager }| match manager {
            Some(manager) => format!("`{manager}` changed {field}"),
            None => format!("someone changed {field}"),
        });
        some_of(changes, 5)
    }

    /// For when it was needed too often.
    pub fn as_contest(&self) -> Fault {
        let fix = match self {
            Self::Deleted => String::new(),
            Self::Changed(_) => {
                format!(", or cede the field with the annotation `{IGNORE_FIELDS}`")
            }
        };
        let what = self.describe();
        Fault::new(
            "Drifting",
            format!("{what} again and again, so repairs are slowed; stop that{fix}"),
        )
    }
}

impl Applier {
    pub(super) async fn report(&self, work: &Work, repair: &Repair) {
        let id = work.id();
        let message =
            printable(&format!("repaired {id} in {}: {}", self.member, repair.describe()));
        tracing::info!("{message}");
        let manager = match repair {
            Repair::Changed(fields) => fields.iter().find_map(|it| it.manager.as_deref()),
            Repair::Deleted => None,
        };
        crate::metrics::drift_repaired(&id.kind, manager.unwrap_or_default());
        let binding = self.shared.binder.store.index().bindings.get(&id).cloned();
        let about = binding.map_or_else(|| work.to_value(), |binding| binding.to_value());
        self.shared.hub.event(&about, true, "DriftRepaired", &message).await;
    }
}
